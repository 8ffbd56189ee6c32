/* Closing an endpoint or a context, which first gives its transfers time to arrive. */
#include "fabric_prov/protocol/cm.h"
#include "fabric_prov/protocol/progress.h"

#define DRAIN_MS 5000
#define DISCONNECT_MS 500

static bool is_no_probe(const struct sf_op *op, const void *arg)
{
	return op->step != SF_SEND_CREDIT;
}

static bool has_unconfirmed_work(const struct sf_peer *peer)
{
	return !peer->err && sf_peer_has_work(peer, is_no_probe, NULL);
}

static bool is_drained(const struct sf_peer *peer)
{
	if (sf_peer_has_requests(peer) || has_unconfirmed_work(peer) ||
	    !sf_list_empty(&peer->replies))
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

static bool has_queued_injects(const struct sf_peer *peer)
{
	for (size_t i = 0; i < peer->ep->tx_count; i++)
		sf_list_for_each(struct sf_op, op, &peer->tx_queues[i].requests, node)
			if (op->flags & SF_NO_COMPLETION)
				return true;
	return false;
}

/* Return whether a peer is cut off from packets that the program may count as sent. */
static bool is_in_outage(const struct sf_ep *ep)
{
	sf_list_for_each(struct sf_peer, peer, &ep->peers, node)
		if (has_unconfirmed_work(peer) ||
		    (!peer->is_connected &&
		     (peer->was_interrupted ? !is_drained(peer) : has_queued_injects(peer))))
			return true;
	return false;
}

/*
 * Wait until @is_done(@arg) is true, and return that. The wait ends after DRAIN_MS, or in an outage
 * after the peer timeout.
 */
static bool wait_for_transfers(struct sf_ep *ep, bool (*is_done)(void *), void *arg)
{
	uint64_t until_ns = sf_now_ns() + sf_peer_timeout_ns();
	bool was_in_outage = false;

	while (!sf_progress_until(ep->domain, is_done, arg, DRAIN_MS)) {
		/* The transfers get one more round after the outage has ended. */
		bool goes_on = was_in_outage;

		was_in_outage = is_in_outage(ep);
		if (sf_now_ns() >= until_ns || !(goes_on || was_in_outage))
			return false;
	}
	return true;
}

void sf_peers_disconnect(struct sf_ep *ep)
{
	if (ep->closing)
		return;
	ep->is_draining = true;
	sf_inject_flush_send(ep);
	if (!wait_for_transfers(ep, are_peers_drained, ep))
		sf_warn("the endpoint closes with transfers that no peer has confirmed");
	ep->closing = true;
	sf_list_for_each(struct sf_peer, peer, &ep->peers, node) {
		struct sf_final_counts counts = { peer->receive_seq,
						  sf_peer_delivered_count(peer) };

		peer->is_connected = false;
		if (!peer->err)
			ep->link->ops->disconnect(ep->link, peer->link_peer, counts);
	}
	sf_progress_until(ep->domain, are_peers_closed, ep, DISCONNECT_MS);
	sf_list_for_each(struct sf_peer, peer, &ep->peers, node)
		sf_peer_fail(peer, SF_PEER_LOST);
}

static void free_endpoint(struct sf_ep *ep)
{
	sf_list_for_each(struct sf_peer, peer, &ep->peers, node)
		sf_peer_free(peer);
	sf_list_remove(&ep->node);
	free(ep->cm);
	free(ep);
}

void sf_endpoints_free(struct sf_link *link)
{
	link->ops->stop(link);
	sf_list_for_each(struct sf_ep, ep, &link->domain->endpoints, node)
		if (ep->link == link)
			free_endpoint(ep);
	sf_link_close(link);
}

void sf_ep_free_if_idle(struct sf_ep *ep)
{
	sf_list_for_each(struct sf_peer, peer, &ep->peers, node)
		if (peer->link_peer->is_active || peer->inflight_count)
			return;
	free_endpoint(ep);
}

static bool has_open_endpoints(const struct sf_link *link)
{
	sf_list_for_each(struct sf_ep, ep, &link->domain->endpoints, node)
		if (ep->link == link && !ep->is_closed)
			return true;
	return false;
}

void sf_ep_release(struct sf_ep *ep)
{
	struct sf_link *link = ep->link;

	ep->is_closed = true;
	sf_watch_close(&ep->lookup_socket);
	if (ep->cm)
		sf_cm_close_socket(ep->cm);
	for (size_t i = 0; i < ep->rx_count; i++)
		sf_match_drop_messages(&ep->rx[i]);
	if (link && (!ep->cm || (link->has_stopped && !has_open_endpoints(link)))) {
		sf_endpoints_free(link);
		return;
	}
	/* SRD cannot cancel a read, which must not reach memory that the program has taken back. */
	sf_list_for_each(struct sf_peer, peer, &ep->peers, node)
		sf_list_for_each(struct sf_inflight, inflight, &peer->inflight, node)
			sf_op_deregister(inflight->work.op);
	sf_ep_free_if_idle(ep);
}

static bool is_context_idle(void *arg)
{
	const struct sf_ctx *ctx = arg;

	return !ctx->tx.used && !ctx->unmatched_sends && !ctx->rx.used;
}

static bool uses_buffers(const struct sf_op *op, const void *ctx)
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
	return found || sf_peer_has_work(peer, uses_buffers, ctx);
}

/* A peer may be reading the buffers by RDMA, so only closing its connection makes them safe. */
void sf_peers_drain_context(struct sf_ctx *ctx)
{
	if (wait_for_transfers(ctx->ep, is_context_idle, ctx))
		return;
	sf_list_for_each(struct sf_peer, peer, &ctx->ep->peers, node)
		if (peer_uses_buffers(peer, ctx))
			sf_peer_fail(peer, SF_CANCELED);
	sf_progress_until(ctx->ep->domain, is_context_idle, ctx, DRAIN_MS);
}
