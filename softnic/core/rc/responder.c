#include "softnic/core/rc/responder.h"

#include <endian.h>
#include <inttypes.h>

#include "softnic/core/objects/completion.h"
#include "softnic/core/objects/injection.h"
#include "softnic/core/objects/memory.h"
#include "softnic/core/objects/mw.h"
#include "softnic/core/objects/paging.h"
#include "softnic/core/rc/rd_atomic.h"
#include "softnic/core/rc/rejection.h"
#include "softnic/core/rc/request_checks.h"
#include "softnic/core/rc/responses.h"

enum {
	ONE_SIDED = SN_IS_WRITE | SN_IS_RD_ATOMIC
};

/* Move past a stored packet of a SEND or a WRITE. After the last, complete the receive, if any. */
static void finish_packet(struct sn_qp *qp, const struct sn_packet *packet)
{
	struct sn_responder *resp = sn_responder_of(qp);
	unsigned int flags = sn_packet_flags(packet);
	struct ibv_wc wc = { .opcode = flags & SN_IS_SEND ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM,
			     .byte_len = resp->received_bytes + packet->payload_bytes,
			     .imm_data = htobe32(packet->imm),
			     .wc_flags = flags & SN_HAS_IMM ? IBV_WC_WITH_IMM : 0,
			     .src_qp = qp->attr.dest_qp_num,
			     .sl = sn_encap_is_ib(packet->encap) ? packet->encap & SN_ENCAP_SL_MASK
								 : 0 };

	resp->expected_psn = sn_psn_add(packet->psn, 1);
	resp->message = flags & SN_IS_LAST ? 0 : flags & (SN_IS_SEND | SN_IS_WRITE);
	resp->received_bytes = flags & SN_IS_LAST ? 0 : wc.byte_len;
	if (flags & SN_IS_LAST)
		resp->msn = sn_psn_add(resp->msn, 1);
	if (flags & SN_IS_LAST && qp->nic->totals)
		sn_totals_add_as_responder(qp, packet, wc.src_qp, wc.byte_len);
	if (flags & SN_HAS_IETH) {
		sn_mw_invalidate(qp->pd, packet->rkey);
		wc.invalidated_rkey = packet->rkey;
		wc.wc_flags = IBV_WC_WITH_INV;
	}
	/* The program may see a whole message, so it gets an ACK even if it requested none. */
	if (qp->transport->is_reliable && (packet->ack_request || flags & SN_IS_LAST))
		sn_responses_ack(qp);
	if (flags & SN_IS_LAST && flags & (SN_IS_SEND | SN_HAS_IMM))
		sn_complete_receive(qp, &wc, packet->solicited);
}

static void execute_send(struct sn_qp *qp, const struct sn_packet *packet)
{
	if (!sn_claim_receive_or_reject(qp, packet))
		return;

	const struct sn_recv_wqe *wqe = sn_oldest_receive(qp);
	struct sn_span span = { wqe->sges, sn_responder_of(qp)->received_bytes,
				packet->payload_bytes };
	uint64_t end_bytes = (uint64_t)span.offset_bytes + span.len_bytes;
	struct sn_why why;

	if (end_bytes > sn_min(wqe->len_bytes, qp->nic->profile->max_message_bytes)) {
		sn_why_set(&why, "it holds %" PRIu64 " byte%s, and the SEND has %s%" PRIu64,
			   wqe->len_bytes, sn_plural_s(wqe->len_bytes),
			   sn_packet_flags(packet) & SN_IS_LAST ? "" : "more than ", end_bytes);
		sn_reject_with_receive(qp, packet, IBV_WC_LOC_LEN_ERR, &why);
	} else if ((sn_qp_lacks_paging(qp, true) &&
		    !sn_paging_check_sges(qp, wqe->sges, end_bytes, &why)) ||
		   !sn_memory_scatter(sn_qp_receive_pd(qp), span, packet->payload, &why)) {
		sn_reject_with_receive(qp, packet, IBV_WC_LOC_PROT_ERR, &why);
	} else {
		finish_packet(qp, packet);
	}
}

/*
 * Only the last packet of a WRITE shows that it has immediate data, so a bad rkey fails a receive
 * only if it is found in that packet.
 */
static void execute_write(struct sn_qp *qp, const struct sn_packet *packet)
{
	struct sn_responder *resp = sn_responder_of(qp);
	unsigned int flags = sn_packet_flags(packet);

	if (flags & SN_HAS_IMM && !sn_claim_receive_or_reject(qp, packet))
		return;
	if (flags & SN_IS_FIRST) {
		struct sn_access check = sn_reth_check(qp->qpn, packet, IBV_ACCESS_REMOTE_WRITE);

		if (!(flags & SN_IS_LAST) && !sn_access_or_reject(qp, packet, &check))
			return;
		resp->write_va = packet->va;
		resp->write_rkey = packet->rkey;
		resp->write_bytes = packet->dma_bytes;
	}

	struct sn_access store = { .op = SN_MEMORY_STORE,
				   .right = IBV_ACCESS_REMOTE_WRITE,
				   .key = resp->write_rkey,
				   .qpn = qp->qpn,
				   .va = resp->write_va + resp->received_bytes,
				   .len_bytes = packet->payload_bytes,
				   .in = packet->payload };
	struct sn_why why;

	if ((!sn_qp_lacks_paging(qp, true) || !store.len_bytes ||
	     sn_paging_check_key(qp, store.key, &why)) &&
	    sn_memory_access(qp->pd, &store, &why))
		finish_packet(qp, packet);
	else if (flags & SN_HAS_IMM && qp->transport->is_reliable)
		sn_reject_with_receive(qp, packet, IBV_WC_LOC_ACCESS_ERR, &why);
	else
		sn_reject_request(qp, packet, SN_NAK_ACCESS, &why);
}

