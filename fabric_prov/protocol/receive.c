/* A packet from the link: checked, put in order, and handed to its operation. */
#include "fabric_prov/protocol/protocol.h"

/* The sender's window bounds it, but a device may acknowledge a packet before it shows it to us. */
#define MAX_EARLY (4 * SF_LINK_WINDOW)

struct sf_kept *sf_keep(struct sf_peer *peer, const struct sf_header *header, size_t len)
{
	struct sf_kept *kept = malloc(offsetof(struct sf_kept, header) + len);

	if (!kept) {
		sf_peer_fail(peer, SF_NO_MEMORY);
		return NULL;
	}
	kept->peer = peer;
	kept->claimant = NULL;
	sf_list_init(&kept->deferred_node);
	peer->kept_count++;
	memcpy((char *)kept + offsetof(struct sf_kept, header), header, len);
	return kept;
}

void sf_kept_free(struct sf_kept *kept)
{
	kept->peer->kept_count--;
	sf_list_remove(&kept->node);
	sf_list_remove(&kept->deferred_node);
	free(kept);
}

static bool take_offers(struct sf_op *op, const struct sf_header *header)
{
	size_t len = header->offers * sizeof(struct sf_segment);

	op->offers = len ? malloc(len) : NULL;
	if (!op->offers)
		return false;
	memcpy(op->offers, sf_offers(header), len);
	return sf_op_pin(op, IBV_ACCESS_LOCAL_WRITE);
}

void sf_fetch(struct sf_op *op, const struct sf_header *header)
{
	op->remote_id = header->sender_id;
	op->is_sink = op->owes_done = true;
	sf_list_remove(&op->wait_node);
	if (!op->len) {
		sf_op_settle(op);
	} else if (take_offers(op, header)) {
		sf_peer_queue(op, SF_READ_OFFERS);
	} else {
		sf_op_await(op);
		sf_peer_queue(op, SF_SEND_PULL);
	}
}

static bool take_data(struct sf_op *op, const struct sf_header *header)
{
	if (!op->is_sink || header->len > op->len - op->moved)
		return false;
	sf_iov_scatter(op->iov, op->count, op->moved, sf_payload(header), header->len);
	op->moved += header->len;
	if (op->moved == op->len) {
		sf_list_remove(&op->wait_node);
		sf_op_settle(op);
	}
	return true;
}

static bool take_pull(struct sf_op *op, const struct sf_header *header)
{
	if (op->is_sink || op->type == SF_ATOMIC || op->moved || !header->len ||
	    header->len > op->len)
		return false;
	op->len = header->len;
	op->remote_id = header->sender_id;
	sf_peer_queue(op, SF_SEND_DATA);
	return true;
}

static bool take_offer(struct sf_op *op, const struct sf_header *header)
{
	if (op->role != SF_INITIATOR || op->type != SF_READ || op->owes_done || op->moved ||
	    header->len != op->len)
		return false;
	sf_fetch(op, header);
	return true;
}

static struct sf_op *find_waiting(struct sf_peer *peer, uint32_t id)
{
	sf_list_for_each(struct sf_op, op, &peer->waiting, wait_node)
		if (op->id == id)
			return op;
	return NULL;
}

/* Only its bytes end a fetch well. */
static bool take_done(struct sf_op *op, const struct sf_header *header)
{
	if (op->is_sink && !header->fault)
		return false;
	sf_op_end(op, header->fault);
	return true;
}

static bool take_reply(struct sf_peer *peer, const struct sf_header *header)
{
	struct sf_op *op = find_waiting(peer, header->receiver_id);

	/* A PULL may cross the PARTING that answers it. */
	if (op && op->step == SF_SEND_PARTING)
		return header->type == SF_PULL ||
		       (header->type == SF_DONE && take_done(op, header));
	if (!op || !sf_list_empty(&op->node))
		return false;
	if (header->type == SF_DATA)
		return take_data(op, header);
	if (header->type == SF_PULL)
		return take_pull(op, header);
	return header->type == SF_OFFER ? take_offer(op, header) : take_done(op, header);
}

/* It can wait for its context to open. */
static bool take_message(struct sf_ctx *ctx, struct sf_peer *peer, const struct sf_header *header,
			 size_t len)
{
	bool is_eager = !(header->flags & SF_DEFERRED);

	peer->lent_bytes += is_eager ? sf_credit_cost(header->len) : 0;
	if (peer->lent_bytes > SF_CREDIT_BYTES)
		return false;
	sf_match_arrival(ctx, peer, header, len);
	if (is_eager && header->flags & SF_WANTS_DONE)
		sf_peer_send_done(peer, header->sender_id, SF_OK);
	return true;
}

