#include "softnic/core/rc/requester.h"

#include <string.h>

#include "softnic/core/objects/completion.h"
#include "softnic/core/objects/drain.h"
#include "softnic/core/objects/memory.h"
#include "softnic/core/objects/mw.h"
#include "softnic/core/objects/operation.h"
#include "softnic/core/port/port.h"
#include "softnic/core/port/schedule.h"
#include "softnic/core/rc/retry.h"

enum {
	MIN_READ_PIECE_BYTES = 64 << 10,
	MAX_READ_PIECE_PACKETS = 64
};

void sn_requester_start(struct sn_qp *qp, uint64_t first_seq)
{
	qp->requester = (struct sn_requester){ .acked_seq = first_seq,
					       .next_seq = first_seq,
					       .sent_seq = first_seq,
					       .posted_seq = first_seq,
					       .next_index = qp->sq.posted,
					       .retries_left = qp->attr.retry_cnt,
					       .rnr_retries_left = qp->attr.rnr_retry };
}

void sn_requester_release(struct sn_qp *qp)
{
	if (qp->requester.charge)
		sn_peer_release(qp->peer, qp->requester.charge, false);
	qp->requester.charge = 0;
}

void sn_requester_stop(struct sn_qp *qp)
{
	sn_list_remove(&qp->sending_node);
	sn_requester_release(qp);
}

void sn_requester_wake(struct sn_qp *qp)
{
	if (qp->requester.next_index == qp->sq.posted)
		return;
	sn_list_append(&qp->peer->sending, &qp->sending_node);
	sn_peer_wake(qp->peer);
}

static const struct sn_route *route_of(const struct sn_qp *qp, const struct sn_send_wqe *wqe)
{
	return qp->type == IBV_QPT_UD ? &wqe->datagram.route : &qp->route;
}

void sn_requester_enqueue(struct sn_qp *qp, struct sn_send_wqe *wqe)
{
	wqe->first_seq = qp->requester.posted_seq;
	wqe->packets = sn_operations[wqe->opcode].is_local ? 0 : sn_qp_packets(qp, wqe->len_bytes);
	qp->requester.posted_seq += wqe->packets;
	qp->nic->has_local_posts |= route_of(qp, wqe)->is_on_host;
	sn_requester_wake(qp);
}

void sn_requester_go_back(struct sn_qp *qp)
{
	struct sn_requester *req = &qp->requester;

	req->next_seq = req->acked_seq;
	req->next_index = qp->sq.completed;
	req->fetches = 0;
	req->stalled = req->unasked = false;
	req->timed_since_ns = 0; /* an answer could be to either sending */
	sn_requester_release(qp);
	sn_requester_wake(qp);
}

/*
 * Nothing paces a READ's response, so a long one is asked for in pieces that the window can
 * meter. The cuts must not depend on the window: the responder accepts a repeated request only
 * within one that it has seen. They may depend on its ceiling, and each costs a datagram, as the
 * packets on both sides of it are longer than the rest.
 */
uint32_t sn_requester_rd_atomic_end(const struct sn_qp *qp, const struct sn_send_wqe *wqe,
				    uint32_t nth)
{
	uint32_t piece_bytes = sn_max(qp->peer->max_window / 4, MIN_READ_PIECE_BYTES);
	uint32_t piece = sn_min(piece_bytes / qp->mtu_bytes, MAX_READ_PIECE_PACKETS);

	return sn_min((nth / piece + 1) * piece, wqe->packets);
}

static bool may_send(const struct sn_qp *qp, const struct sn_send_wqe *wqe)
{
	const struct sn_requester *req = &qp->requester;

	if (wqe->status || req->rnr_until_ns || (req->stalled && !req->unasked) ||
	    sn_drain_holds(qp, wqe))
		return false;
	if (wqe->send_flags & IBV_SEND_FENCE && req->next_seq == wqe->first_seq && req->fetches)
		return false;
	/* ConnectX takes a read depth of 0 as 1. */
	return !sn_operations[wqe->opcode].fetches ||
	       req->fetches < sn_max(qp->attr.max_rd_atomic, 1);
}

