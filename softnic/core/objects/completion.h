/* How requests end: in order within each queue, and with a sentence if they fail. */
#ifndef SOFTNIC_CORE_OBJECTS_COMPLETION_H
#define SOFTNIC_CORE_OBJECTS_COMPLETION_H

#include "softnic/core/objects/qp.h"

/* The oldest request that has not completed. The queue must have one. */
static inline struct sn_send_wqe *sn_oldest_send(const struct sn_qp *qp)
{
	return sn_wq_at(&qp->sq, qp->sq.completed);
}

static inline struct sn_recv_wqe *sn_oldest_receive(const struct sn_qp *qp)
{
	return sn_wq_at(&qp->rq, qp->rq.completed);
}

/* The oldest request succeeded. For a receive, @wc has all but wr_id and qp_num. */
void sn_complete_send(struct sn_qp *qp);
void sn_complete_receive(struct sn_qp *qp, const struct ibv_wc *wc, bool solicited);

/* For EFA, whose sends end in any order and any way, and whose receives tell the sender's GID. */
void sn_complete_any_send(struct sn_qp *qp, const struct ibv_wc *wc);
void sn_complete_receive_from(struct sn_qp *qp, const struct ibv_wc *wc,
			      const struct in6_addr *source);

void sn_complete_failed_send(struct sn_qp *qp);

/* Fail the oldest receive, and with it the QP; unless that has just failed, and flushed it. */
void sn_fail_receive(struct sn_qp *qp, enum ibv_wc_status status, const char *format, ...)
	SN_PRINTF(3);

void sn_flush_sends(struct sn_qp *qp);
void sn_flush_receives(struct sn_qp *qp);

#endif
