/*
 * The provider's fork handlers, and the process-wide locks that they take. The provider is loaded
 * late, so pthread_atfork() would run the program's own handlers while ours hold every lock, and in
 * a child before ours. The preload registers three handlers before any other instead, and they call
 * all of the provider's.
 */
#ifndef SOFTNIC_OS_AT_FORK_H
#define SOFTNIC_OS_AT_FORK_H

#include <stdbool.h>
#include <time.h>

/* The process-wide locks, in the order in which they are taken. A device's own lock comes last. */
enum sn_process_lock {
	SN_LOCK_CM_CHANNELS,
	SN_LOCK_CONTEXTS,
	SN_LOCK_DEVICE_TABLE,
	SN_PROCESS_LOCKS
};

void sn_process_lock(enum sn_process_lock lock);
void sn_process_unlock(enum sn_process_lock lock);

/* Returns false if @lock is still another's at @until, which is a time of CLOCK_REALTIME. */
bool sn_process_lock_until(enum sn_process_lock lock, const struct timespec *until);

/* Whether the calling thread holds @lock, or is taking or releasing it. It is signal-safe. */
bool sn_process_lock_is_entered(enum sn_process_lock lock);

/*
 * Take the process-wide locks for a fork(), and return how many of the first ones were skipped.
 *
 * A signal handler may fork while its thread holds a lock. Waiting for that lock, or for one that
 * comes before it, could take for ever, so those are skipped. With @holds_device_lock, all are.
 */
unsigned int sn_process_locks_before_fork(bool holds_device_lock);

/* Release them again. In a child the skipped locks become free too, as their owners may be gone. */
void sn_process_locks_after_fork(unsigned int skipped, bool is_child);

/* Any of the three functions may be NULL. */
struct sn_fork_handlers {
	void (*before)(void);
	void (*in_parent)(void);
	void (*in_child)(void);
	struct sn_fork_handlers *earlier, *later; /* set by sn_at_fork() */
};

/*
 * Like pthread_atfork(), but only for constructors: @before functions run from the last that was
 * added to the first, and the others from the first to the last. @handlers must stay valid.
 */
void sn_at_fork(struct sn_fork_handlers *handlers);

/* Call every handler of one kind. In a child, the process first becomes the owner of our state. */
void sn_run_before_fork(void);
void sn_run_in_parent(void);
void sn_run_in_child(void);

#endif