static void execute_request(struct sn_qp *qp, const struct sn_packet *packet)
{
	unsigned int flags = sn_packet_flags(packet);
	struct sn_why why;

	/*
	 * Pending READ responses leave first, because a READ must see memory as it was before the
	 * requests that follow it. The program may also end as soon as it has seen such a request,
	 * and that request's ACK cannot overtake the responses.
	 */
	if (sn_responder_of(qp)->pending_resources && !(flags & SN_IS_READ)) {
		sn_responses_send_urgently(qp);
		if (sn_qp_state(qp) == IBV_QPS_ERR)
			return;
	}
	if (sn_injected_status_of(packet->rkey))
		sn_reject_injected(qp, packet, sn_injected_status_of(packet->rkey));
	else if (!sn_request_is_valid(qp, packet, &why))
		sn_reject_request(qp, packet, SN_NAK_INVALID_REQUEST, &why);
	else if (flags & SN_IS_SEND)
		execute_send(qp, packet);
	else if (flags & SN_IS_WRITE)
		execute_write(qp, packet);
	else
		sn_rd_atomic_execute(qp, packet);
}

/*
 * A duplicate may mean that our responses go to the wrong QP. Publish our dest_qp_num, so that the
 * requester can quote it if it times out.
 */
static void publish_dest_qpn(struct sn_qp *qp, const struct sn_packet *packet)
{
	struct sn_why why;

	if (!qp->route.is_on_host || !sn_responder_of(qp)->established || !packet->ack_request)
		return;
	sn_why_set(&why,
		   "it carried the request out, and sends its answers to its dest_qp_num, %#08x%s",
		   qp->attr.dest_qp_num,
		   qp->attr.dest_qp_num == qp->qpn ? ", which is its own number" : "");
	sn_nak_reason_publish(qp->nic, qp->qpn, packet->psn, &why);
}

/* Respond to a duplicate again, without repeating its effect. */
static void receive_duplicate(struct sn_qp *qp, const struct sn_packet *packet)
{
	qp->nic->counters.duplicate_requests++;
	publish_dest_qpn(qp, packet);
	if (sn_packet_flags(packet) & SN_IS_RD_ATOMIC)
		sn_rd_atomic_repeat(qp, packet);
	else
		sn_responses_ack(qp);
}

static void receive_out_of_sequence(struct sn_qp *qp, const struct sn_packet *packet)
{
	struct sn_responder *resp = sn_responder_of(qp);

	qp->nic->counters.out_of_sequence++;
	if (resp->nak_sent)
		return;
	resp->nak_sent = true;
	qp->nic->counters.sequence_naks_sent++;
	sn_log_verbose(qp, "PSN %#x came where %#x was due, so it gets a sequence NAK", packet->psn,
		       resp->expected_psn);
	sn_responses_nak(qp, SN_NAK_SEQUENCE, resp->expected_psn);
}

static void receive_in_sequence(struct sn_qp *qp, const struct sn_packet *packet)
{
	struct sn_responder *resp = sn_responder_of(qp);

	if (!resp->established && sn_qp_state(qp) == IBV_QPS_RTR)
		sn_qp_raise(qp, IBV_EVENT_COMM_EST);
	resp->established = true;
	resp->nak_sent = false;
	execute_request(qp, packet);
}

/* UC adopts the sender's PSN after a loss, and resumes at the next FIRST or ONLY packet. */
void sn_responder_receive_uc(struct sn_qp *qp, const struct sn_packet *packet)
{
	struct sn_responder *resp = sn_responder_of(qp);
	bool is_first = sn_packet_flags(packet) & SN_IS_FIRST;

	if (sn_packet_flags(packet) & ONE_SIDED)
		qp->nic->one_sided_packets++;
	if (packet->psn != resp->expected_psn) {
		qp->nic->counters.out_of_sequence++;
		sn_log_verbose(qp,
			       "PSN %#x came where %#x was due, so the messages between are lost",
			       packet->psn, resp->expected_psn);
	}
	if (is_first || packet->psn != resp->expected_psn)
		sn_responder_abandon_message(resp);
	resp->expected_psn = sn_psn_add(packet->psn, 1);
	if (is_first || resp->message)
		receive_in_sequence(qp, packet);
}

void sn_responder_receive_rc(struct sn_qp *qp, const struct sn_packet *packet)
{
	int32_t ahead = sn_psn_diff(packet->psn, sn_responder_of(qp)->expected_psn);

	if (sn_packet_flags(packet) & ONE_SIDED)
		qp->nic->one_sided_packets++;
	if (ahead < 0)
		receive_duplicate(qp, packet);
	else if (ahead > 0)
		receive_out_of_sequence(qp, packet);
	else
		receive_in_sequence(qp, packet);
}
