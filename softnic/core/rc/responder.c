#include "softnic/core/rc/responder.h"

#include <endian.h>
#include <inttypes.h>

#include "softnic/core/objects/completion.h"
#include "softnic/core/objects/injection.h"
#include "softnic/core/objects/memory.h"
#include "softnic/core/objects/mw.h"
#include "softnic/core/rc/diagnosis.h"
#include "softnic/core/rc/responses.h"

enum {
	ONE_SIDED = SN_IS_WRITE | SN_IS_READ | SN_IS_ATOMIC
};

static bool check_order(const struct sn_qp *qp, const struct sn_packet *packet, struct sn_why *why)
{
	unsigned int flags = sn_packet_flags(packet);
	unsigned int continues = flags & SN_IS_FIRST ? 0 : flags & (SN_IS_SEND | SN_IS_WRITE);

	if (continues != sn_responder_of(qp)->message)
		return sn_because(why, "it came %s",
				  sn_responder_of(qp)->message ? "within another message"
							       : "without a FIRST packet");
	return true;
}

static bool check_length(const struct sn_qp *qp, const struct sn_packet *packet, struct sn_why *why)
{
	unsigned int flags = sn_packet_flags(packet);

	if (packet->payload_bytes > qp->mtu_bytes ||
	    (!(flags & SN_IS_LAST) && packet->payload_bytes != qp->mtu_bytes))
		return sn_because(
			why,
			"it has %u bytes and the responder's path MTU is %u; both QPs must have "
			"the same path_mtu",
			packet->payload_bytes, qp->mtu_bytes);
	if (!(flags & SN_IS_FIRST) && !packet->payload_bytes)
		return sn_because(why, "it is empty");
	if (flags & SN_HAS_RETH && packet->dma_bytes > qp->nic->profile->max_message_bytes)
		return sn_because(why, "its length, %u, is above max_msg_sz, %u", packet->dma_bytes,
				  qp->nic->profile->max_message_bytes);
	if (flags & SN_IS_WRITE) {
		uint32_t left_bytes = flags & SN_IS_FIRST
					      ? packet->dma_bytes
					      : sn_responder_of(qp)->write_bytes -
							sn_responder_of(qp)->received_bytes;

		if (flags & SN_IS_LAST ? packet->payload_bytes != left_bytes
				       : packet->payload_bytes >= left_bytes)
			return sn_because(why, "it has %u bytes where its RETH leaves %u",
					  packet->payload_bytes, left_bytes);
	}
	return true;
}

static uint32_t count_unanswered_rd_atomics(const struct sn_responder *resp)
{
	uint32_t count = 0;

	for (int i = 0; resp->pending_resources && i < SN_MAX_READ_DEPTH; i++)
		count += resp->resources[i].is_pending && !resp->resources[i].answered;
	return count;
}

static bool check_operation(const struct sn_qp *qp, const struct sn_packet *packet,
			    struct sn_why *why)
{
	unsigned int flags = sn_packet_flags(packet);
	unsigned int allowed = qp->attr.qp_access_flags;

	if (flags & SN_IS_WRITE && !(allowed & IBV_ACCESS_REMOTE_WRITE))
		return sn_because(why, "qp_access_flags lacks IBV_ACCESS_REMOTE_WRITE");
	if (flags & SN_IS_READ && !(allowed & IBV_ACCESS_REMOTE_READ))
		return sn_because(why, "qp_access_flags lacks IBV_ACCESS_REMOTE_READ");
	if (flags & SN_IS_ATOMIC && !(allowed & IBV_ACCESS_REMOTE_ATOMIC))
		return sn_because(why, "qp_access_flags lacks IBV_ACCESS_REMOTE_ATOMIC");
	if (flags & SN_IS_ATOMIC && packet->va % SN_ATOMIC_BYTES)
		return sn_because(why, "its address, %#" PRIx64 ", is not 8-byte aligned",
				  packet->va);
	if (flags & (SN_IS_READ | SN_IS_ATOMIC) &&
	    count_unanswered_rd_atomics(sn_responder_of(qp)) >= qp->attr.max_dest_rd_atomic)
		return sn_because(why,
				  "it exceeds max_dest_rd_atomic, %u, which must be at least 1 and "
				  "at least the peer's max_rd_atomic",
				  qp->attr.max_dest_rd_atomic);
	return !(flags & SN_HAS_IETH) || sn_mw_may_invalidate(qp->pd, qp->qpn, packet->rkey, why);
}

/* Give up the message that has begun. The next message reuses its receive. */
static void abandon_message(struct sn_responder *resp)
{
	resp->message = 0;
	resp->received_bytes = 0;
}

