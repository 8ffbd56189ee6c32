/*
 * EFA's responder. A response that finds the link full is dropped, and the requester's resend gets
 * another.
 */
#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "softnic/core/efa/flows.h"
#include "softnic/core/objects/completion.h"
#include "softnic/core/objects/injection.h"
#include "softnic/core/objects/memory.h"
#include "softnic/core/port/port.h"

#define SENDER "QP %#08x at %s"
#define SENDER_OF(in) (in)->packet->src_qpn, sn_addr_text(&(in)->ip_udp->src).text

/* A requester resends at least twice a second, so a slot that is idle for this long has its ACK. */
#define RECENT_ACK_NS (2 * SN_SECOND_NS)

enum {
	FINAL_ACK_COPIES = 3
};

struct arrival {
	struct sn_nic *nic;
	struct sn_qp *qp; /* may be NULL */
	const struct sn_ip_udp_info *ip_udp;
	const struct sn_packet *packet;
};

static bool is_reliable(const struct arrival *in)
{
	return (in->packet->opcode & SN_SERVICE_MASK) == SN_SRD;
}

static bool begin_response(const struct arrival *in, struct sn_packet *response,
			   struct sn_outgoing *out)
{
	struct sn_route route = sn_route_back(in->nic->gids, in->ip_udp);

	response->dest_qpn = in->packet->src_qpn;
	response->src_qpn = in->packet->dest_qpn;
	response->psn = in->packet->psn;
	response->chunk.seq = in->packet->chunk.seq;
	return sn_port_begin(in->nic, &route, response, out);
}

static void acknowledge(const struct arrival *in, enum sn_srd_outcome outcome)
{
	struct sn_packet ack = { .opcode = SN_SRD | SN_OP_ACK, .syndrome = outcome };
	struct sn_outgoing out;

	if (is_reliable(in) && begin_response(in, &ack, &out))
		sn_port_finish(in->nic, &out);
}

static enum sn_srd_outcome publish_nak_reason(const struct arrival *in, enum sn_srd_outcome outcome,
					      const struct sn_why *why)
{
	sn_nak_reason_publish(in->nic, in->packet->dest_qpn, in->packet->psn, why);
	return outcome;
}

static enum sn_srd_outcome reject_chunk(const struct arrival *in, enum sn_srd_outcome outcome,
					const struct sn_why *why)
{
	sn_log_warn(in->qp, "refused %s from " SENDER ": %s", sn_opcodes[in->packet->opcode].name,
		    SENDER_OF(in), why->text);
	return publish_nak_reason(in, outcome, why);
}

static enum sn_srd_outcome check_qp(const struct arrival *in)
{
	struct sn_why why;

	if (!sn_port_is_for(in->qp, in->ip_udp, in->packet, &why)) {
		in->nic->counters.stray++;
		sn_log_verbose(in->nic, "dropped %s from " SENDER " to QP %#08x: %s",
			       sn_opcodes[in->packet->opcode].name, SENDER_OF(in),
			       in->packet->dest_qpn, why.text);
		return publish_nak_reason(in, SN_SRD_BAD_QPN, &why);
	}
	if (in->packet->qkey != in->qp->attr.qkey) {
		in->nic->counters.bad_qkey++;
		sn_why_set(&why, "its Q_Key is %#x, not %#x", in->packet->qkey, in->qp->attr.qkey);
		return reject_chunk(in, SN_SRD_BAD_QPN, &why);
	}
	if (sn_packet_flags(in->packet) & SN_HAS_RETH &&
	    sn_ah_number(in->qp->pd, &in->ip_udp->src) == SN_UNKNOWN_AHN) {
		sn_why_set(&why, "RDMA needs the target's PD to have an AH for %s",
			   sn_addr_text(&in->ip_udp->src).text);
		return reject_chunk(in, SN_SRD_UNKNOWN_PEER, &why);
	}
	return SN_SRD_OK;
}

static enum sn_srd_outcome try_access(const struct arrival *in, const struct sn_access *access)
{
	struct sn_why why;

