#include "softnic/core/objects/drain.h"

#include "softnic/core/efa/srd.h"
#include "softnic/core/objects/completion.h"

void sn_drain_begin(struct sn_qp *qp, bool notify)
{
	qp->attr.sq_draining = true;
	qp->attr.en_sqd_async_notify = notify;
	sn_drain_update(qp);
}

static bool is_busy(const struct sn_qp *qp)
{
	if (qp->srd)
		return sn_srd_is_busy(qp);
	return sn_wq_pending(&qp->sq) && !sn_drain_holds(qp, sn_oldest_send(qp));
}

void sn_drain_update(struct sn_qp *qp)
{
	if (!qp->attr.sq_draining || is_busy(qp))
		return;
	qp->attr.sq_draining = false;
	if (qp->attr.en_sqd_async_notify)
		sn_qp_raise(qp, IBV_EVENT_SQ_DRAINED);
}

void sn_drain_resume(struct sn_qp *qp)
{
	/* Once drained, the QP may have been given other counts. */
	if (!qp->attr.sq_draining) {
		qp->requester.retries_left = qp->attr.retry_cnt;
		qp->requester.rnr_retries_left = qp->attr.rnr_retry;
	}
	if (qp->srd)
		sn_srd_wake(qp);
	else
		sn_requester_wake(qp);
}