/* The handshake has told the peer how many contexts there are. */
static bool take_request(struct sf_peer *peer, const struct sf_header *header, size_t len)
{
	if (header->rx_index >= peer->ep->rx_count)
		return false;

	struct sf_ctx *ctx = &peer->ep->rx[header->rx_index];

	if (header->type == SF_MESSAGE)
		return take_message(ctx, peer, header, len);
	if (header->flags & SF_HAS_CQ_DATA && !ctx->is_open)
		sf_peer_send_done(peer, header->sender_id, SF_BAD_CONTEXT);
	else
		sf_target_serve(ctx, peer, header);
	return true;
}

static size_t data_bytes(const struct sf_header *header)
{
	if (header->type == SF_ATOMIC)
		return header->len * sf_atomic_operands(header->atomic_op);
	if (header->type == SF_DATA || header->type == SF_PARTING ||
	    (header->type <= SF_WRITE && !(header->flags & SF_DEFERRED)))
		return header->len;
	return 0;
}

static bool add_up_to(const struct sf_segment *segments, size_t count, uint64_t len)
{
	for (size_t i = 0; i < count; i++)
		if (__builtin_sub_overflow(len, segments[i].len, &len))
			return false;
	return !len;
}

static bool is_sound_atomic(const struct sf_header *header)
{
	size_t size = sf_atomic_size(header->datatype, header->atomic_op);

	return size && header->len <= SF_ATOMIC_BYTES && !(header->len % size) &&
	       !(header->flags & SF_DEFERRED);
}

static bool is_sound(const struct sf_header *header, size_t len)
{
	if (len < sizeof(*header) || header->type > SF_CREDIT || header->fault >= SF_FAULT_COUNT ||
	    header->targets > SF_MAX_IOV || header->offers > SF_MAX_IOV ||
	    header->len > SF_MAX_MESSAGE_BYTES || header->flags & SF_TOOK_NO_CREDIT ||
	    len != sf_header_bytes(header) + data_bytes(header))
		return false;
	if (header->offers && !add_up_to(sf_offers(header), header->offers, header->len))
		return false;
	if (header->type == SF_MESSAGE || header->type > SF_ATOMIC)
		return true;
	return add_up_to(sf_targets(header), header->targets, header->len) &&
	       (header->type != SF_ATOMIC || is_sound_atomic(header));
}

/* These give false for a packet that breaks the protocol. */
static bool take(struct sf_peer *peer, const struct sf_header *header, size_t len)
{
	peer->receive_seq++;
	peer->credit_bytes += header->credit_bytes;
	if (peer->credit_bytes > SF_CREDIT_BYTES)
		return false;
	if (header->type <= SF_ATOMIC)
		return take_request(peer, header, len);
	if (header->type == SF_PARTING)
		return sf_parting_take(peer, header, len);
	return header->type == SF_CREDIT || take_reply(peer, header);
}

static bool keep_early(struct sf_peer *peer, const struct sf_header *header, size_t len)
{
	struct sf_list *before = &peer->early;

	sf_list_for_each(struct sf_kept, other, &peer->early, node) {
		if (other->header.seq == header->seq)
			return false;
		if ((int32_t)(other->header.seq - header->seq) > 0) {
			before = &other->node;
			break;
		}
	}

	struct sf_kept *kept = sf_keep(peer, header, len);

	if (kept)
		sf_list_append(before, &kept->node);
	return true;
}

static bool take_early(struct sf_peer *peer)
{
	bool is_lawful = true;

	sf_list_for_each(struct sf_kept, kept, &peer->early, node) {
		const struct sf_header *header = &kept->header;

		if (!is_lawful || peer->fault || header->seq != peer->receive_seq)
			break;
		is_lawful = take(peer, header, sf_header_bytes(header) + data_bytes(header));
		sf_kept_free(kept);
	}
	return is_lawful;
}

static bool take_in_order(struct sf_peer *peer, const struct sf_header *header, size_t len)
{
	if (!is_sound(header, len) || header->seq - peer->receive_seq >= MAX_EARLY)
		return false;
	if (header->seq != peer->receive_seq)
		return keep_early(peer, header, len);
	return take(peer, header, len) && take_early(peer);
}

void sf_peer_receive(struct sf_peer *peer, const void *packet, size_t len)
{
	const struct sf_header *header = packet;

	if (peer->fault || peer->ep->closing)
		return;
	if (!peer->ep->link->ops->reliable) {
		if (is_sound(header, len) && header->type == SF_MESSAGE &&
		    !(header->flags & SF_DEFERRED))
			sf_match_arrival(peer->ep->rx, peer, header, len);
	} else if (take_in_order(peer, header, len)) {
		sf_peer_push(peer);
	} else {
		sf_peer_fail(peer, SF_BAD_PACKET);
	}
}