	if (sn_memory_access(in->qp->pd, access, &why))
		return SN_SRD_OK;
	return reject_chunk(in, SN_SRD_BAD_RKEY, &why);
}

/* A late duplicate may outlive its MR in a correct program, so it is rejected silently. */
static enum sn_srd_outcome send_read_response(const struct arrival *in, bool is_duplicate)
{
	const struct sn_packet *request = in->packet;
	struct sn_access load = sn_reth_check(in->qp->qpn, in->packet, IBV_ACCESS_REMOTE_READ);
	struct sn_why why;

	load.is_duplicate = is_duplicate;
	if (is_duplicate && !sn_memory_access(in->qp->pd, &load, &why))
		return SN_SRD_BAD_RKEY;

	enum sn_srd_outcome outcome = try_access(in, &load);

	for (unsigned int i = 0; !outcome && i < request->chunk.fragments; i++) {
		struct sn_packet response = { .opcode = SN_SRD | SN_OP_READ_RESPONSE_ONLY,
					      .chunk = request->chunk };
		struct sn_outgoing out;

		/* The fragments leave backwards, to expose a program that watches the last byte. */
		response.chunk.fragment = request->chunk.fragments - 1 - i;
		response.payload_bytes = sn_min(request->chunk.fragment_bytes,
						request->dma_bytes - sn_fragment_offset(&response));
		if (!begin_response(in, &response, &out))
			continue;
		load.op = SN_MEMORY_LOAD;
		load.va = request->va + sn_fragment_offset(&response);
		load.len_bytes = response.payload_bytes;
		load.out = out.payload;
		outcome = try_access(in, &load);
		if (!outcome)
			sn_port_finish(in->nic, &out);
	}
	return outcome;
}

static enum sn_srd_outcome store_write(const struct arrival *in)
{
	struct sn_access store = sn_reth_check(in->qp->qpn, in->packet, IBV_ACCESS_REMOTE_WRITE);
	enum sn_srd_outcome outcome = try_access(in, &store);

	store.op = SN_MEMORY_STORE;
	store.va += sn_fragment_offset(in->packet);
	store.len_bytes = in->packet->payload_bytes;
	store.in = in->packet->payload;
	return outcome ? outcome : try_access(in, &store);
}

static enum sn_srd_outcome report_no_receive(const struct arrival *in)
{
	if (is_reliable(in)) {
		in->nic->counters.rnr_naks_sent++;
		sn_log_verbose(in->qp, "no receive is posted for %s from " SENDER,
			       sn_opcodes[in->packet->opcode].name, SENDER_OF(in));
	} else {
		in->nic->counters.no_receive++;
		sn_log_warn(in->qp,
			    "dropped a datagram from " SENDER
			    ": no receive is posted, and UD does not resend",
			    SENDER_OF(in));
	}
	return SN_SRD_RNR;
}

/* UD leaves room for a GRH, but EFA writes none. */
static enum sn_srd_outcome fill_receive(const struct arrival *in, const uint8_t *message,
					uint32_t *len_bytes)
{
	const struct sn_recv_wqe *wqe = sn_oldest_receive(in->qp);
	struct sn_span span = { wqe->sges, is_reliable(in) ? 0 : SN_GRH_BYTES, *len_bytes };
	struct sn_why why;

	*len_bytes += span.offset_bytes;
	if (*len_bytes > wqe->len_bytes) {
		sn_why_set(&why, "the receive holds %" PRIu64 " byte%s and needs %u%s",
			   wqe->len_bytes, sn_plural_s(wqe->len_bytes), *len_bytes,
			   is_reliable(in) ? "" : ", since a datagram starts at offset 40");
		sn_fail_receive(in->qp, IBV_WC_LOC_LEN_ERR, "%s", why.text);
		return publish_nak_reason(in, SN_SRD_RECEIVE_TOO_SHORT, &why);
	}
	if (sn_memory_scatter(in->qp->pd, span, message, &why))
		return SN_SRD_OK;
	sn_fail_receive(in->qp, IBV_WC_LOC_PROT_ERR, "a SEND cannot be stored: %s", why.text);
	return publish_nak_reason(in, SN_SRD_BAD_STATUS, &why);
}

