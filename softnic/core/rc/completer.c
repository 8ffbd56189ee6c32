#include "softnic/core/rc/completer.h"

#include "softnic/core/objects/completion.h"
#include "softnic/core/objects/drain.h"
#include "softnic/core/objects/injection.h"
#include "softnic/core/objects/memory.h"
#include "softnic/core/objects/operation.h"
#include "softnic/core/rc/diagnosis.h"
#include "softnic/core/rc/requester.h"
#include "softnic/core/rc/retry.h"

static uint64_t end_seq(const struct sn_send_wqe *wqe)
{
	return wqe->first_seq + wqe->packets;
}

/*
 * Mark every packet before @seq as acknowledged, and complete the oldest WQE if it ends there. @seq
 * must not lie beyond the end of that WQE.
 */
static void advance_acked_seq(struct sn_qp *qp, uint64_t seq)
{
	struct sn_requester *req = sn_requester_of(qp);
	uint64_t in_flight = req->next_seq - req->acked_seq;
	uint64_t arrived = seq - req->acked_seq;
	uint32_t bytes = arrived >= in_flight ? req->inflight_bytes
					      : req->inflight_bytes * arrived / in_flight;

	req->inflight_bytes -= bytes;
	sn_peer_release(qp->peer, bytes, true);
	req->acked_seq = seq;
	if (seq == end_seq(sn_oldest_send(qp))) {
		/* Another vendor's responder ignores the injected rkey of a request of 0 bytes. */
		if (sn_oldest_send(qp) == req->injected_wqe)
			req->injected_wqe = NULL;
		sn_complete_send(qp);
	}
	/* The response to the first transmission may arrive before the resend has left. */
	if (seq >= req->next_seq) {
		req->next_seq = seq;
		req->next_index = qp->sq.completed;
	}
}

/* A response acknowledges every earlier request, but a READ or an atomic needs its own. */
static void acknowledge_before(struct sn_qp *qp, uint64_t seq)
{
	while (sn_requester_of(qp)->acked_seq < seq) {
		const struct sn_send_wqe *wqe = sn_oldest_send(qp);

		if (sn_operations[wqe->opcode].is_rd_atomic || wqe->status)
			break;
		advance_acked_seq(qp, sn_min(seq, end_seq(wqe)));
	}
}

static bool check_rd_atomic_response(const struct sn_qp *qp, const struct sn_send_wqe *wqe,
				     const struct sn_packet *packet, uint32_t due_bytes,
				     struct sn_why *why)
{
	unsigned int asked = sn_opcodes[sn_operations[wqe->opcode].only].flags;
	unsigned int due = asked & SN_IS_ATOMIC ? SN_IS_ATOMIC : SN_IS_READ;

	if (!(asked & SN_IS_RD_ATOMIC) || !(sn_packet_flags(packet) & due))
		return sn_because(why, "the peer answered it with %s",
				  sn_opcodes[packet->opcode].name);
	if (packet->syndrome & SN_AETH_KIND_MASK)
		return sn_because(why, "its %s has the syndrome %#x, which is not an ACK's",
				  sn_opcodes[packet->opcode].name, packet->syndrome);
	if (due == SN_IS_READ && packet->payload_bytes != due_bytes)
		return sn_because(why,
				  "a response has %u byte%s where %u %s due; the peer's path MTU "
				  "may differ from this QP's, %u",
				  packet->payload_bytes, sn_plural_s(packet->payload_bytes),
				  due_bytes, sn_plural(due_bytes, "was", "were"), qp->mtu_bytes);
	return true;
}

/* Store the READ response or atomic ACK @packet, whose sequence number is acked_seq. */
static void receive_rd_atomic_response(struct sn_qp *qp, const struct sn_packet *packet)
{
	struct sn_requester *req = sn_requester_of(qp);
	struct sn_send_wqe *wqe = sn_oldest_send(qp);
	uint32_t nth = req->acked_seq - wqe->first_seq;
	struct sn_span span = { .sges = wqe->sges, .offset_bytes = nth * qp->mtu_bytes };
	const void *data = packet->payload;
	struct sn_why why;

	if (!sn_operation_is_placement(wqe->opcode))
		span.len_bytes = sn_min(qp->mtu_bytes, wqe->len_bytes - span.offset_bytes);
	if (packet->opcode == SN_OP_ATOMIC_ACK)
		data = &packet->original;
	if (!check_rd_atomic_response(qp, wqe, packet, span.len_bytes, &why)) {
		sn_set_wqe_error(qp, wqe, IBV_WC_BAD_RESP_ERR, "the response is wrong: %s",
				 why.text);
	} else if (!sn_memory_scatter(qp->pd, span, data, &why)) {
		sn_set_wqe_error(qp, wqe, IBV_WC_LOC_PROT_ERR, "its result cannot be stored: %s",
				 why.text);
	} else {
		if (req->acked_seq + 1 == req->rd_atomic_ends[req->oldest_rd_atomic]) {
			req->oldest_rd_atomic = (req->oldest_rd_atomic + 1) % SN_MAX_READ_DEPTH;
			req->rd_atomics -= req->acked_seq < req->next_seq;
		}
		if (wqe->opcode == SN_IBV_WR_FLUSH) {
			req->flush_icrc_is_known |= !req->flush_icrc_changed;
			req->flush_icrc_changed = false;
		}
		advance_acked_seq(qp, req->acked_seq + 1);
	}
}