/* The next packet of a WQE, and what it takes of the sequence and of the window. */
struct step {
	struct sn_packet packet;
	uint32_t offset_bytes;
	uint32_t seqs;
	uint32_t cost_bytes;
	bool ends_wqe;
};

static void plan_rd_atomic(const struct sn_qp *qp, const struct sn_send_wqe *wqe, uint32_t nth,
			   struct step *step)
{
	struct sn_packet *packet = &step->packet;

	step->seqs = sn_requester_rd_atomic_end(qp, wqe, nth) - nth;
	packet->opcode = sn_operations[wqe->opcode].only;
	packet->va += step->offset_bytes;
	packet->dma_bytes = sn_min(step->seqs * qp->mtu_bytes, wqe->len_bytes - step->offset_bytes);
	packet->swap_add = wqe->remote.swap_add;
	packet->compare = wqe->remote.compare;
	packet->ack_request = true;
	step->cost_bytes = packet->dma_bytes + step->seqs * SN_PACKET_COST_BYTES;
}

static void plan_data(const struct sn_qp *qp, const struct sn_send_wqe *wqe, uint32_t nth,
		      struct step *step)
{
	const struct sn_operation *operation = &sn_operations[wqe->opcode];
	struct sn_packet *packet = &step->packet;
	bool last = nth + 1 == wqe->packets;

	if (last)
		packet->opcode = nth ? operation->last : operation->only;
	else
		packet->opcode = nth ? operation->middle : operation->first;
	packet->payload_bytes = sn_min(qp->mtu_bytes, wqe->len_bytes - step->offset_bytes);
	packet->dma_bytes = wqe->len_bytes;
	packet->imm = wqe->imm;
	packet->ack_request = last;
	packet->solicited = last && wqe->send_flags & IBV_SEND_SOLICITED &&
			    sn_packet_flags(packet) & (SN_IS_SEND | SN_HAS_IMM);
	step->seqs = 1;
	step->cost_bytes = packet->payload_bytes + SN_PACKET_COST_BYTES;
}

static void plan(const struct sn_qp *qp, const struct sn_send_wqe *wqe, uint32_t turn_bytes,
		 struct step *step)
{
	uint32_t nth = qp->requester.next_seq - wqe->first_seq;
	struct sn_packet *packet = &step->packet;

	*packet = (struct sn_packet){ .dest_qpn = qp->attr.dest_qp_num,
				      .psn = qp->requester.next_seq & SN_24_BITS,
				      .va = wqe->remote.va,
				      .rkey = wqe->remote.rkey };
	step->offset_bytes = nth * qp->mtu_bytes;
	if (sn_operations[wqe->opcode].fetches)
		plan_rd_atomic(qp, wqe, nth, step);
	else
		plan_data(qp, wqe, nth, step);
	step->ends_wqe = nth + step->seqs == wqe->packets;
	/* The window reopens only for what is acknowledged, so each turn ends by asking. */
	packet->ack_request |= step->cost_bytes >= turn_bytes;

	if (qp->type == IBV_QPT_RC)
		return;
	packet->opcode |= sn_qp_service(qp);
	packet->ack_request = false;
	if (qp->type == IBV_QPT_UD) {
		packet->dest_qpn = wqe->datagram.qpn;
		packet->qkey = wqe->datagram.qkey;
		packet->src_qpn = qp->qpn;
	}
}

static bool send_step(struct sn_qp *qp, struct sn_send_wqe *wqe, struct step *step)
{
	struct sn_span span = { wqe->sges, step->offset_bytes, step->packet.payload_bytes };
	struct sn_outgoing out;
	struct sn_why why;

	if (!sn_port_begin(qp->nic, route_of(qp, wqe), &step->packet, &out)) {
		sn_schedule_link_retry(qp);
		return false;
	}
	qp->link_full_since_ns = 0;
	if (wqe->send_flags & IBV_SEND_INLINE) {
		memcpy(out.payload, (uint8_t *)wqe->sges + span.offset_bytes, span.len_bytes);
	} else if (!sn_memory_gather(qp->pd, span, out.payload, &why)) {
		sn_set_wqe_error(qp, wqe, IBV_WC_LOC_PROT_ERR, "%s", why.text);
		return false;
	}
	sn_port_finish(qp->nic, &out);
	return true;
}