/* Returns SN_SRD_OK unless a rule has failed the receive that the message is about to use. */
static SN_COLD enum sn_srd_outcome apply_fault_rules(const struct arrival *in)
{
	struct sn_injection injection =
		sn_injection_for_receive(in->qp, in->packet, &in->ip_udp->src);
	struct sn_why why;

	if (!injection.status)
		return SN_SRD_OK;
	sn_inject_receive_failure(in->qp, injection);
	sn_why_set(&why, "its receive fails: " SN_INJECTED_BY, injection.source);
	return publish_nak_reason(in,
				  injection.status == IBV_WC_LOC_LEN_ERR ? SN_SRD_RECEIVE_TOO_SHORT
									 : SN_SRD_BAD_STATUS,
				  &why);
}

/*
 * Complete a receive for a whole SEND, whose bytes are in @message, or for a WRITE with immediate
 * data.
 */
static enum sn_srd_outcome use_receive(const struct arrival *in, const uint8_t *message)
{
	const struct sn_packet *packet = in->packet;
	bool is_send = sn_packet_flags(packet) & SN_IS_SEND;
	struct ibv_wc wc = { .opcode = is_send ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM,
			     .byte_len = packet->chunk.message_bytes,
			     .imm_data = htobe32(packet->imm),
			     .src_qp = packet->src_qpn,
			     .wc_flags = sn_packet_flags(packet) & SN_HAS_IMM ? IBV_WC_WITH_IMM : 0,
			     .slid = sn_ah_number(in->qp->pd, &in->ip_udp->src) };

	if (!sn_qp_claim_receive(in->qp))
		return report_no_receive(in);

	enum sn_srd_outcome outcome = in->nic->has_faults ? apply_fault_rules(in) : SN_SRD_OK;

	if (!outcome && is_send)
		outcome = fill_receive(in, message, &wc.byte_len);
	if (!outcome)
		sn_complete_receive_from(in->qp, &wc, &in->ip_udp->src);
	return outcome;
}

/* Copy a SEND's fragment to its slot. Returns false without memory; the fragment is then lost. */
static bool keep_fragment(const struct arrival *in, struct sn_srd_slot *slot)
{
	if (!slot->message)
		slot->message = calloc(1, in->nic->profile->max_message_bytes);
	if (slot->message)
		memcpy(slot->message + sn_fragment_offset(in->packet), in->packet->payload,
		       in->packet->payload_bytes);
	else
		sn_log_warn(in->nic,
			    "dropped part of a message from " SENDER ", for lack of memory",
			    SENDER_OF(in));
	return slot->message;
}

static void finish_chunk(const struct arrival *in, struct sn_srd_slot *slot,
			 enum sn_srd_outcome outcome)
{
	free(slot->message);
	slot->message = NULL;
	slot->is_done = true;
	slot->outcome = outcome;
	acknowledge(in, outcome);
}

/* Count the chunk of @in, which has been carried out. */
static void add_to_totals(const struct arrival *in)
{
	const struct sn_packet *packet = in->packet;

	if (in->nic->totals)
		sn_totals_add_as_responder(in->qp, packet, packet->src_qpn,
					   sn_packet_flags(packet) & SN_HAS_RETH
						   ? packet->dma_bytes
						   : packet->chunk.message_bytes);
}

static void receive_fragment(const struct arrival *in, struct sn_srd_slot *slot)
{
	const struct sn_packet *packet = in->packet;
	unsigned int flags = sn_packet_flags(packet);
	bool is_fragmented = packet->chunk.fragments > 1;
	enum sn_srd_outcome outcome = check_qp(in);

	if (!outcome && flags & SN_IS_READ)
		outcome = send_read_response(in, slot->arrived);
	else if (!outcome && flags & SN_IS_WRITE)
		outcome = store_write(in);
	else if (!outcome && is_fragmented && !keep_fragment(in, slot))
		return;
	if (flags & SN_IS_READ)
		slot->responding_until_ns = sn_link_ready_at_ns(in->nic->link);
	if (!outcome && flags & SN_IS_READ && !slot->arrived)
		add_to_totals(in);
	slot->arrived |= UINT64_C(1) << packet->chunk.fragment;
	if (!outcome &&
	    (flags & SN_IS_READ || slot->arrived != sn_srd_all_fragments(packet->chunk.fragments)))
		return;
	if (!outcome && flags & (SN_IS_SEND | SN_HAS_IMM))
		outcome = use_receive(in, is_fragmented ? slot->message : packet->payload);
	if (!outcome)
		add_to_totals(in);
	finish_chunk(in, slot, outcome);
}

