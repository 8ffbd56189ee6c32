/* From a peer's queues to the link, one work at a time. */
#include "fabric_prov/protocol/protocol.h"

static void add_segments(struct sf_header *header, const struct sf_op *op)
{
	header->targets = op->segment_count;
	memcpy(header + 1, op->segments, op->segment_count * sizeof(*op->segments));
}

static void add_offers(struct sf_header *header, struct sf_op *op)
{
	struct sf_segment *offers = (struct sf_segment *)sf_offers(header);

	if (op->len <= op->peer->ep->eager_bytes || !sf_op_pin(op, IBV_ACCESS_REMOTE_READ))
		return;
	for (size_t i = 0; i < op->count; i++)
		if (op->pins[i])
			offers[header->offers++] =
				(struct sf_segment){ (uintptr_t)op->iov[i].iov_base,
						     op->iov[i].iov_len, op->pins[i]->rkey };
}

static bool is_large_write(const struct sf_op *op)
{
	return op->type == SF_WRITE && op->len > op->peer->ep->eager_bytes;
}

/* Takes credit for a message that goes at once. */
static bool defers(struct sf_op *op)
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
	       (op->is_sink ? SF_FETCHES : 0) | (defers(op) ? SF_DEFERRED : 0);
}

/* Each of these fills a packet, and gives the length of its data. */
static size_t fill_request(struct sf_header *header, struct sf_op *op)
{
	header->type = op->type;
	header->flags = request_flags(op);
	header->rx_index = op->rx_index;
	header->datatype = op->datatype;
	header->atomic_op = op->atomic_op;
	header->tag = op->tag;
	header->cq_data = op->cq_data;
	add_segments(header, op);
	op->is_started = true;
	sf_lane_of(op)->started++;
	if (op->type != SF_MESSAGE || header->flags & (SF_DEFERRED | SF_WANTS_DONE))
		sf_op_await(op);
	if (header->flags & SF_DEFERRED) {
		op->holds_back = op->type == SF_WRITE;
		sf_lane_of(op)->holding_back += op->holds_back;
		add_offers(header, op);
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
	header->len = MIN(op->len - op->moved, op->peer->ep->eager_bytes);
	sf_iov_gather(sf_payload(header), op->iov, op->count, op->moved, header->len);
	op->moved += header->len;
	return header->len;
}

static size_t fill(struct sf_header *header, struct sf_op *op)
{
	switch (op->step) {
	case SF_SEND_REQUEST:
		return fill_request(header, op);
	case SF_SEND_DATA:
		return fill_data(header, op);
	case SF_SEND_PARTING:
		header->type = SF_PARTING;
		sf_iov_gather(sf_payload(header), op->iov, op->count, 0, op->len);
		return op->len;
	case SF_SEND_OFFER:
		header->type = SF_OFFER;
		add_offers(header, op);
		sf_op_await(op);
		return 0;
	case SF_SEND_PULL:
		header->type = SF_PULL;
		return 0;
	default:
		header->type = op->step == SF_SEND_DONE ? SF_DONE : SF_CREDIT;
		header->fault = op->reply_fault;
		return 0;
	}
}

static int post_packet(struct sf_op *op, struct sf_work *work)
{
	struct sf_peer *peer = op->peer;
	struct sf_link *link = peer->ep->link;
	struct sf_header *header = sf_link_packet(link, work);

	work->seq = peer->send_seq++;
	*header = (struct sf_header){ .seq = work->seq,
				      .credit_bytes = peer->owed_bytes,
				      .receiver_id = op->remote_id,
				      .len = op->len };
	peer->lent_bytes -= peer->owed_bytes;
	peer->owed_bytes = 0;

	size_t len = fill(header, op);

	header->sender_id = op->id;
	return link->ops->send(link, peer->route, work, sf_header_bytes(header) + len);
}

/* The next run of bytes that lies in one vector here, and in one offer there. */
static int post_read(struct sf_op *op, struct sf_work *work)
{
	struct sf_link *link = op->peer->ep->link;
	const struct sf_segment *offer = op->offers;
	size_t here = op->moved, there = op->moved, i = 0;

	while (here >= op->iov[i].iov_len)
		here -= op->iov[i++].iov_len;
	while (there >= offer->len)
		there -= offer++->len;

	size_t run = MIN(op->iov[i].iov_len - here, offer->len - there),
	       most = MIN(op->len - op->moved, link->read_bytes);
	struct ibv_sge local = { (uintptr_t)op->iov[i].iov_base + here, MIN(run, most),
				 op->pins[i]->lkey };

	op->moved += local.length;
	return link->ops->read(link, op->peer->route, work, &local, offer->addr + there,
			       offer->key);
}

static void post(struct sf_op *op, struct sf_work *work)
{
	struct sf_peer *peer = op->peer;
	bool reads = op->step == SF_READ_OFFERS;
	int error = reads ? post_read(op, work) : post_packet(op, work);

	if (error) {
		sf_warn("the device refused a work request: %s", strerror(error));
		sf_link_return_work(peer->ep->link, work);
		if (peer->ep->link->ops->reliable)
			sf_peer_fail(peer, SF_DEVICE_ERROR);
		else
			sf_op_end(op, SF_DEVICE_ERROR);
		return;
	}
	work->peer = peer;
	work->op = op;
	work->is_packet = !reads;
	work->is_done = false;
	sf_list_append(&peer->works, &work->node);
	peer->work_count++;
	op->works++;
	if (!(reads || op->step == SF_SEND_DATA) || op->moved == op->len)
		sf_list_remove(&op->node);
	if (sf_is_stranded(op))
		sf_peer_enqueue(op, SF_SEND_PARTING);
}

/* Nothing but another of its kind passes a large write, so a later read or send finds it landed. */
static struct sf_op *next_request(const struct sf_lane *lane)
{
	if (sf_list_empty(&lane->requests))
		return NULL;

	struct sf_op *op = SF_OWNER(lane->requests.next, struct sf_op, node);

	if (op->flags & FI_FENCE && lane->started)
		return NULL;
	return !lane->holding_back || is_large_write(op) ? op : NULL;
}

/* Replies come first, and then the lanes take turns. */
static struct sf_op *next_op(struct sf_peer *peer)
{
	struct sf_op *op = NULL;

	if (!sf_list_empty(&peer->replies))
		return SF_OWNER(peer->replies.next, struct sf_op, node);
	for (size_t i = 0; !op && i < peer->ep->tx_count; i++) {
		op = next_request(&peer->lanes[peer->next_lane]);
		if (++peer->next_lane == peer->ep->tx_count)
			peer->next_lane = 0;
	}
	return op;
}

void sf_peer_push(struct sf_peer *peer)
{
	struct sf_op *op;

	while (peer->is_up && !peer->fault && peer->work_count < SF_LINK_WINDOW &&
	       (op = next_op(peer))) {
		if (op->step == SF_SEND_REQUEST && op->rx_index >= peer->rx_count) {
			sf_op_end(op, SF_BAD_CONTEXT);
			continue;
		}

		struct sf_work *work = sf_link_take_work(
			peer->ep->link, peer->work_count ? SF_LINK_SPARE_WORKS : SF_LINK_OWN_WORKS);

		if (!work) {
			/* A peer with works goes on when one of them retires. */
			if (!peer->work_count && sf_list_empty(&peer->stall_node))
				sf_list_append(&peer->ep->stalled, &peer->stall_node);
			return;
		}
		post(op, work);
	}
}

void sf_peers_resume(struct sf_ep *ep)
{
	while (!sf_list_empty(&ep->stalled) && ep->link->free_count > SF_LINK_OWN_WORKS) {
		struct sf_peer *peer = SF_OWNER(ep->stalled.next, struct sf_peer, stall_node);

		sf_list_remove(&peer->stall_node);
		sf_peer_push(peer);
	}
}

void sf_peer_enqueue(struct sf_op *op, enum sf_step step)
{
	op->step = step;
	sf_list_append(step == SF_SEND_REQUEST ? &sf_lane_of(op)->requests : &op->peer->replies,
		       &op->node);
}

void sf_peer_queue(struct sf_op *op, enum sf_step step)
{
	struct sf_peer *peer = op->peer;

	if (peer->fault) {
		sf_op_end(op, peer->fault);
		return;
	}
	sf_peer_enqueue(op, step);
	if (!peer->is_called) {
		peer->is_called = true;
		peer->ep->link->ops->connect(peer->ep->link, peer->route);
	}
	sf_peer_push(peer);
}

struct sf_op *sf_peer_new_notice(struct sf_peer *peer, uint32_t id, enum sf_fault fault)
{
	struct sf_op *op = peer->fault ? NULL : sf_op_new(SF_HELPER, 0, 0, 0);

	if (!op) {
		sf_peer_fail(peer, SF_NO_MEMORY);
		return NULL;
	}
	op->peer = peer;
	op->remote_id = id;
	op->reply_fault = fault;
	return op;
}

void sf_peer_send_done(struct sf_peer *peer, uint32_t id, enum sf_fault fault)
{
	struct sf_op *op = sf_peer_new_notice(peer, id, fault);

	if (op)
		sf_peer_queue(op, SF_SEND_DONE);
}

void sf_peer_send_credit(struct sf_peer *peer)
{
	struct sf_op *op = sf_peer_new_notice(peer, 0, SF_OK);

	if (op)
		sf_peer_queue(op, SF_SEND_CREDIT);
}
