#include "verbs_provider/wr.h"

#include <stdlib.h>
#include <string.h>

#include "softnic/core/objects/operation.h"
#include "softnic/device/fork.h"
#include "softnic/util/dma_copy.h"

#define VERB "ibv_wr_complete"

/* A request that has been built and not yet posted. Inline data follows the first SGE. */
struct staged_wr {
	struct ibv_send_wr wr;
	struct ibv_ah *ah;
	uint32_t qpn;
	uint32_t qkey;
	struct ibv_sge sges[];
};

/*
 * The requests of one QP since ibv_wr_start(). @lock is held from that call until ibv_wr_complete()
 * or ibv_wr_abort(), and is taken before the device's lock.
 */
struct sn_wr_batch {
	pthread_mutex_t lock;
	struct ibv_qp_cap cap;
	uint8_t *staged_wrs; /* it grows to the largest batch so far */
	size_t staged_wr_bytes;
	uint32_t capacity;
	uint32_t count;
	/* The calls return nothing, so ibv_wr_complete() reports the first failure. */
	int err;
	const char *cause;
	struct ibv_send_wr discarded; /* the calls write here once the batch has failed */
};

static struct sn_verbs_qp *qp_of(struct ibv_qp_ex *ex)
{
	return sn_container_of(ex, struct sn_verbs_qp, abi.ex);
}

static struct staged_wr *staged_wr_at(const struct sn_wr_batch *batch, uint32_t index)
{
	return (struct staged_wr *)(batch->staged_wrs + index * batch->staged_wr_bytes);
}

static void fail_batch(struct sn_wr_batch *batch, int err, const char *cause)
{
	if (batch->err)
		return;
	batch->err = err;
	batch->cause = cause;
}

static void grow_batch(struct sn_wr_batch *batch)
{
	if (batch->capacity == batch->cap.max_send_wr) {
		fail_batch(batch, ENOMEM,
			   batch->capacity
				   ? "the batch has more requests than max_send_wr"
				   : "the QP was created with cap.max_send_wr 0, so it has no send "
				     "queue");
		return;
	}

	uint32_t capacity = sn_min(2 * batch->capacity + 1, batch->cap.max_send_wr);
	uint8_t *staged_wrs = reallocarray(batch->staged_wrs, capacity, batch->staged_wr_bytes);

	if (!staged_wrs) {
		fail_batch(batch, ENOMEM, "out of memory");
		return;
	}
	batch->staged_wrs = staged_wrs;
	batch->capacity = capacity;
}

static struct ibv_send_wr *begin_wr(struct ibv_qp_ex *ex, enum ibv_wr_opcode opcode)
{
	struct sn_wr_batch *batch = qp_of(ex)->batch;

	if (batch->count == batch->capacity)
		grow_batch(batch);
	if (batch->err)
		return &batch->discarded;

	struct staged_wr *staged = staged_wr_at(batch, batch->count++);

	*staged = (struct staged_wr){ .wr = { .wr_id = ex->wr_id,
					      .opcode = opcode,
					      .send_flags = ex->wr_flags & ~IBV_SEND_INLINE } };
	return &staged->wr;
}

static struct ibv_send_wr *begin_rdma_wr(struct ibv_qp_ex *ex, enum ibv_wr_opcode opcode,
					 uint32_t rkey, uint64_t va)
{
	struct ibv_send_wr *wr = begin_wr(ex, opcode);

	wr->wr.rdma.remote_addr = va;
	wr->wr.rdma.rkey = rkey;
	return wr;
}

static struct ibv_send_wr *begin_atomic_wr(struct ibv_qp_ex *ex, enum ibv_wr_opcode opcode,
					   uint32_t rkey, uint64_t va, uint64_t compare_add)
{
	struct ibv_send_wr *wr = begin_wr(ex, opcode);

	wr->wr.atomic.remote_addr = va;
	wr->wr.atomic.rkey = rkey;
	wr->wr.atomic.compare_add = compare_add;
	return wr;
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t va, uint64_t compare,
			      uint64_t swap)
{
	begin_atomic_wr(ex, IBV_WR_ATOMIC_CMP_AND_SWP, rkey, va, compare)->wr.atomic.swap = swap;
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t va, uint64_t add)
{
	begin_atomic_wr(ex, IBV_WR_ATOMIC_FETCH_AND_ADD, rkey, va, add);
}

