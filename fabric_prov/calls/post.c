/* Validates a data transfer call, and turns it into an operation of the protocol. */
#include "fabric_prov/calls/post.h"
#include "fabric_prov/protocol/cm.h"
#include "fabric_prov/protocol/progress.h"

#define TX_FLAGS                                                                     \
	(SF_TX_OP_FLAGS | FI_REMOTE_CQ_DATA | FI_MORE | FI_FENCE | SF_USE_OP_FLAGS | \
	 SF_NO_COMPLETION)
#define RX_FLAGS (FI_COMPLETION | FI_MORE | SF_USE_OP_FLAGS)
#define PEEK_FLAGS (FI_PEEK | FI_CLAIM | FI_DISCARD)

/* Programs repeat these in the flags of any call, and other providers accept that. */
#define IGNORED_FLAGS                                                                       \
	(FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_SEND | FI_RECV | FI_READ | FI_WRITE | \
	 FI_REMOTE_CQ_DATA | SF_COMPLETION_LEVELS)

/* Make the checks that all calls share, and add the context's default flags if the call asks. */
static int check_call(struct sf_ctx *ctx, struct sf_queue *queue, struct sf_call *call,
		      uint64_t known_flags)
{
	struct sf_ep *ep = ctx->ep;
	uint64_t unknown = call->flags & ~(known_flags | IGNORED_FLAGS);

	if (ep->domain->is_inherited)
		return sf_warn_error(FI_EOPBADSTATE,
				     "the endpoint belongs to the parent of this process");
	if (!ctx->enabled || (!ep->av && !ep->cm))
		return sf_warn_error(FI_EOPBADSTATE, "the endpoint is not enabled");
	if (ep->link->has_stopped)
		return sf_warn_error(FI_EIO, "the endpoint's device or verbs CQ has failed");
	if (!queue->size || call->kind & ~ep->caps)
		return sf_warn_error(FI_EOPNOTSUPP,
				     "the context has no queue for this direction, or lacks one of "
				     "the capabilities [%s]",
				     sf_tostr(&call->kind, FI_TYPE_CAPS));
	if (unknown)
		return sf_warn_error(FI_EBADFLAGS,
				     "the flags [%s] (0x%" PRIx64 ") are not supported here",
				     sf_tostr(&unknown, FI_TYPE_OP_FLAGS), unknown);
	if (call->count > queue->iov_limit)
		return sf_warn_error(FI_EINVAL, "the call has %zu vector%s, and iov_limit is %zu",
				     call->count, sf_plural_s(call->count), queue->iov_limit);
	if (call->count && !call->iov)
		return sf_warn_error(FI_EINVAL, "the vectors are NULL");
	if (ep->prefix_bytes && !(call->flags & (FI_PEEK | FI_DISCARD)) &&
	    (!call->count || call->iov[0].iov_len < ep->prefix_bytes))
		return sf_warn_error(FI_EINVAL,
				     "the first vector is shorter than the prefix of %zu bytes",
				     ep->prefix_bytes);
	if (call->flags & SF_USE_OP_FLAGS)
		call->flags |= queue->op_flags;
	return 0;
}

static int check_targets(const struct sf_ctx *ctx, const struct sf_call *call, size_t len)
{
	size_t remote_bytes = 0;

	if (!call->target_count || call->target_count > ctx->rma_iov_limit)
		return sf_warn_error(
			FI_EINVAL, "the call has %zu remote vector%s, and rma_iov_limit is %zu",
			call->target_count, sf_plural_s(call->target_count), ctx->rma_iov_limit);
	for (size_t i = 0; i < call->target_count; i++)
		remote_bytes += MIN(call->targets[i].len, len);
	if (remote_bytes < len)
		return sf_warn_error(FI_EINVAL,
				     "the remote vectors hold %zu byte%s, and the local ones %zu",
				     remote_bytes, sf_plural_s(remote_bytes), len);
	return 0;
}

/*
 * Return whether the data must be copied now, so that the program can reuse its buffer. An atomic's
 * operands are always copied, by another path.
 */
static bool needs_inject_copy(const struct sf_call *call)
{
	return call->flags & FI_INJECT && !(call->kind & (FI_READ | FI_ATOMIC));
}

