#include "fabric_prov/common/worker.h"

/* Each host that does not answer keeps one thread busy. */
#define MAX_WORKERS 64

static void *worker_thread(void *arg)
{
	struct sf_domain *domain = arg;

	pthread_setname_np(pthread_self(), "softnic-fi-path");
	sf_lock(domain);
	while (!sf_list_empty(&domain->jobs)) {
		struct sf_job *job = SF_CONTAINER_OF(domain->jobs.next, struct sf_job, node);

		sf_list_remove(&job->node);
		sf_unlock(domain);

		int error = job->call(job);

		sf_lock(domain);
		job->completed(job, error);
		sf_domain_notify_waiters(domain);
	}
	domain->worker_count--;
	sf_domain_notify_waiters(domain);
	sf_unlock(domain);
	return NULL;
}

int sf_worker_submit(struct sf_domain *domain, struct sf_job *job)
{
	pthread_t thread;
	int error = domain->worker_count < MAX_WORKERS
			    ? sf_start_thread(&thread, worker_thread, domain)
			    : EAGAIN;

	if (!error) {
		pthread_detach(thread);
		domain->worker_count++;
	}
	if (!domain->worker_count)
		return error;
	sf_list_append(&domain->jobs, &job->node);
	return 0;
}

void sf_workers_await(struct sf_domain *domain, const unsigned *count)
{
	domain->waiters++;
	while (*count)
		pthread_cond_wait(&domain->changed, &domain->lock);
	domain->waiters--;
}
