#include "softnic/core/rc/requester.h"

#include <string.h>

#include "softnic/core/objects/completion.h"
#include "softnic/core/objects/drain.h"
#include "softnic/core/objects/injection.h"
#include "softnic/core/objects/mw.h"
#include "softnic/core/objects/operation.h"
#include "softnic/core/objects/paging.h"
#include "softnic/core/objects/payload.h"
#include "softnic/core/port/ecn.h"
#include "softnic/core/port/pacing.h"
#include "softnic/core/port/port.h"
#include "softnic/core/port/schedule.h"
#include "softnic/core/rc/diagnosis.h"
#include "softnic/core/rc/retry.h"

enum {
	MIN_READ_PIECE_BYTES = 64 << 10,
	SHORT_READ_PIECE_PACKETS = 64,
	/* Without a window, a long message requests an ACK after this many packets. */
	ACK_REQUEST_PACKETS = 16
};

void sn_requester_start(struct sn_qp *qp, uint64_t first_seq)
{
	*sn_requester_of(qp) = (struct sn_requester){ .acked_seq = first_seq,
						      .next_seq = first_seq,
						      .sent_seq = first_seq,
						      .posted_seq = first_seq,
						      .requested_seq = first_seq,
						      .next_index = qp->sq.posted,
						      .retries_left = qp->attr.retry_cnt,
						      .rnr_retries_left = qp->attr.rnr_retry };
}

void sn_requester_release(struct sn_qp *qp)
{
	if (sn_requester_of(qp)->inflight_bytes)
		sn_peer_release(qp->peer, sn_requester_of(qp)->inflight_bytes, false);
	sn_requester_of(qp)->inflight_bytes = 0;
}

void sn_requester_stop(struct sn_qp *qp)
{
	sn_list_remove(&qp->sending_node);
	sn_requester_release(qp);
}

void sn_requester_wake(struct sn_qp *qp)
{
	if (sn_requester_of(qp)->next_index == qp->sq.posted)
		return;
	sn_list_append(&qp->peer->sending, &qp->sending_node);
	sn_peer_wake(qp->peer);
}

static const struct sn_route *route_of(const struct sn_qp *qp, const struct sn_send_wqe *wqe)
{
	return sn_qp_is_datagram(qp) ? &wqe->datagram.route : &qp->route;
}

static void copy_destination(const struct sn_qp *qp, struct sn_send_wqe *wqe,
			     const struct sn_posting *posting)
{
	wqe->datagram.route = posting->ah->route;
	wqe->datagram.route.pkey = qp->route.pkey;
	wqe->datagram.group = posting->ah->group;
	wqe->datagram.qpn = posting->qpn & SN_24_BITS;
	wqe->datagram.qkey = posting->qkey & SN_CONTROLLED_QKEY ? qp->attr.qkey : posting->qkey;
}

/* Hardware finds a bad length only when it reads the WQE, so the post itself succeeds. */
static void check_wqe_length(struct sn_qp *qp, struct sn_send_wqe *wqe, uint64_t len_bytes)
{
	bool datagram = sn_qp_is_datagram(qp);
	uint32_t limit_bytes = datagram ? qp->mtu_bytes : qp->nic->profile->max_message_bytes;

	if (len_bytes > limit_bytes)
		sn_set_wqe_error(qp, wqe, IBV_WC_LOC_LEN_ERR, "the limit is %s, %u bytes",
				 datagram ? "the port's MTU" : "max_msg_sz", limit_bytes);
	else if (sn_operation_is_atomic(wqe->opcode) && len_bytes != SN_ATOMIC_BYTES)
		sn_set_wqe_error(qp, wqe, IBV_WC_LOC_LEN_ERR, "an atomic's SGEs must hold 8 bytes");
}

