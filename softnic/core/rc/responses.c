#include "softnic/core/rc/responses.h"

#include "softnic/core/objects/memory.h"
#include "softnic/core/port/pacing.h"
#include "softnic/core/port/port.h"
#include "softnic/core/port/schedule.h"

/*
 * Another vendor's requester may ask for a gigabyte in one READ, so one transmit sends only part of
 * a response. That part covers all that our own requester can have outstanding on a short path, and
 * in an urgent transmit on any path.
 */
enum {
	PACKETS_PER_TRANSMIT = 64 * SN_MAX_READ_DEPTH,
	URGENT_PACKETS = SN_MAX_READ_PIECE_PACKETS * SN_MAX_READ_DEPTH
};

void sn_responses_schedule(struct sn_qp *qp)
{
	if (sn_responses_are_pending(qp))
		sn_list_append(&qp->nic->responding, &qp->responding_node);
}

static void queue_ack(struct sn_qp *qp, uint8_t syndrome, uint32_t psn)
{
	sn_responder_of(qp)->ack_pending = true;
	sn_responder_of(qp)->ack_syndrome = syndrome;
	sn_responder_of(qp)->ack_psn = psn;
	sn_responses_schedule(qp);
}

void sn_responses_ack(struct sn_qp *qp)
{
	struct sn_responder *resp = sn_responder_of(qp);

	/* A pending NAK acknowledges all that this ACK would, so it must not be replaced. */
	if (resp->ack_pending && resp->nak_sent)
		return;
	queue_ack(qp, SN_ACK_NO_CREDITS, sn_psn_add(resp->expected_psn, SN_24_BITS));
	sn_pending_acks_record(qp, resp->ack_psn, resp->msn);
}

void sn_responses_queue_rd_atomic(struct sn_qp *qp, struct sn_resp_resource *resource,
				  const struct sn_packet *request)
{
	sn_responder_of(qp)->pending_resources += !resource->is_pending;
	resource->is_pending = true;
	resource->begun = false;
	resource->psn = request->psn;
	if (resource->opcode == SN_OP_READ_REQUEST) {
		resource->va = request->va;
		resource->rkey = request->rkey;
		resource->left_bytes = request->dma_bytes;
	}
	sn_responses_schedule(qp);
}

static bool send_ack(struct sn_qp *qp)
{
	struct sn_responder *resp = sn_responder_of(qp);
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
	resp->ack_pending = false;
	return true;
}

static uint8_t response_opcode(const struct sn_resp_resource *resource, bool last)
{
	if (sn_opcodes[resource->opcode].flags & SN_IS_ATOMIC)
		return SN_OP_ATOMIC_ACK;
	if (resource->begun)
		return last ? SN_OP_READ_RESPONSE_LAST : SN_OP_READ_RESPONSE_MIDDLE;
	return last ? SN_OP_READ_RESPONSE_ONLY : SN_OP_READ_RESPONSE_FIRST;
}

enum outcome {
	SENT,
	LATER,	   /* the link is full, or this transmit has sent enough */
	NEXT_TURN, /* the port has a rate, and the QP has sent its packet */
	PACED,	   /* the QP's timer has been set for DCQCN */
	UNREADABLE
};

/* Send up to @packets of the response of @resource. More than one make a burst. */
static enum outcome send_response(struct sn_qp *qp, struct sn_resp_resource *resource,
				  uint32_t packets, struct sn_why *why)
{
	uint32_t payload_bytes = sn_min(resource->left_bytes, packets * qp->mtu_bytes);
	bool last = payload_bytes == resource->left_bytes;
	struct sn_packet packet = { .opcode = response_opcode(resource, last),
				    .dest_qpn = qp->attr.dest_qp_num,
				    .psn = resource->psn,
				    .syndrome = SN_ACK_NO_CREDITS,
				    .msn = resource->msn,
				    .original = resource->original,
				    .burst_mtu_bytes = packets > 1 ? qp->mtu_bytes : 0,
				    .payload_bytes = payload_bytes };
	struct sn_outgoing out;

	if (!sn_port_begin(qp->nic, &qp->route, &packet, &out))
		return LATER;
	qp->link_full_since_ns = 0;

	struct sn_access load = { .op = SN_MEMORY_LOAD,
				  .right = IBV_ACCESS_REMOTE_READ,
				  .key = resource->rkey,
				  .qpn = qp->qpn,
				  .va = resource->va,
				  .len_bytes = packet.payload_bytes,
				  .out = out.payload };

	if (sn_memory_access(qp->pd, &load, why))
		sn_port_finish(qp->nic, &out);
	else if (resource->answered && packets == 1)
		last = true; /* the response to a duplicate ends without an error */
	else
		return UNREADABLE;
	sn_pacing_charge(qp, packets, payload_bytes);
	if (last) {
		resource->is_pending = false;
		resource->answered = true;
		sn_responder_of(qp)->pending_resources--;
	} else {
		resource->begun = true;
		resource->psn = sn_psn_add(resource->psn, packets);
		resource->va += packet.payload_bytes;
		resource->left_bytes -= packet.payload_bytes;
	}
	return SENT;
}

/*
 * Send the next packet of @resource, or a burst of them, and take them from *@budget. If a burst
 * fails, a single packet finds the full link or the bad address in the usual way.
 */
