#include "softnic/core/objects/drain.h"

void sn_drain_begin(struct sn_qp *qp, bool notify)
{
	qp->attr.sq_draining = true;
	qp->attr.en_sqd_async_notify = notify;
	sn_drain_update(qp);
}

void sn_drain_update(struct sn_qp *qp)
{
	if (!qp->attr.sq_draining || qp->transport->has_begun_send(qp))
		return;
	qp->attr.sq_draining = false;
	if (qp->attr.en_sqd_async_notify)
		sn_qp_raise(qp, IBV_EVENT_SQ_DRAINED);
}