static SN_COLD void check_wqe_paging(struct sn_qp *qp, struct sn_send_wqe *wqe)
{
	struct sn_why why;

	if (!wqe->status && !(wqe->send_flags & IBV_SEND_INLINE) &&
	    !sn_paging_check_sges(qp, wqe->sges, wqe->len_bytes, &why))
		sn_set_wqe_error(qp, wqe, IBV_WC_LOC_PROT_ERR, "%s", why.text);
}

/* A status that needs a NAK is not set yet, because its request must leave. */
static SN_COLD void apply_fault_rules(struct sn_qp *qp, struct sn_send_wqe *wqe)
{
	struct sn_requester *req = sn_requester_of(qp);

	req->injection = sn_injection_for_send(qp, wqe, &route_of(qp, wqe)->dst);
	if (!req->injection.status)
		return;
	req->injected_wqe = wqe;
	if (!sn_is_fatal_nak_status(req->injection.status))
		wqe->status = req->injection.status;
}

/* The slots start over whenever no send waits, so that few of them are ever touched. */
static void copy_datagram(struct sn_qp *qp, struct sn_send_wqe *wqe)
{
	struct sn_requester *req = sn_requester_of(qp);

	req->copy_slot = sn_wq_pending(&qp->sq) == 1 ? 0 : (req->copy_slot + 1) % qp->sq.depth;
	sn_payload_copy_early(qp, wqe, req->copy_slot);
}

void sn_requester_post(struct sn_qp *qp, const struct sn_posting *posting)
{
	struct sn_requester *req = sn_requester_of(qp);
	struct sn_send_wqe *wqe = sn_wq_at(&qp->sq, qp->sq.posted);
	uint64_t len_bytes = sn_qp_fill_send_wqe(qp, wqe, posting);

	if (sn_qp_is_datagram(qp))
		copy_destination(qp, wqe, posting);
	if (sn_qp_is_sending(qp))
		check_wqe_length(qp, wqe, len_bytes);
	if (sn_qp_lacks_paging(qp, false) && sn_qp_is_sending(qp))
		check_wqe_paging(qp, wqe);
	sn_qp_commit_send_wqe(qp, wqe, posting);
	if (!sn_qp_is_sending(qp)) {
		sn_flush_sends(qp);
		return;
	}
	if (qp->nic->has_faults && !wqe->status && !req->injected_wqe)
		apply_fault_rules(qp, wqe);
	if (sn_qp_is_datagram(qp))
		copy_datagram(qp, wqe);
	wqe->first_seq = req->posted_seq;
	wqe->packets = sn_operations[wqe->opcode].is_local ? 0 : sn_qp_packets(qp, wqe->len_bytes);
	req->posted_seq += wqe->packets;
	qp->nic->has_local_posts |= route_of(qp, wqe)->is_on_host;
	qp->nic->has_remote_posts |= !route_of(qp, wqe)->is_on_host;
	sn_requester_wake(qp);
}

/* A request that a rule has hit may be flushed, or fail for a real cause, before its turn. */
static void explain_if_injected(struct sn_qp *qp, const struct sn_send_wqe *failed)
{
	struct sn_requester *req = sn_requester_of(qp);

	if (failed == req->injected_wqe && failed->status == req->injection.status)
		sn_explain_injected_error(qp, failed, req->injection.source);
	req->injected_wqe = NULL;
}

void sn_complete_wqe_error(struct sn_qp *qp)
{
	if (!sn_wq_pending(&qp->sq) || !sn_oldest_send(qp)->status ||
	    sn_requester_holds_back(qp, sn_oldest_send(qp)))
		return;

	/* Only a rule marks a WQE as flushed. It stands for a failure of the whole QP. */
	bool is_qp_fatal = sn_oldest_send(qp)->status == IBV_WC_WR_FLUSH_ERR;

	explain_if_injected(qp, sn_oldest_send(qp));
	if (is_qp_fatal)
		sn_qp_raise(qp, IBV_EVENT_QP_FATAL);
	sn_complete_failed_send(qp);
	if (qp->transport->is_reliable || is_qp_fatal) {
		sn_qp_enter_error(qp);
		return;
	}
	sn_requester_stop(qp);
	qp->attr.qp_state = IBV_QPS_SQE;
	sn_flush_sends(qp);
}