static void record_step(struct sn_qp *qp, const struct sn_send_wqe *wqe, const struct step *step)
{
	struct sn_requester *req = &qp->requester;
	bool resent = req->next_seq < req->sent_seq;

	qp->nic->counters.resent_packets += resent;
	req->next_seq += step->seqs;
	req->sent_seq = sn_max(req->sent_seq, req->next_seq);
	req->next_index += step->ends_wqe;

	if (qp->type != IBV_QPT_RC) {
		req->acked_seq = req->next_seq;
		if (step->ends_wqe)
			sn_complete_send(qp);
		return;
	}
	req->fetches += sn_operations[wqe->opcode].fetches;
	req->unasked = !step->packet.ack_request;
	req->charge += step->cost_bytes;
	qp->peer->in_flight += step->cost_bytes;
	if (step->packet.ack_request && !resent && !req->timed_since_ns) {
		req->timed_since_ns = qp->nic->now_ns;
		req->timed_seq = req->next_seq;
	}
	sn_retry_on_send(qp);
}

/* Go first in line, so that smaller requests cannot keep taking the room. */
static void wait_for_room(struct sn_qp *qp, uint32_t cost_bytes)
{
	sn_list_remove(&qp->sending_node);
	sn_list_prepend(&qp->peer->sending, &qp->sending_node);
	qp->peer->wanted = cost_bytes;
}

static bool change_window(struct sn_qp *qp, const struct sn_send_wqe *wqe, struct sn_why *why)
{
	if (wqe->opcode == IBV_WR_BIND_MW)
		return sn_mw_bind(qp->pd, qp->qpn, &wqe->bind, why);
	if (!sn_mw_may_invalidate(qp->pd, qp->qpn, wqe->remote.rkey, why))
		return false;
	sn_mw_invalidate(qp->pd, wqe->remote.rkey);
	return true;
}

/* It waits until all before it have completed, so going back can never repeat it. */
static bool execute_local(struct sn_qp *qp, struct sn_send_wqe *wqe)
{
	struct sn_why why;

	if (wqe != sn_oldest_send(qp))
		return false;
	if (!change_window(qp, wqe, &why)) {
		sn_set_wqe_error(qp, wqe, IBV_WC_MW_BIND_ERR, "%s", why.text);
		return false;
	}
	qp->requester.next_index++;
	sn_complete_send(qp);
	return true;
}

/* Send until @turn_bytes are spent, which takes at least one packet. */
static void send_turn(struct sn_qp *qp, uint32_t turn_bytes)
{
	while (qp->requester.next_index != qp->sq.posted) {
		struct sn_send_wqe *wqe = sn_wq_at(&qp->sq, qp->requester.next_index);
		struct step step;

		if (!may_send(qp, wqe) || (!wqe->packets && !execute_local(qp, wqe)))
			break;
		if (!wqe->packets)
			continue;
		plan(qp, wqe, turn_bytes, &step);
		if (step.seqs > 1 && !sn_peer_fits(qp->peer, step.cost_bytes)) {
			wait_for_room(qp, step.cost_bytes);
			break;
		}
		if (!send_step(qp, wqe, &step))
			break;
		record_step(qp, wqe, &step);
		if (step.cost_bytes >= turn_bytes) {
			sn_requester_wake(qp);
			break;
		}
		turn_bytes -= step.cost_bytes;
	}
	sn_complete_wqe_error(qp);
	if (sn_qp_state(qp) == IBV_QPS_SQD)
		sn_drain_update(qp);
}

void sn_requester_take_turn(struct sn_qp *qp)
{
	qp->peer->wanted = 0;
	send_turn(qp, sn_peer_turn_bytes(qp->peer));
}

void sn_requester_end_cut_turn(struct sn_qp *qp)
{
	if (qp->requester.unasked)
		send_turn(qp, 0);
}