static int check_transmit(const struct sf_ctx *ctx, const struct sf_call *call, size_t len)
{
	const struct sf_ep *ep = ctx->ep;

	if (len > ep->max_message_bytes)
		return sf_warn_error(FI_EMSGSIZE,
				     "the call has %zu byte%s, and max_msg_size is %zu", len,
				     sf_plural_s(len), ep->max_message_bytes);
	if (needs_inject_copy(call) && len > ep->inject_bytes)
		return sf_warn_error(FI_EMSGSIZE, "the call has %zu byte%s, and inject_size is %zu",
				     len, sf_plural_s(len), ep->inject_bytes);
	if (call->flags & FI_REMOTE_CQ_DATA && !ep->has_cq_data)
		return sf_warn_error(FI_EINVAL,
				     "the call has remote CQ data, but cq_data_size is 0");
	if (call->flags & (FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE) && !ep->link->ops->reliable)
		return sf_warn_error(FI_EBADFLAGS, "a datagram endpoint supports neither "
						   "FI_DELIVERY_COMPLETE nor FI_MATCH_COMPLETE");
	return call->kind & FI_SEND ? 0 : check_targets(ctx, call, len);
}

static int find_peer(struct sf_ep *ep, fi_addr_t addr, struct sf_peer **peer)
{
	if (ep->cm) {
		*peer = ep->cm->peer;
		return *peer ? 0 : sf_warn_error(FI_ENOTCONN, "the endpoint is not connected");
	}

	const struct sf_name *name = sf_av_lookup(ep->av, addr);

	if (!name)
		return sf_warn_error(FI_EINVAL,
				     "address 0x%" PRIx64 " is not in the address vector", addr);
	*peer = sf_peer_get(ep, name);
	return *peer ? 0 : -FI_ENOMEM;
}

static size_t payload_bytes(const struct sf_ep *ep, const struct sf_call *call)
{
	if (call->kind & FI_ATOMIC)
		return call->atomic_bytes;
	return sf_iov_bytes(call->iov, call->count) - ep->prefix_bytes;
}

/* Fill in the fields that all operations have. The vectors of @op exclude the datagram prefix. */
static void init_op(struct sf_op *op, struct sf_ctx *ctx, const struct sf_call *call)
{
	op->ctx = ctx;
	op->kind = call->kind;
	op->flags = call->flags;
	op->context = call->context;
	op->tag = call->tag;
	op->ignore = call->ignore;
	op->len = payload_bytes(ctx->ep, call);

	bool uses_descs = call->desc && op->len > ctx->ep->eager_bytes &&
			  ctx->ep->domain->regions_stay_mapped;

	for (size_t i = 0; i < call->count; i++) {
		op->iov[i] = call->iov[i];
		op->descs[i] = uses_descs ? call->desc[i] : NULL;
	}
	if (call->count && ctx->ep->prefix_bytes) {
		op->iov[0].iov_base = (char *)op->iov[0].iov_base + ctx->ep->prefix_bytes;
		op->iov[0].iov_len -= ctx->ep->prefix_bytes;
	}
}

/* Fill in the fields of a send, RMA or atomic, and copy its operands or injected data. */
static void init_request(struct sf_op *op, const struct sf_call *call)
{
	int rx_bits = op->ctx->ep->cm ? 0 : op->ctx->ep->av->rx_ctx_bits;
	size_t left = op->len;

	op->type = call->kind & FI_SEND	    ? SF_MESSAGE
		   : call->kind & FI_ATOMIC ? SF_ATOMIC
		   : call->kind & FI_READ   ? SF_READ
					    : SF_WRITE;
	op->is_sink = call->kind & FI_READ;
	op->rx_index = rx_bits ? MIN(call->addr >> (64 - rx_bits), UINT8_MAX) : 0;
	op->cq_data = call->flags & FI_REMOTE_CQ_DATA ? call->data : 0;
	op->datatype = call->datatype;
	op->atomic_op = call->atomic_op;
	if (op->type == SF_READ)
		op->flags &= ~FI_REMOTE_CQ_DATA;
	for (size_t i = 0; i < call->target_count; i++) {
		const struct fi_rma_iov *target = &call->targets[i];

		op->segments[i] =
			(struct sf_segment){ target->addr, MIN(target->len, left), target->key };
		left -= op->segments[i].len;
	}
	if (call->operand_bytes) {
		memcpy(op->bytes, call->operands, call->operand_bytes);
	} else if (op->byte_count) {
		sf_iov_gather(op->bytes, op->iov, op->count, 0, op->len);
		op->iov[0] = (struct iovec){ op->bytes, op->len };
		op->count = 1;
	}
}

