/* An operation's memory, and its end. */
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

static void unpin(struct sf_op *op)
{
	if (!op->pins)
		return;
	for (size_t i = 0; i < op->count; i++)
		if (op->pins[i])
			sf_unpin(op->peer->ep->domain, op->pins[i]);
	free(op->pins);
	op->pins = NULL;
}

bool sf_op_pin(struct sf_op *op, int access)
{
	struct sf_ep *ep = op->peer->ep;
	size_t left = op->len;

	/* Registering a small vector costs more than copying it. */
	if (!ep->link->read_bytes || !op->count || op->len / op->count < 4096)
		return false;
	op->pins = calloc(op->count, sizeof(struct ibv_mr *));
	for (size_t i = 0; op->pins && i < op->count; i++) {
		size_t len = MIN(left, op->iov[i].iov_len);

		left -= len;
		op->pins[i] = len ? sf_pin(ep->domain, op->iov[i].iov_base, len, access) : NULL;
		if (len && !op->pins[i])
			unpin(op);
	}
	return op->pins;
}

void sf_op_await(struct sf_op *op)
{
	op->id = ++op->peer->next_id;
	sf_list_append(&op->peer->waiting, &op->wait_node);
}

static struct sf_completion completion_of(const struct sf_op *op)
{
	return (struct sf_completion){
		.entry = { op->context, op->kind, op->len, NULL, op->cq_data, op->tag },
		.source = FI_ADDR_NOTAVAIL,
		.lost_bytes = op->lost_bytes,
		.fault = op->fault
				 ?: op->lost_bytes ? SF_TRUNCATED
						   : SF_OK,
	};
}

static bool is_reported(const struct sf_op *op, const struct sf_queue *queue)
{
	return !(op->flags & SF_SILENT) && (!queue->selective || op->flags & FI_COMPLETION);
}

static void complete_transmit(struct sf_op *op)
{
	struct sf_ctx *ctx = op->ctx;
	struct sf_completion completion = completion_of(op);
	enum sf_event event = op->kind & FI_SEND   ? SF_ON_SEND
			      : op->kind & FI_READ ? SF_ON_READ
						   : SF_ON_WRITE;

	ctx->tx.used--;
	sf_lane_of(op)->started -= op->is_started;
	sf_lane_of(op)->holding_back -= op->holds_back;
	if (ctx->tx.cq && (op->fault || is_reported(op, &ctx->tx)))
		sf_cq_add(ctx->tx.cq, &completion);
	sf_cntr_count(ctx->cntrs[event], op->fault);
}

/* A multi-receive buffer goes back with whichever of its pieces ends last. */
static bool releases_parent(struct sf_op *op)
{
	struct sf_op *parent = op->parent;

	if (--parent->pieces || !sf_list_empty(&parent->node))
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
	bool releases = op->parent ? releases_parent(op) : op->flags & FI_MULTI_RECV;

	ctx->rx.used -= !op->parent || releases;
	if (releases)
		completion.entry.flags |= FI_MULTI_RECV;
	if (op->count && !(op->flags & FI_PEEK))
		completion.entry.buf = (char *)op->iov[0].iov_base - ctx->ep->prefix_bytes;
	if (!op->fault)
		completion.entry.len += ctx->ep->prefix_bytes;
	if (completion.fault || releases || op->flags & FI_PEEK || is_reported(op, &ctx->rx))
		add_to_receive_cq(op, &completion);
	if (!(op->flags & FI_PEEK))
		sf_cntr_count(ctx->cntrs[SF_ON_RECV], completion.fault);
}

static void complete_target(struct sf_op *op)
{
	struct sf_ctx *ctx = op->ctx;
	struct sf_completion completion = completion_of(op);
	bool writes = op->kind & FI_REMOTE_WRITE;

	for (size_t i = 0; i < op->count; i++) {
		op->regions[i]->users--;
		if (writes && (!i || op->regions[i] != op->regions[i - 1]))
			sf_cntr_count(op->regions[i]->write_cntr, op->fault);
	}
	if (!op->fault && op->kind & FI_REMOTE_CQ_DATA)
		add_to_receive_cq(op, &completion);
	if (ctx->ep->caps & FI_RMA_EVENT)
		sf_cntr_count(ctx->cntrs[writes ? SF_ON_REMOTE_WRITE : SF_ON_REMOTE_READ],
			      op->fault);
}

void sf_op_settle(struct sf_op *op)
{
	if (op->works || !sf_list_empty(&op->node) || !sf_list_empty(&op->wait_node))
		return;
	unpin(op);
	if (op->role == SF_INITIATOR)
		complete_transmit(op);
	else if (op->role == SF_RECEIVER)
		complete_receive(op);
	else if (op->role == SF_TARGET)
		complete_target(op);
	if (op->owes_done && !(op->role == SF_TARGET && sf_target_holds_done(op)))
		sf_peer_send_done(op->peer, op->remote_id, op->fault);
	free(op->offers);
	free(op);
}

void sf_op_end(struct sf_op *op, enum sf_fault fault)
{
	op->fault = op->fault ?: fault;
	sf_list_remove(&op->node);
	sf_list_remove(&op->wait_node);
	sf_op_settle(op);
}
