/*
 * A peer's RMA and atomics on our memory. We check keys ourselves, so a bad one fails a single
 * operation, where the device would break the connection.
 */
#include "fabric_prov/protocol/protocol.h"

static uint64_t access_of(const struct sf_header *header)
{
	if (header->type == SF_READ ||
	    (header->type == SF_ATOMIC && header->atomic_op == FI_ATOMIC_READ))
		return FI_REMOTE_READ;
	return FI_REMOTE_WRITE | (header->flags & SF_FETCHES ? FI_REMOTE_READ : 0);
}

static enum sf_fault resolve(struct sf_op *op, const struct sf_header *header)
{
	struct sf_ep *ep = op->ctx->ep;
	uint64_t access = access_of(header);
	enum sf_fault fault = access & ~ep->caps ? SF_BAD_ACCESS : SF_OK;

	for (size_t i = 0; !fault && i < op->count; i++)
		fault = sf_mr_resolve(ep->domain, &sf_targets(header)[i], access, &op->regions[i],
				      &op->iov[i]);
	if (fault)
		return fault;
	for (size_t i = 0; i < op->count; i++)
		op->regions[i]->users++;
	op->kind = (header->type == SF_ATOMIC ? FI_ATOMIC : FI_RMA) |
		   (access & FI_REMOTE_WRITE ?: FI_REMOTE_READ) |
		   (header->flags & SF_HAS_CQ_DATA ? FI_REMOTE_CQ_DATA : 0);
	return SF_OK;
}

/* The reply takes its copy now, so that no later write shows in it. */
static struct sf_op *copy_for_reply(struct sf_op *op)
{
	struct sf_op *reply = sf_op_new(SF_HELPER, 1, 0, op->len);

	if (!reply) {
		op->fault = SF_NO_MEMORY;
		return NULL;
	}
	sf_iov_gather(reply->bytes, op->iov, op->count, 0, op->len);
	reply->iov[0] = (struct iovec){ reply->bytes, op->len };
	reply->len = op->len;
	reply->peer = op->peer;
	reply->remote_id = op->remote_id;
	op->owes_done = false;
	return reply;
}

static void apply_atomic(struct sf_op *op, const struct sf_header *header)
{
	char values[SF_ATOMIC_BYTES];

	if (header->atomic_op == FI_ATOMIC_READ)
		return;
	sf_iov_gather(values, op->iov, op->count, 0, op->len);
	sf_atomic_apply(header->datatype, header->atomic_op, values, sf_payload(header), op->len);
	sf_iov_scatter(op->iov, op->count, 0, values, op->len);
}

/* The reply goes last: the initiator takes it to mean that memory has changed. */
static void serve_at_once(struct sf_op *op, const struct sf_header *header)
{
	struct sf_op *reply = NULL;

	op->owes_done = true;
	if (header->type == SF_WRITE)
		sf_iov_scatter(op->iov, op->count, 0, sf_payload(header), op->len);
	else if (header->flags & SF_FETCHES)
		reply = copy_for_reply(op);
	if (header->type == SF_ATOMIC && !op->fault)
		apply_atomic(op, header);
	sf_op_settle(op);
	if (reply)
		sf_peer_queue(reply, SF_SEND_DATA);
}

void sf_target_serve(struct sf_ctx *ctx, struct sf_peer *peer, const struct sf_header *header)
{
	struct sf_op *op = sf_op_new(SF_TARGET, header->targets, 0, 0);

	if (!op) {
		sf_peer_fail(peer, SF_NO_MEMORY);
		return;
	}
	op->ctx = ctx;
	op->peer = peer;
	op->len = header->len;
	op->cq_data = header->cq_data;
	op->remote_id = header->sender_id;

	enum sf_fault fault = resolve(op, header);

	if (fault) {
		free(op);
		sf_peer_send_done(peer, header->sender_id, fault);
	} else if (header->type == SF_WRITE && header->flags & SF_DEFERRED) {
		sf_fetch(op, header);
	} else if (header->type == SF_READ && op->len > ctx->ep->eager_bytes) {
		sf_peer_queue(op, SF_SEND_OFFER);
	} else {
		serve_at_once(op, header);
	}
}

bool sf_target_holds_done(const struct sf_op *op)
{
	struct sf_cq *cq = op->ctx->rx.cq;

	if (op->fault || !(op->kind & FI_REMOTE_CQ_DATA) || !cq ||
	    cq->remote_writes <= MAX(op->ctx->rx.size, cq->asked_size))
		return false;

	struct sf_op *done = sf_peer_new_notice(op->peer, op->remote_id, SF_OK);

	if (done) {
		done->ctx = op->ctx;
		sf_list_append(&cq->held, &done->node);
		sf_list_append(&op->peer->held, &done->wait_node);
	}
	return true;
}

static void release(struct sf_op *done)
{
	sf_list_remove(&done->node);
	sf_list_remove(&done->wait_node);
	done->ctx = NULL;
	sf_peer_enqueue(done, SF_SEND_DONE);
}

void sf_target_release_one(struct sf_cq *cq)
{
	struct sf_op *done = SF_OWNER(cq->held.next, struct sf_op, node);

	release(done);
	sf_peer_push(done->peer);
}

void sf_target_release_all(struct sf_ctx *ctx)
{
	sf_list_for_each(struct sf_peer, peer, &ctx->ep->peers, node) {
		sf_list_for_each(struct sf_op, done, &peer->held, wait_node)
			if (done->ctx == ctx)
				release(done);
		sf_peer_push(peer);
	}
}
