#include "softnic/core/rc/replies.h"

#include "softnic/core/objects/memory.h"
#include "softnic/core/port/port.h"
#include "softnic/core/port/schedule.h"

/*
 * Another kind of requester may ask for a gigabyte at once, so a response goes in bursts. One
 * burst covers all that our own requester can have outstanding.
 */
enum {
	BURST_PACKETS = 64 * SN_MAX_READ_DEPTH
};

void sn_replies_schedule(struct sn_qp *qp)
{
	if (qp->responder.ack_owed || qp->responder.owed_responses)
		sn_list_append(&qp->nic->replying, &qp->replying_node);
}

static void owe_ack(struct sn_qp *qp, uint8_t syndrome, uint32_t psn)
{
	qp->responder.ack_owed = true;
	qp->responder.ack_syndrome = syndrome;
	qp->responder.ack_psn = psn;
	sn_replies_schedule(qp);
}

void sn_replies_ack(struct sn_qp *qp)
{
	struct sn_responder *resp = &qp->responder;

	/* A NAK that has not left yet says all that this ACK would, and more. */
	if (resp->ack_owed && resp->nak_sent)
		return;
	owe_ack(qp, SN_ACK_NO_CREDITS, sn_psn_add(resp->expected_psn, SN_24_BITS));
	sn_owed_acks_record(qp);
}

void sn_replies_owe_response(struct sn_qp *qp, struct sn_resp_resource *fetch,
			     const struct sn_packet *request)
{
	qp->responder.owed_responses += !fetch->owed;
	fetch->owed = true;
	fetch->begun = false;
	fetch->psn = request->psn;
	if (!fetch->atomic) {
		fetch->va = request->va;
		fetch->rkey = request->rkey;
		fetch->left_bytes = request->dma_bytes;
	}
	sn_replies_schedule(qp);
}

static bool send_ack(struct sn_qp *qp)
{
	struct sn_responder *resp = &qp->responder;
	struct sn_packet packet = { .opcode = SN_OP_ACK,
				    .dest_qpn = qp->attr.dest_qp_num,
				    .psn = resp->ack_psn,
				    .syndrome = resp->ack_syndrome,
				    .msn = resp->msn };
	struct sn_outgoing out;

	if (!sn_port_begin(qp->nic, &qp->route, &packet, &out))
		return false;
	sn_port_finish(qp->nic, &out);
	qp->link_full_since_ns = 0;
	resp->ack_owed = false;
	return true;
}

static uint8_t response_opcode(const struct sn_resp_resource *fetch, bool last)
{
	if (fetch->atomic)
		return SN_OP_ATOMIC_ACK;
	if (fetch->begun)
		return last ? SN_OP_READ_RESPONSE_LAST : SN_OP_READ_RESPONSE_MIDDLE;
	return last ? SN_OP_READ_RESPONSE_ONLY : SN_OP_READ_RESPONSE_FIRST;
}

enum outcome {
	SENT,
	LATER,
	UNREADABLE
};

static enum outcome send_response(struct sn_qp *qp, struct sn_resp_resource *fetch,
				  struct sn_why *why)
{
	bool last = fetch->left_bytes <= qp->mtu_bytes;
	struct sn_packet packet = { .opcode = response_opcode(fetch, last),
				    .dest_qpn = qp->attr.dest_qp_num,
				    .psn = fetch->psn,
				    .syndrome = SN_ACK_NO_CREDITS,
				    .msn = fetch->msn,
				    .original = fetch->original,
				    .payload_bytes = sn_min(fetch->left_bytes, qp->mtu_bytes) };
	struct sn_outgoing out;

	if (!sn_port_begin(qp->nic, &qp->route, &packet, &out))
		return LATER;
	qp->link_full_since_ns = 0;

	struct sn_access load = { .op = SN_MEMORY_LOAD,
				  .right = IBV_ACCESS_REMOTE_READ,
				  .key = fetch->rkey,
				  .qpn = qp->qpn,
				  .va = fetch->va,
				  .len_bytes = packet.payload_bytes,
				  .out = out.payload };

