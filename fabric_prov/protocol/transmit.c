/*
 * The transmit path: choosing a peer's next operation, and posting one tx_entry for it.
 *
 * Each fill_* function completes the packet at @header, and returns the length of its data.
 */
#include "fabric_prov/protocol/protocol.h"

static void add_rma_segments(struct sf_header *header, const struct sf_op *op)
{
	header->rma_count = op->segment_count;
	memcpy(header + 1, op->segments, op->segment_count * sizeof(*op->segments));
}

/*
 * Register the buffers of a large transfer, and list them in @header for the peer to read by RDMA.
 * If none are listed, the peer sends CTS. A message pins nothing before it has been matched,
 * because any number of messages may wait for that.
 */
static void add_read_segments(struct sf_header *header, struct sf_op *op)
{
	struct sf_segment *segments = (struct sf_segment *)sf_read_segments(header);
	bool may_pin = header->type != SF_MESSAGE;
	size_t left = op->len;

	if (!op->registrations && (op->len <= op->peer->ep->eager_bytes ||
				   !sf_op_register(op, IBV_ACCESS_REMOTE_READ, may_pin)))
		return;
	for (size_t i = 0; i < op->count; i++) {
		size_t len = MIN(left, op->iov[i].iov_len);

		left -= len;
		if (len)
			segments[header->read_count++] =
				(struct sf_segment){ (uintptr_t)op->iov[i].iov_base, len,
						     op->registrations[i]->mr->rkey };
	}
}

static bool is_large_write(const struct sf_op *op)
{
	return op->type == SF_WRITE && op->len > op->peer->ep->eager_bytes;
}

/* Return whether @op goes by rendezvous. If a message goes eagerly, this deducts its credit. */
static bool choose_rendezvous(struct sf_op *op)
{
	struct sf_peer *peer = op->peer;

	if (op->type != SF_MESSAGE || !peer->ep->link->ops->reliable)
		return is_large_write(op);
	if (op->len > peer->ep->eager_bytes || op->flags & FI_MATCH_COMPLETE ||
	    sf_credit_cost(op->len) > peer->credit_bytes)
		return true;
	peer->credit_bytes -= sf_credit_cost(op->len);
	return false;
}

static uint8_t request_flags(struct sf_op *op)
{
	return (op->kind & FI_TAGGED ? SF_TAGGED : 0) |
	       (op->flags & FI_REMOTE_CQ_DATA ? SF_HAS_CQ_DATA : 0) |
	       (op->flags & FI_DELIVERY_COMPLETE ? SF_WANTS_DONE : 0) |
	       (op->is_sink ? SF_WANTS_DATA : 0) | (choose_rendezvous(op) ? SF_RENDEZVOUS : 0);
}

static size_t fill_request(struct sf_header *header, struct sf_op *op)
{
	header->type = op->type;
	header->flags = request_flags(op);
	header->rx_index = op->rx_index;
	header->datatype = op->datatype;
	header->atomic_op = op->atomic_op;
	header->tag = op->tag;
	header->cq_data = op->cq_data;
	add_rma_segments(header, op);
	op->is_started = true;
	sf_tx_queue_of(op)->started++;
	if (op->type != SF_MESSAGE || header->flags & (SF_RENDEZVOUS | SF_WANTS_DONE))
		sf_op_await_reply(op);
	if (header->flags & SF_RENDEZVOUS) {
		op->is_rndv_write = op->type == SF_WRITE;
		sf_tx_queue_of(op)->rndv_writes += op->is_rndv_write;
		add_read_segments(header, op);
		return 0;
	}
	if (op->type == SF_ATOMIC) {
		memcpy(sf_payload(header), op->bytes, op->byte_count);
		return op->byte_count;
	}
	if (op->type == SF_READ)
		return 0;
	sf_iov_gather(sf_payload(header), op->iov, op->count, 0, op->len);
	return op->len;
}

static size_t fill_data(struct sf_header *header, struct sf_op *op)
{
	header->type = SF_DATA;
	header->len = MIN(op->len - op->transferred_bytes, op->peer->ep->eager_bytes);
	sf_iov_gather(sf_payload(header), op->iov, op->count, op->transferred_bytes, header->len);
	op->transferred_bytes += header->len;
	return header->len;
}