static void drop_uc_message(struct sn_qp *qp, const struct sn_packet *packet, const char *cause)
{
	abandon_message(sn_responder_of(qp));
	sn_log_warn(qp,
		    "dropped the message of %s from QP %#08x, whose sender UC does not tell: %s%s",
		    sn_opcodes[packet->opcode].name, qp->attr.dest_qp_num, cause,
		    sn_unset_opcode_hint(packet));
}

/* On RC, send the fatal NAK @nak and enter ERR. On UC, drop the message. */
static void reject_request(struct sn_qp *qp, const struct sn_packet *packet, uint8_t nak,
			   const struct sn_why *why)
{
	if (qp->transport->is_reliable) {
		sn_responses_fatal_nak(qp, packet->opcode, packet->psn, nak, why);
		return;
	}
	qp->nic->counters.refused_messages++;
	drop_uc_message(qp, packet, why->text);
}

/* Return the fatal NAK that goes with @status, of the requester's send or of our receive. */
static uint8_t nak_for_status(enum ibv_wc_status status)
{
	if (status == IBV_WC_LOC_LEN_ERR || status == IBV_WC_REM_INV_REQ_ERR)
		return SN_NAK_INVALID_REQUEST;
	if (status == IBV_WC_LOC_ACCESS_ERR || status == IBV_WC_REM_ACCESS_ERR)
		return SN_NAK_ACCESS;
	return SN_NAK_OPERATIONAL;
}

/* On RC, tell the sender of @packet that the oldest receive is about to fail with @status. */
static void nak_failed_receive(struct sn_qp *qp, const struct sn_packet *packet,
			       enum ibv_wc_status status, const struct sn_why *why)
{
	struct sn_why reason;

	if (!qp->transport->is_reliable)
		return;
	sn_why_set(&reason, "its receive, wr_id %" PRIu64 ", fails: %s",
		   sn_oldest_receive(qp)->wr_id, why->text);
	sn_nak_reason_publish(qp->nic, qp->qpn, packet->psn, &reason);
	sn_responses_nak(qp, nak_for_status(status), packet->psn);
}

static void inject_receive_failure(struct sn_qp *qp, const struct sn_packet *packet,
				   struct sn_injection injection)
{
	struct sn_why why;

	sn_why_set(&why, SN_INJECTED_BY, injection.source);
	nak_failed_receive(qp, packet, injection.status, &why);
	sn_inject_receive_failure(qp, injection);
}

/* Returns whether a rule has failed the receive that @packet begins to use. */
static SN_COLD bool apply_fault_rules(struct sn_qp *qp, const struct sn_packet *packet)
{
	if (!(sn_packet_flags(packet) & (SN_IS_FIRST | SN_IS_WRITE)))
		return false;

	struct sn_injection injection = sn_injection_for_receive(qp, packet, &qp->route.dst);

	if (injection.status)
		inject_receive_failure(qp, packet, injection);
	return injection.status;
}

static void fail_receive(struct sn_qp *qp, const struct sn_packet *packet,
			 enum ibv_wc_status status, const struct sn_why *why)
{
	nak_failed_receive(qp, packet, status, why);
	sn_fail_receive(qp, status, "%s%s",
			status == IBV_WC_LOC_LEN_ERR ? "" : "a SEND cannot be stored: ", why->text);
}

/*
 * Return whether @qp has a receive that @packet may use. If none is posted, RC sends an RNR NAK,
 * and UC drops the message.
 */
static bool has_receive(struct sn_qp *qp, const struct sn_packet *packet)
{
	if (sn_qp_claim_receive(qp))
		return !qp->nic->has_faults || !apply_fault_rules(qp, packet);
	if (!qp->transport->is_reliable) {
		qp->nic->counters.no_receive++;
		drop_uc_message(qp, packet, "no receive is posted");
		return false;
	}
	qp->nic->counters.rnr_naks_sent++;
	sn_log_verbose(qp, "no receive is posted for %s, so it gets an RNR NAK",
		       sn_opcodes[packet->opcode].name);
	sn_responder_of(qp)->nak_sent = true;
	sn_responses_nak(qp, SN_AETH_RNR | qp->attr.min_rnr_timer, packet->psn);
	return false;
}