void sn_requester_go_back(struct sn_qp *qp)
{
	struct sn_requester *req = sn_requester_of(qp);

	req->next_seq = req->requested_seq = req->acked_seq;
	req->next_index = qp->sq.completed;
	req->rd_atomics = 0;
	req->stalled = req->ack_unrequested = false;
	req->timed_since_ns = 0; /* an ACK could be for either transmission */
	sn_requester_release(qp);
	sn_requester_wake(qp);
}

/*
 * A long READ is requested in pieces that each count against cwnd. Each boundary costs an extra UDP
 * send, because the packets on both sides of it are longer than the rest. Each piece also counts
 * against max_rd_atomic, so on a long path the pieces grow with cwnd.
 */
static uint32_t read_piece_packets(const struct sn_qp *qp)
{
	const struct sn_congestion *congestion = &qp->peer->congestion;
	uint32_t piece_bytes = sn_max(congestion->short_max_cwnd / 4, MIN_READ_PIECE_BYTES);
	uint32_t packets = sn_min(piece_bytes / qp->mtu_bytes, SHORT_READ_PIECE_PACKETS);

	if (qp->peer->has_window && congestion->cwnd <= congestion->short_max_cwnd)
		return packets;
	return sn_min(sn_max(congestion->cwnd / 4 / qp->mtu_bytes, packets),
		      SN_MAX_READ_PIECE_PACKETS);
}

static uint64_t *next_rd_atomic_end(const struct sn_qp *qp)
{
	struct sn_requester *req = sn_requester_of(qp);

	return &req->rd_atomic_ends[(req->oldest_rd_atomic + req->rd_atomics) % SN_MAX_READ_DEPTH];
}

/*
 * Return how many response packets the next request asks for, which begins at packet @nth of @wqe.
 */
static uint32_t rd_atomic_packets(const struct sn_qp *qp, const struct sn_send_wqe *wqe,
				  uint32_t nth)
{
	const struct sn_requester *req = sn_requester_of(qp);

	if (req->next_seq < req->sent_seq)
		return *next_rd_atomic_end(qp) - req->next_seq;
	return sn_min(read_piece_packets(qp), wqe->packets - nth);
}

/*
 * Any request but a READ makes the responder send its pending READ responses at once, and its link
 * then carries nothing else until those are through. Return whether that could take longer than the
 * round trip that the timeouts of other QPs allow for. The path is full then, so a wait costs
 * little.
 */
static SN_COLD bool would_flood_responder(const struct sn_qp *qp, const struct sn_send_wqe *wqe)
{
	const struct sn_requester *req = sn_requester_of(qp);
	const struct sn_network_traits *network = &qp->nic->network;
	uint32_t newest = (req->oldest_rd_atomic + req->rd_atomics - 1) % SN_MAX_READ_DEPTH;
	uint64_t inflight_bytes = qp->peer->congestion.inflight_bytes;

	return wqe->opcode != IBV_WR_RDMA_READ &&
	       req->rd_atomic_ends[newest] - req->acked_seq > req->rd_atomics &&
	       8 * inflight_bytes * SN_SECOND_NS / network->rate_bps > network->max_rtt_ns;
}

static bool waits_for_rd_atomics(const struct sn_qp *qp, const struct sn_send_wqe *wqe)
{
	return wqe->send_flags & IBV_SEND_FENCE ||
	       (qp->nic->network.rate_bps && would_flood_responder(qp, wqe));
}

