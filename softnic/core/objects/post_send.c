/* Send requests are checked here, and become WQEs. The QP's transport takes over from there. */
#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "softnic/core/objects/full_queue.h"
#include "softnic/core/objects/hints.h"
#include "softnic/core/objects/names.h"
#include "softnic/core/objects/operation.h"
#include "softnic/core/objects/post_mlx5.h"
#include "softnic/util/dma_copy.h"

enum {
	KNOWN_FLAGS = IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED | IBV_SEND_INLINE
};

static bool follows_mlx5(const struct sn_qp *qp)
{
	return sn_profile_follows_mlx5(qp->nic->profile);
}

static bool follows_efa(const struct sn_qp *qp)
{
	return sn_profile_follows_efa(qp->nic->profile);
}

static uint64_t total_bytes(const struct ibv_sge *sges, int count)
{
	uint64_t total = 0;

	for (int i = 0; i < count; i++)
		total += sges[i].length;
	return total;
}

static int check_inline(struct sn_qp *qp, const char *verb, const struct ibv_send_wr *wr)
{
	uint64_t len_bytes = total_bytes(wr->sg_list, wr->num_sge);

	if (!follows_mlx5(qp) && sn_operations[wr->opcode].is_rd_atomic)
		return sn_refuse(qp, EINVAL, SN_SEND_WR ": %s cannot be inline", verb, wr->wr_id,
				 sn_operations[wr->opcode].name);
	if (len_bytes > qp->attr.cap.max_inline_data)
		return sn_refuse(qp, qp->transport->too_large_errno,
				 SN_SEND_WR " has %" PRIu64
					    " inline byte%s; this QP's max_inline_data is %u",
				 verb, wr->wr_id, len_bytes, sn_plural_s(len_bytes),
				 qp->attr.cap.max_inline_data);
	return 0;
}

static int check_destination(struct sn_qp *qp, const struct sn_posting *posting)
{
	const char *verb = posting->verb;
	uint64_t wr_id = posting->wr->wr_id;

	if (!posting->ah)
		return sn_refuse(qp, EINVAL, SN_SEND_WR " has no wr.ud.ah", verb, wr_id);
	/* Neither vendor's library checks the PD, and mlx5's WQE does not even name it. */
	if (posting->ah->pd != qp->pd && !follows_mlx5(qp) && !follows_efa(qp))
		return sn_refuse(qp, EINVAL, SN_SEND_WR ": its AH is in another PD than the QP",
				 verb, wr_id);
	/* Hardware ignores the high bits, so the datagram leaves all the same. */
	if (sn_is_swapped_qpn(posting->qpn))
		sn_log_warn(qp, SN_SEND_WR " will not reach its QP: remote_qpn " SN_SWAPPED_QPN,
			    verb, wr_id, posting->qpn, bswap_32(posting->qpn));
	return 0;
}

static int check_bind(struct sn_qp *qp, const struct sn_posting *posting)
{
	const struct ibv_send_wr *wr = posting->wr;

	if (!wr->bind_mw.mw)
		return sn_refuse(qp, EINVAL, SN_SEND_WR " has no bind_mw.mw", posting->verb,
				 wr->wr_id);
	if (follows_mlx5(qp))
		return sn_mlx5_validate_bind(qp, posting);
	if (wr->bind_mw.mw->type == IBV_MW_TYPE_1 && !posting->may_bind_type_1)
		return sn_refuse(qp, EINVAL, SN_SEND_WR ": an MW of type 1 is bound by ibv_bind_mw",
				 posting->verb, wr->wr_id);
	return 0;
}

/* EFA's library copies inline data from any number of SGEs. */
static bool has_too_many_sges(const struct sn_qp *qp, const struct ibv_send_wr *wr)
{
	return (uint32_t)wr->num_sge > qp->sq.max_sge &&
	       !(wr->num_sge > 0 && wr->send_flags & IBV_SEND_INLINE && follows_efa(qp));
}

