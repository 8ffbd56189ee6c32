/*
 * The state of a fabric and of a domain.
 *
 * A domain has one lock, which guards the domain and all its objects, including endpoints and their
 * links. The entry points that libfabric calls take it, and so does the progress thread.
 */
#ifndef FABRIC_PROV_COMMON_DOMAIN_H
#define FABRIC_PROV_COMMON_DOMAIN_H

#include <rdma/fi_domain.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "fabric_prov/common/err.h"
#include "fabric_prov/common/mr_cache.h"
#include "fabric_prov/common/name.h"

struct sf_fabric {
	struct fid_fabric fid;
	atomic_uint refcount; /* It counts the open domains and event queues. */
};

struct sf_domain {
	struct fid_domain fid;
	struct sf_fabric *fabric;
	const struct sf_device *device;
	struct ibv_context *verbs;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	enum fi_av_type av_type;
	bool virtual_addresses; /* Peers name memory by address, not by offset. */
	bool provider_keys;	/* The provider chooses the keys of regions. */

	pthread_mutex_t lock;
	unsigned refcount;	  /* It counts the domain's open objects. */
	bool has_lost_device;	  /* The device has had a fatal error, or has been removed. */
	struct sf_list endpoints; /* Each of these has an open link. */
	struct sf_list ahs;	  /* All links share these address handles. */
	void *regions;		  /* This is the root of a tsearch() tree, ordered by key. */
	struct sf_mr_cache_entry mr_cache[SF_MR_CACHE_ENTRIES];
	uint64_t mr_cache_uses; /* It orders the cache's entries by their last use. */

	/* The rest is the state of the progress thread, and of the threads that wait for it. */
	pthread_t thread;
	pthread_cond_t changed; /* It is broadcast after progress if there are waiters. */
	int wake_fd, epoll_fd;
	atomic_uint waiters;
	atomic_bool polled;	/* The program has polled since the thread last checked. */
	atomic_bool timers_due; /* The program's next poll must run the timers. */
	atomic_bool stopping;
};

/* Take the domain's lock, which is not recursive. */
static inline void sf_lock(struct sf_domain *domain)
{
	pthread_mutex_lock(&domain->lock);
}

/* Release the domain's lock. */
static inline void sf_unlock(struct sf_domain *domain)
{
	pthread_mutex_unlock(&domain->lock);
}

/*
 * Wake the progress thread, so that it checks its timers and whether the program still polls. Needs
 * no lock.
 */
static inline void sf_domain_wake_thread(struct sf_domain *domain)
{
	eventfd_write(domain->wake_fd, 1);
}

/*
 * Wake the threads that block in a call on @domain, so that they test their conditions again. The
 * caller holds the domain's lock.
 */
static inline void sf_domain_notify_waiters(struct sf_domain *domain)
{
	if (atomic_load_explicit(&domain->waiters, memory_order_relaxed))
		pthread_cond_broadcast(&domain->changed);
}

#endif