/* Move past a stored packet of a SEND or a WRITE. After the last, complete the receive, if any. */
static void finish_packet(struct sn_qp *qp, const struct sn_packet *packet)
{
	struct sn_responder *resp = sn_responder_of(qp);
	unsigned int flags = sn_packet_flags(packet);
	struct ibv_wc wc = { .opcode = flags & SN_IS_SEND ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM,
			     .byte_len = resp->received_bytes + packet->payload_bytes,
			     .imm_data = htobe32(packet->imm),
			     .wc_flags = flags & SN_HAS_IMM ? IBV_WC_WITH_IMM : 0,
			     .src_qp = qp->attr.dest_qp_num };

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
	if (!has_receive(qp, packet))
		return;

	const struct sn_recv_wqe *wqe = sn_oldest_receive(qp);
	struct sn_span span = { wqe->sges, sn_responder_of(qp)->received_bytes,
				packet->payload_bytes };
	uint64_t end_bytes = (uint64_t)span.offset_bytes + span.len_bytes;
	struct sn_why why;

	if (end_bytes > sn_min(wqe->len_bytes, qp->nic->profile->max_message_bytes)) {
		sn_why_set(&why, "it holds %" PRIu64 " bytes, and the SEND has %s%" PRIu64,
			   wqe->len_bytes, sn_packet_flags(packet) & SN_IS_LAST ? "" : "more than ",
			   end_bytes);
		fail_receive(qp, packet, IBV_WC_LOC_LEN_ERR, &why);
	} else if (!sn_memory_scatter(sn_qp_receive_pd(qp), span, packet->payload, &why)) {
		fail_receive(qp, packet, IBV_WC_LOC_PROT_ERR, &why);
	} else {
		finish_packet(qp, packet);
	}
}

/* Carry out @access. If that fails, reject the request and return false. */
static bool access_or_reject(struct sn_qp *qp, const struct sn_packet *packet,
			     const struct sn_access *access)
{
	struct sn_why why;

	if (sn_memory_access(qp->pd, access, &why))
		return true;
	reject_request(qp, packet, SN_NAK_ACCESS, &why);
	return false;
}

static struct sn_access reth_check(const struct sn_qp *qp, const struct sn_packet *packet,
				   unsigned int right)
{
	return (struct sn_access){ .op = SN_MEMORY_CHECK,
				   .qpn = qp->qpn,
				   .right = right,
				   .key = packet->rkey,
				   .va = packet->va,
				   .len_bytes = packet->dma_bytes };
}

/* Check the whole range of a RETH, so that a request that runs past its MR touches nothing. */
static bool check_reth(struct sn_qp *qp, const struct sn_packet *packet, unsigned int right)
{
	struct sn_access check = reth_check(qp, packet, right);

	return access_or_reject(qp, packet, &check);
}

