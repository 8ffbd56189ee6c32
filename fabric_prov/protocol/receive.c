/*
 * The receive path: validating a packet, putting it in order, and passing it to its operation.
 *
 * Each handle_* function returns false if the packet violates the protocol.
 */
#include "fabric_prov/protocol/atomic_ops.h"
#include "fabric_prov/protocol/protocol.h"

/*
 * How far a packet may be ahead of the next expected one. The sender has at most
 * SF_LINK_PEER_TX_ENTRIES in flight, but a device may acknowledge a packet before it reports the
 * packet to the receiver, and EFA may report all other receives first.
 */
#define MAX_REORDER_PACKETS (4 * SF_LINK_RECEIVES)

struct sf_buffered_pkt *sf_buffered_pkt_new(struct sf_peer *peer, const struct sf_header *header,
					    size_t len)
{
	struct sf_buffered_pkt *pkt = malloc(offsetof(struct sf_buffered_pkt, header) + len);

	if (!pkt) {
		sf_peer_fail(peer, SF_NO_MEMORY);
		return NULL;
	}
	pkt->peer = peer;
	pkt->claim_context = NULL;
	pkt->flushed = NULL;
	sf_list_init(&pkt->rndv_node.list);
	peer->buffered_count++;
	memcpy((char *)pkt + offsetof(struct sf_buffered_pkt, header), header, len);
	return pkt;
}

void sf_buffered_pkt_free(struct sf_buffered_pkt *pkt)
{
	pkt->peer->buffered_count--;
	sf_list_remove(&pkt->node);
	if (!sf_list_empty(&pkt->rndv_node.list))
		sf_hash_remove(&pkt->peer->unexpected_rndv, &pkt->rndv_node);
	free(pkt->flushed);
	free(pkt);
}

/*
 * Copy the read segments of @header, and register the buffers of @op. Returns false if the data
 * must be requested by CTS instead.
 */
static bool prepare_rdma_read(struct sf_op *op, const struct sf_header *header)
{
	size_t len = header->read_count * sizeof(struct sf_segment);

	op->read_segments = len ? malloc(len) : NULL;
	if (!op->read_segments)
		return false;
	memcpy(op->read_segments, sf_read_segments(header), len);
	return sf_op_register(op, IBV_ACCESS_LOCAL_WRITE, true);
}

void sf_rndv_receive(struct sf_op *op, const struct sf_header *header)
{
	sf_op_stop_waiting(op);
	op->remote_id = header->sender_id;
	op->is_sink = op->must_send_done = true;
	op->wants_segments = header->type == SF_MESSAGE && !header->read_count &&
			     op->peer->link_peer->can_read &&
			     op->len >= op->peer->ep->link->ops->min_pin_bytes;
	if (!op->len) {
		sf_op_try_complete(op);
	} else if (prepare_rdma_read(op, header)) {
		sf_op_submit(op, SF_RDMA_READ);
	} else {
		sf_op_await_reply(op);
		sf_op_submit(op, SF_SEND_CTS);
	}
}

static bool handle_data(struct sf_op *op, const struct sf_header *header)
{
	if (!op->is_sink || header->len > op->len - op->transferred_bytes)
		return false;
	sf_iov_scatter(op->iov, op->count, op->transferred_bytes, sf_payload(header), header->len);
	op->transferred_bytes += header->len;
	if (op->transferred_bytes == op->len) {
		sf_op_stop_waiting(op);
		sf_op_try_complete(op);
	}
	return true;
}

static bool handle_cts(struct sf_op *op, const struct sf_header *header)
{
	if (op->is_sink || op->type == SF_ATOMIC || op->transferred_bytes || !header->len ||
	    header->len > op->len)
		return false;
	op->len = header->len;
	op->remote_id = header->sender_id;

	bool offers_segments = header->flags & SF_WANTS_SEGMENTS && !op->registrations &&
			       sf_op_register(op, IBV_ACCESS_REMOTE_READ, true);

	sf_op_submit(op, offers_segments ? SF_SEND_RTS : SF_SEND_DATA);
	return true;
}

