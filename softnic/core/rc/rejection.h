/* How a responder turns a request away: by a NAK, by failing a receive, or on UC by dropping it. */
#ifndef SOFTNIC_CORE_RC_REJECTION_H
#define SOFTNIC_CORE_RC_REJECTION_H

#include "softnic/core/objects/memory.h"
#include "softnic/core/rc/state.h"

/*
 * Reject @packet, which uses no receive, for the cause @why. An RC QP sends the fatal NAK @nak and
 * enters ERR. A UC QP drops the message.
 */
void sn_reject_request(struct sn_qp *qp, const struct sn_packet *packet, uint8_t nak,
		       const struct sn_why *why);

/*
 * Fail the oldest receive of @qp, which @packet was to use, with @status for the cause @why. The QP
 * enters ERR, and on RC first sends the NAK that goes with @status.
 */
void sn_reject_with_receive(struct sn_qp *qp, const struct sn_packet *packet,
			    enum ibv_wc_status status, const struct sn_why *why);

/* Reject @packet, whose rkey asks for the NAK of @status because a rule of the requester hit it. */
SN_COLD void sn_reject_injected(struct sn_qp *qp, const struct sn_packet *packet,
				enum ibv_wc_status status);

/*
 * Return whether @qp has a receive that @packet may use. If none is posted, RC sends an RNR NAK,
 * and UC drops the message. A fault rule may also fail the receive.
 */
bool sn_claim_receive_or_reject(struct sn_qp *qp, const struct sn_packet *packet);

/* Carry out @access for @packet. If that fails, reject the request and return false. */
bool sn_access_or_reject(struct sn_qp *qp, const struct sn_packet *packet,
			 const struct sn_access *access);

#endif