static void wr_atomic_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t va, const void *bytes)
{
	struct ibv_send_wr *wr = begin_atomic_wr(ex, SN_IBV_WR_ATOMIC_WRITE, rkey, va, 0);

	sn_dma_copy_from(&wr->wr.atomic.swap, bytes, SN_ATOMIC_BYTES);
}

static void wr_flush(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t va, size_t len_bytes,
		     uint8_t type, uint8_t level)
{
	union sn_flush_operand flush = { .len_bytes = len_bytes, .type = type, .level = level };

	if (level == SN_FLUSH_RANGE && len_bytes > UINT32_MAX)
		fail_batch(qp_of(ex)->batch, EINVAL,
			   "the range of a flush must be below 4 GiB; use IBV_FLUSH_MR");
	begin_atomic_wr(ex, SN_IBV_WR_FLUSH, rkey, va, 0)->wr.atomic.swap = flush.word;
}

static void wr_bind_mw(struct ibv_qp_ex *ex, struct ibv_mw *mw, uint32_t rkey,
		       const struct ibv_mw_bind_info *info)
{
	struct ibv_send_wr *wr = begin_wr(ex, IBV_WR_BIND_MW);

	wr->bind_mw.mw = mw;
	wr->bind_mw.rkey = rkey;
	wr->bind_mw.bind_info = *info;
}

static void wr_local_inv(struct ibv_qp_ex *ex, uint32_t rkey)
{
	begin_wr(ex, IBV_WR_LOCAL_INV)->invalidate_rkey = rkey;
}

static void wr_rdma_read(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t va)
{
	begin_rdma_wr(ex, IBV_WR_RDMA_READ, rkey, va);
}

static void wr_rdma_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t va)
{
	begin_rdma_wr(ex, IBV_WR_RDMA_WRITE, rkey, va);
}

static void wr_rdma_write_imm(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t va, __be32 imm)
{
	begin_rdma_wr(ex, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, va)->imm_data = imm;
}

static void wr_send(struct ibv_qp_ex *ex)
{
	begin_wr(ex, IBV_WR_SEND);
}

static void wr_send_imm(struct ibv_qp_ex *ex, __be32 imm)
{
	begin_wr(ex, IBV_WR_SEND_WITH_IMM)->imm_data = imm;
}

static void wr_send_inv(struct ibv_qp_ex *ex, uint32_t rkey)
{
	begin_wr(ex, IBV_WR_SEND_WITH_INV)->invalidate_rkey = rkey;
}

/* Return the request that an ibv_wr_set_*() call applies to, or NULL if the batch has failed. */
static struct staged_wr *current_wr(struct sn_wr_batch *batch)
{
	if (!batch->count)
		fail_batch(batch, EINVAL, "an ibv_wr_set call came before any request");
	return batch->err ? NULL : staged_wr_at(batch, batch->count - 1);
}

static void wr_set_ud_addr(struct ibv_qp_ex *ex, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	if (!sn_qp_is_datagram(&qp_of(ex)->core))
		fail_batch(qp_of(ex)->batch, EINVAL,
			   "ibv_wr_set_ud_addr is only for UD and SRD QPs");

	struct staged_wr *staged = current_wr(qp_of(ex)->batch);

	if (!staged)
		return;
	staged->ah = ah;
	staged->qpn = qpn;
	staged->qkey = qkey;
}

/* The calls that set data count what does not fit, so that ibv_wr_complete() refuses it. */
static void wr_set_sge_list(struct ibv_qp_ex *ex, size_t count, const struct ibv_sge *sges)
{
	struct sn_wr_batch *batch = qp_of(ex)->batch;
	struct staged_wr *staged = current_wr(batch);
	uint32_t used = 0;

	if (!staged)
		return;
	for (size_t i = 0; i < count; i++) {
		if (sges[i].length && used < batch->cap.max_send_sge)
			staged->sges[used] = sges[i];
		used += sges[i].length > 0;
	}
	staged->wr.num_sge = (int)used;
	staged->wr.send_flags &= ~IBV_SEND_INLINE;
}

