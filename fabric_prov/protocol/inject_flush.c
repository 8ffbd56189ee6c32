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
	       op->step == SF_SEND_REQUEST && !sf_list_empty(&op->wait_node) && !op->ctx->is_open;
}

void sf_inject_flush_send(struct sf_ctx *ctx)
{
	sf_list_for_each(struct sf_peer, peer, &ctx->ep->peers, node) {
		sf_list_for_each(struct sf_op, op, &peer->waiting, wait_node)
			if (sf_is_unsent_inject(op))
				sf_op_enqueue(op, SF_SEND_INJECT_FLUSH);
		sf_peer_transmit(peer);
	}
}

/*
 * Replace the unexpected message @rndv, at the same position in its list, with an eager message
 * that holds the data at @header. Returns false if the packet does not fit @rndv.
 */
static bool fill_unexpected(struct sf_buffered_pkt *rndv, const struct sf_header *header,
			    size_t len)
{
	if (header->len != rndv->header.len || rndv->header.read_count)
		return false;

	struct sf_buffered_pkt *eager = sf_buffered_pkt_new(rndv->peer, header, len);

	if (!eager)
		return true;
	eager->claim_context = rndv->claim_context;
	eager->header.flags = (rndv->header.flags & ~SF_RENDEZVOUS) | SF_USED_NO_CREDIT;
	eager->header.tag = rndv->header.tag;
	eager->header.cq_data = rndv->header.cq_data;
	sf_list_append(&rndv->node, &eager->node);
	sf_buffered_pkt_free(rndv);
	sf_peer_send_done(eager->peer, header->sender_id, SF_OK);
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
bool sf_inject_flush_receive(struct sf_peer *peer, const struct sf_header *header, size_t len)
{
	sf_list_for_each(struct sf_op, op, &peer->waiting, wait_node)
		if (op->role == SF_RECEIVER && op->remote_id == header->sender_id)
			return fill_receive(op, header);
	sf_list_for_each(struct sf_buffered_pkt, pkt, &peer->unexpected_rndv, rndv_node)
		if (pkt->header.sender_id == header->sender_id)
			return fill_unexpected(pkt, header, len);
	return true;
}
