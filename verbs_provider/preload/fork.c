/* Registering the provider's fork handlers before any of the program's. at_fork.h says why. */
#include "verbs_provider/preload/preload.h"

#include <pthread.h>
#include <stdlib.h>

/* Another thread may load the provider during a fork, and it must get both calls or neither. */
static __thread const struct sn_provider *forking __attribute__((tls_model("initial-exec")));

static void before_fork(void)
{
	forking = sn_provider_if_loaded();
	if (forking)
		forking->before_fork();
}

static void after_fork_in_parent(void)
{
	if (forking)
		forking->after_fork_in_parent();
}

static void after_fork_in_child(void)
{
	if (forking)
		forking->after_fork_in_child();
}

__attribute__((constructor)) static void register_fork_handlers(void)
{
	int saved_errno = errno;
	/*
	 * We allocate under our locks, so an allocator must take its own after them. It registers
	 * its handlers on first use, which therefore has to come first.
	 */
	void *volatile first_use = malloc(1);

	free(first_use);
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
	errno = saved_errno;
}
