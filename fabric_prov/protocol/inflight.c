/* Posting sends and reads, handling their completions, and posting them again after an outage. */
#include "fabric_prov/protocol/protocol.h"

/*
 * Return whether the peer counted this packet as received when it closed. The send can fail even
 * then, if the peer destroyed its QP before the device's acknowledgement got through.
 */
static bool was_confirmed(const struct sf_peer *peer, const struct sf_work *work)
{
	return peer->has_closed && (int32_t)(peer->final_counts.received - work->seq) > 0;
}

/*
 * A send whose request has arrived gives up its place in the transmit queue, because the peer may
 * first wait for any number of later messages.
 */
static void leave_tx_queue(struct sf_op *op)
{
	if (op->role != SF_INITIATOR || op->type != SF_MESSAGE || op->has_left_queue ||
	    sf_list_empty(&op->wait_node))
		return;
	op->has_left_queue = true;
	op->ctx->tx.used--;
	op->ctx->unmatched_sends++;
}

/* Pass any error of @work to its operation, and try to complete that. */
static void finish_work(struct sf_peer *peer, const struct sf_work *work, enum sf_err err)
{
	struct sf_op *op = work->op;
	/* If the peer has answered the operation, the packet has arrived despite any error. */
	bool is_answered = op->id && sf_list_empty(&op->wait_node);

	if (!err)
		leave_tx_queue(op);
	else if (!op->err && !(work->packet_bytes && (is_answered || was_confirmed(peer, work))))
		op->err = peer->err ?: err;
	peer->resend_count -= work->is_resend;
	op->inflight_count--;
	sf_op_try_complete(op);
}

/*
 * Copy the work of @inflight to the peer's resends, so that its tx_entry can serve other peers
 * meanwhile. Returns false, and fails the peer, if memory runs out.
 */
static bool keep_for_resend(struct sf_peer *peer, const struct sf_inflight *inflight)
{
	struct sf_resend *resend = malloc(sizeof(*resend) + inflight->work.packet_bytes);
	struct sf_list *before = &peer->resends;

	if (!resend) {
		sf_peer_fail(peer, SF_NO_MEMORY);
		return false;
	}
	resend->work = inflight->work;
	resend->work.is_resend = true;
	peer->resend_count += !inflight->work.is_resend;
	memcpy(resend->packet, sf_link_packet(peer->ep->link, &inflight->entry),
	       resend->work.packet_bytes);
	sf_list_for_each(struct sf_resend, other, &peer->resends, node)
		if (other->work.order > resend->work.order) {
			before = &other->node;
			break;
		}
	sf_list_append(before, &resend->node);
	return true;
}

static void retire_inflight(struct sf_peer *peer, struct sf_inflight *inflight)
{
	bool is_kept =
		inflight->err == SF_INTERRUPTED && !peer->err && keep_for_resend(peer, inflight);
	struct sf_work work = inflight->work;
	enum sf_err err = inflight->err;

	sf_list_remove(&inflight->node);
	peer->inflight_count--;
	sf_link_free_tx_entry(peer->ep->link, &inflight->entry);
	if (!is_kept)
		finish_work(peer, &work, err);
}

/*
 * Entries are freed in the order of their posting, so that SF_LINK_PEER_TX_ENTRIES also limits how
 * far one packet can overtake another.
 */
static void complete_inflight(struct sf_peer *peer, struct sf_inflight *inflight, enum sf_err err)
{
	inflight->is_done = true;
	inflight->err = err;
	while (peer->inflight_count) {
		struct sf_inflight *oldest =
			SF_CONTAINER_OF(peer->inflight.next, struct sf_inflight, node);

		if (!oldest->is_done)
			break;
		retire_inflight(peer, oldest);
	}
}

void sf_inflight_post(struct sf_peer *peer, struct sf_inflight *inflight)
{
	struct sf_link *link = peer->ep->link;
	struct sf_work *work = &inflight->work;

	inflight->is_done = false;
	sf_list_append(&peer->inflight, &inflight->node);
	peer->inflight_count++;

	int error = work->packet_bytes
			    ? link->ops->send(link, peer->link_peer, &inflight->entry,
					      work->packet_bytes)
			    : link->ops->read(link, peer->link_peer, &inflight->entry, &work->local,
					      work->remote_addr, work->rkey);

	if (!error)
		return;
	sf_warn("the device refused a work request: %s", strerror(error));
	if (link->ops->reliable)
		link->ops->interrupt(link, peer->link_peer, false);
	complete_inflight(peer, inflight, link->ops->reliable ? SF_INTERRUPTED : SF_DEVICE_ERROR);
}

void sf_peer_tx_completed(struct sf_tx_entry *entry, enum sf_err err)
{
	struct sf_peer *peer = entry->peer->context;

	if (err && err != SF_INTERRUPTED && peer->ep->link->ops->reliable)
		sf_peer_fail(peer, err);
	complete_inflight(peer, sf_inflight_of(entry), err);
	/* Peers that found no free tx_entry get one before this peer does. */
	sf_link_resume_peers(peer->ep->link);
	sf_peer_transmit(peer);
}

bool sf_peer_resend_oldest(struct sf_peer *peer)
{
	struct sf_link *link = peer->ep->link;
	struct sf_resend *resend = SF_CONTAINER_OF(peer->resends.next, struct sf_resend, node);
	struct sf_tx_entry *entry =
		sf_link_alloc_tx_entry(link, peer->link_peer, resend->work.packet_bytes);

	if (!entry)
		return false;
	sf_inflight_of(entry)->work = resend->work;
	memcpy(sf_link_packet(link, entry), resend->packet, resend->work.packet_bytes);
	sf_list_remove(&resend->node);
	free(resend);
	sf_inflight_post(peer, sf_inflight_of(entry));
	return true;
}

void sf_peer_drop_resends(struct sf_peer *peer)
{
	sf_list_for_each(struct sf_resend, resend, &peer->resends, node) {
		sf_list_remove(&resend->node);
		finish_work(peer, &resend->work, peer->err);
		free(resend);
	}
}

void sf_peer_drop_inflight(struct sf_peer *peer)
{
	sf_list_for_each(struct sf_inflight, inflight, &peer->inflight, node) {
		if (!inflight->is_done)
			inflight->err = peer->err;
		retire_inflight(peer, inflight);
	}
}

static uint32_t earlier_seq(uint32_t seq, const struct sf_work *work)
{
	return work->packet_bytes && (int32_t)(work->seq - seq) < 0 ? work->seq : seq;
}

uint32_t sf_peer_delivered_count(const struct sf_peer *peer)
{
	uint32_t seq = peer->send_seq;

	sf_list_for_each(struct sf_inflight, inflight, &peer->inflight, node)
		seq = earlier_seq(seq, &inflight->work);
	sf_list_for_each(struct sf_resend, resend, &peer->resends, node)
		seq = earlier_seq(seq, &resend->work);
	return seq;
}

bool sf_peer_has_work(const struct sf_peer *peer, bool (*test)(const struct sf_op *, const void *),
		      const void *arg)
{
	sf_list_for_each(struct sf_inflight, inflight, &peer->inflight, node)
		if (test(inflight->work.op, arg))
			return true;
	sf_list_for_each(struct sf_resend, resend, &peer->resends, node)
		if (test(resend->work.op, arg))
			return true;
	return false;
}
