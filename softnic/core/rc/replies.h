/* What an RC responder owes its peer, and the sending of it, in PSN order. */
#ifndef SOFTNIC_CORE_RC_REPLIES_H
#define SOFTNIC_CORE_RC_REPLIES_H

#include "softnic/core/objects/qp.h"

/* Owe an ACK for all that was executed. Those owed before the next transmit become one. */
void sn_replies_ack(struct sn_qp *qp);

/* Owe the response to @request, which is the fetch's first asking or a duplicate. */
void sn_replies_owe_response(struct sn_qp *qp, struct sn_resp_resource *fetch,
			     const struct sn_packet *request);

/* A NAK leaves at once. */
void sn_replies_nak(struct sn_qp *qp, uint8_t syndrome, uint32_t psn);

/* Refuse a request that used no receive: explain, NAK, raise the event and enter ERR. */
void sn_replies_refuse(struct sn_qp *qp, uint8_t opcode, uint32_t psn, uint8_t syndrome,
		       const struct sn_why *why);

/* Have the next transmit send what is owed, if anything is. */
void sn_replies_schedule(struct sn_qp *qp);

/* Send what is owed, or as much as is fair; the QP's timer brings it back for the rest. */
void sn_replies_send(struct sn_qp *qp);

/* The same, but a local link takes the packets even if it is full, as there may be no later try. */
void sn_replies_send_urgently(struct sn_qp *qp);

/* The QP is stopping: send what can go now. After that only an ACK or a NAK may stay owed. */
void sn_replies_finish(struct sn_qp *qp);

/* Whether a request of its peer's has ended the QP. */
static inline bool sn_replies_have_refused(const struct sn_qp *qp)
{
	uint8_t syndrome = qp->responder.ack_syndrome;

	return syndrome >= SN_NAK_INVALID_REQUEST && syndrome <= SN_NAK_OPERATIONAL;
}

/* Whether only an ACK is owed, and it is safe to hold that back. */
static inline bool sn_replies_can_wait(const struct sn_qp *qp)
{
	return !qp->responder.owed_responses && qp->responder.ack_syndrome == SN_ACK_NO_CREDITS &&
	       sn_owed_acks_allow_delay(qp);
}

#endif
