#include "softnic/core/objects/post_mlx5.h"

#include <errno.h>
#include <inttypes.h>

#include "softnic/core/objects/hints.h"
#include "softnic/core/objects/mr.h"
#include "softnic/core/objects/names.h"
#include "softnic/core/objects/operation.h"

#define MAX_MW_BYTES (UINT64_C(1) << 31)

int sn_mlx5_validate_bind(struct sn_qp *qp, const struct sn_posting *posting)
{
	const struct ibv_mw_bind_info *info = &posting->wr->bind_mw.bind_info;
	const struct sn_mr *mr = info->mr ? sn_key_holder(qp->nic, info->mr->lkey) : NULL;
	unsigned int access = info->mw_access_flags | (mr ? mr->access : 0);

	if (posting->may_bind_type_1 && access & IBV_ACCESS_ZERO_BASED)
		return sn_refuse(qp, EINVAL,
				 SN_SEND_WR
				 ": neither an MW of type 1 nor its MR can be zero-based",
				 posting->verb, posting->wr->wr_id);
	if (info->length > MAX_MW_BYTES)
		return sn_refuse(qp, EOPNOTSUPP,
				 SN_SEND_WR " binds %" PRIu64 " bytes; the device's limit is 2 GiB",
				 posting->verb, posting->wr->wr_id, info->length);
	return 0;
}

/* An empty SEND stands in for the request, because a transport knows only its own operations. */
static SN_COLD void add_malformed_send(struct sn_qp *qp, const struct sn_posting *posting)
{
	static const struct sn_ah no_destination;
	const struct ibv_send_wr *wr = posting->wr;
	struct ibv_send_wr empty = { .wr_id = wr->wr_id, .opcode = IBV_WR_SEND };
	struct sn_why why;

	if (sn_operation_find(qp->type, wr->opcode))
		sn_why_set(&why, "%s cannot be inline", sn_operation_name(wr->opcode));
	else
		sn_why_set(&why, "it has opcode %d (%s), which %s QPs lack%s", wr->opcode,
			   sn_operation_name(wr->opcode), sn_qp_type_name(qp->type),
			   wr->opcode ? "" : ". " SN_UNSET_OPCODE_HINT);
	if (sn_qp_is_sending(qp))
		sn_log_warn(qp,
			    SN_SEND_WR " is posted, and will fail with IBV_WC_LOC_QP_OP_ERR: %s",
			    posting->verb, wr->wr_id, why.text);
	qp->transport->post_send(qp, &(struct sn_posting){ .verb = posting->verb,
							   .wr = &empty,
							   .ah = &no_destination,
							   .status = IBV_WC_LOC_QP_OP_ERR });
}

/* ibv_post_send() gives each SGE of an atomic 8 bytes, whichever length other than 0 it has. */
static void add_atomic(struct sn_qp *qp, const struct sn_posting *posting)
{
	struct ibv_sge sges[SN_MAX_SGE];
	struct ibv_send_wr wr = *posting->wr;
	struct sn_posting resized = *posting;

	for (int i = 0; i < wr.num_sge; i++) {
		sges[i] = wr.sg_list[i];
		sges[i].length = sges[i].length ? SN_ATOMIC_BYTES : 0;
	}
	wr.sg_list = sges;
	resized.wr = &wr;
	qp->transport->post_send(qp, &resized);
}

void sn_mlx5_add_send(struct sn_qp *qp, const struct sn_posting *posting)
{
	const struct ibv_send_wr *wr = posting->wr;
	const struct sn_operation *operation = sn_operation_find(qp->type, wr->opcode);

	if (!operation || (operation->is_rd_atomic && wr->send_flags & IBV_SEND_INLINE))
		add_malformed_send(qp, posting);
	else if (sn_operation_is_atomic(wr->opcode) && !posting->is_built)
		add_atomic(qp, posting);
	else
		qp->transport->post_send(qp, posting);
}
