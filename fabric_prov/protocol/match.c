/* Matching messages with receives. Both are considered in the order in which they arrived. */
#include "fabric_prov/protocol/protocol.h"

static struct sf_match_queue *queue_of(const struct sf_op *op)
{
	return &op->ctx->match_queues[!!(op->kind & FI_TAGGED)];
}

static const struct sf_header *header_of(const struct sf_buffered_pkt *msg)
{
	return msg->flushed ?: &msg->header;
}

/*
 * Free the credit of the eager message at @header. The next packet to the peer returns it, and a
 * CREDIT packet is sent for the purpose once a quarter of all credit is free.
 */
static void return_credit(struct sf_peer *peer, const struct sf_header *header)
{
	size_t before = peer->credit_return_bytes, threshold = SF_CREDIT_BYTES / 4;

	if (!peer->ep->link->ops->reliable || header->flags & SF_USED_NO_CREDIT)
		return;
	peer->credit_return_bytes += sf_credit_cost(header->len);
	if (before < threshold && peer->credit_return_bytes >= threshold)
		sf_peer_send_credit(peer);
}

static void copy_message_info(struct sf_op *op, struct sf_peer *peer,
			      const struct sf_header *header)
{
	op->peer = peer;
	op->tag = header->tag;
	if (header->flags & SF_HAS_CQ_DATA) {
		op->kind |= FI_REMOTE_CQ_DATA;
		op->cq_data = header->cq_data;
	}
}

/* Give the message at @header to the unposted receive @op. @op may be freed on return. */
static void deliver_message(struct sf_op *op, struct sf_peer *peer, const struct sf_header *header)
{
	copy_message_info(op, peer, header);
	op->len = MIN(op->len, header->len);
	op->overflow_bytes = header->len - op->len;
	if (header->flags & SF_RENDEZVOUS) {
		sf_rndv_receive(op, header);
		return;
	}
	sf_iov_scatter(op->iov, op->count, 0, sf_payload(header), op->len);
	sf_op_try_complete(op);
	return_credit(peer, header);
}

/* Create a child receive for up to @len more bytes of @buffer. Returns NULL without memory. */
static struct sf_op *split_multi_recv(struct sf_op *buffer, size_t len)
{
	struct sf_op *child = sf_op_new(SF_RECEIVER, 1, 0, 0);

	if (!child)
		return NULL;
	child->ctx = buffer->ctx;
	child->kind = buffer->kind;
	child->flags = buffer->flags;
	child->context = buffer->context;
	child->parent = buffer;
	child->descs[0] = buffer->descs[0];
	child->len = MIN(len, buffer->len - buffer->transferred_bytes);
	child->iov[0] = (struct iovec){ (char *)buffer->iov[0].iov_base + buffer->transferred_bytes,
					child->len };
	buffer->transferred_bytes += child->len;
	buffer->child_count++;
	return child;
}

static void unpost_receive(struct sf_op *op)
{
	sf_match_queue_unpost(queue_of(op), op);
	if (op->peer)
		op->peer->directed_count--;
}

/*
 * Deliver the message at @header to the posted receive @op. Returns whether @op is still posted, as
 * an FI_MULTI_RECV buffer can be. Otherwise @op may have been freed.
 */
static bool consume_receive(struct sf_op *op, struct sf_peer *peer, const struct sf_header *header)
{
	bool multi = op->flags & FI_MULTI_RECV;
	struct sf_op *receiver = multi ? split_multi_recv(op, header->len) : op;
	bool stays_posted =
		multi && op->len - op->transferred_bytes >= MAX(op->ctx->min_multi_recv, 1);

	if (!receiver) {
		sf_peer_fail(peer, SF_NO_MEMORY);
		return true;
	}
	if (!stays_posted)
		unpost_receive(op);
	deliver_message(receiver, peer, header);
	return stays_posted;
}

void sf_match_message(struct sf_ctx *ctx, struct sf_peer *peer, const struct sf_header *header,
		      size_t len)
{
	struct sf_match_queue *queue = &ctx->match_queues[!!(header->flags & SF_TAGGED)];
	struct sf_op *op = sf_match_queue_find_receive(queue, peer, header);
	bool reliable = ctx->ep->link->ops->reliable;

	if (op) {
		consume_receive(op, peer, header);
		return;
	}
	/* Datagrams have no credit to slow their sender, so they are dropped beyond this limit. */
	if (!reliable && ctx->ep->datagram_bytes >= SF_CREDIT_BYTES)
		return;

	struct sf_buffered_pkt *msg = sf_buffered_pkt_new(peer, header, len);

	if (!msg)
		return;
	if (!reliable)
		ctx->ep->datagram_bytes += sf_credit_cost(header->len);
	if (header->flags & SF_RENDEZVOUS)
		sf_hash_add(&peer->unexpected_rndv, &msg->rndv_node, header->sender_id);
	sf_match_queue_add_message(queue, msg);
}

static void free_unexpected(struct sf_buffered_pkt *msg)
{
	struct sf_ep *ep = msg->peer->ep;

	if (!ep->link->ops->reliable)
		ep->datagram_bytes -= sf_credit_cost(msg->header.len);
	sf_buffered_pkt_free(msg);
}

