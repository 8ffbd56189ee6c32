/* Creating peers, handling their failures, probing them and freeing them. */
#include "fabric_prov/protocol/protocol.h"

#define CHECK_INTERVAL_NS (500 * SF_NS_PER_MS)
/* An idle peer that is not in the AV is probed once in this many checks. */
#define IDLE_PROBE_CHECKS 4

struct sf_peer *sf_peer_new(struct sf_ep *ep, const struct sf_name *name)
{
	struct sf_peer *peer = calloc(1, sizeof(*peer) + ep->tx_count * sizeof(struct sf_tx_queue) +
						 ep->link->ops->peer_bytes);

	if (!peer)
		return NULL;
	peer->ep = ep;
	peer->link_peer = (struct sf_link_peer *)(peer->tx_queues + ep->tx_count);
	peer->credit_bytes = SF_CREDIT_BYTES;
	sf_list_init(&peer->services);
	sf_list_init(&peer->lookup_node);
	sf_list_init(&peer->replies);
	sf_list_init(&peer->waiting);
	sf_list_init(&peer->inflight);
	sf_list_init(&peer->delayed_dones);
	sf_list_init(&peer->out_of_order);
	sf_list_init(&peer->resends);
	sf_hash_init(&peer->waiting_by_id);
	sf_hash_init(&peer->receives_by_remote_id);
	sf_hash_init(&peer->unexpected_rndv);
	for (size_t i = 0; i < ep->tx_count; i++)
		sf_list_init(&peer->tx_queues[i].requests);
	sf_list_append(&ep->peers, &peer->node);
	sf_link_add_peer(ep->link, peer->link_peer, name, peer);
	return peer;
}

static void fail_queued_ops(struct sf_peer *peer, enum sf_err err)
{
	sf_list_remove(&peer->lookup_node);
	for (size_t i = 0; i < peer->ep->tx_count; i++)
		sf_list_for_each(struct sf_op, op, &peer->tx_queues[i].requests, node)
			sf_op_end(op, err);
	sf_list_for_each(struct sf_op, op, &peer->replies, node)
		sf_op_end(op, err);
	sf_domain_notify_waiters(peer->ep->domain);
}

/* SRD cannot cancel work in flight, which must not keep the program from closing its regions. */
static void release_regions_in_flight(struct sf_peer *peer)
{
	sf_list_for_each(struct sf_inflight, inflight, &peer->inflight, node) {
		struct sf_op *op = inflight->work.op;

		if (op->role != SF_TARGET)
			continue;
		if (!inflight->work.packet_bytes)
			op->err = op->err ?: peer->err;
		sf_op_release_regions(op);
	}
}

/* If both sides close at once, the hello that this side has already sent serves as the answer. */
static bool must_notify(const struct sf_peer *peer)
{
	if (peer->err == SF_PEER_CLOSED)
		return !peer->ep->closing;
	return peer->err != SF_PEER_LOST && peer->err != SF_NO_ANSWER;
}

void sf_peer_fail(struct sf_peer *peer, enum sf_err err)
{
	struct sf_ep *ep = peer->ep;
	char text[SF_NAME_TEXT_BYTES];

	if (peer->err)
		return;
	if (!ep->closing && err != SF_PEER_CLOSED)
		sf_warn("%s: %s", sf_name_text(&peer->link_peer->name, text), sf_err_text(err));
	peer->err = err;
	ep->link->ops->abort(ep->link, peer->link_peer, must_notify(peer));
	/* What fi_shutdown() ends has been canceled, whatever the peer answers. */
	if (ep->closing)
		err = SF_CANCELED;
	sf_list_for_each(struct sf_op, op, &peer->waiting, wait_node)
		sf_op_end(op, err);
	sf_list_for_each(struct sf_op, op, &peer->delayed_dones, wait_node)
		sf_op_end(op, err);
	sf_peer_drop_resends(peer);
	fail_queued_ops(peer, err);
	release_regions_in_flight(peer);
	/* The timers end a connection, because the caller may be using a posted receive. */
	if (ep->cm)
		sf_domain_wake_thread(ep->domain);
}

void sf_peer_unreachable(struct sf_peer *peer, enum sf_err err)
{
	if (peer->ep->link->ops->reliable || peer->ep->closing || err == SF_BAD_VERSION) {
		sf_peer_fail(peer, err);
		return;
	}
	peer->connect_started = false;
	fail_queued_ops(peer, err);
}