static void wr_set_sge(struct ibv_qp_ex *ex, uint32_t lkey, uint64_t addr, uint32_t len_bytes)
{
	wr_set_sge_list(ex, 1, &(struct ibv_sge){ addr, len_bytes, lkey });
}

static void wr_set_inline_data_list(struct ibv_qp_ex *ex, size_t count,
				    const struct ibv_data_buf *pieces)
{
	struct sn_wr_batch *batch = qp_of(ex)->batch;
	struct staged_wr *staged = current_wr(batch);
	uint64_t used_bytes = 0;

	if (!staged)
		return;
	for (size_t i = 0; i < count; i++) {
		uint64_t len_bytes = sn_min(pieces[i].length, UINT32_MAX);

		if (len_bytes && used_bytes + len_bytes <= batch->cap.max_inline_data)
			sn_dma_copy_from((uint8_t *)&staged->sges[1] + used_bytes, pieces[i].addr,
					 len_bytes);
		used_bytes += len_bytes;
	}
	staged->sges[0].length = sn_min(used_bytes, UINT32_MAX);
	staged->wr.num_sge = 1;
	staged->wr.send_flags |= IBV_SEND_INLINE;
}

static void wr_set_inline_data(struct ibv_qp_ex *ex, void *addr, size_t len_bytes)
{
	wr_set_inline_data_list(ex, 1, &(struct ibv_data_buf){ addr, len_bytes });
}

static void wr_start(struct ibv_qp_ex *ex)
{
	sn_fork_safe_lock(sn_device_of(ex->qp_base.context), &qp_of(ex)->batch->lock);
}

static void wr_abort(struct ibv_qp_ex *ex)
{
	struct sn_wr_batch *batch = qp_of(ex)->batch;

	batch->count = 0;
	batch->err = 0;
	pthread_mutex_unlock(&batch->lock);
}

/* Growing the batch moves the requests, so their internal pointers are set only here. */
static struct sn_posting posting_at(struct sn_verbs_qp *qp, uint32_t index)
{
	struct staged_wr *staged = staged_wr_at(qp->batch, index);

	staged->wr.sg_list = staged->sges;
	if (staged->wr.send_flags & IBV_SEND_INLINE)
		staged->sges[0].addr = (uintptr_t)&staged->sges[1];
	return (struct sn_posting){ .verb = VERB,
				    .wr = &staged->wr,
				    .ah = SN_CORE(ah, staged->ah),
				    .qpn = staged->qpn,
				    .qkey = staged->qkey,
				    .is_built = true };
}

static int validate_batch(struct sn_device *device, struct sn_verbs_qp *qp)
{
	const struct sn_wr_batch *batch = qp->batch;
	int err = sn_refuse_if_inherited(device, VERB, "QP");

	if (!err)
		err = sn_call_check(device, SN_CALL_POST_SEND);
	if (!err && batch->err)
		return sn_refuse(&qp->core, batch->err, VERB ": %s", batch->cause);
	for (uint32_t i = 0; !err && i < batch->count; i++) {
		struct sn_posting posting = posting_at(qp, i);

		err = sn_qp_validate_send(&qp->core, &posting, i);
	}
	return err;
}

static int wr_complete(struct ibv_qp_ex *ex)
{
	struct sn_device *device = sn_device_of(ex->qp_base.context);
	struct sn_verbs_qp *qp = qp_of(ex);

	sn_device_enter_to_post(device);

	int err = validate_batch(device, qp);

	for (uint32_t i = 0; !err && i < qp->batch->count; i++) {
		struct sn_posting posting = posting_at(qp, i);

		sn_qp_add_send(&qp->core, &posting);
	}
	sn_device_leave_posted(device);
	wr_abort(ex);
	return sn_fail_with(err);
}

