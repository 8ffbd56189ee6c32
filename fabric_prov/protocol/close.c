/* Closing an endpoint or a context, which first gives its transfers time to arrive. */
#include "fabric_prov/protocol/progress.h"
#include "fabric_prov/protocol/protocol.h"

#define DRAIN_MS 5000
#define DISCONNECT_MS 500

static bool is_drained(const struct sf_peer *peer)
{
	for (size_t i = 0; i < peer->ep->tx_count; i++)
		if (!sf_list_empty(&peer->tx_queues[i].requests))
			return false;
	if (peer->inflight_count || !sf_list_empty(&peer->replies))
		return false;
	/* The program assumes that an inject has been delivered, so wait for its answer too. */
	sf_list_for_each(struct sf_op, op, &peer->waiting, wait_node)
		if (op->flags & SF_NO_COMPLETION)
			return false;
	return true;
}

static bool are_peers_drained(void *arg)
{
	sf_list_for_each(struct sf_peer, peer, &((struct sf_ep *)arg)->peers, node)
		if (!is_drained(peer))
			return false;
	return true;
}

static bool are_peers_closed(void *arg)
{
	sf_list_for_each(struct sf_peer, peer, &((struct sf_ep *)arg)->peers, node)
		if (!peer->err || peer->inflight_count || peer->link_peer->hello_in_flight)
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
	if (!sf_progress_until(ep->domain, are_peers_drained, ep, DRAIN_MS))
		sf_warn("the endpoint closes with transfers that no peer has confirmed");
	ep->closing = true;
	sf_list_for_each(struct sf_peer, peer, &ep->peers, node) {
		peer->is_connected = false;
		if (!peer->err)
			ep->link->ops->disconnect(ep->link, peer->link_peer, peer->receive_seq);
	}
	sf_progress_until(ep->domain, are_peers_closed, ep, DISCONNECT_MS);
	free_peers(ep);
}

static bool is_context_idle(void *arg)
{
	const struct sf_ctx *ctx = arg;

	return !ctx->tx.used && !ctx->rx.used;
}

static bool uses_buffers(const struct sf_op *op, const struct sf_ctx *ctx)
{
	return op->ctx == ctx && op->role != SF_TARGET;
}

/* Return whether any operation with @peer still refers to the program's buffers of @ctx. */
static bool peer_uses_buffers(const struct sf_peer *peer, const struct sf_ctx *ctx)
{
	bool found = ctx->tx.size && !sf_list_empty(&peer->tx_queues[ctx - ctx->ep->tx].requests);

	sf_list_for_each(struct sf_op, op, &peer->replies, node)
		found |= uses_buffers(op, ctx);
	sf_list_for_each(struct sf_op, op, &peer->waiting, wait_node)
		found |= uses_buffers(op, ctx);
	sf_list_for_each(struct sf_inflight, inflight, &peer->inflight, node)
		found |= uses_buffers(inflight->op, ctx);
	return found;
}

/* A peer may be reading the buffers by RDMA, so only closing its connection makes them safe. */
void sf_peers_drain_context(struct sf_ctx *ctx)
{
	if (sf_progress_until(ctx->ep->domain, is_context_idle, ctx, DRAIN_MS))
		return;
	sf_list_for_each(struct sf_peer, peer, &ctx->ep->peers, node)
		if (peer_uses_buffers(peer, ctx))
			sf_peer_fail(peer, SF_CANCELED);
	sf_progress_until(ctx->ep->domain, is_context_idle, ctx, DRAIN_MS);
}
