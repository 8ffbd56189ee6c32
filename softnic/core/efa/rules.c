#include "softnic/core/efa/rules.h"

#include <errno.h>
#include <inttypes.h>

#include "softnic/core/objects/hints.h"
#include "softnic/core/objects/names.h"
#include "softnic/core/objects/operation.h"

enum {
	KNOWN_ATTRIBUTES = IBV_QP_STATE | IBV_QP_CUR_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY |
			   IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY | IBV_QP_SQ_PSN |
			   IBV_QP_RNR_RETRY
};

int sn_efa_validate_modify(struct sn_qp *qp, unsigned int mask)
{
	if (mask & ~KNOWN_ATTRIBUTES)
		return sn_refuse(qp, EOPNOTSUPP, "ibv_modify_qp: the device's QPs have no %s",
				 sn_attr_mask_names(mask & ~KNOWN_ATTRIBUTES).text);
	return 0;
}

static int check_rdma(struct sn_qp *qp, const struct sn_posting *posting)
{
	const struct ibv_send_wr *wr = posting->wr;
	const char *verb = posting->verb;

	if (!posting->is_built)
		return sn_refuse(qp, EINVAL,
				 SN_SEND_WR
				 " is an %s; on this device that needs the ibv_wr_* calls%s",
				 verb, wr->wr_id, sn_operation_name(wr->opcode),
				 wr->opcode ? "" : ". " SN_UNSET_OPCODE_HINT);
	if (!(qp->send_ops >> wr->opcode & 1))
		return sn_refuse(qp, EINVAL,
				 SN_SEND_WR " is an %s, which the QP's send_ops_flags do not name",
				 verb, wr->wr_id, sn_operation_name(wr->opcode));
	if (wr->send_flags & IBV_SEND_INLINE)
		return sn_refuse(qp, EINVAL,
				 SN_SEND_WR ": only a SEND can be inline on this device", verb,
				 wr->wr_id);
	if ((uint32_t)wr->num_sge > qp->nic->profile->max_rdma_sge)
		return sn_refuse(qp, EINVAL,
				 SN_SEND_WR " has %d SGEs; the device's limit for RDMA is %u", verb,
				 wr->wr_id, wr->num_sge, qp->nic->profile->max_rdma_sge);
	return 0;
}

int sn_efa_validate_send(struct sn_qp *qp, const struct sn_posting *posting)
{
	const struct ibv_send_wr *wr = posting->wr;
	const char *verb = posting->verb;

	if (sn_qp_state(qp) == IBV_QPS_ERR)
		return sn_refuse(qp, EINVAL,
				 SN_SEND_WR
				 ": the QP is in ERR, where this device takes no request",
				 verb, wr->wr_id);
	if (!(wr->send_flags & IBV_SEND_SIGNALED) && !qp->signal_all)
		return sn_refuse(qp, EINVAL,
				 SN_SEND_WR " is unsignaled; on this device every request needs "
					    "IBV_SEND_SIGNALED, or the QP sq_sig_all",
				 verb, wr->wr_id);
	if (wr->send_flags & (IBV_SEND_FENCE | IBV_SEND_SOLICITED))
		return sn_refuse(qp, EINVAL,
				 SN_SEND_WR ": the device has neither IBV_SEND_FENCE nor "
					    "IBV_SEND_SOLICITED",
				 verb, wr->wr_id);
	return sn_operation_is_rdma(wr->opcode) ? check_rdma(qp, posting) : 0;
}