/* Complete @op with the description of @msg and none of its data. With FI_DISCARD, free @msg. */
static void complete_peek_or_discard(struct sf_op *op, struct sf_buffered_pkt *msg)
{
	bool discards = op->flags & FI_DISCARD;

	copy_message_info(op, msg->peer, &msg->header);
	op->len = msg->header.len;
	sf_op_try_complete(op);
	if (!discards)
		return;
	if (header_of(msg)->flags & SF_RENDEZVOUS)
		sf_peer_send_done(msg->peer, msg->header.sender_id, SF_OK);
	else
		return_credit(msg->peer, header_of(msg));
	free_unexpected(msg);
}

static void peek_unexpected(struct sf_op *op)
{
	struct sf_buffered_pkt *msg = sf_match_queue_find_message(queue_of(op), op);

	if (!msg) {
		op->len = 0;
		sf_op_end(op, SF_NO_MESSAGE);
		return;
	}
	if (op->flags & (FI_CLAIM | FI_DISCARD))
		sf_match_queue_remove_message(queue_of(op), msg);
	if (op->flags & FI_CLAIM) {
		msg->claim_context = op->context;
		sf_list_append(&op->ctx->claimed, &msg->node);
	}
	complete_peek_or_discard(op, msg);
}

static int receive_claimed(struct sf_op *op)
{
	sf_list_for_each(struct sf_buffered_pkt, msg, &op->ctx->claimed, node) {
		if (msg->claim_context != op->context)
			continue;
		if (op->flags & FI_DISCARD) {
			complete_peek_or_discard(op, msg);
		} else {
			deliver_message(op, msg->peer, header_of(msg));
			free_unexpected(msg);
		}
		return 0;
	}
	return sf_warn_error(FI_EINVAL, "no message was claimed with context %p", op->context);
}

/* Give the posted receive @op the unexpected messages that it matches. @op may be freed. */
static void match_unexpected(struct sf_match_queue *queue, struct sf_op *op)
{
	struct sf_buffered_pkt *msg;
	bool is_posted = true;

	while (is_posted && (msg = sf_match_queue_find_message(queue, op))) {
		sf_match_queue_remove_message(queue, msg);
		is_posted = consume_receive(op, msg->peer, header_of(msg));
		free_unexpected(msg);
	}
}

int sf_match_receive(struct sf_op *op)
{
	struct sf_match_queue *queue = queue_of(op);

	if (op->flags & FI_PEEK) {
		peek_unexpected(op);
		return 0;
	}
	if (op->flags & FI_CLAIM)
		return receive_claimed(op);
	if (!sf_match_queue_post(queue, op))
		return -FI_ENOMEM;
	if (op->peer)
		op->peer->directed_count++;
	match_unexpected(queue, op);
	return 0;
}

/*
 * Unpost @op and end it with @err. An FI_MULTI_RECV buffer whose children are still receiving is
 * instead released by the last of them.
 */
static void cancel_receive(struct sf_op *op, enum sf_err err)
{
	unpost_receive(op);
	if (op->child_count)
		return;
	op->len = 0;
	sf_op_end(op, err);
}

void sf_match_cancel(struct sf_ctx *ctx, void *context)
{
	for (size_t i = 0; i < SF_ARRAY_SIZE(ctx->match_queues); i++)
		sf_list_for_each(struct sf_op, op, &ctx->match_queues[i].posted, node)
			if (op->context == context) {
				cancel_receive(op, SF_CANCELED);
				return;
			}
}

void sf_match_fail_directed(struct sf_ctx *ctx, const struct sf_peer *peer)
{
	for (size_t i = 0; i < SF_ARRAY_SIZE(ctx->match_queues); i++)
		sf_list_for_each(struct sf_op, op, &ctx->match_queues[i].posted, node)
			if (op->peer == peer)
				cancel_receive(op, peer->err);
}

void sf_match_redirect(struct sf_ctx *ctx, struct sf_peer *from, struct sf_peer *to)
{
	for (size_t i = 0; i < SF_ARRAY_SIZE(ctx->match_queues); i++)
		sf_list_for_each(struct sf_op, op, &ctx->match_queues[i].posted, node) {
			if (op->peer != from)
				continue;
			from->directed_count--;
			to->directed_count++;
			sf_match_queue_redirect(&ctx->match_queues[i], op, to);
			match_unexpected(&ctx->match_queues[i], op);
		}
}

void sf_match_drop_receives(struct sf_ctx *ctx, enum sf_err err)
{
	for (size_t i = 0; i < SF_ARRAY_SIZE(ctx->match_queues); i++)
		sf_list_for_each(struct sf_op, op, &ctx->match_queues[i].posted, node)
			cancel_receive(op, err);
}

void sf_match_drop_messages(struct sf_ctx *ctx)
{
	for (size_t i = 0; i < SF_ARRAY_SIZE(ctx->match_queues); i++)
		sf_list_for_each(struct sf_buffered_pkt, msg, &ctx->match_queues[i].unexpected,
				 node) {
			sf_match_queue_remove_message(&ctx->match_queues[i], msg);
			sf_buffered_pkt_free(msg);
		}
	sf_list_for_each(struct sf_buffered_pkt, msg, &ctx->claimed, node)
		sf_buffered_pkt_free(msg);
}
