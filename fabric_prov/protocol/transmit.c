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
 * If none are listed, the peer sends CTS.
 */
static void add_read_segments(struct sf_header *header, struct sf_op *op)
{
	struct sf_segment *segments = (struct sf_segment *)sf_read_segments(header);

	if (op->len <= op->peer->ep->eager_bytes || !sf_op_register(op, IBV_ACCESS_REMOTE_READ))
		return;
	for (size_t i = 0; i < op->count; i++)
		if (op->local_mrs[i])
			segments[header->read_count++] =
				(struct sf_segment){ (uintptr_t)op->iov[i].iov_base,
						     op->iov[i].iov_len, op->local_mrs[i]->rkey };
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
		sf_op_await_reply(op);
		return 0;
	case SF_SEND_CTS:
		header->type = SF_CTS;
		return 0;
	default:
		header->type = op->step == SF_SEND_DONE ? SF_DONE : SF_CREDIT;
		header->err = op->reply_err;
		return 0;
	}
}

static int post_packet(struct sf_op *op, struct sf_inflight *inflight)
{
	struct sf_peer *peer = op->peer;
	struct sf_link *link = peer->ep->link;
	struct sf_header *header = sf_link_packet(link, &inflight->entry);

	inflight->seq = peer->send_seq++;
	*header = (struct sf_header){ .seq = inflight->seq,
				      .credit_bytes = peer->credit_return_bytes,
				      .receiver_id = op->remote_id,
				      .len = op->len };
	peer->credit_used_bytes -= peer->credit_return_bytes;
	peer->credit_return_bytes = 0;

	size_t len = fill_packet(header, op);

	header->sender_id = op->id;
	return link->ops->send(link, peer->link_peer, &inflight->entry,
			       sf_header_bytes(header) + len);
}

/* Post an RDMA read of the next bytes that lie within one local vector and one remote segment. */
static int post_read(struct sf_op *op, struct sf_inflight *inflight)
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
	struct ibv_sge local = { (uintptr_t)op->iov[i].iov_base + local_offset,
				 MIN(contiguous, limit), op->local_mrs[i]->lkey };

	op->transferred_bytes += local.length;
	return link->ops->read(link, op->peer->link_peer, &inflight->entry, &local,
			       remote->addr + remote_offset, remote->key);
}

/* Post one send or read for @op, and take @op out of its queue if it has no more to post. */
static void post_next_step(struct sf_op *op, struct sf_inflight *inflight)
{
	struct sf_peer *peer = op->peer;
	bool reads = op->step == SF_RDMA_READ;
	int error = reads ? post_read(op, inflight) : post_packet(op, inflight);

	if (error) {
		sf_warn("the device refused a work request: %s", strerror(error));
		sf_link_free_tx_entry(peer->ep->link, &inflight->entry);
		if (peer->ep->link->ops->reliable)
			sf_peer_fail(peer, SF_DEVICE_ERROR);
		else
			sf_op_end(op, SF_DEVICE_ERROR);
		return;
	}
	inflight->peer = peer;
	inflight->op = op;
	inflight->is_packet = !reads;
	inflight->is_done = false;
	sf_list_append(&peer->inflight, &inflight->node);
	peer->inflight_count++;
	op->inflight_count++;
	if (!(reads || op->step == SF_SEND_DATA) || op->transferred_bytes == op->len)
		sf_list_remove(&op->node);
	if (sf_is_unsent_inject(op))
		sf_op_enqueue(op, SF_SEND_INJECT_FLUSH);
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

void sf_peer_transmit(struct sf_peer *peer)
{
	struct sf_op *op;

	while (peer->is_connected && !peer->err && peer->inflight_count < SF_LINK_PEER_TX_ENTRIES &&
	       (op = next_op(peer))) {
		if (op->step == SF_SEND_REQUEST && op->rx_index >= peer->rx_count) {
			sf_op_end(op, SF_BAD_CONTEXT);
			continue;
		}

		struct sf_tx_entry *entry = sf_link_alloc_tx_entry(
			peer->ep->link, peer->inflight_count ? SF_LINK_RESERVED_TX_ENTRIES
							     : SF_LINK_CONTROL_TX_ENTRIES);

		if (!entry) {
			/* A peer with entries in flight resumes when one of them completes. */
			if (!peer->inflight_count && sf_list_empty(&peer->stall_node))
				sf_list_append(&peer->ep->stalled, &peer->stall_node);
			return;
		}
		post_next_step(op, sf_inflight_of(entry));
	}
}

void sf_peers_resume(struct sf_ep *ep)
{
	while (!sf_list_empty(&ep->stalled) && ep->link->free_count > SF_LINK_CONTROL_TX_ENTRIES) {
		struct sf_peer *peer =
			SF_CONTAINER_OF(ep->stalled.next, struct sf_peer, stall_node);

		sf_list_remove(&peer->stall_node);
		sf_peer_transmit(peer);
	}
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
	if (!peer->connect_started) {
		peer->connect_started = true;
		peer->ep->link->ops->connect(peer->ep->link, peer->link_peer);
	}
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