static SN_COLD int check_placement(struct sn_qp *qp, const struct sn_posting *posting)
{
	const struct ibv_send_wr *wr = posting->wr;
	const char *verb = posting->verb, *name = sn_operations[wr->opcode].name;
	union sn_flush_operand flush = { .word = wr->wr.atomic.swap };

	if (!sn_profile_can(qp->nic->profile, SN_CAN_FLUSH))
		return sn_refuse(qp, EINVAL, SN_SEND_WR ": the device has no %s", verb, wr->wr_id,
				 name);
	if (!posting->is_built)
		return sn_refuse(qp, EINVAL, SN_SEND_WR ": only the ibv_wr calls can post the %s",
				 verb, wr->wr_id, name);
	if (wr->opcode != SN_IBV_WR_FLUSH)
		return 0;
	if (!sn_flush_is_valid(flush.type, flush.level))
		return sn_refuse(
			qp, EINVAL,
			SN_SEND_WR
			" has the type %#x and the level %u. A flush is IBV_FLUSH_GLOBAL, "
			"IBV_FLUSH_PERSISTENT or both, for IBV_FLUSH_RANGE or IBV_FLUSH_MR",
			verb, wr->wr_id, flush.type, flush.level);
	return 0;
}

int sn_qp_validate_send(struct sn_qp *qp, const struct sn_posting *posting, uint32_t ahead)
{
	const struct ibv_send_wr *wr = posting->wr;
	const char *verb = posting->verb;
	bool has_operation = sn_operation_find(qp->type, wr->opcode);

	/* Before RTS, mlx5's ibv_post_send() allows -1 SGEs, so that every request has too many. */
	if (sn_qp_state(qp) < IBV_QPS_RTS)
		return sn_refuse(qp, follows_mlx5(qp) && !posting->is_built ? ENOMEM : EINVAL,
				 SN_SEND_WR ": the QP is in %s; sending needs RTS", verb, wr->wr_id,
				 sn_state_name(sn_qp_state(qp)));
	if (!has_operation && !(follows_mlx5(qp) && sn_mlx5_posts_opcode(wr->opcode)))
		return sn_refuse(qp, EINVAL, SN_SEND_WR " has opcode %d (%s), which %s QPs lack%s",
				 verb, wr->wr_id, wr->opcode, sn_operation_name(wr->opcode),
				 sn_qp_type_name(qp->type),
				 wr->opcode ? "" : ". " SN_UNSET_OPCODE_HINT);
	if (wr->send_flags & ~KNOWN_FLAGS && !follows_mlx5(qp))
		return sn_refuse(qp, EINVAL,
				 SN_SEND_WR " has send_flags %#x, which the device lacks", verb,
				 wr->wr_id, wr->send_flags & ~KNOWN_FLAGS);

	int err = qp->transport->validate_send ? qp->transport->validate_send(qp, posting) : 0;

	if (!err && sn_operation_is_placement(wr->opcode))
		err = check_placement(qp, posting);
	if (err)
		return err;
	if (has_too_many_sges(qp, wr))
		return sn_refuse(qp, qp->transport->too_large_errno,
				 SN_SEND_WR " has %d SGE%s; this QP was created for %u", verb,
				 wr->wr_id, wr->num_sge, sn_plural_s(wr->num_sge), qp->sq.max_sge);
	if (sn_qp_is_datagram(qp) && has_operation && (err = check_destination(qp, posting)))
		return err;
	if (wr->opcode == IBV_WR_BIND_MW && has_operation && (err = check_bind(qp, posting)))
		return err;
	if (qp->sq.posted - qp->sq.freed + ahead >= qp->sq.depth)
		return sn_refuse_full_sq(qp, verb, wr->wr_id);
	return wr->send_flags & IBV_SEND_INLINE ? check_inline(qp, verb, wr) : 0;
}

static void copy_inline(struct sn_send_wqe *wqe, const struct ibv_send_wr *wr)
{
	uint8_t *at = (uint8_t *)wqe->sges;

	for (const struct ibv_sge *sge = wr->sg_list; sge < wr->sg_list + wr->num_sge; sge++) {
		sn_dma_copy_from(at, (const void *)(uintptr_t)sge->addr, sge->length);
		at += sge->length;
	}
}

#define EMPTY_SGE                                                                               \
	SN_SEND_WR ": SGE %d has length 0. That is empty here, but not portable: some devices " \
		   "read it as 2 GiB"

static void explain_empty_sge(struct sn_qp *qp, const char *verb, const struct ibv_send_wr *wr,
			      int index)
{
	if (qp->nic->check)
		qp->nic->check_ops->warn(qp->nic->check, &qp->subject, SN_WARN_EMPTY_SGE, EMPTY_SGE,
					 verb, wr->wr_id, index);
	else
		sn_log_verbose(qp, EMPTY_SGE, verb, wr->wr_id, index);
}

