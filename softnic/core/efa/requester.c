/* EFA's requester chooses the chunk that leaves next, and builds its packets. */
#include <inttypes.h>
#include <string.h>

#include "softnic/core/efa/path.h"
#include "softnic/core/objects/operation.h"
#include "softnic/core/objects/payload.h"
#include "softnic/core/port/port.h"
#include "softnic/core/port/schedule.h"
#include "softnic/util/random.h"

/* How long a request is delayed if no later request comes to overtake it. */
#define REORDER_DELAY_NS (100 * SN_US_NS)

#define MIN_RESEND_NS (5 * SN_MS_NS)
#define MAX_RESEND_NS (500 * SN_MS_NS)

enum {
	MAX_DOUBLINGS = 8
};

void sn_srd_wake_path(struct sn_qp *qp, struct sn_srd_path *path)
{
	sn_list_append(&sn_srd_of(qp)->ready_paths, &path->ready_node);
	sn_list_append(&qp->peer->sending, &qp->sending_node);
	sn_peer_wake(qp->peer);
}

void sn_srd_wake(struct sn_qp *qp)
{
	sn_list_for_each(node, &sn_srd_of(qp)->busy_paths)
		sn_srd_wake_path(qp, sn_container_of(node, struct sn_srd_path, node));
}

void sn_srd_requeue(struct sn_srd_path *path, struct sn_list *list)
{
	while (!sn_list_is_empty(list)) {
		struct sn_list *last = list->prev;

		sn_list_remove(last);
		sn_list_prepend(&path->waiting, last);
	}
}

static void fire_by(struct sn_qp *qp, uint64_t due_ns)
{
	sn_timer_fire_by(&qp->nic->timers, &qp->timer, due_ns);
}

static bool is_last(const struct sn_srd_chunk *chunk)
{
	return chunk->offset_bytes + chunk->len_bytes == chunk->request->wqe->len_bytes;
}

static struct sn_packet packet_for(const struct sn_qp *qp, const struct sn_srd_chunk *chunk)
{
	const struct sn_srd_request *request = chunk->request;
	const struct sn_send_wqe *wqe = request->wqe;
	uint8_t op = sn_operations[wqe->opcode].only;
	struct sn_packet packet = {
		.opcode = qp->transport->service |
			  (op == SN_OP_WRITE_ONLY_IMM && !is_last(chunk) ? SN_OP_WRITE_ONLY : op),
		.dest_qpn = request->path->qpn,
		.psn = chunk->seq / SN_SRD_SLOTS & SN_24_BITS,
		.qkey = request->qkey,
		.src_qpn = qp->qpn,
		.chunk = { .seq = chunk->seq,
			   .fragments = chunk->fragments,
			   .fragment_bytes = sn_srd_fragment_bytes(qp),
			   .message_bytes = wqe->len_bytes },
		.va = wqe->remote.va + chunk->offset_bytes,
		.rkey = wqe->remote.rkey,
		.dma_bytes = chunk->len_bytes,
		.imm = wqe->imm,
	};

	if (op == SN_OP_READ_REQUEST)
		return packet;
	packet.chunk.fragment =
		(chunk->first_fragment + chunk->fragments - chunk->unsent) % chunk->fragments;
	packet.payload_bytes =
		sn_min(packet.chunk.fragment_bytes, chunk->len_bytes - sn_fragment_offset(&packet));
	return packet;
}

/* Send the next fragment of @chunk. Returns false if the link is full or the request fails. */
static bool send_fragment(struct sn_qp *qp, struct sn_srd_chunk *chunk)
{
	const struct sn_send_wqe *wqe = chunk->request->wqe;
	struct sn_packet packet = packet_for(qp, chunk);
	uint32_t offset_bytes = chunk->offset_bytes + sn_fragment_offset(&packet);
	struct sn_outgoing out;
	struct sn_why why;

	if (!sn_port_begin(qp->nic, &chunk->request->path->route, &packet, &out)) {
		sn_schedule_link_retry(qp);
		return false;
	}
	qp->link_full_since_ns = 0;
	if (!sn_payload_read(qp, wqe, offset_bytes, packet.payload_bytes, out.payload, &why)) {
		sn_srd_fail_locally(qp, chunk->request, SN_SRD_BAD_LKEY, why.text);
		return false;
	}
	sn_port_finish(qp->nic, &out);
	qp->nic->counters.resent_packets += chunk->tries > 0;
	if (chunk->tries && qp->nic->totals)
		sn_totals_count(qp->nic, SN_TOTAL_RESENT_PACKETS);
	chunk->unsent = wqe->opcode == IBV_WR_RDMA_READ ? 0 : chunk->unsent - 1;
	return true;
}

