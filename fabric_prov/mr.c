/* Memory regions. */
#include <search.h>

#include "fabric_prov/domain.h"

#define DRAIN_MS 2000

static int by_key(const void *left, const void *right)
{
	const struct fid_mr *a = left, *b = right;

	return (a->key > b->key) - (a->key < b->key);
}

enum sf_fault sf_mr_resolve(struct sf_domain *domain, const struct sf_segment *segment,
			    uint64_t access, struct sf_mr **out, struct iovec *iov)
{
	struct sf_mr **found =
		tfind(&(struct fid_mr){ .key = segment->key }, &domain->regions, by_key);

	if (!found)
		return SF_BAD_KEY;

	struct sf_mr *mr = *found;
	uint64_t offset = segment->addr - mr->start;

	if (access & ~mr->access)
		return SF_BAD_ACCESS;
	if (offset > mr->len_bytes || segment->len > mr->len_bytes - offset)
		return SF_BAD_RANGE;
	*iov = (struct iovec){ mr->memory + offset, segment->len };
	*out = mr;
	return SF_OK;
}

static bool is_unused(void *mr)
{
	return !((struct sf_mr *)mr)->users;
}

/* A reader may have its completion, and have said so, before its last packet gets here. */
static int close_mr(struct fid *fid)
{
	struct sf_mr *mr = (struct sf_mr *)fid;
	struct sf_domain *domain = mr->domain;

	sf_lock(domain);

	bool unused = sf_progress_until(domain, is_unused, mr, DRAIN_MS);

	if (unused) {
		tdelete(mr, &domain->regions, by_key);
		if (mr->write_cntr)
			mr->write_cntr->users--;
		domain->users--;
		free(mr);
	}
	sf_unlock(domain);
	return unused ? 0 : sf_refuse(FI_EBUSY, "a peer's transfer still uses the region");
}

static int bind_mr(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct sf_mr *mr = (struct sf_mr *)fid;
	struct sf_cntr *cntr = (struct sf_cntr *)other;

	/* A region serves every endpoint of its domain anyway. */
	if (other->fclass == FI_CLASS_EP || other->fclass == FI_CLASS_SEP)
		return 0;
	if (other->fclass != FI_CLASS_CNTR || cntr->domain != mr->domain ||
	    flags != FI_REMOTE_WRITE || mr->write_cntr)
		return sf_refuse(FI_EINVAL,
				 "a region takes one counter of its domain, for FI_REMOTE_WRITE");
	sf_lock(mr->domain);
	mr->write_cntr = cntr;
	cntr->users++;
	sf_unlock(mr->domain);
	return 0;
}

static int control(struct fid *fid, int command, void *arg)
{
	return command == FI_ENABLE ? 0 : -FI_ENOSYS;
}

static struct fi_ops fid_ops = SF_FID_OPS(close_mr, bind_mr, control);

static int enter(struct sf_mr *mr)
{
	struct sf_domain *domain = mr->domain;
	bool is_remote = mr->access & (FI_REMOTE_READ | FI_REMOTE_WRITE);

	/* Programs give every local region the same key, which nobody will use. */
	if (domain->own_keys || (!is_remote && tfind(mr, &domain->regions, by_key)))
		mr->fid.key = (uint64_t)sf_random() << 31 ^ sf_random();

	struct sf_mr **slot = tsearch(mr, &domain->regions, by_key);

	if (!slot)
		return -FI_ENOMEM;
	if (*slot != mr)
		return sf_refuse(FI_ENOKEY, "key 0x%" PRIx64 " is in use", mr->fid.key);
	domain->users++;
	return 0;
}

static int register_one(struct fid *fid, const void *buf, size_t len, uint64_t access,
			uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **out,
			void *context)
{
	struct sf_domain *domain = (struct sf_domain *)fid;

	if (flags & ~FI_RMA_EVENT)
		return sf_refuse(FI_EBADFLAGS, "a region takes no flag but FI_RMA_EVENT");
	if (offset || len > UINTPTR_MAX - (uintptr_t)buf)
		return sf_refuse(FI_EINVAL,
				 "the region has an offset, or passes the end of memory");

	struct sf_mr *mr = malloc(sizeof(*mr));

	if (!mr)
		return -FI_ENOMEM;
	*mr = (struct sf_mr){
		.fid = { { FI_CLASS_MR, context, &fid_ops }, mr, key },
		.domain = domain,
		.memory = (char *)buf,
		.start = domain->virtual_addresses ? (uintptr_t)buf : 0,
		.len_bytes = len,
		.access = access,
	};
	sf_lock(domain);

	int error = enter(mr);

	sf_unlock(domain);
	if (error)
		free(mr);
	else
		*out = &mr->fid;
	return error;
}

static int register_vector(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
			   uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **out,
			   void *context)
{
	if (count != 1)
		return sf_refuse(FI_EINVAL, "a region has %zu vectors, and mr_iov_limit is 1",
				 count);
	return register_one(fid, iov->iov_base, iov->iov_len, access, offset, key, flags, out,
			    context);
}

static int register_attr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
			 struct fid_mr **out)
{
	return register_vector(fid, attr->mr_iov, attr->iov_count, attr->access, attr->offset,
			       attr->requested_key, flags, out, attr->context);
}

struct fi_ops_mr sf_mr_ops = {
	.size = sizeof(sf_mr_ops),
	.reg = register_one,
	.regv = register_vector,
	.regattr = register_attr,
};
