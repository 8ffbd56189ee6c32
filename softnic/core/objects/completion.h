/* How work requests become completions. A failure also gets an explanation. */
#ifndef SOFTNIC_CORE_OBJECTS_COMPLETION_H
#define SOFTNIC_CORE_OBJECTS_COMPLETION_H

#include "softnic/core/objects/qp.h"

enum {
	/* The room for the text that says which work request fails, and with which status. */
	SN_OUTCOME_BYTES = 160
};

/* Return the oldest send of @qp that has not completed. There must be one. */
static inline struct sn_send_wqe *sn_oldest_send(const struct sn_qp *qp)
{
	return sn_wq_at(&qp->sq, qp->sq.completed);
}

/* Return the oldest receive of @qp that has not completed. There must be one. */
static inline struct sn_recv_wqe *sn_oldest_receive(const struct sn_qp *qp)
{
	return sn_wq_at(&qp->rq, qp->rq.completed);
}

/* Complete the oldest send of @qp successfully. Only a signaled send adds an entry to the CQ. */
void sn_complete_send(struct sn_qp *qp);

/*
 * Complete the oldest receive of @qp successfully. @wc has every field but wr_id and qp_num.
 * @solicited says that the sender asked for a completion event.
 */
void sn_complete_receive(struct sn_qp *qp, const struct ibv_wc *wc, bool solicited);

/*
 * Add the completion @wc, which has every field but qp_num, for any pending send of @qp. It is for
 * a transport whose sends end out of order, and which keeps track of its WQEs itself.
 */
void sn_complete_any_send(struct sn_qp *qp, const struct ibv_wc *wc);

/*
 * Complete the oldest receive of @qp successfully, and record @source as the sender's GID. @wc has
 * every field but wr_id and qp_num.
 */
void sn_complete_receive_from(struct sn_qp *qp, const struct ibv_wc *wc,
			      const struct in6_addr *source);

/*
 * Complete the oldest send of @qp with the error in its @status, even if it is unsignaled. The
 * caller explains the failure and changes the QP's state.
 */
void sn_complete_failed_send(struct sn_qp *qp);

/*
 * Complete the oldest receive of @qp with @status, log the cause in @format, and move the QP to
 * ERR. It does nothing if the QP is in ERR already, because that has flushed the receive.
 */
void sn_fail_receive(struct sn_qp *qp, enum ibv_wc_status status, const char *format, ...)
	SN_PRINTF(3);

/*
 * Complete the pending sends of @qp in order, with IBV_WC_WR_FLUSH_ERR. Only a transport whose WQEs
 * are in order may call it; other code uses the transport's flush_sends().
 */
void sn_flush_sends(struct sn_qp *qp);

/* Complete every pending receive of @qp with IBV_WC_WR_FLUSH_ERR. */
void sn_flush_receives(struct sn_qp *qp);

/*
 * Have the completions of @qp raise no completion event from now on. It needs no lock.
 *
 * ibv_destroy_qp() first receives the packets that have arrived. Hardware would have completed
 * their requests before the call, so a program may already have acknowledged its last event.
 */
void sn_qp_begin_destroy(struct sn_qp *qp);

/*
 * Undo sn_qp_begin_destroy(), because @qp could not be destroyed. If it has had a completion since,
 * each of its CQs that is armed and not empty raises its event. The caller holds the device's lock.
 */
void sn_qp_cancel_destroy(struct sn_qp *qp);

#endif
