#include "softnic/os/at_fork.h"

#include <pthread.h>

#include "softnic/os/owner.h"

static struct sn_fork_handlers *first, *last;

static pthread_mutex_t locks[SN_PROCESS_LOCKS] = {
	[SN_LOCK_CM_CHANNELS] = PTHREAD_MUTEX_INITIALIZER,
	[SN_LOCK_CONTEXTS] = PTHREAD_MUTEX_INITIALIZER,
	[SN_LOCK_DEVICE_TABLE] = PTHREAD_MUTEX_INITIALIZER,
};

/* Raised before a lock is taken and lowered after its release, so a signal finds no gap. */
static __thread volatile unsigned char entries[SN_PROCESS_LOCKS]
	__attribute__((tls_model("initial-exec")));

void sn_process_lock(enum sn_process_lock lock)
{
	entries[lock]++;
	pthread_mutex_lock(&locks[lock]);
}

void sn_process_unlock(enum sn_process_lock lock)
{
	pthread_mutex_unlock(&locks[lock]);
	entries[lock]--;
}

bool sn_process_lock_until(enum sn_process_lock lock, const struct timespec *until)
{
	entries[lock]++;
	if (!pthread_mutex_timedlock(&locks[lock], until))
		return true;
	entries[lock]--;
	return false;
}

bool sn_process_lock_is_entered(enum sn_process_lock lock)
{
	return entries[lock];
}

unsigned int sn_process_locks_before_fork(bool holds_device_lock)
{
	unsigned int skipped = SN_PROCESS_LOCKS;

	while (!holds_device_lock && skipped && !entries[skipped - 1])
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

void sn_at_fork(struct sn_fork_handlers *handlers)
{
	handlers->earlier = last;
	*(last ? &last->later : &first) = handlers;
	last = handlers;
}

void sn_run_before_fork(void)
{
	for (const struct sn_fork_handlers *each = last; each; each = each->earlier)
		if (each->before)
			each->before();
}

void sn_run_in_parent(void)
{
	for (const struct sn_fork_handlers *each = first; each; each = each->later)
		if (each->in_parent)
			each->in_parent();
}

void sn_run_in_child(void)
{
	sn_become_owner();
	for (const struct sn_fork_handlers *each = first; each; each = each->later)
		if (each->in_child)
			each->in_child();
}
