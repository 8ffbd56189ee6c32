/* Allocating an operation, registering its buffers, and completing it. */
#include "fabric_prov/protocol/protocol.h"

struct sf_op *sf_op_new(enum sf_role role, size_t count, size_t segment_count, size_t byte_count)
{
	size_t region_count = role == SF_TARGET ? count : 0;
	struct sf_op *op = malloc(sizeof(*op) + count * sizeof(struct iovec) +
				  region_count * sizeof(struct sf_mr *) +
				  segment_count * sizeof(struct sf_segment) + byte_count);

	if (!op)
		return NULL;
	*op = (struct sf_op){ .role = role,
			      .count = count,
			      .segment_count = segment_count,
			      .byte_count = byte_count };
	op->regions = (struct sf_mr **)(op->iov + count);
	op->segments = (struct sf_segment *)(op->regions + region_count);
	op->bytes = (char *)(op->segments + segment_count);
	sf_list_init(&op->node);
	sf_list_init(&op->wait_node);
	return op;
}

static void deregister_buffers(struct sf_op *op)
{
	if (!op->local_mrs)
		return;
	for (size_t i = 0; i < op->count; i++)
		if (op->local_mrs[i])
			sf_mr_cache_put(op->peer->ep->domain, op->local_mrs[i]);
	free(op->local_mrs);
	op->local_mrs = NULL;
}

bool sf_op_register(struct sf_op *op, int access)
{
	struct sf_ep *ep = op->peer->ep;
	size_t left = op->len;

	/* Registering a vector of less than a page costs more than copying it. */
	if (!ep->link->max_read_bytes || !op->count || op->len / op->count < 4096)
		return false;
	op->local_mrs = calloc(op->count, sizeof(struct ibv_mr *));
	for (size_t i = 0; op->local_mrs && i < op->count; i++) {
		size_t len = MIN(left, op->iov[i].iov_len);

		left -= len;
		op->local_mrs[i] =
			len ? sf_mr_cache_get(ep->domain, op->iov[i].iov_base, len, access) : NULL;
		if (len && !op->local_mrs[i])
			deregister_buffers(op);
	}
	return op->local_mrs;
}

void sf_op_await_reply(struct sf_op *op)
{
	op->id = ++op->peer->next_id;
	sf_list_append(&op->peer->waiting, &op->wait_node);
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

	ctx->tx.used--;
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

static void add_to_receive_cq(struct sf_op *op, struct sf_completion *completion)
{
	if (op->peer && op->ctx->ep->caps & FI_SOURCE)
		completion->source = sf_peer_address(op->peer);
	if (op->ctx->rx.cq)
		sf_cq_add(op->ctx->rx.cq, completion);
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

static void complete_target(struct sf_op *op)
{
	struct sf_ctx *ctx = op->ctx;
	struct sf_completion completion = completion_of(op);
	bool writes = op->kind & FI_REMOTE_WRITE;

	for (size_t i = 0; i < op->count; i++) {
		op->regions[i]->refcount--;
		if (writes && (!i || op->regions[i] != op->regions[i - 1]))
			sf_cntr_increment(op->regions[i]->write_cntr, op->err);
	}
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
	deregister_buffers(op);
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
	sf_list_remove(&op->wait_node);
	sf_op_try_complete(op);
}
