/*
 * Injects that found no credit, when their sender closes. The program takes them for sent and
 * nobody could fetch them later, so their bytes go unasked, in a PARTING packet each.
 */
#include "fabric_prov/protocol/protocol.h"

bool sf_is_stranded(const struct sf_op *op)
{
	return op->flags & SF_SILENT && op->type == SF_MESSAGE && op->step == SF_SEND_REQUEST &&
	       !sf_list_empty(&op->wait_node) && !op->ctx->is_open;
}

void sf_parting_send(struct sf_ctx *ctx)
{
	sf_list_for_each(struct sf_peer, peer, &ctx->ep->peers, node) {
		sf_list_for_each(struct sf_op, op, &peer->waiting, wait_node)
			if (sf_is_stranded(op))
				sf_peer_enqueue(op, SF_SEND_PARTING);
		sf_peer_push(peer);
	}
}

static bool fill_kept(struct sf_kept *empty, const struct sf_header *header, size_t len)
{
	if (header->len != empty->header.len || empty->header.offers)
		return false;

	struct sf_kept *full = sf_keep(empty->peer, header, len);

	if (!full)
		return true;
	full->claimant = empty->claimant;
	full->header.flags = (empty->header.flags & ~SF_DEFERRED) | SF_TOOK_NO_CREDIT;
	full->header.tag = empty->header.tag;
	full->header.cq_data = empty->header.cq_data;
	sf_list_append(&empty->node, &full->node);
	sf_kept_free(empty);
	sf_peer_send_done(full->peer, header->sender_id, SF_OK);
	return true;
}

static bool fill_receive(struct sf_op *op, const struct sf_header *header)
{
	if (header->len != op->len + op->lost_bytes)
		return false;
	sf_iov_scatter(op->iov, op->count, 0, sf_payload(header), op->len);
	sf_op_end(op, SF_OK);
	return true;
}

/* The message may have been matched meanwhile, or be over. */
bool sf_parting_take(struct sf_peer *peer, const struct sf_header *header, size_t len)
{
	sf_list_for_each(struct sf_op, op, &peer->waiting, wait_node)
		if (op->role == SF_RECEIVER && op->remote_id == header->sender_id)
			return fill_receive(op, header);
	sf_list_for_each(struct sf_kept, kept, &peer->deferred, deferred_node)
		if (kept->header.sender_id == header->sender_id)
			return fill_kept(kept, header, len);
	return true;
}
