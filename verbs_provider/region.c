/* The verbs of memory regions and memory windows. */
#include "verbs_provider/region.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "softnic/os/hooks.h"

int sn_region_init(struct sn_verbs_mr *mr, struct ibv_pd *pd, const struct sn_mr *region)
{
	mr->core = *region;

	int err = sn_mr_init(&mr->core);

	mr->object.public_handle = &mr->abi.ibv.handle;
	mr->abi.access = (int)region->access;
	mr->abi.ibv.context = pd->context;
	mr->abi.ibv.pd = pd;
	mr->abi.ibv.length = region->len_bytes;
	mr->abi.ibv.lkey = mr->core.lkey;
	mr->abi.ibv.rkey = mr->core.rkey;
	return err;
}

int sn_region_destroy(struct sn_object *object)
{
	return sn_mr_free(&sn_container_of(object, struct sn_verbs_mr, object)->core);
}

/*
 * Undo libibverbs' MADV_DONTFORK, so that a forked child gets the pages of a new MR, as it does
 * from a kernel that copies pinned pages on fork. Those pages may also hold softnic's objects, a
 * FILE or a malloc arena. glibc's fork() writes to the last two in the child, only because the
 * background thread exists.
 */
static void undo_fork_protection(void *addr, size_t len_bytes)
{
	uintptr_t offset = (uintptr_t)addr % getpagesize();
	int saved_errno = errno;

	if (len_bytes && sn_abi_has_fork_protection())
		madvise((void *)((uintptr_t)addr - offset), offset + len_bytes, MADV_DOFORK);
	errno = saved_errno;
}

/* Install the memory hooks and fault the pages in. Both are done without the device's lock. */
static void prepare_pinning(struct ibv_context *context, struct sn_mr *region)
{
	static _Atomic bool has_explained;
	struct sn_device *device = sn_device_of(context);

	if (!sn_mr_needs_pin(region))
		return;

	int err = sn_memory_hooks_install();

	sn_mr_populate(region);
	if (!err || atomic_exchange(&has_explained, true))
		return;
	sn_device_enter(device);
	sn_log_warn(&device->nic,
		    "ibv_reg_mr: libc's memory calls cannot be patched here (%s), so an MR follows "
		    "its address and does not keep its pages. Deregister memory before freeing it",
		    strerror(err));
	sn_device_leave(device);
}

struct ibv_mr *sn_verbs_reg_mr(struct ibv_pd *pd, void *addr, size_t len_bytes, uint64_t iova,
			       int access)
{
	struct sn_mr region = { .pd = sn_pd_of(pd),
				.addr = addr,
				.len_bytes = len_bytes,
				.iova = iova,
				.access = access };

	if (!(access & IBV_ACCESS_ON_DEMAND))
		undo_fork_protection(addr, len_bytes);
	prepare_pinning(pd->context, &region);

	struct sn_verbs_mr *mr = sn_object_begin(pd->context, sizeof(*mr), SN_CALL_REG_MR);

	if (!mr)
		return NULL;
	return sn_object_finish(pd->context, mr, &mr->object, sn_region_destroy,
				sn_region_init(mr, pd, &region));
}

static struct ibv_mr *refuse_mr_mask(struct ibv_pd *pd, uint64_t mask, int err, const char *rule)
{
	struct sn_device *device = sn_device_of(pd->context);

	sn_device_enter(device);
	sn_log_warn(&device->nic, "ibv_reg_mr_ex: comp_mask is %#" PRIx64 "; %s", mask, rule);
	sn_device_leave(device);
	errno = err;
	return NULL;
}

struct ibv_mr *sn_verbs_reg_mr_ex(struct ibv_pd *pd, struct sn_abi_mr_attr *attr)
{
	const uint64_t of_dmabuf = SN_ABI_MR_HAS_FD | SN_ABI_MR_HAS_FD_OFFSET | SN_ABI_MR_HAS_IOVA;
	uint64_t mask = attr->comp_mask;

