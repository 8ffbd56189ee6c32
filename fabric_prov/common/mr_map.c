/* A domain's memory regions, in a tree that is ordered by key. */
#include "fabric_prov/common/mr_map.h"

#include <search.h>

static int compare_keys(const void *left, const void *right)
{
	const struct fid_mr *a = left, *b = right;

	return (a->key > b->key) - (a->key < b->key);
}

int sf_mr_map_insert(struct sf_mr *mr)
{
	struct sf_domain *domain = mr->domain;
	bool is_remote = mr->access & (FI_REMOTE_READ | FI_REMOTE_WRITE);

	/* Programs often request the same key for every local region, since no peer will use it. */
	if (domain->provider_keys || (!is_remote && tfind(mr, &domain->regions, compare_keys)))
		mr->fid.key = (uint64_t)sf_random() << 31 ^ sf_random();

	struct sf_mr **slot = tsearch(mr, &domain->regions, compare_keys);

	if (!slot)
		return -FI_ENOMEM;
	if (*slot != mr)
		return sf_warn_error(FI_ENOKEY, "key 0x%" PRIx64 " is in use", mr->fid.key);
	mr->fid.mem_desc = (void *)(uintptr_t)(mr->fid.key + 1);
	domain->refcount++;
	return 0;
}

void sf_mr_map_remove(struct sf_mr *mr)
{
	tdelete(mr, &mr->domain->regions, compare_keys);
	mr->domain->refcount--;
}

static struct sf_mr *find_region(struct sf_domain *domain, uint64_t key)
{
	struct sf_mr **found =
		tfind(&(struct fid_mr){ .key = key }, &domain->regions, compare_keys);

	return found ? *found : NULL;
}

struct sf_mr *sf_mr_of_descriptor(struct sf_domain *domain, const void *desc)
{
	return desc ? find_region(domain, (uintptr_t)desc - 1) : NULL;
}

enum sf_err sf_mr_resolve(struct sf_domain *domain, const struct sf_segment *segment,
			  uint64_t access, struct sf_mr **out, struct iovec *iov)
{
	struct sf_mr *mr = find_region(domain, segment->key);

	if (!mr)
		return SF_BAD_KEY;

	uint64_t offset = segment->addr - mr->start;

	if (access & ~mr->access)
		return SF_BAD_ACCESS;
	if (offset > mr->len_bytes || segment->len > mr->len_bytes - offset)
		return SF_BAD_RANGE;
	*iov = (struct iovec){ mr->memory + offset, segment->len };
	*out = mr;
	return SF_OK;
}
