#include "softnic/core/rc/rejection.h"

#include <inttypes.h>

#include "softnic/core/objects/completion.h"
#include "softnic/core/rc/diagnosis.h"
#include "softnic/core/rc/responses.h"

static void drop_uc_message(struct sn_qp *qp, const struct sn_packet *packet, const char *cause)
{
	sn_responder_abandon_message(sn_responder_of(qp));
	sn_log_warn(
		qp,
		"dropped the message of %s from QP %#08x, and UC does not tell the sender: %s%s",
		sn_opcodes[packet->opcode].name, qp->attr.dest_qp_num, cause,
		sn_unset_opcode_hint(packet));
}

void sn_reject_request(struct sn_qp *qp, const struct sn_packet *packet, uint8_t nak,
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

void sn_reject_with_receive(struct sn_qp *qp, const struct sn_packet *packet,
			    enum ibv_wc_status status, const struct sn_why *why)
{
	const char *lead = sn_packet_flags(packet) & SN_IS_SEND
				   ? "a SEND cannot be stored: "
				   : "a WRITE with immediate data cannot be stored: ";

	nak_failed_receive(qp, packet, status, why);
	sn_fail_receive(qp, status, "%s%s", status == IBV_WC_LOC_LEN_ERR ? "" : lead, why->text);
}

bool sn_claim_receive_or_reject(struct sn_qp *qp, const struct sn_packet *packet)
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

bool sn_access_or_reject(struct sn_qp *qp, const struct sn_packet *packet,
			 const struct sn_access *access)
{
	struct sn_why why;

	if (sn_memory_access(qp->pd, access, &why))
		return true;
	sn_reject_request(qp, packet, SN_NAK_ACCESS, &why);
	return false;
}

/* Return the failure of the receive for which @packet gets the NAK of @status. */
static enum ibv_wc_status receive_status_for(const struct sn_packet *packet,
					     enum ibv_wc_status status)
{
	if (sn_packet_flags(packet) & SN_IS_WRITE)
		return IBV_WC_LOC_ACCESS_ERR;
	if (status == IBV_WC_REM_INV_REQ_ERR)
		return IBV_WC_LOC_LEN_ERR;
	/* An empty message uses no lkey. */
	return packet->payload_bytes ? IBV_WC_LOC_PROT_ERR : IBV_WC_LOC_QP_OP_ERR;
}

/* Return whether hardware fails a receive when it gives @packet the NAK of @status. */
static bool nak_fails_receive(const struct sn_packet *packet, enum ibv_wc_status status)
{
	unsigned int flags = sn_packet_flags(packet);

	return flags & SN_IS_SEND || (flags & SN_HAS_IMM && status == IBV_WC_REM_ACCESS_ERR);
}

void sn_reject_injected(struct sn_qp *qp, const struct sn_packet *packet, enum ibv_wc_status status)
{
	struct sn_injection injection = { receive_status_for(packet, status),
					  "a rule of the requester" };
	struct sn_why why;

	sn_why_set(&why, SN_INJECTED_BY, injection.source);
	if (!nak_fails_receive(packet, status))
		sn_reject_request(qp, packet, nak_for_status(status), &why);
	else if (sn_claim_receive_or_reject(qp, packet))
		inject_receive_failure(qp, packet, injection);
}