	if (mask & ~(of_dmabuf | SN_ABI_MR_HAS_ADDR))
		return refuse_mr_mask(pd, mask, EOPNOTSUPP,
				      "the device has no DMA handles, and supports no newer flag");
	if (mask == of_dmabuf)
		return sn_verbs_reg_dmabuf_mr(pd, attr->fd_offset, attr->len_bytes, attr->iova,
					      attr->fd, attr->access);
	if ((mask & ~SN_ABI_MR_HAS_IOVA) != SN_ABI_MR_HAS_ADDR)
		return refuse_mr_mask(pd, mask, EINVAL,
				      "it needs either IBV_REG_MR_MASK_ADDR, or IBV_REG_MR_MASK_FD "
				      "with both FD_OFFSET and IOVA");
	return sn_verbs_reg_mr(pd, attr->addr, attr->len_bytes,
			       mask & SN_ABI_MR_HAS_IOVA ? attr->iova : (uintptr_t)attr->addr,
			       attr->access);
}

int sn_verbs_dereg_mr(struct ibv_mr *mr)
{
	return sn_object_destroy(mr->context, &((struct sn_verbs_mr *)mr)->object,
				 SN_CALL_DEREG_MR);
}

static int reregister_mr(struct sn_verbs_mr *mr, int flags, struct ibv_pd *pd,
			 struct sn_mr *changed)
{
	struct sn_context *context = sn_context_of(mr->abi.ibv.context);
	bool changes_pd = flags & IBV_REREG_MR_CHANGE_PD;

	if (!flags)
		return sn_refuse(&context->device->nic, EINVAL, "ibv_rereg_mr: flags is 0");
	if (changes_pd && (!pd || pd->context != &context->ibv))
		return sn_refuse(&context->device->nic, EINVAL,
				 "ibv_rereg_mr: pd is NULL, or of another context");
	/* The core's PD is used, because the MR's parent domain may have been deallocated. */
	changed->pd = changes_pd ? sn_pd_of(pd) : mr->core.pd;

	int err = sn_mr_change(&mr->core, changed, flags & IBV_REREG_MR_CHANGE_TRANSLATION);

	if (err)
		return err;
	mr->abi.ibv.lkey = mr->core.lkey;
	mr->abi.ibv.rkey = mr->core.rkey;
	/* An object must follow its PD in the context's list, and the new PD may be newer. */
	sn_list_remove(&mr->object.node);
	sn_list_append(&context->objects, &mr->object.node);
	return 0;
}

int sn_verbs_rereg_mr(struct ibv_mr *ibv, int flags, struct ibv_pd *pd, void *addr,
		      size_t len_bytes, int access)
{
	struct sn_verbs_mr *mr = (struct sn_verbs_mr *)ibv;
	struct sn_device *device = sn_device_of(ibv->context);
	bool moves = flags & IBV_REREG_MR_CHANGE_TRANSLATION;
	struct sn_mr changed = {
		.pd = mr->core.pd,
		.kind = mr->core.kind,
		.addr = moves ? addr : mr->core.addr,
		.len_bytes = moves ? len_bytes : mr->core.len_bytes,
		.iova = moves ? (uintptr_t)addr : mr->core.iova,
		.access =
			flags & IBV_REREG_MR_CHANGE_ACCESS ? (unsigned int)access : mr->core.access,
	};

	if (moves)
		undo_fork_protection(addr, len_bytes);
	/* A zero-based MR does not store the iova that it was registered with. */
	if (mr->core.access & IBV_ACCESS_ZERO_BASED && !mr->core.iova)
		changed.iova = (uintptr_t)changed.addr;
	/* The pages are pinned again only for another range, or if they must become writable. */
	if (!moves && !(changed.access & IBV_ACCESS_ON_DEMAND) &&
	    sn_access_is_writable(changed.access) <= sn_access_is_writable(mr->core.access))
		changed.pin = mr->core.pin;
	changed.populated = changed.pin;
	prepare_pinning(ibv->context, &changed);

	int err = sn_call_enter(ibv->context, SN_CALL_REREG_MR);

	if (!err)
		err = sn_object_check_handle(ibv->context, &mr->object, SN_CALL_REREG_MR);
	if (!err)
		err = reregister_mr(mr, flags, pd, &changed);
	sn_device_leave(device);
	return sn_fail_with(err);
}

