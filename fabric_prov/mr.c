/* Memory regions: the entry points behind fi_mr_reg(), fi_mr_bind() and related calls. */
#include "fabric_prov/common/mr_cache.h"
#include "fabric_prov/objects.h"
#include "fabric_prov/protocol/progress.h"

#define DRAIN_MS 2000

static bool is_unused(void *mr)
{
	return !((struct sf_mr *)mr)->refcount;
}

/*
 * Closing waits for remote accesses to end. A reader can get its completion, and tell this program
 * so, before its DONE packet has arrived here.
 */
static int close_mr(struct fid *fid)
{
	struct sf_mr *mr = (struct sf_mr *)fid;
	struct sf_domain *domain = mr->domain;

	if (domain->is_inherited)
		return 0;
	sf_lock(domain);

	bool unused = sf_progress_until(domain, is_unused, mr, DRAIN_MS);

	if (unused) {
		sf_mr_map_remove(mr);
		sf_mr_cache_forget(mr);
		if (mr->write_cntr)
			mr->write_cntr->refcount--;
		free(mr);
	}
	sf_unlock(domain);
	return unused ? 0 : sf_warn_error(FI_EBUSY, "a peer's transfer still uses the region");
}

static int bind_mr(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct sf_mr *mr = (struct sf_mr *)fid;
	struct sf_cntr *cntr = (struct sf_cntr *)other;

	if (!other)
		return sf_warn_error(FI_EINVAL, "the object to bind is NULL");
	/* Every endpoint of the domain can already use the region. */
	if (other->fclass == FI_CLASS_EP || other->fclass == FI_CLASS_SEP)
		return 0;
	if (other->fclass != FI_CLASS_CNTR || cntr->domain != mr->domain ||
	    flags != FI_REMOTE_WRITE || mr->write_cntr)
		return sf_warn_error(
			FI_EINVAL, "a region takes one counter of its domain, for FI_REMOTE_WRITE");
	sf_lock(mr->domain);
	mr->write_cntr = cntr;
	cntr->refcount++;
	sf_unlock(mr->domain);
	return 0;
}

static int mr_control(struct fid *fid, int command, void *arg)
{
	return command == FI_ENABLE ? 0 : -FI_ENOSYS;
}

static struct fi_ops fid_ops = SF_FID_OPS(close_mr, bind_mr, mr_control);

static int mr_reg(struct fid *fid, const void *buf, size_t len, uint64_t access, uint64_t offset,
		  uint64_t key, uint64_t flags, struct fid_mr **out, void *context)
{
	struct sf_domain *domain = (struct sf_domain *)fid;

	if (sf_domain_check_owner(domain))
		return -FI_EOPBADSTATE;
	if (flags & ~FI_RMA_EVENT)
		return sf_warn_error(FI_EBADFLAGS, "a region takes no flag but FI_RMA_EVENT");
	if (offset || len > UINTPTR_MAX - (uintptr_t)buf)
		return sf_warn_error(FI_EINVAL,
				     "the region has an offset, or passes the end of memory");

	struct sf_mr *mr = malloc(sizeof(*mr));

	if (!mr)
		return -FI_ENOMEM;
	*mr = (struct sf_mr){
		.fid = { { FI_CLASS_MR, context, &fid_ops }, NULL, key },
		.domain = domain,
		.memory = (char *)buf,
		.start = domain->virtual_addresses ? (uintptr_t)buf : 0,
		.len_bytes = len,
		.access = access,
	};
	sf_lock(domain);

	int error = sf_mr_map_insert(mr);

	sf_unlock(domain);
	if (error)
		free(mr);
	else
		*out = &mr->fid;
	return error;
}

static int mr_regv(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
		   uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **out,
		   void *context)
{
	if (count != 1)
		return sf_warn_error(FI_EINVAL, "a region has %zu vectors, and mr_iov_limit is 1",
				     count);
	return mr_reg(fid, iov->iov_base, iov->iov_len, access, offset, key, flags, out, context);
}

static int mr_regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
		      struct fid_mr **out)
{
	return mr_regv(fid, attr->mr_iov, attr->iov_count, attr->access, attr->offset,
		       attr->requested_key, flags, out, attr->context);
}

struct fi_ops_mr sf_mr_ops = {
	.size = sizeof(sf_mr_ops),
	.reg = mr_reg,
	.regv = mr_regv,
	.regattr = mr_regattr,
};
