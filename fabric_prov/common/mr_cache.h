/* Verbs MRs for the program's buffers during an RDMA read, and each domain's cache of them. */
#ifndef FABRIC_PROV_COMMON_MR_CACHE_H
#define FABRIC_PROV_COMMON_MR_CACHE_H

#include "fabric_prov/common/device.h"

#define SF_MR_CACHE_ENTRIES 64

struct sf_domain;

/* An MR with on-demand paging that stays registered between transfers. */
struct sf_mr_cache_entry {
	struct ibv_mr *mr; /* NULL marks a free entry. */
	int access;
	unsigned refcount;
	uint64_t last_use;
};

/*
 * Return an MR with the IBV_ACCESS_* flags @access that covers at least the @len bytes at @addr.
 * The MR comes from the cache if possible, and is otherwise registered for this use alone.
 *
 * The caller holds the domain's lock, and releases the MR with sf_mr_cache_put(). Returns NULL if
 * the registration fails.
 */
struct ibv_mr *sf_mr_cache_get(struct sf_domain *domain, void *addr, size_t len, int access);

/*
 * Release @mr, which sf_mr_cache_get() returned. An MR that is not in the cache is deregistered.
 * The caller holds the domain's lock.
 */
void sf_mr_cache_put(struct sf_domain *domain, struct ibv_mr *mr);

/* Deregister every cached MR of @domain. No transfer or thread may still use the domain. */
void sf_mr_cache_close(struct sf_domain *domain);

#endif
