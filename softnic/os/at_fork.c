#include "softnic/os/at_fork.h"

#include <pthread.h>

#include "softnic/os/libc_state.h"
#include "softnic/os/owner.h"

static struct sn_fork_handlers *first, *last;

static pthread_mutex_t locks[SN_PROCESS_LOCKS] = {
	[SN_LOCK_CM_CHANNELS] = PTHREAD_MUTEX_INITIALIZER,
	[SN_LOCK_CONTEXTS] = PTHREAD_MUTEX_INITIALIZER,
	[SN_LOCK_DEVICE_TABLE] = PTHREAD_MUTEX_INITIALIZER,
};

/*
 * A thread's count is raised before it takes the lock and lowered after it has released the lock,
 * so a signal handler never finds the lock held with a count of 0.
 */
static __thread volatile unsigned char enter_counts[SN_PROCESS_LOCKS]
	__attribute__((tls_model("initial-exec")));

void sn_process_lock(enum sn_process_lock lock)
{
	enter_counts[lock]++;
	pthread_mutex_lock(&locks[lock]);
}

void sn_process_unlock(enum sn_process_lock lock)
{
	pthread_mutex_unlock(&locks[lock]);
	enter_counts[lock]--;
}

bool sn_process_lock_until(enum sn_process_lock lock, const struct timespec *until)
{
	enter_counts[lock]++;
	if (!pthread_mutex_timedlock(&locks[lock], until))
		return true;
	enter_counts[lock]--;
	return false;
}

bool sn_process_lock_is_entered(enum sn_process_lock lock)
{
	return enter_counts[lock];
}

unsigned int sn_process_locks_before_fork(bool holds_device_lock)
{
	unsigned int skipped = SN_PROCESS_LOCKS;

	while (!holds_device_lock && skipped && !enter_counts[skipped - 1])
		skipped--;
	for (unsigned int lock = skipped; lock < SN_PROCESS_LOCKS; lock++)
		sn_process_lock(lock);
	return skipped;
}

void sn_process_locks_after_fork(unsigned int skipped, bool is_child)
{
	for (unsigned int lock = SN_PROCESS_LOCKS; lock-- > 0;) {
		if (lock >= skipped)
			sn_process_unlock(lock);
		else if (is_child)
			pthread_mutex_init(&locks[lock], NULL);
	}
}

static struct {
	pthread_mutex_t mutex;
	struct sn_call_guard guard;
} leaf_locks[SN_LEAF_LOCKS] = { [0 ... SN_LEAF_LOCKS - 1].mutex = PTHREAD_MUTEX_INITIALIZER };

void sn_leaf_lock(enum sn_leaf_lock lock)
{
	struct sn_call_guard guard = sn_call_guard_begin();

	pthread_mutex_lock(&leaf_locks[lock].mutex);
	leaf_locks[lock].guard = guard;
}

void sn_leaf_unlock(enum sn_leaf_lock lock)
{
	struct sn_call_guard guard = leaf_locks[lock].guard;

	pthread_mutex_unlock(&leaf_locks[lock].mutex);
	sn_call_guard_end(guard);
}

void sn_at_fork(struct sn_fork_handlers *handlers)
{
	handlers->earlier = last;
	*(last ? &last->later : &first) = handlers;
	last = handlers;
}

void sn_run_before_fork(void)
{
	for (const struct sn_fork_handlers *handlers = last; handlers; handlers = handlers->earlier)
		if (handlers->before)
			handlers->before();
}

void sn_run_in_parent(void)
{
	for (const struct sn_fork_handlers *handlers = first; handlers; handlers = handlers->later)
		if (handlers->in_parent)
			handlers->in_parent();
}

void sn_run_in_child(void)
{
	sn_become_owner();
	for (int lock = 0; lock < SN_LEAF_LOCKS; lock++)
		pthread_mutex_init(&leaf_locks[lock].mutex, NULL);
	for (const struct sn_fork_handlers *handlers = first; handlers; handlers = handlers->later)
		if (handlers->in_child)
			handlers->in_child();
}
