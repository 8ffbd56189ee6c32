/* Allocating an operation, registering its buffers, and completing it. */
#include "fabric_prov/protocol/protocol.h"

struct sf_op *sf_op_new(enum sf_role role, size_t count, size_t segment_count, size_t byte_count)
{
	struct sf_op *op =
		malloc(sizeof(*op) + count * sizeof(struct iovec) + count * sizeof(struct sf_mr *) +
		       segment_count * sizeof(struct sf_segment) + byte_count);

	if (!op)
		return NULL;
	*op = (struct sf_op){ .role = role,
			      .count = count,
			      .segment_count = segment_count,
			      .byte_count = byte_count };
	op->regions = (struct sf_mr **)(op->iov + count);
	op->segments = (struct sf_segment *)(op->regions + count);
	op->bytes = (char *)(op->segments + segment_count);
	sf_list_init(&op->node);
	sf_list_init(&op->wait_node);
	return op;
}

void sf_op_deregister(struct sf_op *op)
{
	if (!op->registrations)
		return;
	for (size_t i = 0; i < op->count; i++)
		if (op->registrations[i])
			sf_mr_cache_put(op->registrations[i]);
	free(op->registrations);
	op->registrations = NULL;
}

bool sf_op_register(struct sf_op *op, int access, bool may_pin)
{
	struct sf_ep *ep = op->peer->ep;
	size_t left = op->len;

	/* An RDMA read of less than a page costs more than copying it. */
	if (!op->peer->link_peer->can_read || !op->count || op->len / op->count < 4096)
		return false;
	may_pin &= op->len / op->count >= ep->link->ops->min_pin_bytes;
	op->registrations = calloc(op->count, sizeof(struct sf_registration *));
	for (size_t i = 0; op->registrations && i < op->count; i++) {
		struct iovec iov = { op->iov[i].iov_base, MIN(left, op->iov[i].iov_len) };
		struct sf_mr *region = op->role == SF_TARGET
					       ? op->regions[i]
					       : sf_mr_of_descriptor(ep->domain, op->descs[i]);

		if (!iov.iov_len)
			continue;
		left -= iov.iov_len;
		op->registrations[i] = sf_mr_cache_get(ep->domain, &iov, access, region, may_pin);
		if (!op->registrations[i])
			sf_op_deregister(op);
	}
	return op->registrations;
}

void sf_op_await_reply(struct sf_op *op)
{
	struct sf_peer *peer = op->peer;

	op->id = ++peer->next_id ?: ++peer->next_id;
	sf_list_append(&peer->waiting, &op->wait_node);
	sf_hash_add(&peer->waiting_by_id, &op->hash_node, op->id);
	if (op->role == SF_RECEIVER)
		sf_hash_add(&peer->receives_by_remote_id, &op->remote_node, op->remote_id);
}

/* A delayed DONE uses wait_node as well, but has no id. */
void sf_op_stop_waiting(struct sf_op *op)
{
	if (sf_list_empty(&op->wait_node))
		return;
	sf_list_remove(&op->wait_node);
	if (op->id)
		sf_hash_remove(&op->peer->waiting_by_id, &op->hash_node);
	if (op->role == SF_RECEIVER)
		sf_hash_remove(&op->peer->receives_by_remote_id, &op->remote_node);
}

static struct sf_completion completion_of(const struct sf_op *op)
{
	return (struct sf_completion){
		.entry = { op->context, op->kind, op->len, NULL, op->cq_data, op->tag },
		.source = FI_ADDR_NOTAVAIL,
		.overflow_bytes = op->overflow_bytes,
		.err = op->err
			       ?: op->overflow_bytes ? SF_TRUNCATED
						     : SF_OK,
	};
}

/* Return whether @op writes a CQ entry if it succeeds. */
static bool is_reported(const struct sf_op *op, const struct sf_queue *queue)
{
	return !(op->flags & SF_NO_COMPLETION) && (!queue->selective || op->flags & FI_COMPLETION);
}

