/*
 * The target side of RMA and atomics. The provider checks keys itself, so a bad key fails only one
 * operation. A check by the device would break the connection.
 */
#include "fabric_prov/protocol/atomic_ops.h"
#include "fabric_prov/protocol/protocol.h"

static uint64_t access_of(const struct sf_header *header)
{
	if (header->type == SF_READ ||
	    (header->type == SF_ATOMIC && header->atomic_op == FI_ATOMIC_READ))
		return FI_REMOTE_READ;
	return FI_REMOTE_WRITE | (header->flags & SF_WANTS_DATA ? FI_REMOTE_READ : 0);
}

/*
 * Check the request's segments, and point the vectors of @op at them. On success, @op holds one
 * reference to a region for each segment.
 */
static enum sf_err resolve_segments(struct sf_op *op, const struct sf_header *header)
{
	struct sf_ep *ep = op->ctx->ep;
	uint64_t access = access_of(header);
	enum sf_err err = access & ~ep->caps ? SF_BAD_ACCESS : SF_OK;

	for (size_t i = 0; !err && i < op->count; i++)
		err = sf_mr_resolve(ep->domain, &sf_rma_segments(header)[i], access,
				    &op->regions[i], &op->iov[i]);
	if (err)
		return err;
	for (size_t i = 0; i < op->count; i++)
		op->regions[i]->refcount++;
	op->kind = (header->type == SF_ATOMIC ? FI_ATOMIC : FI_RMA) |
		   (access & FI_REMOTE_WRITE ?: FI_REMOTE_READ) |
		   (header->flags & SF_HAS_CQ_DATA ? FI_REMOTE_CQ_DATA : 0);
	return SF_OK;
}

/*
 * Return an operation that sends a copy of the target's bytes, in place of DONE. Copying now keeps
 * later writes out of the reply. Returns NULL, and sets op->err, if memory runs out.
 */
static struct sf_op *copy_for_reply(struct sf_op *op)
{
	struct sf_op *reply = sf_op_new(SF_INTERNAL, 1, 0, op->len);

	if (!reply) {
		op->err = SF_NO_MEMORY;
		return NULL;
	}
	sf_iov_gather(reply->bytes, op->iov, op->count, 0, op->len);
	reply->iov[0] = (struct iovec){ reply->bytes, op->len };
	reply->len = op->len;
	reply->peer = op->peer;
	reply->remote_id = op->remote_id;
	op->must_send_done = false;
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

/*
 * Carry out a request that needs no rendezvous, and complete @op. The reply is sent last, because
 * it tells the initiator that the memory has been updated.
 */
static void execute_eager(struct sf_op *op, const struct sf_header *header)
{
	struct sf_op *reply = NULL;

	op->must_send_done = true;
	if (header->type == SF_WRITE)
		sf_iov_scatter(op->iov, op->count, 0, sf_payload(header), op->len);
	else if (header->flags & SF_WANTS_DATA)
		reply = copy_for_reply(op);
	if (header->type == SF_ATOMIC && !op->err)
		apply_atomic(op, header);
	sf_op_try_complete(op);
	if (reply)
		sf_op_submit(reply, SF_SEND_DATA);
}

void sf_target_handle_request(struct sf_ctx *ctx, struct sf_peer *peer,
			      const struct sf_header *header)
{
	struct sf_op *op = sf_op_new(SF_TARGET, header->rma_count, 0, 0);

	if (!op) {
		sf_peer_fail(peer, SF_NO_MEMORY);
		return;
	}
	op->ctx = ctx;
	op->peer = peer;
	op->len = header->len;
	op->cq_data = header->cq_data;
	op->remote_id = header->sender_id;

	enum sf_err err = resolve_segments(op, header);

	if (err) {
		free(op);
		sf_peer_send_done(peer, header->sender_id, err);
	} else if (header->type == SF_WRITE && header->flags & SF_RENDEZVOUS) {
		sf_rndv_receive(op, header);
	} else if (header->type == SF_READ && op->len > ctx->ep->eager_bytes) {
		sf_op_submit(op, SF_SEND_RTS);
	} else {
		execute_eager(op, header);
	}
}

bool sf_target_delay_done(const struct sf_op *op)
{
	struct sf_cq *cq = op->ctx->rx.cq;

	if (op->err || !(op->kind & FI_REMOTE_CQ_DATA) || !cq ||
	    cq->remote_writes <= MAX(op->ctx->rx.size, cq->requested_size))
		return false;

	struct sf_op *done = sf_peer_new_control_op(op->peer, op->remote_id, SF_OK);

	if (done) {
		done->ctx = op->ctx;
		sf_list_append(&cq->delayed_dones, &done->node);
		sf_list_append(&op->peer->delayed_dones, &done->wait_node);
	}
	return true;
}

static void enqueue_delayed_done(struct sf_op *done)
{
	sf_list_remove(&done->node);
	sf_list_remove(&done->wait_node);
	done->ctx = NULL;
	sf_op_enqueue(done, SF_SEND_DONE);
}

void sf_target_send_delayed_done(struct sf_cq *cq)
{
	struct sf_op *done = SF_CONTAINER_OF(cq->delayed_dones.next, struct sf_op, node);

	enqueue_delayed_done(done);
	sf_peer_transmit(done->peer);
}

void sf_target_flush_delayed_dones(struct sf_ctx *ctx)
{
	sf_list_for_each(struct sf_peer, peer, &ctx->ep->peers, node) {
		sf_list_for_each(struct sf_op, done, &peer->delayed_dones, wait_node)
			if (done->ctx == ctx)
				enqueue_delayed_done(done);
		sf_peer_transmit(peer);
	}
}
