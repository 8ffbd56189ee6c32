/* Creating peers, handling their completions and failures, probing them and freeing them. */
#include "fabric_prov/protocol/protocol.h"

#define CHECK_INTERVAL_NS (500 * SF_NS_PER_MS)
/* An idle peer that is not in the AV is probed once in this many checks. */
#define IDLE_PROBE_CHECKS 4

static struct sf_peer *create_peer(struct sf_ep *ep, const struct sf_name *name)
{
	struct sf_peer *peer = calloc(1, sizeof(*peer) + ep->tx_count * sizeof(struct sf_tx_queue) +
						 ep->link->ops->peer_bytes);

	if (!peer)
		return NULL;
	peer->ep = ep;
	peer->link_peer = (struct sf_link_peer *)(peer->tx_queues + ep->tx_count);
	peer->credit_bytes = SF_CREDIT_BYTES;
	sf_list_init(&peer->stall_node);
	sf_list_init(&peer->replies);
	sf_list_init(&peer->waiting);
	sf_list_init(&peer->inflight);
	sf_list_init(&peer->delayed_dones);
	sf_list_init(&peer->out_of_order);
	sf_list_init(&peer->unexpected_rndv);
	for (size_t i = 0; i < ep->tx_count; i++)
		sf_list_init(&peer->tx_queues[i].requests);
	sf_list_append(&ep->peers, &peer->node);
	sf_link_add_peer(ep->link, peer->link_peer, name, peer);
	return peer;
}

struct sf_peer *sf_peer_get(struct sf_ep *ep, const struct sf_name *name)
{
	struct sf_link_peer *found = sf_link_find_peer(ep->link, name);

	return found ? found->context : create_peer(ep, name);
}

fi_addr_t sf_peer_address(struct sf_peer *peer)
{
	const struct sf_av *av = peer->ep->av;

	if (!av)
		return FI_ADDR_NOTAVAIL;
	if (peer->av_generation == av->generation)
		return peer->addr;

	const struct sf_name *name = sf_av_lookup(av, peer->addr);

	if (!name || !sf_name_equal(name, &peer->link_peer->name))
		peer->addr = sf_av_find(av, &peer->link_peer->name);
	peer->av_generation = av->generation;
	return peer->addr;
}

static void fail_queued_ops(struct sf_list *queue, enum sf_err err)
{
	sf_list_for_each(struct sf_op, op, queue, node)
		sf_op_end(op, err);
}

void sf_peer_fail(struct sf_peer *peer, enum sf_err err)
{
	struct sf_link *link = peer->ep->link;
	char text[SF_NAME_TEXT_BYTES];

	if (peer->err)
		return;
	if (!peer->ep->closing && err != SF_PEER_CLOSED)
		sf_warn("%s: %s", sf_name_text(&peer->link_peer->name, text), sf_err_text(err));
	peer->err = err;
	link->ops->abort(link, peer->link_peer,
			 err != SF_PEER_LOST && err != SF_PEER_CLOSED && err != SF_NO_ANSWER);
	sf_list_for_each(struct sf_op, op, &peer->waiting, wait_node)
		sf_op_end(op, err);
	sf_list_for_each(struct sf_op, op, &peer->delayed_dones, wait_node)
		sf_op_end(op, err);
	for (size_t i = 0; i < peer->ep->tx_count; i++)
		fail_queued_ops(&peer->tx_queues[i].requests, err);
	fail_queued_ops(&peer->replies, err);
	sf_domain_notify_waiters(peer->ep->domain);
}

/*
 * Return whether the peer counted this packet as received when it closed. The send can fail even
 * then, if the peer destroyed its QP before the device's acknowledgement got through.
 */
static bool was_confirmed(const struct sf_peer *peer, const struct sf_inflight *inflight)
{
	return peer->has_closed && inflight->is_packet &&
	       (int32_t)(peer->confirmed_seq - inflight->seq) > 0;
}

