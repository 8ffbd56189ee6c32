/*
 * The requester of RC, UC and UD turns WQEs into packets. On RC, completer.h processes the
 * responses, and retry.h decides when to resend.
 */
#ifndef SOFTNIC_CORE_RC_REQUESTER_H
#define SOFTNIC_CORE_RC_REQUESTER_H

#include "softnic/core/rc/state.h"

/* Start the requester of @qp afresh at the sequence number @first_seq. No send may be pending. */
void sn_requester_start(struct sn_qp *qp, uint64_t first_seq);

/* Take @qp out of its peer's round robin, and give up its share of the peer's cwnd. */
void sn_requester_stop(struct sn_qp *qp);

/*
 * Put @posting, which has passed sn_qp_validate_send(), in the send queue of @qp, and schedule the
 * QP. In ERR and SQE the WQE is flushed at once. A WQE with a bad length fails once all earlier
 * WQEs have completed.
 */
void sn_requester_post(struct sn_qp *qp, const struct sn_posting *posting);

/* Add @qp to its peer's round robin, if it has a WQE that is not fully sent. */
void sn_requester_wake(struct sn_qp *qp);

/*
 * Send up to one quantum of packets, and schedule @qp again if it used the whole quantum. It stops
 * sooner if the link is full, or if a WQE has to wait. A port's rate or DCQCN shortens the quantum.
 */
void sn_requester_send_quantum(struct sn_qp *qp);

/*
 * Send up to 256 KiB that the UC or UD @qp has posted ahead of its port's rate, because the QP is
 * about to end. At hardware's rate they would have left, and programs such as mckey rely on that.
 */
void sn_requester_send_last_packets(struct sn_qp *qp);

/*
 * Send one more packet, which requests an ACK, if the last packet did not request one. That happens
 * when a full link cuts a quantum short. The packet needs no room in cwnd, because without an ACK
 * there might never be room again.
 */
void sn_requester_request_missing_ack(struct sn_qp *qp);

/* Schedule @qp to send again from the oldest packet that is not acknowledged (go-back-N). */
void sn_requester_go_back(struct sn_qp *qp);

/* Give up the share of its peer's cwnd that @qp holds. */
void sn_requester_release(struct sn_qp *qp);

/*
 * Complete the oldest send of @qp if it is marked as failed, and flush the rest. An RC QP then
 * enters ERR, and a UC or UD QP enters SQE. A send that SQD holds back does not fail yet.
 */
void sn_complete_wqe_error(struct sn_qp *qp);

/* Return whether @wqe must wait because @qp is in SQD and had not begun to send it. */
static inline bool sn_requester_holds_back(const struct sn_qp *qp, const struct sn_send_wqe *wqe)
{
	return sn_qp_state(qp) == IBV_QPS_SQD && wqe->first_seq >= sn_requester_of(qp)->sent_seq;
}

/* Return the local ACK timeout of @qp, 4.096 us times 2^timeout, or SN_NEVER if timeout is 0. */
static inline uint64_t sn_requester_timeout_ns(const struct sn_qp *qp)
{
	if (!qp->attr.timeout)
		return SN_NEVER;
	return sn_timeout_ns(sn_max(qp->attr.timeout, qp->nic->profile->min_ack_timeout));
}

#endif