static enum ibv_wc_status status_of_nak(const struct sn_packet *nak)
{
	switch (nak->syndrome) {
	case SN_NAK_ACCESS:
		return IBV_WC_REM_ACCESS_ERR;
	case SN_NAK_INVALID_REQUEST:
		return IBV_WC_REM_INV_REQ_ERR;
	case SN_NAK_OPERATIONAL:
		return IBV_WC_REM_OP_ERR;
	default:
		return IBV_WC_BAD_RESP_ERR;
	}
}

static void handle_fatal_nak(struct sn_qp *qp, const struct sn_packet *nak)
{
	struct sn_send_wqe *wqe = sn_oldest_send(qp);

	/*
	 * An injected failure is explained as it completes. Another vendor's NAK may have any code.
	 */
	if (wqe == sn_requester_of(qp)->injected_wqe) {
		wqe->status = sn_requester_of(qp)->injection.status;
	} else {
		wqe->status = status_of_nak(nak);
		sn_explain_fatal_nak(qp, nak);
	}
	sn_complete_wqe_error(qp);
}

static bool is_nak(const struct sn_packet *packet)
{
	return packet->opcode == SN_OP_ACK && packet->syndrome & SN_AETH_KIND_MASK;
}

/*
 * React to a NAK, or to a response that shows a gap. The caller has already acknowledged all that
 * it could before @seq.
 */
static void handle_nak_or_gap(struct sn_qp *qp, const struct sn_packet *packet, uint64_t seq)
{
	struct sn_counters *counters = &qp->nic->counters;
	bool is_rnr = (packet->syndrome & SN_AETH_KIND_MASK) == SN_AETH_RNR;

	if (is_nak(packet) && packet->syndrome == SN_NAK_SEQUENCE) {
		counters->sequence_naks_seen++;
		sn_retry_on_gap(qp);
	} else if (is_nak(packet) && is_rnr && sn_requester_of(qp)->acked_seq == seq) {
		counters->rnr_naks_seen++;
		sn_retry_on_rnr(qp, packet->syndrome & SN_AETH_VALUE_MASK);
	} else if (is_nak(packet) && !is_rnr && seq < end_seq(sn_oldest_send(qp))) {
		handle_fatal_nak(qp, packet);
	} else if (sn_requester_of(qp)->acked_seq < seq) {
		/* This is the specification's implied NAK: an earlier response is missing. */
		counters->response_gaps += !sn_requester_of(qp)->gap_reported;
		sn_retry_on_gap(qp);
	}
}

void sn_completer_receive(struct sn_qp *qp, const struct sn_packet *packet)
{
	struct sn_requester *req = sn_requester_of(qp);
	uint64_t acked_before = req->acked_seq;
	int32_t ahead = sn_psn_diff(packet->psn, acked_before & SN_24_BITS);

	if (ahead < 0 || acked_before + ahead >= req->sent_seq) {
		qp->nic->counters.stale_responses++;
		req->other_psn_seen = true;
		req->other_psn = sn_psn_add(packet->psn, !is_nak(packet));
		return;
	}

	/* An ACK covers its own PSN. A NAK, and a response with data, cover those before it. */
	uint64_t seq = acked_before + ahead + (packet->opcode == SN_OP_ACK && !is_nak(packet));

	req->ever_answered = true;
	acknowledge_before(qp, seq);
	if (packet->opcode != SN_OP_ACK && req->acked_seq == seq && !sn_oldest_send(qp)->status)
		receive_rd_atomic_response(qp, packet);
	if (req->acked_seq != acked_before)
		sn_retry_on_progress(qp);
	sn_complete_wqe_error(qp);
	if (sn_qp_state(qp) != IBV_QPS_ERR)
		handle_nak_or_gap(qp, packet, seq);
	if (sn_qp_state(qp) != IBV_QPS_ERR)
		sn_requester_wake(qp);
	if (sn_qp_state(qp) == IBV_QPS_SQD)
		sn_drain_update(qp);
}