static bool handle_rts(struct sf_op *op, const struct sf_header *header)
{
	bool is_new_read = op->role == SF_INITIATOR && op->type == SF_READ && !op->must_send_done;

	if (!(is_new_read || op->wants_segments) || op->transferred_bytes || header->len != op->len)
		return false;
	sf_rndv_receive(op, header);
	return true;
}

static struct sf_op *find_waiting(struct sf_peer *peer, uint32_t id)
{
	sf_hash_for_each(struct sf_op, op, &peer->waiting_by_id, id, hash_node)
		return op;
	return NULL;
}

static bool handle_done(struct sf_op *op, const struct sf_header *header)
{
	/* An operation that receives data can succeed only by getting that data. */
	if (op->is_sink && !header->err)
		return false;
	sf_op_end(op, header->err);
	return true;
}

static bool handle_reply(struct sf_peer *peer, const struct sf_header *header)
{
	struct sf_op *op = find_waiting(peer, header->receiver_id);

	/*
	 * A CTS can cross the INJECT_FLUSH packet that already carries the data, and is then
	 * ignored.
	 */
	if (op && op->step == SF_SEND_INJECT_FLUSH)
		return header->type == SF_CTS ||
		       (header->type == SF_DONE && handle_done(op, header));
	if (!op || !sf_list_empty(&op->node))
		return false;
	if (header->type == SF_DATA)
		return handle_data(op, header);
	if (header->type == SF_CTS)
		return handle_cts(op, header);
	return header->type == SF_RTS ? handle_rts(op, header) : handle_done(op, header);
}

/* The context need not be open yet, because the message can wait there as unexpected. */
static bool handle_message(struct sf_ctx *ctx, struct sf_peer *peer, const struct sf_header *header,
			   size_t len)
{
	bool is_eager = !(header->flags & SF_RENDEZVOUS);

	peer->credit_used_bytes += is_eager ? sf_credit_cost(header->len) : 0;
	if (peer->credit_used_bytes > SF_CREDIT_BYTES)
		return false;
	sf_match_message(ctx, peer, header, len);
	if (is_eager && header->flags & SF_WANTS_DONE)
		sf_peer_send_done(peer, header->sender_id, SF_OK);
	return true;
}

static bool handle_request(struct sf_peer *peer, const struct sf_header *header, size_t len)
{
	/* The handshake has told the peer how many receive contexts there are. */
	if (header->rx_index >= peer->ep->rx_count)
		return false;

	struct sf_ctx *ctx = &peer->ep->rx[header->rx_index];

	if (header->type == SF_MESSAGE)
		return handle_message(ctx, peer, header, len);
	if (header->flags & SF_HAS_CQ_DATA && !ctx->is_open)
		sf_peer_send_done(peer, header->sender_id, SF_BAD_CONTEXT);
	else
		sf_target_handle_request(ctx, peer, header);
	return true;
}

/* Return the length of the data that must follow the segments of @header. */
static size_t data_bytes(const struct sf_header *header)
{
	if (header->type == SF_ATOMIC)
		return header->len * sf_atomic_operands(header->atomic_op);
	if (header->type == SF_DATA || header->type == SF_INJECT_FLUSH ||
	    (header->type <= SF_WRITE && !(header->flags & SF_RENDEZVOUS)))
		return header->len;
	return 0;
}

static bool segments_add_up_to(const struct sf_segment *segments, size_t count, uint64_t len)
{
	for (size_t i = 0; i < count; i++)
		if (__builtin_sub_overflow(len, segments[i].len, &len))
			return false;
	return !len;
}

static bool is_valid_atomic(const struct sf_header *header)
{
	size_t size = sf_atomic_size(header->datatype, header->atomic_op);

	return size && header->len <= SF_ATOMIC_BYTES && !(header->len % size) &&
	       !(header->flags & SF_RENDEZVOUS);
}