static void copy_sges(struct sn_qp *qp, const char *verb, struct sn_send_wqe *wqe,
		      const struct ibv_send_wr *wr)
{
	for (int i = 0; i < wr->num_sge; i++) {
		wqe->sges[i] = wr->sg_list[i];
		if (!wqe->sges[i].length && !qp->transport->empty_sge_is_portable)
			explain_empty_sge(qp, verb, wr, i);
	}
}

static struct sn_bind bind_of(const struct ibv_send_wr *wr)
{
	const struct ibv_mw_bind_info *info = &wr->bind_mw.bind_info;

	return (struct sn_bind){ .mw_key = wr->bind_mw.mw->rkey,
				 .new_key = wr->bind_mw.rkey,
				 .mr_lkey = info->mr ? info->mr->lkey : 0,
				 .access = info->mw_access_flags,
				 .va = info->addr,
				 .len_bytes = info->length };
}

static void copy_target(struct sn_send_wqe *wqe, const struct ibv_send_wr *wr)
{
	if (sn_operation_is_atomic(wr->opcode)) {
		bool swaps = wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP;

		wqe->remote.va = wr->wr.atomic.remote_addr;
		wqe->remote.rkey = wr->wr.atomic.rkey;
		wqe->remote.swap_add = swaps ? wr->wr.atomic.swap : wr->wr.atomic.compare_add;
		wqe->remote.compare = swaps ? wr->wr.atomic.compare_add : 0;
	} else if (sn_operation_is_placement(wr->opcode)) {
		wqe->remote.va = wr->wr.atomic.remote_addr;
		wqe->remote.rkey = wr->wr.atomic.rkey;
		wqe->remote.swap_add = wr->wr.atomic.swap;
	} else if (wr->opcode == IBV_WR_BIND_MW) {
		wqe->bind = bind_of(wr);
	} else if (wr->opcode == IBV_WR_LOCAL_INV || wr->opcode == IBV_WR_SEND_WITH_INV) {
		wqe->remote.rkey = wr->invalidate_rkey;
	} else {
		wqe->remote.va = wr->wr.rdma.remote_addr;
		wqe->remote.rkey = wr->wr.rdma.rkey;
	}
}

uint64_t sn_qp_fill_send_wqe(struct sn_qp *qp, struct sn_send_wqe *wqe,
			     const struct sn_posting *posting)
{
	const struct ibv_send_wr *wr = posting->wr;
	uint64_t len_bytes = total_bytes(wr->sg_list, wr->num_sge);

	if (sn_operation_is_placement(wr->opcode))
		len_bytes = wr->opcode == SN_IBV_WR_FLUSH ? 0 : SN_ATOMIC_BYTES;
	else if (wr->send_flags & IBV_SEND_INLINE)
		copy_inline(wqe, wr);
	else
		copy_sges(qp, posting->verb, wqe, wr);
	wqe->wr_id = wr->wr_id;
	wqe->early_copy = NULL;
	wqe->opcode = wr->opcode;
	wqe->send_flags = wr->send_flags | (qp->signal_all ? IBV_SEND_SIGNALED : 0);
	wqe->status = posting->status;
	wqe->imm = be32toh(wr->imm_data);
	copy_target(wqe, wr);
	wqe->len_bytes = sn_min(len_bytes, UINT32_MAX);
	return len_bytes;
}

void sn_qp_add_send(struct sn_qp *qp, const struct sn_posting *posting)
{
	if (follows_mlx5(qp))
		sn_mlx5_add_send(qp, posting);
	else
		qp->transport->post_send(qp, posting);
}

int sn_qp_post_send(struct sn_qp *qp, const struct ibv_send_wr *wr, const struct sn_ah *ah)
{
	struct sn_posting posting = { .verb = "ibv_post_send",
				      .wr = wr,
				      .ah = ah,
				      .qpn = wr->wr.ud.remote_qpn,
				      .qkey = wr->wr.ud.remote_qkey };
	int err = sn_qp_validate_send(qp, &posting, 0);

	if (!err)
		sn_qp_add_send(qp, &posting);
	return err;
}