/* Free the tx_entry of @inflight, pass any error to its operation, and try to complete that. */
static void retire_inflight(struct sf_peer *peer, struct sf_inflight *inflight)
{
	struct sf_op *op = inflight->op;

	/* If the peer has answered the operation, the packet has arrived despite any error. */
	bool answered = inflight->is_packet && op->id && sf_list_empty(&op->wait_node);

	if (inflight->err && !op->err && !answered && !was_confirmed(peer, inflight))
		op->err = peer->err ?: inflight->err;
	sf_list_remove(&inflight->node);
	peer->inflight_count--;
	sf_link_free_tx_entry(peer->ep->link, &inflight->entry);
	op->inflight_count--;
	sf_op_try_complete(op);
}

void sf_peer_tx_completed(struct sf_tx_entry *entry, enum sf_err err)
{
	struct sf_inflight *inflight = sf_inflight_of(entry);
	struct sf_peer *peer = inflight->peer;

	if (err && peer->ep->link->ops->reliable)
		sf_peer_fail(peer, err);
	inflight->is_done = true;
	inflight->err = err;
	/*
	 * Entries are freed in the order of their posting, so that SF_LINK_PEER_TX_ENTRIES also
	 * limits how far one packet can overtake another.
	 */
	while (peer->inflight_count) {
		struct sf_inflight *oldest =
			SF_CONTAINER_OF(peer->inflight.next, struct sf_inflight, node);

		if (!oldest->is_done)
			break;
		retire_inflight(peer, oldest);
	}
	/* Peers that found no free tx_entry get one before this peer does. */
	sf_peers_resume(peer->ep);
	sf_peer_transmit(peer);
}

void sf_peer_free(struct sf_peer *peer)
{
	sf_link_remove_peer(peer->ep->link, peer->link_peer);
	sf_list_for_each(struct sf_inflight, inflight, &peer->inflight, node)
		retire_inflight(peer, inflight);
	sf_list_for_each(struct sf_buffered_pkt, pkt, &peer->out_of_order, node)
		sf_buffered_pkt_free(pkt);
	sf_list_remove(&peer->node);
	sf_list_remove(&peer->stall_node);
	free(peer);
}

void sf_ep_fail(struct sf_ep *ep)
{
	struct sf_link *link = ep->link;

	ep->has_failed = true;
	sf_list_for_each(struct sf_peer, peer, &ep->peers, node)
		sf_peer_fail(peer, SF_DEVICE_ERROR);
	/* The QPs go first, because the device must not touch the buffers of an ended operation. */
	link->ops->stop(link);
	sf_list_for_each(struct sf_peer, peer, &ep->peers, node) {
		link->ops->release_peer(link, peer->link_peer);
		sf_list_for_each(struct sf_inflight, inflight, &peer->inflight, node) {
			if (!inflight->is_done)
				inflight->err = SF_DEVICE_ERROR;
			retire_inflight(peer, inflight);
		}
	}
	for (size_t i = 0; i < ep->rx_count; i++)
		sf_match_drop_receives(&ep->rx[i], SF_DEVICE_ERROR);
}

static bool is_in_av(struct sf_peer *peer)
{
	return sf_peer_address(peer) != FI_ADDR_NOTAVAIL;
}

/*
 * Send a packet to an idle peer that an operation depends on, or that is not in the AV. The link
 * notices that a peer has died only while a packet to it is in flight.
 */
static void probe_if_needed(struct sf_peer *peer)
{
	if (peer->is_connected && !peer->inflight_count &&
	    (peer->directed_count || !sf_list_empty(&peer->waiting) ||
	     (!(peer->ep->check_count % IDLE_PROBE_CHECKS) && !is_in_av(peer))))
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

/*
 * Return whether anything still refers to @peer. A failed peer stays while it is in the AV, so that
 * the next call to its address fails at once.
 */
static bool is_needed(struct sf_peer *peer)
{
	return peer->link_peer->is_active || peer->inflight_count || peer->directed_count ||
	       peer->buffered_count || !sf_list_empty(&peer->stall_node) || is_in_av(peer);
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