static bool is_well_formed(const struct sn_nic *nic, const struct sn_packet *packet)
{
	const struct sn_chunk_header *chunk = &packet->chunk;
	unsigned int flags = sn_packet_flags(packet);
	uint32_t len_bytes = flags & SN_HAS_RETH ? packet->dma_bytes : chunk->message_bytes;

	if (!chunk->fragment_bytes ||
	    chunk->fragment_bytes > SN_MAX_MTU_BYTES - SN_SRD_EXTRA_BYTES ||
	    chunk->fragments != sn_srd_fragments(len_bytes, chunk->fragment_bytes) ||
	    chunk->fragments > SN_SRD_MAX_FRAGMENTS || chunk->fragment >= chunk->fragments)
		return false;
	if (flags & SN_IS_SEND && len_bytes > nic->profile->max_message_bytes)
		return false;
	return flags & SN_IS_READ ||
	       packet->payload_bytes ==
		       sn_min(chunk->fragment_bytes, len_bytes - sn_fragment_offset(packet));
}

void sn_srd_receive_request(struct sn_nic *nic, struct sn_qp *qp,
			    const struct sn_ip_udp_info *ip_udp, const struct sn_packet *packet)
{
	const struct arrival in = { nic, qp, ip_udp, packet };
	bool is_read = sn_packet_flags(packet) & SN_IS_READ;

	if (!is_well_formed(nic, packet)) {
		nic->counters.malformed++;
		sn_log_verbose(nic, "dropped %s from " SENDER ": its lengths do not add up",
			       sn_opcodes[packet->opcode].name, SENDER_OF(&in));
		return;
	}
	nic->one_sided_packets += !(sn_packet_flags(packet) & SN_IS_SEND);

	struct sn_srd_slot *slot = sn_srd_slot_of(nic, ip_udp, packet);

	if (!slot) {
		sn_log_warn(nic,
			    "dropped a packet from " SENDER
			    ": there is no memory or room for another sender",
			    SENDER_OF(&in));
		return;
	}
	if (packet->chunk.seq > slot->seq) {
		free(slot->message);
		slot->message = NULL;
		slot->seq = packet->chunk.seq;
		slot->psn = packet->psn;
		slot->arrived = 0;
		slot->is_done = false;
	}

	bool is_current = packet->chunk.seq == slot->seq;
	bool is_new =
		is_current && !slot->is_done && !(slot->arrived >> packet->chunk.fragment & 1);

	/* A second response would only lengthen the wait that has caused the resend. */
	bool needs_response = is_read && slot->responding_until_ns <= nic->now_ns;

	nic->counters.duplicate_requests += !is_new;
	if (is_current && slot->is_done)
		acknowledge(&in, slot->outcome);
	else if (is_new || (is_current && needs_response))
		receive_fragment(&in, slot);
}

static void repeat_ack(struct sn_nic *nic, const struct sn_ip_udp_info *ip_udp,
		       const struct sn_packet *request, enum sn_srd_outcome outcome)
{
	if (nic->has_faults || !sn_is_host_address(nic->gids, &ip_udp->src))
		acknowledge(&(struct arrival){ nic, NULL, ip_udp, request }, outcome);
}

void sn_srd_repeat_acks(struct sn_nic *nic)
{
	for (int copy = 0; copy < FINAL_ACK_COPIES; copy++)
		sn_srd_for_each_recent_ack(nic, RECENT_ACK_NS, repeat_ack);
}