/* What is sent because the QP or the process ends does not wait for the port. */
static bool takes_turns(const struct sn_qp *qp)
{
	return sn_port_has_rate(qp->nic) && !sn_srd_of(qp)->is_flushing_delayed;
}

/* Send what is left of the chunk in @slot. Returns false if @path must stop sending for now. */
static bool send_chunk(struct sn_qp *qp, struct sn_srd_path *path, unsigned int slot)
{
	struct sn_srd_chunk *chunk = &path->slots[slot];
	uint64_t wait_ns = sn_congestion_round_trips_ns(&path->congestion, 4, MIN_RESEND_NS);

	while (chunk->unsent) {
		if (!send_fragment(qp, chunk))
			return false;
		if (!takes_turns(qp))
			continue;
		sn_srd_wake_path(qp, path);
		if (chunk->unsent)
			return false;
	}
	path->sending_slots &= ~(1U << slot);
	if (!qp->transport->is_reliable) {
		sn_srd_close_chunk(qp, chunk, SN_SRD_OK);
		return !takes_turns(qp);
	}
	chunk->resend_at_ns = qp->nic->now_ns + sn_min(wait_ns << chunk->tries, MAX_RESEND_NS) +
			      qp->nic->network.max_rtt_ns;
	chunk->tries = sn_min(chunk->tries + 1, MAX_DOUBLINGS);
	fire_by(qp, chunk->resend_at_ns);
	return !takes_turns(qp);
}

/* Slots are used in rotation, so that a datagram's late fragments seldom meet the next one's. */
static unsigned int find_free_slot(const struct sn_srd_path *path, uint64_t chunk_count)
{
	unsigned int slot = chunk_count % SN_SRD_SLOTS;

	while (path->open_slots >> slot & 1)
		slot = (slot + 1) % SN_SRD_SLOTS;
	return slot;
}

static void open_chunk(struct sn_qp *qp, struct sn_srd_request *request, uint32_t len_bytes)
{
	struct sn_srd *srd = sn_srd_of(qp);
	struct sn_srd_path *path = request->path;
	unsigned int slot = find_free_slot(path, ++srd->chunk_count);
	uint8_t fragments = sn_srd_fragments(len_bytes, sn_srd_fragment_bytes(qp));
	uint64_t rand = request->rand + request->begun_bytes;

	path->slots[slot] = (struct sn_srd_chunk){
		.request = request,
		.seq = srd->chunk_count * SN_SRD_SLOTS + slot,
		.offset_bytes = request->begun_bytes,
		.len_bytes = len_bytes,
		.fragments = fragments,
		.first_fragment = sn_random_next(&rand) % fragments,
		.unsent = fragments,
		.began_when_idle = !path->open_slots,
		.begun_ns = qp->nic->now_ns,
	};
	path->open_slots |= 1U << slot;
	path->sending_slots |= 1U << slot;
	path->congestion.inflight_bytes += sn_srd_chunk_cost(&path->slots[slot]);
	srd->begun_count += !request->has_begun;
	request->has_begun = true;
	request->open_chunks++;
	request->begun_bytes += len_bytes;
	request->is_all_begun = is_last(&path->slots[slot]);
}

static void delay_request(struct sn_qp *qp, struct sn_srd_request *request)
{
	struct sn_srd_path *path = request->path;

	request->needs_delay = false;
	if (sn_list_is_empty(&path->delayed))
		path->delayed_until_ns = qp->nic->now_ns + REORDER_DELAY_NS;
	fire_by(qp, path->delayed_until_ns);
	sn_list_append(&path->delayed, &request->node);
}