static size_t fill_packet(struct sf_header *header, struct sf_op *op)
{
	switch (op->step) {
	case SF_SEND_REQUEST:
		return fill_request(header, op);
	case SF_SEND_DATA:
		return fill_data(header, op);
	case SF_SEND_INJECT_FLUSH:
		header->type = SF_INJECT_FLUSH;
		sf_iov_gather(sf_payload(header), op->iov, op->count, 0, op->len);
		return op->len;
	case SF_SEND_RTS:
		header->type = SF_RTS;
		add_read_segments(header, op);
		if (!op->id)
			sf_op_await_reply(op);
		return 0;
	case SF_SEND_CTS:
		header->type = SF_CTS;
		header->flags = op->wants_segments ? SF_WANTS_SEGMENTS : 0;
		return 0;
	default:
		header->type = op->step == SF_SEND_DONE ? SF_DONE : SF_CREDIT;
		header->err = op->reply_err;
		return 0;
	}
}

/* Return an upper bound on the length of the next packet of @op, or 0 if it has a read to post. */
static size_t next_packet_bytes(const struct sf_op *op)
{
	size_t eager_bytes = op->peer->ep->eager_bytes,
	       list_bytes = op->count * sizeof(struct sf_segment);
	size_t len = sizeof(struct sf_header);

	switch (op->step) {
	case SF_RDMA_READ:
		return 0;
	case SF_SEND_REQUEST:
		len += op->segment_count * sizeof(struct sf_segment);
		if (op->type == SF_ATOMIC || op->type == SF_READ)
			return len + op->byte_count;
		return len + (op->len <= eager_bytes ? op->len : list_bytes);
	case SF_SEND_DATA:
	case SF_SEND_INJECT_FLUSH:
		return len + MIN(op->len - op->transferred_bytes, eager_bytes);
	case SF_SEND_RTS:
		return len + list_bytes;
	default:
		return len;
	}
}

static void build_packet(struct sf_op *op, struct sf_inflight *inflight)
{
	struct sf_peer *peer = op->peer;
	struct sf_header *header = sf_link_packet(peer->ep->link, &inflight->entry);

	inflight->work.seq = peer->send_seq++;
	*header = (struct sf_header){ .seq = inflight->work.seq,
				      .credit_bytes = peer->credit_return_bytes,
				      .receiver_id = op->remote_id,
				      .len = op->len };
	peer->credit_used_bytes -= peer->credit_return_bytes;
	peer->credit_return_bytes = 0;

	size_t len = fill_packet(header, op);

	header->sender_id = op->id;
	inflight->work.packet_bytes = sf_header_bytes(header) + len;
}

/* Describe an RDMA read of the next bytes that lie within one local vector and one remote segment.
 */
static void build_read(struct sf_op *op, struct sf_work *work)
{
	struct sf_link *link = op->peer->ep->link;
	const struct sf_segment *remote = op->read_segments;
	size_t local_offset = op->transferred_bytes, remote_offset = op->transferred_bytes, i = 0;

	while (local_offset >= op->iov[i].iov_len)
		local_offset -= op->iov[i++].iov_len;
	while (remote_offset >= remote->len)
		remote_offset -= remote++->len;

	size_t contiguous = MIN(op->iov[i].iov_len - local_offset, remote->len - remote_offset),
	       limit = MIN(op->len - op->transferred_bytes, link->max_read_bytes);

	work->local = (struct ibv_sge){ (uintptr_t)op->iov[i].iov_base + local_offset,
					MIN(contiguous, limit), op->registrations[i]->mr->lkey };
	work->remote_addr = remote->addr + remote_offset;
	work->rkey = remote->key;
	op->transferred_bytes += work->local.length;
}

/*
 * Post one send or read for @op, and take @op out of its queue if it has no more to post. Returns
 * false if it gets no tx_entry.
 */