/* Return whether the next packet of @wqe may leave, apart from the limits of cwnd and the link. */
static bool may_send(const struct sn_qp *qp, const struct sn_send_wqe *wqe)
{
	const struct sn_requester *req = sn_requester_of(qp);

	if (wqe->status || req->rnr_until_ns || (req->stalled && !req->ack_unrequested) ||
	    sn_requester_holds_back(qp, wqe))
		return false;
	if (req->rd_atomics && req->next_seq == wqe->first_seq && waits_for_rd_atomics(qp, wqe))
		return false;
	/* ConnectX takes a read depth of 0 as 1. */
	return !sn_operations[wqe->opcode].is_rd_atomic ||
	       req->rd_atomics < sn_max(qp->attr.max_rd_atomic, 1);
}

/* The next packet of a WQE, and how many sequence numbers and bytes of cwnd it takes. */
struct next_packet {
	struct sn_packet packet;
	uint32_t offset_bytes;
	uint32_t seqs;
	uint32_t cost_bytes;
	bool ends_wqe;
};

static void plan_rd_atomic(const struct sn_qp *qp, const struct sn_send_wqe *wqe, uint32_t nth,
			   struct next_packet *next)
{
	struct sn_packet *packet = &next->packet;

	next->seqs = rd_atomic_packets(qp, wqe, nth);
	packet->opcode = sn_operations[wqe->opcode].only;
	packet->va += next->offset_bytes;
	packet->dma_bytes = sn_min(next->seqs * qp->mtu_bytes, wqe->len_bytes - next->offset_bytes);
	packet->swap_add = wqe->remote.swap_add;
	packet->compare = wqe->remote.compare;
	packet->ack_request = true;
	next->cost_bytes = packet->dma_bytes + next->seqs * SN_PACKET_COST_BYTES;
	if (wqe->opcode == SN_IBV_WR_FLUSH) {
		union sn_flush_operand flush = { .word = wqe->remote.swap_add };

		packet->dma_bytes = flush.len_bytes;
		packet->flush_type = flush.type;
		packet->flush_level = flush.level;
	} else if (wqe->opcode == SN_IBV_WR_ATOMIC_WRITE) {
		packet->payload_bytes = SN_ATOMIC_BYTES;
	}
}

/* Plan @packets of a SEND or a WRITE, from its @nth on. More than one make a burst. */
static void plan_data(const struct sn_qp *qp, const struct sn_send_wqe *wqe, uint32_t nth,
		      uint32_t packets, struct next_packet *next)
{
	const struct sn_operation *operation = &sn_operations[wqe->opcode];
	struct sn_packet *packet = &next->packet;
	bool last = nth + packets == wqe->packets;

	if (last)
		packet->opcode = nth ? operation->last : operation->only;
	else
		packet->opcode = nth ? operation->middle : operation->first;
	packet->payload_bytes =
		sn_min(packets * qp->mtu_bytes, wqe->len_bytes - next->offset_bytes);
	packet->burst_mtu_bytes = packets > 1 ? qp->mtu_bytes : 0;
	packet->dma_bytes = wqe->len_bytes;
	packet->imm = wqe->imm;
	packet->ack_request = last;
	packet->solicited = last && wqe->send_flags & IBV_SEND_SOLICITED &&
			    sn_packet_flags(packet) & (SN_IS_SEND | SN_HAS_IMM);
	next->seqs = packets;
	next->cost_bytes = packet->payload_bytes + packets * SN_PACKET_COST_BYTES;
}

/*
 * Let the responder refuse @packet, so that the NAK and the failure of the peer's QP are real. A
 * SEND has an rkey only if it invalidates one, and only in its last packet.
 */
static SN_COLD void provoke_nak(struct sn_packet *packet, enum ibv_wc_status status)
{
	const struct sn_operation *with_rkey = &sn_operations[IBV_WR_SEND_WITH_INV];
	unsigned int flags = sn_packet_flags(packet);

	if (flags & SN_IS_SEND && flags & SN_IS_LAST)
		packet->opcode = flags & SN_IS_FIRST ? with_rkey->only : with_rkey->last;
	packet->rkey = SN_INJECTED_RKEY + status;
}

