/* Closing an endpoint or a context: what was sent gets time to arrive. */
#include "fabric_prov/protocol/protocol.h"

#define DRAIN_MS 5000
#define LEAVE_MS 500

static bool is_drained(const struct sf_peer *peer)
{
	for (size_t i = 0; i < peer->ep->tx_count; i++)
		if (!sf_list_empty(&peer->lanes[i].requests))
			return false;
	if (peer->work_count || !sf_list_empty(&peer->replies))
		return false;
	/* The program takes an inject for done. */
	sf_list_for_each(struct sf_op, op, &peer->waiting, wait_node)
		if (op->flags & SF_SILENT)
			return false;
	return true;
}

static bool are_drained(void *arg)
{
	sf_list_for_each(struct sf_peer, peer, &((struct sf_ep *)arg)->peers, node)
		if (!is_drained(peer))
			return false;
	return true;
}

static bool are_gone(void *arg)
{
	sf_list_for_each(struct sf_peer, peer, &((struct sf_ep *)arg)->peers, node)
		if (!peer->fault || peer->work_count || peer->route->is_speaking)
			return false;
	return true;
}

static void free_peers(struct sf_ep *ep)
{
	sf_list_for_each(struct sf_peer, peer, &ep->peers, node)
		sf_peer_fail(peer, SF_PEER_LOST);
	ep->link->ops->stop(ep->link);
	for (size_t i = 0; i < ep->rx_count; i++)
		sf_match_drop_messages(&ep->rx[i]);
	sf_list_for_each(struct sf_peer, peer, &ep->peers, node)
		sf_peer_free(peer);
}

void sf_peers_close(struct sf_ep *ep)
{
	if (!sf_progress_until(ep->domain, are_drained, ep, DRAIN_MS))
		sf_warn("the endpoint closes with transfers that no peer has confirmed");
	ep->closing = true;
	sf_list_for_each(struct sf_peer, peer, &ep->peers, node) {
		peer->is_up = false;
		if (!peer->fault)
			ep->link->ops->leave(ep->link, peer->route, peer->receive_seq);
	}
	sf_progress_until(ep->domain, are_gone, ep, LEAVE_MS);
	free_peers(ep);
}

static bool is_idle(void *arg)
{
	const struct sf_ctx *ctx = arg;

	return !ctx->tx.used && !ctx->rx.used;
}

static bool uses_buffers(const struct sf_op *op, const struct sf_ctx *ctx)
{
	return op->ctx == ctx && op->role != SF_TARGET;
}

static bool serves(const struct sf_peer *peer, const struct sf_ctx *ctx)
{
	bool found = ctx->tx.size && !sf_list_empty(&peer->lanes[ctx - ctx->ep->tx].requests);

	sf_list_for_each(struct sf_op, op, &peer->replies, node)
		found |= uses_buffers(op, ctx);
	sf_list_for_each(struct sf_op, op, &peer->waiting, wait_node)
		found |= uses_buffers(op, ctx);
	sf_list_for_each(struct sf_work, work, &peer->works, node)
		found |= uses_buffers(work->op, ctx);
	return found;
}

/* A peer may be reading the buffers, so only the end of its connection gives them back. */
void sf_peers_drain_context(struct sf_ctx *ctx)
{
	if (sf_progress_until(ctx->ep->domain, is_idle, ctx, DRAIN_MS))
		return;
	sf_list_for_each(struct sf_peer, peer, &ctx->ep->peers, node)
		if (serves(peer, ctx))
			sf_peer_fail(peer, SF_CANCELED);
	sf_progress_until(ctx->ep->domain, is_idle, ctx, DRAIN_MS);
}