static void complete_transmit(struct sf_op *op)
{
	struct sf_ctx *ctx = op->ctx;
	struct sf_completion completion = completion_of(op);
	enum sf_event event = op->kind & FI_SEND   ? SF_ON_SEND
			      : op->kind & FI_READ ? SF_ON_READ
						   : SF_ON_WRITE;

	--*(op->has_left_queue ? &ctx->unmatched_sends : &ctx->tx.used);
	sf_tx_queue_of(op)->started -= op->is_started;
	sf_tx_queue_of(op)->rndv_writes -= op->is_rndv_write;
	if (ctx->tx.cq && (op->err || is_reported(op, &ctx->tx)))
		sf_cq_add(ctx->tx.cq, &completion);
	sf_cntr_increment(ctx->cntrs[event], op->err);
}

/*
 * Drop the reference of @op to its FI_MULTI_RECV buffer. Returns true, and frees the buffer's
 * operation, if the buffer is no longer posted and @op was its last child.
 */
static bool release_parent(struct sf_op *op)
{
	struct sf_op *parent = op->parent;

	if (--parent->child_count || !sf_list_empty(&parent->node))
		return false;
	free(parent);
	return true;
}

static void add_to_receive_cq(struct sf_op *op, const struct sf_completion *completion)
{
	struct sf_completion reported = *completion;
	uint64_t caps = op->peer ? op->ctx->ep->caps : 0;

	if (caps & FI_SOURCE)
		reported.source = sf_peer_address(op->peer);
	if (caps & FI_SOURCE_ERR && reported.source == FI_ADDR_NOTAVAIL && !reported.err) {
		reported.err = SF_UNKNOWN_SOURCE;
		reported.sender = op->peer->link_peer->name;
	}
	if (op->ctx->rx.cq)
		sf_cq_add(op->ctx->rx.cq, &reported);
}

static void complete_receive(struct sf_op *op)
{
	struct sf_ctx *ctx = op->ctx;
	struct sf_completion completion = completion_of(op);
	bool releases = op->parent ? release_parent(op) : op->flags & FI_MULTI_RECV;

	ctx->rx.used -= !op->parent || releases;
	if (releases)
		completion.entry.flags |= FI_MULTI_RECV;
	if (op->count && !(op->flags & FI_PEEK))
		completion.entry.buf = (char *)op->iov[0].iov_base - ctx->ep->prefix_bytes;
	if (!op->err)
		completion.entry.len += ctx->ep->prefix_bytes;
	if (completion.err || releases || op->flags & FI_PEEK || is_reported(op, &ctx->rx))
		add_to_receive_cq(op, &completion);
	if (!(op->flags & FI_PEEK))
		sf_cntr_increment(ctx->cntrs[SF_ON_RECV], completion.err);
}

void sf_op_release_regions(struct sf_op *op)
{
	bool writes = op->kind & FI_REMOTE_WRITE;

	sf_op_deregister(op);
	for (size_t i = 0; i < op->count; i++) {
		op->regions[i]->refcount--;
		if (writes && (!i || op->regions[i] != op->regions[i - 1]))
			sf_cntr_increment(op->regions[i]->write_cntr, op->err);
	}
	op->count = 0;
}

static void complete_target(struct sf_op *op)
{
	struct sf_ctx *ctx = op->ctx;
	struct sf_completion completion = completion_of(op);
	bool writes = op->kind & FI_REMOTE_WRITE;

	sf_op_release_regions(op);
	if (!op->err && op->kind & FI_REMOTE_CQ_DATA)
		add_to_receive_cq(op, &completion);
	if (ctx->ep->caps & FI_RMA_EVENT)
		sf_cntr_increment(ctx->cntrs[writes ? SF_ON_REMOTE_WRITE : SF_ON_REMOTE_READ],
				  op->err);
}

void sf_op_try_complete(struct sf_op *op)
{
	if (op->inflight_count || !sf_list_empty(&op->node) || !sf_list_empty(&op->wait_node))
		return;
	sf_op_deregister(op);
	if (op->role == SF_INITIATOR)
		complete_transmit(op);
	else if (op->role == SF_RECEIVER)
		complete_receive(op);
	else if (op->role == SF_TARGET)
		complete_target(op);
	if (op->must_send_done && !(op->role == SF_TARGET && sf_target_delay_done(op)))
		sf_peer_send_done(op->peer, op->remote_id, op->err);
	free(op->read_segments);
	free(op);
}

void sf_op_end(struct sf_op *op, enum sf_err err)
{
	op->err = op->err ?: err;
	sf_list_remove(&op->node);
	sf_op_stop_waiting(op);
	sf_op_try_complete(op);
}