static void plan_packet(const struct sn_qp *qp, const struct sn_send_wqe *wqe,
			uint32_t quantum_bytes, uint32_t data_packets, struct next_packet *next)
{
	uint32_t nth = sn_requester_of(qp)->next_seq - wqe->first_seq;
	struct sn_packet *packet = &next->packet;

	*packet = (struct sn_packet){ .dest_qpn = qp->attr.dest_qp_num,
				      .psn = sn_requester_of(qp)->next_seq & SN_24_BITS,
				      .va = wqe->remote.va,
				      .rkey = wqe->remote.rkey };
	next->offset_bytes = nth * qp->mtu_bytes;
	if (sn_operations[wqe->opcode].is_rd_atomic)
		plan_rd_atomic(qp, wqe, nth, next);
	else
		plan_data(qp, wqe, nth, data_packets, next);
	if (wqe == sn_requester_of(qp)->injected_wqe)
		provoke_nak(packet, sn_requester_of(qp)->injection.status);
	next->ends_wqe = nth + next->seqs == wqe->packets;
	/* Only an ACK makes room in cwnd, so the last packet of a quantum requests one. */
	if (qp->peer->has_window)
		packet->ack_request |= next->cost_bytes >= quantum_bytes;
	else
		packet->ack_request |= sn_requester_of(qp)->next_seq + next->seqs >=
				       sn_requester_of(qp)->requested_seq + ACK_REQUEST_PACKETS;

	if (qp->transport->is_reliable)
		return;
	packet->opcode |= qp->transport->service;
	packet->ack_request = false;
	if (sn_qp_is_datagram(qp)) {
		packet->dest_qpn = wqe->datagram.qpn;
		packet->qkey = wqe->datagram.qkey;
		packet->src_qpn = qp->qpn;
	}
}

/*
 * Return whether the flush that leaves now gets Soft-RoCE's ICRC. Nothing else tells which kind a
 * peer on another host is, so each resend tries the other ICRC until one is known to work.
 */
static SN_COLD bool choose_rxe_icrc(struct sn_qp *qp)
{
	struct sn_requester *req = sn_requester_of(qp);
	bool is_oldest_resent = req->next_seq == req->acked_seq && req->next_seq < req->sent_seq;

	if (is_oldest_resent && !req->flush_icrc_is_known && !qp->route.is_on_host) {
		req->flushes_for_rxe = !req->flushes_for_rxe;
		req->flush_icrc_changed = true;
	}
	return req->flushes_for_rxe;
}

/* Wait at the front of the round robin, so that smaller requests cannot keep taking the room. */
static void wait_for_room(struct sn_qp *qp, uint32_t cost_bytes)
{
	sn_list_remove(&qp->sending_node);
	sn_list_prepend(&qp->peer->sending, &qp->sending_node);
	qp->peer->wanted_bytes = cost_bytes;
}

/*
 * Fill in the payload of @next at @payload. Returns false, with the cause in @why, if that fails.
 */
static bool gather_payload(struct sn_qp *qp, const struct sn_send_wqe *wqe,
			   const struct next_packet *next, uint8_t *payload, struct sn_why *why)
{
	if (wqe->opcode != SN_IBV_WR_ATOMIC_WRITE)
		return sn_payload_read(qp, wqe, next->offset_bytes, next->packet.payload_bytes,
				       payload, why);
	memcpy(payload, &wqe->remote.swap_add, SN_ATOMIC_BYTES);
	return true;
}

/*
 * Send the next packets of @wqe as one burst, and describe it in @next. It ends where single
 * packets would end the quantum. Returns false if it has sent nothing. Single packets then find a
 * full link or a bad SGE in their usual way.
 */
static bool send_burst(struct sn_qp *qp, const struct sn_send_wqe *wqe, uint32_t quantum_bytes,
		       struct next_packet *next)
{
	const struct sn_requester *req = sn_requester_of(qp);
	uint32_t left = wqe->first_seq + wqe->packets - req->next_seq;