/* Prefetch the pages of @sge. Faulting them in is slow, so it is done without the device's lock. */
static int prefetch_sge(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, bool must_succeed,
			const struct ibv_sge *sge)
{
	struct sn_device *device = sn_device_of(pd->context);
	bool for_writing = advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
	uintptr_t addr;

	sn_device_enter(device);

	int err = sn_mr_plan_prefetch(sn_pd_of(pd), sge, for_writing, &addr);

	sn_device_leave(device);
	/* The NIC already reaches every page that is present, so NO_FAULT has nothing to do. */
	if (err || advice == IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
		return err;
	if (device->nic.memory->populate(addr, sge->length, for_writing) || !must_succeed)
		return 0;
	sn_device_enter(device);
	sn_log_warn(&device->nic, "ibv_advise_mr: the %u byte%s at %#" PRIx64 " %s mapped",
		    sge->length, sn_plural_s(sge->length), (uint64_t)sge->addr,
		    sn_plural(sge->length, "is not", "are not all"));
	sn_device_leave(device);
	return EFAULT;
}

static int validate_advice(struct sn_nic *nic, enum ibv_advise_mr_advice advice, uint32_t flags)
{
	if (advice > IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
		return sn_refuse(nic, EOPNOTSUPP, "ibv_advise_mr: the advice %d is unknown",
				 advice);
	if (flags & ~IBV_ADVISE_MR_FLAG_FLUSH)
		return sn_refuse(nic, EINVAL, "ibv_advise_mr: the flags %#x are unknown", flags);
	return sn_nic_require(nic, SN_CAN_PAGE, "ibv_advise_mr", "has no on-demand paging");
}

int sn_verbs_advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
		       struct ibv_sge *sges, uint32_t count)
{
	struct sn_device *device = sn_device_of(pd->context);
	int err = sn_call_enter(pd->context, SN_CALL_ADVISE_MR);

	if (!err)
		err = validate_advice(&device->nic, advice, flags);
	sn_device_leave(device);
	for (uint32_t i = 0; !err && i < count; i++)
		err = prefetch_sge(pd, advice, flags & IBV_ADVISE_MR_FLAG_FLUSH, &sges[i]);
	return sn_fail_with(err);
}

static int destroy_mw(struct sn_object *object)
{
	sn_mw_free(&sn_container_of(object, struct sn_verbs_mw, object)->core);
	return 0;
}

static void unbind_mw(struct sn_object *object)
{
	sn_mw_unbind(&sn_container_of(object, struct sn_verbs_mw, object)->core);
}

struct ibv_mw *sn_verbs_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct sn_verbs_mw *mw = sn_object_begin(pd->context, sizeof(*mw), SN_CALL_ALLOC_MW);

	if (!mw)
		return NULL;

	int err = sn_mw_init(&mw->core, sn_pd_of(pd), type);

	mw->ibv = (struct ibv_mw){
		.context = pd->context, .pd = pd, .rkey = mw->core.view.rkey, .type = type
	};
	mw->object.public_handle = &mw->ibv.handle;
	mw->object.detach = unbind_mw;
	return sn_object_finish(pd->context, mw, &mw->object, destroy_mw, err);
}

int sn_verbs_dealloc_mw(struct ibv_mw *mw)
{
	return sn_object_destroy(mw->context, &((struct sn_verbs_mw *)mw)->object,
				 SN_CALL_DEALLOC_MW);
}

int sn_verbs_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	struct sn_device *device = sn_device_of(qp->context);
	struct ibv_send_wr wr = { .wr_id = bind->wr_id,
				  .opcode = IBV_WR_BIND_MW,
				  .send_flags = bind->send_flags,
				  .bind_mw = { mw, ibv_inc_rkey(mw->rkey), bind->bind_info } };
	struct sn_posting posting = { .verb = "ibv_bind_mw", .wr = &wr, .may_bind_type_1 = true };
	int err = sn_call_enter(qp->context, SN_CALL_BIND_MW);

	if (!err)
		err = sn_refuse_if_inherited(device, posting.verb, "QP");
	if (!err)
		err = sn_qp_validate_send(SN_CORE(qp, qp), &posting, 0);
	if (!err) {
		sn_qp_add_send(SN_CORE(qp, qp), &posting);
		mw->rkey = wr.bind_mw.rkey;
	}
	sn_device_leave(device);
	return sn_fail_with(err);
}