static enum outcome continue_response(struct sn_qp *qp, struct sn_resp_resource *resource,
				      uint32_t *budget, struct sn_why *why)
{
	uint32_t allowed_bytes = resource->left_bytes;

	if (!qp->nic->is_urgent && !sn_pacing_admits(qp, SN_PACED_RESPONSES, &allowed_bytes))
		return PACED;
	if (allowed_bytes > qp->mtu_bytes) {
		uint32_t wanted = sn_min(sn_qp_packets(qp, allowed_bytes), *budget);
		uint32_t allowed = sn_port_burst_packets(qp->nic, &qp->route, qp->attr.dest_qp_num,
							 qp->mtu_bytes);
		uint32_t packets = sn_min(wanted, allowed);

		if (packets > 1 && send_response(qp, resource, packets, why) == SENT) {
			*budget -= packets;
			return SENT;
		}
	}
	--*budget;
	return send_response(qp, resource, 1, why);
}

static bool takes_turns(const struct sn_nic *nic)
{
	return sn_port_has_rate(nic) && !nic->is_urgent;
}

/*
 * Send the pending responses, oldest first. If the result is UNREADABLE, *@stopped is the resource
 * that could not continue.
 */
static enum outcome send_rd_atomic_responses(struct sn_qp *qp, struct sn_resp_resource **stopped,
					     struct sn_why *why)
{
	struct sn_responder *resp = sn_responder_of(qp);
	uint32_t budget = qp->nic->is_urgent ? URGENT_PACKETS : PACKETS_PER_TRANSMIT;

	if (takes_turns(qp->nic))
		budget = 1;

	for (int i = 0; resp->pending_resources && i < SN_MAX_READ_DEPTH; i++) {
		*stopped = &resp->resources[(resp->resource_count + i) % SN_MAX_READ_DEPTH];
		while ((*stopped)->is_pending) {
			enum outcome outcome =
				budget ? continue_response(qp, *stopped, &budget, why) : LATER;

			if (outcome != SENT)
				return outcome;
			if (takes_turns(qp->nic))
				return NEXT_TURN;
		}
	}
	return SENT;
}

static void forget_rd_atomic_responses(struct sn_responder *resp)
{
	for (int i = 0; i < SN_MAX_READ_DEPTH; i++)
		resp->resources[i].is_pending = false;
	resp->pending_resources = 0;
}

static void report_fatal_nak(struct sn_qp *qp, uint8_t opcode, uint8_t syndrome,
			     const struct sn_why *why)
{
	sn_log_warn(qp, "refused %s from QP %#08x with %s %s, and entered ERR: %s",
		    sn_opcodes[opcode].name, qp->attr.dest_qp_num,
		    syndrome == SN_NAK_ACCESS ? "a" : "an", sn_syndrome_name(syndrome), why->text);
	if (syndrome == SN_NAK_OPERATIONAL)
		sn_qp_raise(qp, IBV_EVENT_QP_FATAL);
	else
		sn_qp_raise(qp, syndrome == SN_NAK_ACCESS ? IBV_EVENT_QP_ACCESS_ERR
							  : IBV_EVENT_QP_REQ_ERR);
}

void sn_responses_send(struct sn_qp *qp)
{
	struct sn_resp_resource *stopped = NULL;
	struct sn_why why;

	if (takes_turns(qp->nic) && sn_port_is_busy(qp->nic)) {
		sn_responses_schedule(qp);
		return;
	}

	enum outcome outcome = send_rd_atomic_responses(qp, &stopped, &why);

	if (outcome == UNREADABLE) {
		forget_rd_atomic_responses(sn_responder_of(qp));
		sn_nak_reason_publish(qp->nic, qp->qpn, stopped->psn, &why);
		queue_ack(qp, SN_NAK_ACCESS, stopped->psn);
		send_ack(qp);
		report_fatal_nak(qp, SN_OP_READ_REQUEST, SN_NAK_ACCESS, &why);
		sn_qp_enter_error(qp);
	} else if (outcome == LATER ||
		   (outcome == SENT && sn_responder_of(qp)->ack_pending && !send_ack(qp))) {
		sn_schedule_link_retry(qp);
	}
	sn_list_remove(&qp->responding_node);
	if (outcome == NEXT_TURN)
		sn_responses_schedule(qp);
}

void sn_responses_send_urgently(struct sn_qp *qp)
{
	bool was_urgent = qp->nic->is_urgent;

	qp->nic->is_urgent = true;
	sn_responses_send(qp);
	qp->nic->is_urgent = was_urgent;
}

void sn_responses_finish(struct sn_qp *qp)
{
	sn_responses_send_urgently(qp);
	forget_rd_atomic_responses(sn_responder_of(qp));
}

void sn_responses_nak(struct sn_qp *qp, uint8_t syndrome, uint32_t psn)
{
	queue_ack(qp, syndrome, psn);
	sn_responses_send(qp);
}

void sn_responses_fatal_nak(struct sn_qp *qp, uint8_t opcode, uint32_t psn, uint8_t syndrome,
			    const struct sn_why *why)
{
	sn_nak_reason_publish(qp->nic, qp->qpn, psn, why);
	sn_responses_nak(qp, syndrome, psn);
	if (sn_qp_state(qp) == IBV_QPS_ERR)
		return;
	report_fatal_nak(qp, opcode, syndrome, why);
	sn_qp_enter_error(qp);
}
