/* Messages meet receives, each in the order in which they came. */
#include "fabric_prov/protocol/protocol.h"

static bool matches(const struct sf_op *op, const struct sf_peer *peer,
		    const struct sf_header *header)
{
	return (!op->peer || op->peer == peer) &&
	       (!(op->kind & FI_TAGGED) || !((op->tag ^ header->tag) & ~op->ignore));
}

static void return_credit(struct sf_peer *peer, const struct sf_header *header)
{
	size_t before = peer->owed_bytes, enough = SF_CREDIT_BYTES / 4;

	if (!peer->ep->link->ops->reliable || header->flags & SF_TOOK_NO_CREDIT)
		return;
	peer->owed_bytes += sf_credit_cost(header->len);
	if (before < enough && peer->owed_bytes >= enough)
		sf_peer_send_credit(peer);
}

static void describe(struct sf_op *op, struct sf_peer *peer, const struct sf_header *header)
{
	op->peer = peer;
	op->tag = header->tag;
	if (header->flags & SF_HAS_CQ_DATA) {
		op->kind |= FI_REMOTE_CQ_DATA;
		op->cq_data = header->cq_data;
	}
}

static void deliver(struct sf_op *op, struct sf_peer *peer, const struct sf_header *header)
{
	describe(op, peer, header);
	op->len = MIN(op->len, header->len);
	op->lost_bytes = header->len - op->len;
	if (header->flags & SF_DEFERRED) {
		sf_fetch(op, header);
		return;
	}
	sf_iov_scatter(op->iov, op->count, 0, sf_payload(header), op->len);
	sf_op_settle(op);
	return_credit(peer, header);
}

static struct sf_op *cut_piece(struct sf_op *buffer, size_t len)
{
	struct sf_op *piece = sf_op_new(SF_RECEIVER, 1, 0, 0);

	if (!piece)
		return NULL;
	piece->ctx = buffer->ctx;
	piece->kind = buffer->kind;
	piece->flags = buffer->flags;
	piece->context = buffer->context;
	piece->parent = buffer;
	piece->len = MIN(len, buffer->len - buffer->moved);
	piece->iov[0] =
		(struct iovec){ (char *)buffer->iov[0].iov_base + buffer->moved, piece->len };
	buffer->moved += piece->len;
	buffer->pieces++;
	return piece;
}

static void unpost(struct sf_op *op)
{
	sf_list_remove(&op->node);
	if (op->peer)
		op->peer->directed--;
}

/* Says whether the receive stays posted. If not, it may be gone. */
static bool consume(struct sf_op *op, struct sf_peer *peer, const struct sf_header *header)
{
	bool multi = op->flags & FI_MULTI_RECV;
	struct sf_op *taker = multi ? cut_piece(op, header->len) : op;
	bool stays = multi && op->len - op->moved >= MAX(op->ctx->min_multi_recv, 1);

	if (!taker) {
		sf_peer_fail(peer, SF_NO_MEMORY);
		return true;
	}
	if (!stays)
		unpost(op);
	deliver(taker, peer, header);
	return stays;
}

void sf_match_arrival(struct sf_ctx *ctx, struct sf_peer *peer, const struct sf_header *header,
		      size_t len)
{
	bool tagged = header->flags & SF_TAGGED, reliable = ctx->ep->link->ops->reliable;

	sf_list_for_each(struct sf_op, op, &ctx->posted[tagged], node)
		if (matches(op, peer, header)) {
			consume(op, peer, header);
			return;
		}
	/* No credit holds datagrams back. */
	if (!reliable && ctx->ep->datagram_bytes >= SF_CREDIT_BYTES)
		return;

	struct sf_kept *kept = sf_keep(peer, header, len);

	if (!kept)
		return;
	if (!reliable)
		ctx->ep->datagram_bytes += sf_credit_cost(header->len);
	if (header->flags & SF_DEFERRED)
		sf_list_append(&peer->deferred, &kept->deferred_node);
	sf_list_append(&ctx->unexpected[tagged], &kept->node);
}

