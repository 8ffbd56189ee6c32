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
#include "fabric_prov/common/name.h"

struct sf_fabric {
	struct fid_fabric fid;
	struct sf_list node;  /* It is in the list of open fabrics. */
	atomic_uint refcount; /* It counts the open domains, event queues and passive endpoints. */
	bool is_inherited;    /* This is a forked child, and the fabric is its parent's. */
	char name[SF_NETWORK_NAME_BYTES];
};

struct sf_domain {
	struct fid_domain fid;
	struct sf_list node; /* It is in the list of open domains. */
	struct sf_fabric *fabric;
	struct sf_device *device;
	struct ibv_context *verbs;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	enum fi_av_type av_type;
	uint32_t addr_format, tclass;
	bool virtual_addresses;	  /* Peers name memory by address, not by offset. */
	bool provider_keys;	  /* The provider chooses the keys of regions. */
	bool regions_stay_mapped; /* The program has agreed to FI_MR_ALLOCATED. */
	bool can_pin_buffers;	  /* A fork cannot take pinned pages away from this process. */
	bool is_inherited;	  /* This is a forked child, and the domain is its parent's. */

	pthread_mutex_t lock;
	unsigned refcount;    /* It counts the domain's open objects. */
	bool has_lost_device; /* The device has had a fatal error, or has been removed. */
	struct sf_eq *eq;     /* Endpoints without an event queue of their own use this one. */
	struct sf_list endpoints, links;
	uint32_t next_endpoint_id;
	void *regions; /* This is the root of a tsearch() tree, ordered by key. */
	struct sf_list pinned_regions, odp_cache; /* Both hold struct sf_registration. */
	struct sf_list jobs;			  /* These wait for a worker thread. */
	unsigned worker_count;

	/* The rest is the state of the progress thread, and of the threads that wait for it. */
	pthread_t thread;
	pthread_cond_t changed; /* It is broadcast after progress if there are waiters. */
	int wake_fd;
	int epoll_fd; /* It watches the sockets of the endpoints. */
	bool has_sockets;
	atomic_uint waiters;
	atomic_bool polled;	/* The program has polled since the thread last checked. */
	atomic_bool timers_due; /* The program's next poll must run the timers. */
	atomic_bool stopping;
};

/* Return 0, or -FI_EOPBADSTATE in a forked child of the domain's process. Needs no lock. */
static inline int sf_domain_check_owner(const struct sf_domain *domain)
{
	return domain->is_inherited
		       ? sf_warn_error(FI_EOPBADSTATE,
				       "the domain belongs to the parent of this process")
		       : 0;
}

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