static void execute_write(struct sn_qp *qp, const struct sn_packet *packet)
{
	struct sn_responder *resp = sn_responder_of(qp);
	unsigned int flags = sn_packet_flags(packet);

	if (flags & SN_HAS_IMM && !has_receive(qp, packet))
		return;
	if (flags & SN_IS_FIRST) {
		if (!(flags & SN_IS_LAST) && !check_reth(qp, packet, IBV_ACCESS_REMOTE_WRITE))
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

	if (access_or_reject(qp, packet, &store))
		finish_packet(qp, packet);
}

/*
 * Accept a READ or an atomic whose response has @packets packets, and queue that response, which
 * also serves as its ACK. The request replaces the oldest responder resource.
 */
static struct sn_resp_resource *add_resource(struct sn_qp *qp, const struct sn_packet *packet,
					     uint32_t packets)
{
	struct sn_responder *resp = sn_responder_of(qp);
	struct sn_resp_resource *resource =
		&resp->resources[resp->resource_count++ % SN_MAX_READ_DEPTH];

	resp->pending_resources -= resource->is_pending;
	resp->expected_psn = sn_psn_add(packet->psn, packets);
	resp->msn = sn_psn_add(resp->msn, 1);
	resp->ack_pending = false;
	*resource = (struct sn_resp_resource){ .first_psn = packet->psn,
					       .packets = packets,
					       .msn = resp->msn,
					       .atomic = sn_packet_flags(packet) & SN_IS_ATOMIC };
	if (qp->nic->totals)
		sn_totals_add_as_responder(qp, packet, qp->attr.dest_qp_num,
					   resource->atomic ? SN_ATOMIC_BYTES : packet->dma_bytes);
	sn_responses_queue_rd_atomic(qp, resource, packet);
	return resource;
}

static void execute_atomic(struct sn_qp *qp, const struct sn_packet *packet)
{
	uint64_t original = 0;
	struct sn_access atomic = { .op = packet->opcode == SN_OP_FETCH_ADD
						  ? SN_MEMORY_FETCH_ADD
						  : SN_MEMORY_COMPARE_SWAP,
				    .right = IBV_ACCESS_REMOTE_ATOMIC,
				    .qpn = qp->qpn,
				    .key = packet->rkey,
				    .va = packet->va,
				    .len_bytes = SN_ATOMIC_BYTES,
				    .out = &original,
				    .swap_add = packet->swap_add,
				    .compare = packet->compare };

	if (access_or_reject(qp, packet, &atomic))
		add_resource(qp, packet, 1)->original = original;
}

/* Return the failure of the receive for which the SEND @packet gets the NAK of @status. */
static enum ibv_wc_status receive_status_for(const struct sn_packet *packet,
					     enum ibv_wc_status status)
{
	if (status == IBV_WC_REM_INV_REQ_ERR)
		return IBV_WC_LOC_LEN_ERR;
	/* An empty message uses no lkey. */
	return packet->payload_bytes ? IBV_WC_LOC_PROT_ERR : IBV_WC_LOC_QP_OP_ERR;
}

/*
 * Refuse @packet, whose rkey asks for the NAK of @status. A SEND gets such a NAK on hardware
 * because its receive has failed.
 */
static SN_COLD void reject_injected(struct sn_qp *qp, const struct sn_packet *packet,
				    enum ibv_wc_status status)
{
	struct sn_injection injection = { receive_status_for(packet, status),
					  "a rule of the requester" };
	struct sn_why why;

	sn_why_set(&why, SN_INJECTED_BY, injection.source);
	if (!(sn_packet_flags(packet) & SN_IS_SEND))
		reject_request(qp, packet, nak_for_status(status), &why);
	else if (has_receive(qp, packet))
		inject_receive_failure(qp, packet, injection);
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
		reject_injected(qp, packet, sn_injected_status_of(packet->rkey));
	else if (!check_order(qp, packet, &why) || !check_length(qp, packet, &why) ||
		 !check_operation(qp, packet, &why))
		reject_request(qp, packet, SN_NAK_INVALID_REQUEST, &why);
	else if (flags & SN_IS_SEND)
		execute_send(qp, packet);
	else if (flags & SN_IS_WRITE)
		execute_write(qp, packet);
	else if (flags & SN_IS_ATOMIC)
		execute_atomic(qp, packet);
	else if (check_reth(qp, packet, IBV_ACCESS_REMOTE_READ))
		add_resource(qp, packet, sn_qp_packets(qp, packet->dma_bytes));
}

static bool may_read_again(const struct sn_qp *qp, const struct sn_packet *packet)
{
	struct sn_access check = reth_check(qp, packet, IBV_ACCESS_REMOTE_READ);
	struct sn_why why;

	return qp->attr.qp_access_flags & IBV_ACCESS_REMOTE_READ &&
	       sn_memory_access(qp->pd, &check, &why);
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
	sn_why_set(&why, "it carried the request out, and answers to its dest_qp_num, %#08x%s",
		   qp->attr.dest_qp_num,
		   qp->attr.dest_qp_num == qp->qpn ? ", which is its own number" : "");
	sn_nak_reason_publish(qp->nic, qp->qpn, packet->psn, &why);
}

/*
 * Respond to a duplicate again, without repeating its effect. A duplicate READ may ask for any part
 * of the original.
 */
static void receive_duplicate(struct sn_qp *qp, const struct sn_packet *packet)
{
	struct sn_responder *resp = sn_responder_of(qp);
	unsigned int flags = sn_packet_flags(packet);
	bool atomic = flags & SN_IS_ATOMIC;

	qp->nic->counters.duplicate_requests++;
	publish_dest_qpn(qp, packet);
	if (!(flags & (SN_IS_READ | SN_IS_ATOMIC))) {
		sn_responses_ack(qp);
		return;
	}
	/* A late duplicate may outlive its MR in a correct program, so it must not fail the QP. */
	if (!atomic && !may_read_again(qp, packet))
		return;
	for (uint64_t age = 1; age <= sn_min(resp->resource_count, SN_MAX_READ_DEPTH); age++) {
		struct sn_resp_resource *resource =
			&resp->resources[(resp->resource_count - age) % SN_MAX_READ_DEPTH];
		uint32_t nth = (packet->psn - resource->first_psn) & SN_24_BITS;

		if (resource->atomic == atomic &&
		    nth + sn_qp_packets(qp, packet->dma_bytes) <= resource->packets) {
			sn_responses_queue_rd_atomic(qp, resource, packet);
			return;
		}
	}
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
		abandon_message(resp);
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