static bool has_operation(const struct sn_profile *profile, enum ibv_qp_type type,
			  enum ibv_wr_opcode opcode)
{
	if (sn_operation_is_rdma(opcode) &&
	    !sn_profile_can(profile, opcode == IBV_WR_RDMA_READ ? SN_CAN_READ : SN_CAN_WRITE))
		return false;
	return sn_operation_find(type, opcode);
}

uint64_t sn_wr_unsupported_ops(const struct sn_profile *profile, enum ibv_qp_type type,
			       uint64_t send_ops_flags)
{
	/* Up to here, an operation's flag is the bit of its opcode. */
	for (enum ibv_wr_opcode opcode = 0; opcode <= IBV_WR_SEND_WITH_INV; opcode++)
		if (has_operation(profile, type, opcode))
			send_ops_flags &= ~(UINT64_C(1) << opcode);
	if (!sn_profile_can(profile, SN_CAN_FLUSH) || !sn_operation_find(type, SN_IBV_WR_FLUSH))
		return send_ops_flags;
	if (sn_abi_has_wr_op(SN_ABI_WR_ATOMIC_WRITE))
		send_ops_flags &= ~SN_IBV_QP_EX_WITH_ATOMIC_WRITE;
	if (sn_abi_has_wr_op(SN_ABI_WR_FLUSH))
		send_ops_flags &= ~SN_IBV_QP_EX_WITH_FLUSH;
	return send_ops_flags;
}

static void set_wr_ops(struct ibv_qp_ex *ex)
{
	ex->wr_atomic_cmp_swp = wr_atomic_cmp_swp;
	ex->wr_atomic_fetch_add = wr_atomic_fetch_add;
	ex->wr_bind_mw = wr_bind_mw;
	ex->wr_local_inv = wr_local_inv;
	ex->wr_rdma_read = wr_rdma_read;
	ex->wr_rdma_write = wr_rdma_write;
	ex->wr_rdma_write_imm = wr_rdma_write_imm;
	ex->wr_send = wr_send;
	ex->wr_send_imm = wr_send_imm;
	ex->wr_send_inv = wr_send_inv;
	ex->wr_set_ud_addr = wr_set_ud_addr;
	ex->wr_set_sge_list = wr_set_sge_list;
	ex->wr_set_sge = wr_set_sge;
	ex->wr_set_inline_data_list = wr_set_inline_data_list;
	ex->wr_set_inline_data = wr_set_inline_data;
	ex->wr_start = wr_start;
	ex->wr_abort = wr_abort;
	ex->wr_complete = wr_complete;
}

int sn_wr_init(struct sn_verbs_qp *qp)
{
	const struct ibv_qp_cap *cap = &qp->core.attr.cap;
	const size_t sge_bytes = sizeof(struct ibv_sge);
	size_t data_bytes =
		sge_bytes *
		sn_max(cap->max_send_sge, 1 + (cap->max_inline_data + sge_bytes - 1) / sge_bytes);

	qp->batch = malloc(sizeof(*qp->batch));
	if (!qp->batch)
		return sn_refuse(qp->core.nic, ENOMEM, "ibv_create_qp_ex: out of memory");
	*qp->batch =
		(struct sn_wr_batch){ .lock = PTHREAD_MUTEX_INITIALIZER,
				      .cap = *cap,
				      .staged_wr_bytes = sizeof(struct staged_wr) + data_bytes };
	set_wr_ops(&qp->abi.ex);
	sn_abi_set_wr_op(&qp->abi, SN_ABI_WR_ATOMIC_WRITE, (void (*)(void))wr_atomic_write);
	sn_abi_set_wr_op(&qp->abi, SN_ABI_WR_FLUSH, (void (*)(void))wr_flush);
	sn_abi_mark_extended(&qp->abi);
	return 0;
}

void sn_wr_free(struct sn_verbs_qp *qp)
{
	if (qp->batch)
		free(qp->batch->staged_wrs);
	free(qp->batch);
}
