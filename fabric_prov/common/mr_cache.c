/*
 * The MR cache. It holds only MRs with on-demand paging, because they follow changes to the
 * mapping. A cached MR with pinned pages would still refer to the old pages after munmap().
 */
#include "fabric_prov/common/domain.h"

static bool entry_covers(const struct sf_mr_cache_entry *entry, const char *addr, size_t len,
			 int access)
{
	if (!entry->mr || entry->access != access)
		return false;

	size_t offset = (uintptr_t)addr - (uintptr_t)entry->mr->addr;

	return offset <= entry->mr->length && len <= entry->mr->length - offset;
}

static void clear_entry(struct sf_mr_cache_entry *entry)
{
	if (entry->mr)
		sf_warn_if(ibv_dereg_mr(entry->mr), "deregister a cached buffer");
	entry->mr = NULL;
}

/* Replace the MR of @entry with a new one. Returns false, with @entry free, on failure. */
static bool register_entry(struct sf_mr_cache_entry *entry, struct ibv_pd *pd, void *addr,
			   size_t len, int access)
{
	clear_entry(entry);
	entry->access = access;
	entry->mr = ibv_reg_mr(pd, addr, len, access | IBV_ACCESS_ON_DEMAND);
	if (!entry->mr)
		return false;

	/*
	 * Prefetching saves the first transfer a fault on each page. It does no harm if it fails.
	 */
	struct ibv_sge pages = { (uintptr_t)addr, MIN(len, INT32_MAX), entry->mr->lkey };

	ibv_advise_mr(pd,
		      access & IBV_ACCESS_LOCAL_WRITE ? IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE
						      : IBV_ADVISE_MR_ADVICE_PREFETCH,
		      IBV_ADVISE_MR_FLAG_FLUSH, &pages, 1);
	return true;
}

/*
 * Return an entry that covers the range, and evict the least recently used idle entry if none does.
 * Returns NULL if all entries are in use or the registration fails.
 */
static struct sf_mr_cache_entry *find_or_register(struct sf_domain *domain, void *addr, size_t len,
						  int access)
{
	struct sf_mr_cache_entry *oldest = NULL;

	for (size_t i = 0; i < SF_MR_CACHE_ENTRIES; i++) {
		struct sf_mr_cache_entry *entry = &domain->mr_cache[i];

		if (entry_covers(entry, addr, len, access))
			return entry;
		if (!entry->refcount && (!oldest || entry->last_use < oldest->last_use))
			oldest = entry;
	}
	return oldest && register_entry(oldest, domain->pd, addr, len, access) ? oldest : NULL;
}

struct ibv_mr *sf_mr_cache_get(struct sf_domain *domain, void *addr, size_t len, int access)
{
	bool uses_cache = sf_settings.mr_cache && domain->device->has_odp_read;
	struct sf_mr_cache_entry *entry =
		uses_cache ? find_or_register(domain, addr, len, access) : NULL;

	if (!entry)
		return ibv_reg_mr(domain->pd, addr, len, access);
	entry->refcount++;
	entry->last_use = ++domain->mr_cache_uses;
	return entry->mr;
}

void sf_mr_cache_put(struct sf_domain *domain, struct ibv_mr *mr)
{
	for (size_t i = 0; i < SF_MR_CACHE_ENTRIES; i++)
		if (domain->mr_cache[i].mr == mr) {
			domain->mr_cache[i].refcount--;
			return;
		}
	sf_warn_if(ibv_dereg_mr(mr), "deregister a buffer");
}

void sf_mr_cache_close(struct sf_domain *domain)
{
	for (size_t i = 0; i < SF_MR_CACHE_ENTRIES; i++)
		clear_entry(&domain->mr_cache[i]);
}