/* Return whether the @len bytes at @header are a well-formed packet, whatever the peer's state. */
static bool is_valid_packet(const struct sf_header *header, size_t len)
{
	if (len < sizeof(*header) || header->type > SF_CREDIT || header->err >= SF_ERR_COUNT ||
	    header->rma_count > SF_MAX_IOV || header->read_count > SF_MAX_IOV ||
	    header->len > SF_MAX_MESSAGE_BYTES || header->flags & SF_USED_NO_CREDIT ||
	    len != sf_header_bytes(header) + data_bytes(header))
		return false;
	if (header->type == SF_MESSAGE && !(header->flags & SF_TAGGED) && header->tag)
		return false;
	if (header->read_count &&
	    !segments_add_up_to(sf_read_segments(header), header->read_count, header->len))
		return false;
	if (header->type == SF_MESSAGE || header->type > SF_ATOMIC)
		return true;
	return segments_add_up_to(sf_rma_segments(header), header->rma_count, header->len) &&
	       (header->type != SF_ATOMIC || is_valid_atomic(header));
}

/* Handle the valid packet that has the next sequence number. */
static bool handle_packet(struct sf_peer *peer, const struct sf_header *header, size_t len)
{
	peer->receive_seq++;
	peer->credit_bytes += header->credit_bytes;
	if (peer->credit_bytes > SF_CREDIT_BYTES)
		return false;
	if (header->type <= SF_ATOMIC)
		return handle_request(peer, header, len);
	if (header->type == SF_INJECT_FLUSH)
		return sf_inject_flush_receive(peer, header);
	return header->type == SF_CREDIT || handle_reply(peer, header);
}

/* Insert a copy of the packet into the peer's sorted list, unless it is a duplicate. */
static void buffer_out_of_order(struct sf_peer *peer, const struct sf_header *header, size_t len)
{
	struct sf_list *before = &peer->out_of_order;

	sf_list_for_each(struct sf_buffered_pkt, other, &peer->out_of_order, node) {
		if (other->header.seq == header->seq)
			return;
		if ((int32_t)(other->header.seq - header->seq) > 0) {
			before = &other->node;
			break;
		}
	}

	struct sf_buffered_pkt *pkt = sf_buffered_pkt_new(peer, header, len);

	if (pkt)
		sf_list_append(before, &pkt->node);
}

/* Handle the buffered packets that have become next in sequence. */
static bool handle_out_of_order(struct sf_peer *peer)
{
	bool is_valid = true;

	sf_list_for_each(struct sf_buffered_pkt, pkt, &peer->out_of_order, node) {
		const struct sf_header *header = &pkt->header;

		if (!is_valid || peer->err || header->seq != peer->receive_seq)
			break;
		is_valid =
			handle_packet(peer, header, sf_header_bytes(header) + data_bytes(header));
		sf_buffered_pkt_free(pkt);
	}
	return is_valid;
}

/* Handle or buffer a packet of a reliable link. Returns false if it violates the protocol. */
static bool receive_reliable(struct sf_peer *peer, const struct sf_header *header, size_t len)
{
	if (!is_valid_packet(header, len))
		return false;

	int32_t ahead = (int32_t)(header->seq - peer->receive_seq);

	/* After an outage, the peer sends again each packet whose acknowledgement it has not seen.
	 */
	if (ahead > 0 && ahead < MAX_REORDER_PACKETS)
		buffer_out_of_order(peer, header, len);
	if (ahead)
		return ahead < MAX_REORDER_PACKETS;
	return handle_packet(peer, header, len) && handle_out_of_order(peer);
}

void sf_peer_receive(struct sf_link_peer *link_peer, const void *packet, size_t len)
{
	struct sf_peer *peer = link_peer->context;
	const struct sf_header *header = packet;

	if (peer->err || peer->ep->closing)
		return;
	if (!peer->ep->link->ops->reliable) {
		if (is_valid_packet(header, len) && header->type == SF_MESSAGE &&
		    !(header->flags & SF_RENDEZVOUS))
			sf_match_message(peer->ep->rx, peer, header, len);
	} else if (receive_reliable(peer, header, len)) {
		sf_peer_finish_closing(peer);
		sf_peer_transmit(peer);
	} else {
		sf_peer_fail(peer, SF_BAD_PACKET);
	}
}
