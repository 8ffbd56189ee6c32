/*
 * Verbs MRs for the program's buffers during an RDMA read. Registering takes longer than copying
 * all but the largest buffers, so an MR is kept for later transfers wherever that is safe. The
 * caller of each function holds the domain's lock.
 */
#ifndef FABRIC_PROV_COMMON_MR_CACHE_H
#define FABRIC_PROV_COMMON_MR_CACHE_H

#include "fabric_prov/common/mr_map.h"

/* A verbs MR, which is deregistered with its last reference. */
struct sf_registration {
	struct ibv_mr *mr;
	int access;
	unsigned refcount;
	struct sf_list node;  /* The domain's pinned_regions or odp_cache holds one reference. */
	struct sf_mr *region; /* This region is what the MR covers, or it is NULL. */
};

/*
 * Return a reference to an MR with the IBV_ACCESS_* flags @access that covers at least @iov.
 *
 * The MR is that of @region, if that is not NULL, covers @iov and can stay registered. Otherwise
 * it comes from the cache of MRs with on-demand paging, if the user has turned that on. Otherwise,
 * if @may_pin is set, it is registered for this use alone. Returns NULL if none of these works.
 */
struct sf_registration *sf_mr_cache_get(struct sf_domain *domain, const struct iovec *iov,
					int access, struct sf_mr *region, bool may_pin);

/* Drop a reference to @registration. */
void sf_mr_cache_put(struct sf_registration *registration);

/* Stop keeping the MR of @region, if it has one. Transfers that use the MR can still finish. */
void sf_mr_cache_forget(struct sf_mr *region);

/*
 * Unpin the regions that no transfer uses, in @domain and in the process's other domains. Returns
 * whether there were any.
 */
bool sf_mr_cache_trim(struct sf_domain *domain);

/* Deregister every cached MR of @domain. No transfer or thread may still use the domain. */
void sf_mr_cache_close(struct sf_domain *domain);

#endif
