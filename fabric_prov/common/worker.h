/*
 * Threads for verbs that can block. On RoCE, ibv_create_ah() and the move to RTR wait up to 1 s for
 * ARP, and no other peer must wait with them. A thread exists only while it has a job.
 */
#ifndef FABRIC_PROV_COMMON_WORKER_H
#define FABRIC_PROV_COMMON_WORKER_H

#include "fabric_prov/common/domain.h"

struct sf_job {
	struct sf_list node;

	/* Make the blocking call, without the domain's lock. Returns 0 or an errno. */
	int (*call)(struct sf_job *job);

	/* Take the result of call, with the domain's lock held. It may free @job. */
	void (*completed)(struct sf_job *job, int error);
};

/*
 * Run @job in another thread. The caller holds the domain's lock. Returns 0, and job->completed
 * follows; or returns the errno of pthread_create().
 */
int sf_worker_submit(struct sf_domain *domain, struct sf_job *job);

/*
 * Wait until *@count, which jobs or their threads decrease, is 0. The caller holds the domain's
 * lock, and the function releases it while it waits.
 */
void sf_workers_await(struct sf_domain *domain, const unsigned *count);

#endif
