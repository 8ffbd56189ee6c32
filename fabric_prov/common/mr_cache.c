/*
 * A pinned MR still refers to the old pages after munmap(). It is therefore kept only for a region
 * of a program that has promised, by FI_MR_ALLOCATED, to leave the pages in place. An MR with
 * on-demand paging follows changes to the mapping, and can be kept for any buffer.
 */
#include "fabric_prov/common/mr_cache.h"

#include "fabric_prov/common/open_objects.h"

#define ODP_CACHE_ENTRIES 64

static bool contains(const void *memory, size_t len, const struct iovec *iov)
{
	size_t offset = (uintptr_t)iov->iov_base - (uintptr_t)memory;

	return offset <= len && iov->iov_len <= len - offset;
}

static bool covers(const struct sf_registration *registration, const struct iovec *iov, int access)
{
	return !(access & ~registration->access) &&
	       contains(registration->mr->addr, registration->mr->length, iov);
}

/* Return a registration with one reference, or NULL. */
static struct sf_registration *register_memory(struct sf_domain *domain, void *addr, size_t len,
					       int access)
{
	struct sf_registration *registration = malloc(sizeof(*registration));

	if (!registration)
		return NULL;
	*registration = (struct sf_registration){ .mr = ibv_reg_mr(domain->pd, addr, len, access),
						  .access = access,
						  .refcount = 1 };
	if (registration->mr)
		return registration;
	sf_log(FI_LOG_INFO, "cannot register %zu byte%s, which will be copied: %s", len,
	       sf_plural_s(len), strerror(errno));
	free(registration);
	return NULL;
}

void sf_mr_cache_put(struct sf_registration *registration)
{
	if (--registration->refcount)
		return;
	sf_warn_if(ibv_dereg_mr(registration->mr), "deregister a buffer");
	free(registration);
}

static void evict(struct sf_registration *registration)
{
	if (registration->region)
		registration->region->registration = NULL;
	sf_list_remove(&registration->node);
	sf_mr_cache_put(registration);
}

/* The region is registered at its first large transfer, because many regions never have one. */
static struct sf_registration *pin_region(struct sf_mr *region, const struct iovec *iov,
					  int needed_access)
{
	struct sf_domain *domain = region->domain;
	int access =
		(region->access & (FI_RECV | FI_READ | FI_REMOTE_WRITE) ? IBV_ACCESS_LOCAL_WRITE
									: 0) |
		(region->access & (FI_SEND | FI_WRITE | FI_REMOTE_READ) ? IBV_ACCESS_REMOTE_READ
									: 0);

	if (needed_access & ~access || !contains(region->memory, region->len_bytes, iov))
		return NULL;
	if (region->registration || region->cannot_be_pinned)
		return region->registration;
	region->registration = register_memory(domain, region->memory, region->len_bytes, access);
	region->cannot_be_pinned = !region->registration;
	if (region->registration) {
		region->registration->region = region;
		sf_list_append(&domain->pinned_regions, &region->registration->node);
	}
	return region->registration;
}

/* Prefetching saves the first transfer a fault on each page, and finds a range that is not valid.
 */
static bool prefetch(struct sf_domain *domain, const struct sf_registration *registration)
{
	const struct ibv_mr *mr = registration->mr;
	struct ibv_sge pages = { (uintptr_t)mr->addr, MIN(mr->length, INT32_MAX), mr->lkey };
	int error = ibv_advise_mr(domain->pd,
				  registration->access & IBV_ACCESS_LOCAL_WRITE
					  ? IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE
					  : IBV_ADVISE_MR_ADVICE_PREFETCH,
				  IBV_ADVISE_MR_FLAG_FLUSH, &pages, 1);

	return error == EOPNOTSUPP || !sf_warn_if(error, "prefetch a buffer");
}

/* Return the cache's MR for @iov, which becomes its most recently used one. Returns NULL if not. */
static struct sf_registration *cache_on_demand(struct sf_domain *domain, const struct iovec *iov,
					       int access)
{
	struct sf_list *cache = &domain->odp_cache;
	size_t count = 0;

	sf_list_for_each(struct sf_registration, cached, cache, node) {
		count++;
		if (!covers(cached, iov, access))
			continue;
		sf_list_remove(&cached->node);
		sf_list_append(cache, &cached->node);
		return cached;
	}
	if (count == ODP_CACHE_ENTRIES)
		evict(SF_CONTAINER_OF(cache->next, struct sf_registration, node));

	struct sf_registration *added =
		register_memory(domain, iov->iov_base, iov->iov_len, access | IBV_ACCESS_ON_DEMAND);

	if (!added)
		return NULL;
	if (!prefetch(domain, added)) {
		sf_mr_cache_put(added);
		return NULL;
	}
	sf_list_append(cache, &added->node);
	return added;
}

struct sf_registration *sf_mr_cache_get(struct sf_domain *domain, const struct iovec *iov,
					int access, struct sf_mr *region, bool may_pin)
{
	struct sf_registration *kept = NULL;

	if (region && domain->regions_stay_mapped && domain->can_pin_buffers)
		kept = pin_region(region, iov, access);
	if (!kept && sf_settings.mr_cache && domain->device->has_odp_read)
		kept = cache_on_demand(domain, iov, access);
	if (kept) {
		kept->refcount++;
		return kept;
	}
	return may_pin && domain->can_pin_buffers
		       ? register_memory(domain, iov->iov_base, iov->iov_len, access)
		       : NULL;
}

void sf_mr_cache_forget(struct sf_mr *region)
{
	if (region->registration)
		evict(region->registration);
}

static bool unpin_idle_regions(struct sf_domain *domain)
{
	bool has_unpinned = false;

	sf_list_for_each(struct sf_registration, registration, &domain->pinned_regions, node)
		if (registration->refcount == 1) {
			/* Pinning it again would take the memory that the caller needs. */
			registration->region->cannot_be_pinned = true;
			evict(registration);
			has_unpinned = true;
		}
	return has_unpinned;
}

/* The limit on pinned memory is the process's, and MPI libraries open several domains. */
bool sf_mr_cache_trim(struct sf_domain *domain)
{
	bool has_unpinned = unpin_idle_regions(domain);

	return sf_visit_other_domains(domain, unpin_idle_regions) || has_unpinned;
}

void sf_mr_cache_close(struct sf_domain *domain)
{
	sf_list_for_each(struct sf_registration, registration, &domain->odp_cache, node)
		evict(registration);
}