/* Let the delayed requests go, now that @request has overtaken them. */
static void release_overtaken(struct sn_qp *qp, const struct sn_srd_request *request)
{
	struct sn_srd_path *path = request->path;

	if (sn_list_is_empty(&path->delayed))
		return;
	sn_log_verbose(
		qp, "wr_id %" PRIu64 " overtakes wr_id %" PRIu64 ", as the device keeps no order",
		request->wqe->wr_id, sn_srd_request_at(path->delayed.next)->wqe->wr_id);
	sn_srd_requeue(path, &path->delayed);
}

/* Open the next chunk of @request, which is the first that may begin on its path, or delay it. */
static void start_next_chunk(struct sn_qp *qp, struct sn_srd_request *request)
{
	const struct sn_send_wqe *wqe = request->wqe;
	uint32_t left_bytes = wqe->len_bytes - request->begun_bytes;
	uint32_t len_bytes = left_bytes;

	if (sn_operation_is_rdma(wqe->opcode))
		len_bytes = sn_min(left_bytes, SN_SRD_RDMA_FRAGMENTS * sn_srd_fragment_bytes(qp));
	sn_list_remove(&request->node);
	if (request->needs_delay && !sn_srd_of(qp)->is_flushing_delayed) {
		delay_request(qp, request);
		return;
	}
	/*
	 * Immediate data announces the whole WRITE, so the last chunk waits for the others. Closing
	 * the last open chunk puts the request back on the waiting list.
	 */
	if (wqe->opcode == IBV_WR_RDMA_WRITE_WITH_IMM && len_bytes == left_bytes &&
	    request->open_chunks)
		return;
	open_chunk(qp, request, len_bytes);
	if (request->is_all_begun)
		release_overtaken(qp, request);
	else
		sn_list_prepend(&request->path->waiting, &request->node);
}

/* Return the request to send from next, or NULL. In SQD, only one that has begun may go on. */
static struct sn_srd_request *next_request(const struct sn_qp *qp, struct sn_srd_path *path)
{
	if (path->open_slots == UINT32_MAX || !sn_congestion_has_room(&path->congestion))
		return NULL;
	sn_list_for_each(node, &path->waiting)
		if (sn_qp_state(qp) == IBV_QPS_RTS || sn_srd_request_at(node)->has_begun)
			return sn_srd_request_at(node);
	return NULL;
}

static void transmit_on_path(struct sn_qp *qp, struct sn_srd_path *path)
{
	for (;;) {
		while (path->sending_slots)
			if (!send_chunk(qp, path, __builtin_ctz(path->sending_slots)))
				return;

		struct sn_srd_request *request = next_request(qp, path);

		if (!request)
			return;
		start_next_chunk(qp, request);
	}
}

void sn_srd_transmit(struct sn_qp *qp)
{
	struct sn_list *ready = &sn_srd_of(qp)->ready_paths;
	uint64_t sent_before = qp->nic->counters.sent_packets;

	while (!sn_list_is_empty(ready)) {
		struct sn_srd_path *path =
			sn_container_of(ready->next, struct sn_srd_path, ready_node);

		sn_list_remove(&path->ready_node);
		transmit_on_path(qp, path);
		if (takes_turns(qp) && qp->nic->counters.sent_packets != sent_before)
			return;
	}
}

void sn_srd_flush_delayed(struct sn_qp *qp)
{
	if (!sn_qp_is_sending(qp))
		return;
	sn_list_for_each(node, &sn_srd_of(qp)->busy_paths) {
		struct sn_srd_path *path = sn_container_of(node, struct sn_srd_path, node);

		sn_srd_requeue(path, &path->delayed);
		sn_list_append(&sn_srd_of(qp)->ready_paths, &path->ready_node);
	}
	sn_srd_of(qp)->is_flushing_delayed = true;
	sn_srd_transmit(qp);
	sn_srd_of(qp)->is_flushing_delayed = false;
}