	if (left < 2 || sn_operations[wqe->opcode].is_rd_atomic || req->next_seq < req->sent_seq ||
	    wqe == req->injected_wqe)
		return false;

	uint32_t cost_bytes = qp->mtu_bytes + SN_PACKET_COST_BYTES;
	uint32_t wanted = sn_min(left, (quantum_bytes + cost_bytes - 1) / cost_bytes);
	uint32_t allowed =
		sn_port_burst_packets(qp->nic, &qp->route, qp->attr.dest_qp_num, qp->mtu_bytes);
	struct sn_outgoing out;
	struct sn_why why;

	if (wanted < 2 || allowed < 2)
		return false;
	plan_packet(qp, wqe, quantum_bytes, sn_min(wanted, allowed), next);
	if (!sn_port_begin(qp->nic, &qp->route, &next->packet, &out) ||
	    !gather_payload(qp, wqe, next, out.payload, &why))
		return false;
	qp->link_full_since_ns = 0;
	sn_port_finish(qp->nic, &out);
	return true;
}

/*
 * Send the next packet of @wqe, and describe it in @next. Returns false if cwnd or the link has no
 * room, or if the payload cannot be read, which marks @wqe as failed.
 */
static bool send_packet(struct sn_qp *qp, struct sn_send_wqe *wqe, uint32_t quantum_bytes,
			struct next_packet *next)
{
	struct sn_outgoing out;
	struct sn_why why;

	plan_packet(qp, wqe, quantum_bytes, 1, next);
	if (next->seqs > 1 && !sn_peer_fits(qp->peer, next->cost_bytes)) {
		wait_for_room(qp, next->cost_bytes);
		return false;
	}
	if (!sn_port_begin(qp->nic, route_of(qp, wqe), &next->packet, &out)) {
		sn_schedule_link_retry(qp);
		return false;
	}
	qp->link_full_since_ns = 0;
	if (sn_packet_names_group(&next->packet))
		sn_group_name_encode(out.payload, &next->packet, &wqe->datagram.group);
	if (!gather_payload(qp, wqe, next, out.payload, &why)) {
		sn_set_wqe_error(qp, wqe, IBV_WC_LOC_PROT_ERR, "%s", why.text);
		return false;
	}
	if (wqe->opcode == SN_IBV_WR_FLUSH && choose_rxe_icrc(qp))
		sn_port_finish_flush_for_rxe(qp->nic, &out);
	else
		sn_port_finish(qp->nic, &out);
	return true;
}

/* Move past the packet that was just sent. RC then waits for its ACK; UC and UD do not. */
static void record_sent_packet(struct sn_qp *qp, const struct sn_send_wqe *wqe,
			       const struct next_packet *next)
{
	struct sn_requester *req = sn_requester_of(qp);
	bool resent = req->next_seq < req->sent_seq;

	qp->nic->counters.resent_packets += resent;
	if (resent && qp->nic->totals)
		sn_totals_count(qp->nic, SN_TOTAL_RESENT_PACKETS);
	req->next_seq += next->seqs;
	req->sent_seq = sn_max(req->sent_seq, req->next_seq);
	req->next_index += next->ends_wqe;
	sn_pacing_charge(qp, next->packet.burst_mtu_bytes ? next->seqs : 1,
			 next->packet.payload_bytes);

	if (!qp->transport->is_reliable) {
		req->acked_seq = req->next_seq;
		if (sn_qp_is_datagram(qp) && wqe->datagram.route.tos & SN_ECN_MASK &&
		    sn_nic_has_ecn(qp->nic, wqe->datagram.route.encap))
			sn_ecn_add_destination(qp, &wqe->datagram.route.dst);
		if (next->ends_wqe)
			sn_complete_send(qp);
		return;
	}
	if (sn_operations[wqe->opcode].is_rd_atomic) {
		*next_rd_atomic_end(qp) = req->next_seq;
		if (!req->rd_atomics++)
			sn_retry_on_first_rd_atomic(qp);
	}
	if (next->packet.ack_request)
		req->requested_seq = req->next_seq;
	req->ack_unrequested = !next->packet.ack_request && qp->peer->has_window;
	if (next->packet.ack_request && !resent && !req->timed_since_ns) {
		req->timed_since_ns = qp->nic->now_ns;
		req->timed_seq = req->next_seq;
		req->timed_when_idle =
			qp->peer->congestion.inflight_bytes <= sn_peer_quantum_bytes(qp->peer);
	}
	req->inflight_bytes += next->cost_bytes;
	qp->peer->congestion.inflight_bytes += next->cost_bytes;
	sn_retry_on_send(qp);
}

