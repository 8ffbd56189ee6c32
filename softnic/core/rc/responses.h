/*
 * The responses of an RC responder: ACKs, NAKs, READ responses and atomic ACKs. They are pending
 * until the next transmit, and leave in PSN order.
 */
#ifndef SOFTNIC_CORE_RC_RESPONSES_H
#define SOFTNIC_CORE_RC_RESPONSES_H

#include "softnic/core/rc/state.h"

/* Queue an ACK for every request that @qp has executed. It replaces an ACK that is pending. */
void sn_responses_ack(struct sn_qp *qp);

/*
 * Queue the response of @resource from the PSN of @request on. @request is the READ or atomic that
 * the resource was made for, or a duplicate of it.
 */
void sn_responses_queue_rd_atomic(struct sn_qp *qp, struct sn_resp_resource *resource,
				  const struct sn_packet *request);

/* Send a NAK with @syndrome for @psn now, after the pending responses. */
void sn_responses_nak(struct sn_qp *qp, uint8_t syndrome, uint32_t psn);

/*
 * Reject the request of @opcode at @psn, which used no receive, for the cause @why. This sends a
 * NAK with @syndrome, prints the explanation, raises the async event and moves @qp to ERR.
 */
void sn_responses_fatal_nak(struct sn_qp *qp, uint8_t opcode, uint32_t psn, uint8_t syndrome,
			    const struct sn_why *why);

/* Make the next transmit send the pending responses of @qp, if it has any. */
void sn_responses_schedule(struct sn_qp *qp);

/*
 * Send the pending responses of @qp, up to the limit of one transmit. A port with a rate takes one
 * packet, and only if it is free. If any remain, they are scheduled again, at once or by the QP's
 * timer. The QP enters ERR if the memory of a READ can no longer be read.
 */
void sn_responses_send(struct sn_qp *qp);

/*
 * Send the pending responses of @qp as sn_responses_send() does, when there may be no later chance.
 * A link to a peer on this host takes the packets even if it is full, and they wait neither for the
 * port nor for DCQCN.
 */
void sn_responses_send_urgently(struct sn_qp *qp);

/*
 * Send what can leave now, because @qp is stopping, and drop the remaining READ and atomic
 * responses. Only an ACK or a NAK can stay pending.
 */
void sn_responses_finish(struct sn_qp *qp);

/* Return whether @qp has an ACK, a NAK or a response that has not left. */
static inline bool sn_responses_are_pending(const struct sn_qp *qp)
{
	return sn_responder_of(qp)->ack_pending || sn_responder_of(qp)->pending_resources;
}

/* Return whether a request of its peer has made @qp send a fatal NAK. */
static inline bool sn_responses_sent_fatal_nak(const struct sn_qp *qp)
{
	uint8_t syndrome = sn_responder_of(qp)->ack_syndrome;

	return syndrome >= SN_NAK_INVALID_REQUEST && syndrome <= SN_NAK_OPERATIONAL;
}

/* Return whether @qp has only an ACK pending, and may safely hold it back. */
static inline bool sn_responses_can_wait(const struct sn_qp *qp)
{
	const struct sn_responder *resp = sn_responder_of(qp);

	return !resp->pending_resources && resp->ack_syndrome == SN_ACK_NO_CREDITS &&
	       sn_pending_acks_allow_delay(qp);
}

#endif
