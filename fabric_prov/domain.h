/*
 * A domain, and the objects that it holds beside endpoints. The domain's lock guards them all, and
 * its endpoints too. The functions that libfabric calls take it; the others expect it held.
 */
#ifndef FABRIC_PROV_DOMAIN_H
#define FABRIC_PROV_DOMAIN_H

#include <pthread.h>
#include <rdma/fi_domain.h>
#include <stdatomic.h>

#include "fabric_prov/fault.h"
#include "fabric_prov/name.h"

struct sf_fabric {
	struct fid_fabric fid;
	atomic_uint users;
};

#define SF_KEPT_PINS 64

/* A registration that outlives its transfers. */
struct sf_pin {
	struct ibv_mr *mr;
	int access;
	unsigned users;
	uint64_t last_use;
};

struct sf_domain {
	struct fid_domain fid;
	struct sf_fabric *fabric;
	const struct sf_device *device;
	struct ibv_context *verbs;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	enum fi_av_type av_type;
	bool virtual_addresses, own_keys;

	pthread_mutex_t lock;
	unsigned users;
	struct sf_list endpoints; /* those that have a link */
	struct sf_list handles;	  /* address handles, which the links share */
	void *regions;		  /* a tree for tsearch, by key */
	struct sf_pin pins[SF_KEPT_PINS];
	uint64_t pin_uses;

	pthread_t thread;
	pthread_cond_t changed; /* broadcast after progress, if there are sleepers */
	int wake_fd, epoll_fd;
	atomic_uint sleepers;
	atomic_bool polled, chores_due, stopping;
};

int sf_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out,
		   void *context);
int sf_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **out,
	       void *context);

static inline void sf_lock(struct sf_domain *domain)
{
	pthread_mutex_lock(&domain->lock);
}

static inline void sf_unlock(struct sf_domain *domain)
{
	pthread_mutex_unlock(&domain->lock);
}

/* Count an object in, and out unless it has users of its own. Both take the lock. */
void sf_domain_adopt(struct sf_domain *domain);
int sf_domain_release(struct sf_domain *domain, const unsigned *users, const char *what);

/* pin.c. The region covers the bytes, and perhaps more. NULL if the device refuses. */
struct ibv_mr *sf_pin(struct sf_domain *domain, void *addr, size_t len, int access);
void sf_unpin(struct sf_domain *domain, struct ibv_mr *mr);
void sf_pins_close(struct sf_domain *domain);

/* progress.c */
int sf_progress_start(struct sf_domain *domain);
void sf_progress_stop(struct sf_domain *domain);
int sf_progress_watch(struct sf_domain *domain, int fd);
/* On the program's behalf, which keeps the thread away for a while. */
void sf_progress(struct sf_domain *domain);
/* Makes the thread look again at its timers, and at whether the program polls. */
void sf_progress_wake(struct sf_domain *domain);
void sf_progress_notify(struct sf_domain *domain);
/* Makes progress until ready(arg), and says whether it came to that. A negative time is no limit.
 */
bool sf_progress_until(struct sf_domain *domain, bool (*ready)(void *), void *arg, int timeout_ms);

/* An address is an index, in both types. */
struct sf_av {
	struct fid_av fid;
	struct sf_domain *domain;
	unsigned users;
	int rx_ctx_bits;
	struct sf_name *names; /* a free slot has a qpn of 0 */
	size_t count, capacity, first_free;
	uint64_t generation; /* changes with the names */
};

int sf_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **out,
	       void *context);
/* NULL if the address is not in the vector. */
const struct sf_name *sf_av_name(const struct sf_av *av, fi_addr_t addr);
fi_addr_t sf_av_find(const struct sf_av *av, const struct sf_name *name);

struct sf_completion {
	struct fi_cq_tagged_entry entry; /* the other formats are its first bytes */
	fi_addr_t source;
	size_t lost_bytes;
	enum sf_fault fault;
};

/* A ring that grows, so that it never makes an operation wait. */
struct sf_cq {
	struct fid_cq fid;
	struct sf_domain *domain;
	unsigned users;
	size_t entry_bytes;
	struct sf_completion *ring;
	size_t head, count, capacity;
	enum fi_wait_obj wait_obj;
	int fd;
	bool fd_armed, signaled, overrun;

	/* No receive limits the entries of remote writes, so beyond a limit their writers wait. */
	size_t asked_size, remote_writes;
	struct sf_list held; /* the answers to those writers */
};

int sf_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **out,
	       void *context);
void sf_cq_add(struct sf_cq *cq, const struct sf_completion *completion);
/* In the protocol: sends the oldest answer that is held. */
void sf_target_release_one(struct sf_cq *cq);
int sf_trywait(struct fid_fabric *fabric, struct fid **fids, int count);

struct sf_cntr {
	struct fid_cntr fid;
	struct sf_domain *domain;
	unsigned users;
	uint64_t value, errors;
	uint64_t errors_known; /* to the program; any others end a wait at once */
	bool can_wait;
};

int sf_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **out,
		 void *context);
/* cntr may be NULL. */
void sf_cntr_count(struct sf_cntr *cntr, enum sf_fault fault);

/* Only the provider knows of a region. The device is told of the bytes of one transfer at a time.
 */
struct sf_mr {
	struct fid_mr fid;
	struct sf_domain *domain;
	unsigned users; /* peers' transfers that are under way */
	char *memory;
	uint64_t start, len_bytes, access;
	struct sf_cntr *write_cntr;
};

extern struct fi_ops_mr sf_mr_ops;

struct sf_segment {
	uint64_t addr, len, key;
};

/* Checks a peer's access, and finds its region and bytes. */
enum sf_fault sf_mr_resolve(struct sf_domain *domain, const struct sf_segment *segment,
			    uint64_t access, struct sf_mr **mr, struct iovec *iov);

#endif
