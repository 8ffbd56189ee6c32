/*
 * Flushing injects on close. An injected message that finds no credit goes by rendezvous, so its
 * data stays at the sender until it is matched. The program assumes that it was sent, and nobody
 * could read the data after the sender has closed. A closing context therefore sends the data of
 * each such message at once, in one INJECT_FLUSH packet.
 */
#include "fabric_prov/protocol/protocol.h"

bool sf_is_unsent_inject(const struct sf_op *op)
{
	return op->flags & SF_NO_COMPLETION && op->type == SF_MESSAGE &&
	       op->step == SF_SEND_REQUEST && !sf_list_empty(&op->wait_node) &&
	       (!op->ctx->is_open || op->ctx->ep->is_draining);
}

void sf_inject_flush_send(struct sf_ep *ep)
{
	sf_list_for_each(struct sf_peer, peer, &ep->peers, node) {
		sf_list_for_each(struct sf_op, op, &peer->waiting, wait_node)
			if (sf_is_unsent_inject(op))
				sf_op_enqueue(op, SF_SEND_INJECT_FLUSH);
		sf_peer_transmit(peer);
	}
}

/*
 * Give the unexpected message @rndv an eager form that holds the data at @header. Returns false if
 * the packet does not fit @rndv.
 */
static bool fill_unexpected(struct sf_buffered_pkt *rndv, const struct sf_header *header)
{
	if (header->len != rndv->header.len || rndv->header.read_count || rndv->header.rma_count ||
	    rndv->flushed)
		return false;
	rndv->flushed = malloc(sizeof(*header) + header->len);
	if (!rndv->flushed) {
		sf_peer_fail(rndv->peer, SF_NO_MEMORY);
		return true;
	}
	*rndv->flushed = rndv->header;
	rndv->flushed->flags = (rndv->header.flags & ~SF_RENDEZVOUS) | SF_USED_NO_CREDIT;
	memcpy(sf_payload(rndv->flushed), sf_payload(header), header->len);
	sf_peer_send_done(rndv->peer, header->sender_id, SF_OK);
	return true;
}

/* Complete the receive @op with the data at @header. Returns false if the length is wrong. */
static bool fill_receive(struct sf_op *op, const struct sf_header *header)
{
	if (header->len != op->len + op->overflow_bytes)
		return false;
	sf_iov_scatter(op->iov, op->count, 0, sf_payload(header), op->len);
	sf_op_end(op, SF_OK);
	return true;
}

/* By now the message may have been matched, may still be unexpected, or may have completed. */
bool sf_inject_flush_receive(struct sf_peer *peer, const struct sf_header *header)
{
	sf_hash_for_each(struct sf_op, op, &peer->receives_by_remote_id, header->sender_id,
			 remote_node)
		return fill_receive(op, header);
	sf_hash_for_each(struct sf_buffered_pkt, pkt, &peer->unexpected_rndv, header->sender_id,
			 rndv_node)
		return fill_unexpected(pkt, header);
	return true;
}