	if (sn_memory_access(qp->pd, &load, why))
		sn_port_finish(qp->nic, &out);
	else if (fetch->answered)
		last = true; /* the answer to a duplicate just ends */
	else
		return UNREADABLE;
	if (last) {
		fetch->owed = false;
		fetch->answered = true;
		qp->responder.owed_responses--;
	} else {
		fetch->begun = true;
		fetch->psn = sn_psn_add(fetch->psn, 1);
		fetch->va += packet.payload_bytes;
		fetch->left_bytes -= packet.payload_bytes;
	}
	return SENT;
}

/* Send the owed responses, oldest first. @*stopped is then the one that could not go on. */
static enum outcome send_responses(struct sn_qp *qp, struct sn_resp_resource **stopped,
				   struct sn_why *why)
{
	struct sn_responder *resp = &qp->responder;
	int budget = BURST_PACKETS;

	for (int i = 0; resp->owed_responses && i < SN_MAX_READ_DEPTH; i++) {
		*stopped = &resp->fetches[(resp->resource_count + i) % SN_MAX_READ_DEPTH];
		while ((*stopped)->owed) {
			enum outcome outcome = budget-- ? send_response(qp, *stopped, why) : LATER;

			if (outcome != SENT)
				return outcome;
		}
	}
	return SENT;
}

static void forget_responses(struct sn_responder *resp)
{
	for (int i = 0; i < SN_MAX_READ_DEPTH; i++)
		resp->fetches[i].owed = false;
	resp->owed_responses = 0;
}

static void announce_refusal(struct sn_qp *qp, uint8_t opcode, uint8_t syndrome,
			     const struct sn_why *why)
{
	sn_log_warn(qp, "refused %s from QP %#08x with %s %s, and entered ERR: %s",
		    sn_opcodes[opcode].name, qp->attr.dest_qp_num,
		    syndrome == SN_NAK_ACCESS ? "a" : "an", sn_syndrome_name(syndrome), why->text);
	sn_qp_raise(qp, syndrome == SN_NAK_ACCESS ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR);
}

void sn_replies_send(struct sn_qp *qp)
{
	struct sn_resp_resource *stopped = NULL;
	struct sn_why why;
	enum outcome outcome = send_responses(qp, &stopped, &why);

	if (outcome == UNREADABLE) {
		forget_responses(&qp->responder);
		sn_nak_reason_publish(qp->nic, qp->qpn, stopped->psn, &why);
		owe_ack(qp, SN_NAK_ACCESS, stopped->psn);
		send_ack(qp);
		announce_refusal(qp, SN_OP_READ_REQUEST, SN_NAK_ACCESS, &why);
		sn_qp_enter_error(qp);
	} else if (outcome == LATER || (qp->responder.ack_owed && !send_ack(qp))) {
		sn_schedule_link_retry(qp);
	}
	sn_list_remove(&qp->replying_node);
}

void sn_replies_send_urgently(struct sn_qp *qp)
{
	bool was_urgent = qp->nic->is_urgent;

	qp->nic->is_urgent = true;
	sn_replies_send(qp);
	qp->nic->is_urgent = was_urgent;
}

void sn_replies_finish(struct sn_qp *qp)
{
	sn_replies_send_urgently(qp);
	forget_responses(&qp->responder);
}

void sn_replies_nak(struct sn_qp *qp, uint8_t syndrome, uint32_t psn)
{
	owe_ack(qp, syndrome, psn);
	sn_replies_send(qp);
}

void sn_replies_refuse(struct sn_qp *qp, uint8_t opcode, uint32_t psn, uint8_t syndrome,
		       const struct sn_why *why)
{
	sn_nak_reason_publish(qp->nic, qp->qpn, psn, why);
	sn_replies_nak(qp, syndrome, psn);
	if (sn_qp_state(qp) == IBV_QPS_ERR)
		return;
	announce_refusal(qp, opcode, syndrome, why);
	sn_qp_enter_error(qp);
}
