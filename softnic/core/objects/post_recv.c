/* Receive requests are checked here, and become WQEs. */
#include <errno.h>
#include <inttypes.h>

#include "softnic/core/objects/completion.h"
#include "softnic/core/objects/full_queue.h"

#define RECV_WR "ibv_post_recv: wr_id %" PRIu64

int sn_qp_post_recv(struct sn_qp *qp, const struct ibv_recv_wr *wr)
{
	/* To mlx5's library, such a QP has a receive queue of depth 0, which is always full. */
	if (qp->srq)
		return sn_refuse(qp, sn_profile_follows_mlx5(qp->nic->profile) ? ENOMEM : EINVAL,
				 RECV_WR ": the QP has an SRQ; use ibv_post_srq_recv", wr->wr_id);
	if (sn_qp_state(qp) == IBV_QPS_RESET)
		return sn_refuse(qp, EINVAL, RECV_WR ": the QP is in RESET; move it to INIT first",
				 wr->wr_id);
	if (sn_qp_state(qp) == IBV_QPS_ERR && qp->transport->refuses_receives_in_err &&
	    !qp->is_abandoned)
		return sn_refuse(qp, EINVAL,
				 RECV_WR ": the QP is in ERR, where this device takes no request",
				 wr->wr_id);
	if ((uint32_t)wr->num_sge > qp->rq.max_sge)
		return sn_refuse(qp, EINVAL, RECV_WR " has %d SGE%s; this QP was created for %u",
				 wr->wr_id, wr->num_sge, sn_plural_s(wr->num_sge), qp->rq.max_sge);
	if (sn_wq_is_full(&qp->rq))
		return sn_refuse_full_rq(qp, wr->wr_id);
	if (qp->nic->check)
		qp->nic->check_ops->receive(qp->nic->check, &qp->subject, &qp->rq, wr);
	sn_wq_add_receive(&qp->rq, wr);
	if (sn_qp_state(qp) == IBV_QPS_ERR)
		sn_flush_receives(qp);
	return 0;
}