static bool post_next_step(struct sf_op *op)
{
	struct sf_peer *peer = op->peer;
	struct sf_tx_entry *entry =
		sf_link_alloc_tx_entry(peer->ep->link, peer->link_peer, next_packet_bytes(op));
	bool reads = op->step == SF_RDMA_READ;

	if (!entry)
		return false;

	struct sf_inflight *inflight = sf_inflight_of(entry);

	inflight->work = (struct sf_work){ .op = op, .order = peer->work_count++ };
	if (reads)
		build_read(op, &inflight->work);
	else
		build_packet(op, inflight);
	op->inflight_count++;
	if (!(reads || op->step == SF_SEND_DATA) || op->transferred_bytes == op->len)
		sf_list_remove(&op->node);
	if (sf_is_unsent_inject(op))
		sf_op_enqueue(op, SF_SEND_INJECT_FLUSH);
	sf_inflight_post(peer, inflight);
	return true;
}

/*
 * Return the first request of @tx_queue if it may start now, or NULL. While a write by rendezvous
 * is in progress, only other such writes may start, so that a later read or send finds the data in
 * place.
 */
static struct sf_op *next_request(const struct sf_tx_queue *tx_queue)
{
	if (sf_list_empty(&tx_queue->requests))
		return NULL;

	struct sf_op *op = SF_CONTAINER_OF(tx_queue->requests.next, struct sf_op, node);

	if (op->flags & FI_FENCE && tx_queue->started)
		return NULL;
	return !tx_queue->rndv_writes || is_large_write(op) ? op : NULL;
}

/* Return the next operation to post, or NULL. Replies come first, then the tx_queues in turn. */
static struct sf_op *next_op(struct sf_peer *peer)
{
	struct sf_op *op = NULL;

	if (!sf_list_empty(&peer->replies))
		return SF_CONTAINER_OF(peer->replies.next, struct sf_op, node);
	for (size_t i = 0; !op && i < peer->ep->tx_count; i++) {
		op = next_request(&peer->tx_queues[peer->next_tx_queue]);
		if (++peer->next_tx_queue == peer->ep->tx_count)
			peer->next_tx_queue = 0;
	}
	return op;
}

/*
 * Post one send or read to @peer. Returns false if none can be posted. New work waits until all
 * resends have got through, which keeps each packet within the peer's window of sequence numbers.
 */
static bool transmit_once(struct sf_peer *peer)
{
	if (peer->resend_count)
		return !sf_list_empty(&peer->resends) && sf_peer_resend_oldest(peer);

	struct sf_op *op = next_op(peer);

	if (op && op->step == SF_SEND_REQUEST && op->rx_index >= peer->rx_count) {
		sf_op_end(op, SF_BAD_CONTEXT);
		return true;
	}
	return op && post_next_step(op);
}

void sf_peer_transmit(struct sf_peer *peer)
{
	while (peer->is_connected && !peer->err && peer->inflight_count < SF_LINK_PEER_TX_ENTRIES &&
	       transmit_once(peer))
		continue;
}

void sf_op_enqueue(struct sf_op *op, enum sf_step step)
{
	op->step = step;
	sf_list_append(step == SF_SEND_REQUEST ? &sf_tx_queue_of(op)->requests : &op->peer->replies,
		       &op->node);
}

void sf_op_submit(struct sf_op *op, enum sf_step step)
{
	struct sf_peer *peer = op->peer;

	if (peer->err) {
		sf_op_end(op, peer->err);
		return;
	}
	sf_op_enqueue(op, step);
	sf_peer_connect(peer);
	sf_peer_transmit(peer);
}

struct sf_op *sf_peer_new_control_op(struct sf_peer *peer, uint32_t id, enum sf_err err)
{
	struct sf_op *op = peer->err ? NULL : sf_op_new(SF_INTERNAL, 0, 0, 0);

	if (!op) {
		sf_peer_fail(peer, SF_NO_MEMORY);
		return NULL;
	}
	op->peer = peer;
	op->remote_id = id;
	op->reply_err = err;
	return op;
}

void sf_peer_send_done(struct sf_peer *peer, uint32_t id, enum sf_err err)
{
	struct sf_op *op = sf_peer_new_control_op(peer, id, err);

	if (op)
		sf_op_submit(op, SF_SEND_DONE);
}

void sf_peer_send_credit(struct sf_peer *peer)
{
	struct sf_op *op = sf_peer_new_control_op(peer, 0, SF_OK);

	if (op)
		sf_op_submit(op, SF_SEND_CREDIT);
}