/*
 * Return whether @queue is full. If so, make progress as well, because a program may retry the call
 * without ever polling. The result is true even if that progress makes room.
 */
static bool is_full(struct sf_ctx *ctx, const struct sf_queue *queue)
{
	if (queue->used < queue->size)
		return false;
	sf_progress(ctx->ep->domain);
	return true;
}

static ssize_t post_transmit(struct sf_ctx *ctx, struct sf_call *call)
{
	struct sf_peer *peer = NULL;
	int error = check_call(ctx, &ctx->tx, call, TX_FLAGS);

	if (error)
		return error;

	size_t len = payload_bytes(ctx->ep, call);

	error = check_transmit(ctx, call, len) ?: find_peer(ctx->ep, call->addr, &peer);
	if (error)
		return error;
	if (is_full(ctx, &ctx->tx))
		return -FI_EAGAIN;

	struct sf_op *op = sf_op_new(SF_INITIATOR, call->count, call->target_count,
				     needs_inject_copy(call) ? len : call->operand_bytes);

	if (!op)
		return -FI_ENOMEM;
	init_op(op, ctx, call);
	init_request(op, call);
	op->peer = peer;
	ctx->tx.used++;
	sf_op_submit(op, SF_SEND_REQUEST);
	return 0;
}

static int check_receive(struct sf_ctx *ctx, struct sf_call *call)
{
	bool tagged = call->kind & FI_TAGGED;
	int error =
		check_call(ctx, &ctx->rx, call, RX_FLAGS | (tagged ? PEEK_FLAGS : FI_MULTI_RECV));

	if (error)
		return error;
	/* The context's default flags may include FI_MULTI_RECV, which a tagged receive ignores. */
	if (tagged)
		call->flags &= ~FI_MULTI_RECV;
	if (call->flags & FI_MULTI_RECV && (call->count != 1 || ctx->ep->prefix_bytes))
		return sf_warn_error(FI_EINVAL, "FI_MULTI_RECV takes one vector, and no prefix");
	if ((call->flags & PEEK_FLAGS) == FI_DISCARD || (call->flags & FI_CLAIM && !call->context))
		return sf_warn_error(
			FI_EINVAL,
			"FI_DISCARD needs FI_PEEK or FI_CLAIM, and FI_CLAIM needs a context");
	if (call->flags & (FI_PEEK | FI_DISCARD))
		call->count = 0;
	return 0;
}

static ssize_t post_receive(struct sf_ctx *ctx, struct sf_call *call)
{
	bool directed = ctx->ep->caps & FI_DIRECTED_RECV && call->addr != FI_ADDR_UNSPEC &&
			(call->flags & (FI_PEEK | FI_CLAIM)) != FI_CLAIM;
	struct sf_peer *peer = NULL;
	int error = check_receive(ctx, call);

	/* Progress comes first, because it may replace the peer that an address leads to. */
	if (!error && call->flags & FI_PEEK)
		sf_progress(ctx->ep->domain);
	if (!error && directed)
		error = find_peer(ctx->ep, call->addr, &peer);
	if (error)
		return error;
	if (is_full(ctx, &ctx->rx))
		return -FI_EAGAIN;

	struct sf_op *op = sf_op_new(SF_RECEIVER, call->count, 0, 0);

	if (!op)
		return -FI_ENOMEM;
	init_op(op, ctx, call);
	op->peer = peer;
	ctx->rx.used++;
	error = sf_match_receive(op);
	if (error) {
		ctx->rx.used--;
		free(op);
	}
	/* After the end of a connection, only the messages that have arrived can be received. */
	if (ctx->ep->cm && ctx->ep->cm->state == SF_CM_ENDED)
		sf_match_drop_receives(ctx, SF_CANCELED);
	return error;
}

static ssize_t post_with_lock(ssize_t (*post)(struct sf_ctx *, struct sf_call *),
			      struct fid_ep *fid, struct sf_call *call)
{
	struct sf_ctx *ctx = (struct sf_ctx *)fid;

	sf_lock(ctx->ep->domain);

	ssize_t result = post(ctx, call);

	sf_unlock(ctx->ep->domain);
	return result;
}

ssize_t sf_post_transmit(struct fid_ep *fid, struct sf_call *call)
{
	return post_with_lock(post_transmit, fid, call);
}

ssize_t sf_post_receive(struct fid_ep *fid, struct sf_call *call)
{
	return post_with_lock(post_receive, fid, call);
}