static void release(struct sf_kept *kept)
{
	struct sf_ep *ep = kept->peer->ep;

	if (!ep->link->ops->reliable)
		ep->datagram_bytes -= sf_credit_cost(kept->header.len);
	sf_kept_free(kept);
}

/* Completes a peek or a discard, which tells of the message and takes none of its bytes. */
static void report(struct sf_op *op, struct sf_kept *kept)
{
	bool discards = op->flags & FI_DISCARD;

	describe(op, kept->peer, &kept->header);
	op->len = kept->header.len;
	sf_op_settle(op);
	if (!discards)
		return;
	if (kept->header.flags & SF_DEFERRED)
		sf_peer_send_done(kept->peer, kept->header.sender_id, SF_OK);
	else
		return_credit(kept->peer, &kept->header);
	release(kept);
}

static void peek(struct sf_op *op)
{
	struct sf_ctx *ctx = op->ctx;

	sf_list_for_each(struct sf_kept, kept, &ctx->unexpected[true], node) {
		if (!matches(op, kept->peer, &kept->header))
			continue;
		if (op->flags & FI_CLAIM) {
			kept->claimant = op->context;
			sf_list_remove(&kept->node);
			sf_list_append(&ctx->claimed, &kept->node);
		}
		report(op, kept);
		return;
	}
	op->len = 0;
	sf_op_end(op, SF_NO_MESSAGE);
}

static int take_claimed(struct sf_op *op)
{
	sf_list_for_each(struct sf_kept, kept, &op->ctx->claimed, node) {
		if (kept->claimant != op->context)
			continue;
		if (op->flags & FI_DISCARD) {
			report(op, kept);
		} else {
			deliver(op, kept->peer, &kept->header);
			release(kept);
		}
		return 0;
	}
	return sf_refuse(FI_EINVAL, "no message was claimed with context %p", op->context);
}

int sf_match_receive(struct sf_op *op)
{
	bool tagged = op->kind & FI_TAGGED;

	if (op->flags & FI_PEEK) {
		peek(op);
		return 0;
	}
	if (op->flags & FI_CLAIM)
		return take_claimed(op);
	sf_list_append(&op->ctx->posted[tagged], &op->node);
	if (op->peer)
		op->peer->directed++;
	sf_list_for_each(struct sf_kept, kept, &op->ctx->unexpected[tagged], node) {
		if (!matches(op, kept->peer, &kept->header))
			continue;

		bool stays = consume(op, kept->peer, &kept->header);

		release(kept);
		if (!stays)
			break;
	}
	return 0;
}

/* A buffer with pieces under way goes back with the last of them. */
static void withdraw(struct sf_op *op, enum sf_fault fault)
{
	unpost(op);
	if (op->pieces)
		return;
	op->len = 0;
	sf_op_end(op, fault);
}

void sf_match_cancel(struct sf_ctx *ctx, void *context)
{
	for (size_t i = 0; i < SF_COUNT(ctx->posted); i++)
		sf_list_for_each(struct sf_op, op, &ctx->posted[i], node)
			if (op->context == context) {
				withdraw(op, SF_CANCELED);
				return;
			}
}

void sf_match_fail_directed(struct sf_ctx *ctx, const struct sf_peer *peer)
{
	for (size_t i = 0; i < SF_COUNT(ctx->posted); i++)
		sf_list_for_each(struct sf_op, op, &ctx->posted[i], node)
			if (op->peer == peer)
				withdraw(op, peer->fault);
}

void sf_match_drop_receives(struct sf_ctx *ctx)
{
	for (size_t i = 0; i < SF_COUNT(ctx->posted); i++)
		sf_list_for_each(struct sf_op, op, &ctx->posted[i], node)
			withdraw(op, SF_CANCELED);
}

void sf_match_drop_messages(struct sf_ctx *ctx)
{
	struct sf_list *lists[] = { &ctx->unexpected[0], &ctx->unexpected[1], &ctx->claimed };

	for (size_t i = 0; i < SF_COUNT(lists); i++)
		sf_list_for_each(struct sf_kept, kept, lists[i], node)
			sf_kept_free(kept);
}