/* A device may report the peer's hello before packets that it has acknowledged earlier. */
void sf_peer_finish_closing(struct sf_peer *peer)
{
	if (peer->has_closed &&
	    (peer->ep->closing || (int32_t)(peer->receive_seq - peer->final_counts.delivered) >= 0))
		sf_peer_fail(peer, SF_PEER_CLOSED);
}

void sf_peer_free(struct sf_peer *peer)
{
	sf_link_remove_peer(peer->ep->link, peer->link_peer);
	sf_peer_drop_inflight(peer);
	sf_list_for_each(struct sf_buffered_pkt, pkt, &peer->out_of_order, node)
		sf_buffered_pkt_free(pkt);
	sf_peer_forget_services(peer);
	sf_list_remove(&peer->lookup_node);
	sf_list_remove(&peer->node);
	free(peer);
}

static void end_all_operations(struct sf_ep *ep)
{
	sf_list_for_each(struct sf_peer, peer, &ep->peers, node) {
		ep->link->ops->release_peer(ep->link, peer->link_peer);
		sf_peer_fail(peer, SF_DEVICE_ERROR);
		sf_peer_drop_inflight(peer);
	}
	for (size_t i = 0; i < ep->rx_count; i++)
		sf_match_drop_receives(&ep->rx[i], SF_DEVICE_ERROR);
	/* A connection reports its own end. */
	if (!ep->cm)
		sf_eq_add_error(ep->eq, &ep->self.fid.fid, SF_DEVICE_ERROR, 0, NULL, 0);
}

/* The QPs go first, because the device must not touch the buffers of an ended operation. */
void sf_endpoints_fail(struct sf_link *link)
{
	link->ops->stop(link);
	sf_list_for_each(struct sf_ep, ep, &link->domain->endpoints, node)
		if (ep->link == link)
			end_all_operations(ep);
}

/*
 * Send a packet to an idle peer that an operation depends on, or that is not in the AV. The link
 * notices that a peer has died only while a packet to it is in flight.
 */
static void probe_if_needed(struct sf_peer *peer)
{
	if (peer->is_connected && !peer->inflight_count && !peer->resend_count &&
	    (peer->directed_count || !sf_list_empty(&peer->waiting) ||
	     (!(peer->ep->check_count % IDLE_PROBE_CHECKS) && !sf_peer_is_in_av(peer))))
		sf_peer_send_credit(peer);
}

static void clean_up_failed_peer(struct sf_peer *peer)
{
	sf_list_for_each(struct sf_buffered_pkt, pkt, &peer->out_of_order, node)
		sf_buffered_pkt_free(pkt);
	/*
	 * After an orderly close, directed receives stay posted, because the program is probably
	 * shutting down as well and will cancel them.
	 */
	for (size_t i = 0; !peer->has_closed && peer->directed_count && i < peer->ep->rx_count; i++)
		sf_match_fail_directed(&peer->ep->rx[i], peer);
}

bool sf_peer_has_requests(const struct sf_peer *peer)
{
	for (size_t i = 0; i < peer->ep->tx_count; i++)
		if (!sf_list_empty(&peer->tx_queues[i].requests))
			return true;
	return false;
}

/*
 * Return whether anything still refers to @peer. A failed peer stays while it is in the AV, so that
 * the next call to its address fails at once.
 */
static bool is_needed(struct sf_peer *peer)
{
	return peer->ep->cm || peer->link_peer->is_active || peer->inflight_count ||
	       peer->directed_count || peer->buffered_count || sf_peer_has_requests(peer) ||
	       sf_peer_is_in_av(peer);
}

void sf_peers_run_timers(struct sf_ep *ep, uint64_t now_ns)
{
	if (now_ns < ep->next_check_ns || ep->closing)
		return;
	ep->next_check_ns = now_ns + CHECK_INTERVAL_NS;
	ep->check_count++;
	sf_list_for_each(struct sf_peer, peer, &ep->peers, node) {
		if (peer->err)
			clean_up_failed_peer(peer);
		else if (ep->link->ops->reliable)
			probe_if_needed(peer);
		if (!is_needed(peer))
			sf_peer_free(peer);
	}
}
