/* SQD: the requester finishes the messages that it has begun, and holds back the rest. */
#ifndef SOFTNIC_CORE_OBJECTS_DRAIN_H
#define SOFTNIC_CORE_OBJECTS_DRAIN_H

#include "softnic/core/objects/qp.h"

static inline bool sn_drain_holds(const struct sn_qp *qp, const struct sn_send_wqe *wqe)
{
	return sn_qp_state(qp) == IBV_QPS_SQD && wqe->first_seq >= qp->requester.sent_seq;
}

/* The QP has just entered SQD, or left it for RTS. */
void sn_drain_begin(struct sn_qp *qp, bool notify);
void sn_drain_resume(struct sn_qp *qp);

/* In SQD, requests may have completed. */
void sn_drain_update(struct sn_qp *qp);

#endif