static bool bind_or_invalidate_mw(struct sn_qp *qp, const struct sn_send_wqe *wqe,
				  struct sn_why *why)
{
	if (wqe->opcode == IBV_WR_BIND_MW)
		return sn_mw_bind(qp->pd, qp->qpn, &wqe->bind, why);
	if (!sn_mw_may_invalidate(qp->pd, qp->qpn, wqe->remote.rkey, why))
		return false;
	sn_mw_invalidate(qp->pd, wqe->remote.rkey);
	return true;
}

/*
 * Execute a bind or a local invalidate, which sends no packet. It waits until every earlier WQE has
 * completed, so a resend can never repeat it. Returns false if it must wait or has failed.
 */
static bool execute_local(struct sn_qp *qp, struct sn_send_wqe *wqe)
{
	struct sn_why why;

	if (wqe != sn_oldest_send(qp))
		return false;
	if (!bind_or_invalidate_mw(qp, wqe, &why)) {
		sn_set_wqe_error(qp, wqe, IBV_WC_MW_BIND_ERR, "%s", why.text);
		return false;
	}
	sn_requester_of(qp)->next_index++;
	sn_complete_send(qp);
	return true;
}

/* Send packets until @quantum_bytes are used up. Even a quantum of 0 allows one packet. */
static void send_packets(struct sn_qp *qp, uint32_t quantum_bytes)
{
	while (sn_requester_of(qp)->next_index != qp->sq.posted) {
		struct sn_send_wqe *wqe = sn_wq_at(&qp->sq, sn_requester_of(qp)->next_index);
		struct next_packet next;

		if (!may_send(qp, wqe) || (!wqe->packets && !execute_local(qp, wqe)))
			break;
		if (!wqe->packets)
			continue;
		if (!send_burst(qp, wqe, quantum_bytes, &next) &&
		    !send_packet(qp, wqe, quantum_bytes, &next))
			break;
		record_sent_packet(qp, wqe, &next);
		if (next.cost_bytes >= quantum_bytes) {
			sn_requester_wake(qp);
			break;
		}
		quantum_bytes -= next.cost_bytes;
	}
	sn_complete_wqe_error(qp);
	if (sn_qp_state(qp) == IBV_QPS_SQD)
		sn_drain_update(qp);
}

void sn_requester_send_quantum(struct sn_qp *qp)
{
	uint32_t quantum_bytes = sn_port_has_rate(qp->nic) ? 0 : sn_peer_quantum_bytes(qp->peer);

	qp->peer->wanted_bytes = 0;
	if (sn_pacing_admits(qp, SN_PACED_REQUESTS, &quantum_bytes))
		send_packets(qp, quantum_bytes);
}

void sn_requester_send_last_packets(struct sn_qp *qp)
{
	const uint32_t most_bytes = 256 << 10;

	if (sn_port_has_rate(qp->nic) && sn_qp_state(qp) == IBV_QPS_RTS)
		send_packets(qp, most_bytes);
}

void sn_requester_request_missing_ack(struct sn_qp *qp)
{
	if (sn_requester_of(qp)->ack_unrequested)
		send_packets(qp, 0);
}
