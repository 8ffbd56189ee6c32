/*
 * The verbs provider's fork handlers, and the process-wide locks that they take.
 *
 * The provider is loaded late. If it used pthread_atfork(), the program's own handlers would run
 * while ours hold every lock, and in a child they would run before ours. Instead, the preload
 * registers three handlers before any others, and those call all of the provider's.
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

/* Take @lock. The caller must hold neither @lock, a later one, nor a device's lock. */
void sn_process_lock(enum sn_process_lock lock);

/* Release @lock, which the calling thread holds. */
void sn_process_unlock(enum sn_process_lock lock);

/* Take @lock, waiting at most until the CLOCK_REALTIME time @until. Returns false on a timeout. */
bool sn_process_lock_until(enum sn_process_lock lock, const struct timespec *until);

/*
 * Return whether the calling thread holds @lock, or is taking or releasing it. A signal handler may
 * call this.
 */
bool sn_process_lock_is_entered(enum sn_process_lock lock);

/*
 * Take the process-wide locks for a fork(), and return how many of the first ones were skipped.
 *
 * A signal handler may fork while its thread holds a lock. Waiting for that lock, or for one that
 * comes before it, could deadlock, so those are skipped. With @holds_device_lock, all are.
 */
unsigned int sn_process_locks_before_fork(bool holds_device_lock);

/*
 * Release the locks that sn_process_locks_before_fork() took. @skipped is its result. With
 * @is_child the skipped locks are reset too, because the threads that held them may not exist
 * there.
 */
void sn_process_locks_after_fork(unsigned int skipped, bool is_child);

/*
 * The leaf locks may be taken with any other lock held, and no lock is taken while one is held.
 * fork() does not wait for them. A child finds them free, and what they guard may be half updated.
 */
enum sn_leaf_lock {
	SN_LEAF_INTERFACES,
	SN_LEAF_RULES,
	SN_LEAF_LOCKS
};

/* Take @lock. The calling thread cannot be cancelled until sn_leaf_unlock(). */
void sn_leaf_lock(enum sn_leaf_lock lock);

/* Release @lock, which the calling thread holds, and restore errno. */
void sn_leaf_unlock(enum sn_leaf_lock lock);

/* The arguments of pthread_atfork(). Any of the three functions may be NULL. */
struct sn_fork_handlers {
	void (*before)(void);
	void (*in_parent)(void);
	void (*in_child)(void);
	struct sn_fork_handlers *earlier, *later; /* sn_at_fork() sets these. */
};

/*
 * Register @handlers, which must stay valid. This takes no lock, so only a constructor may call it.
 */
void sn_at_fork(struct sn_fork_handlers *handlers);

/* Call every @before handler, from the last that was registered to the first. */
void sn_run_before_fork(void);

/* Call every @in_parent handler, from the first that was registered to the last. */
void sn_run_in_parent(void);

/*
 * Make the calling process the owner of softnic's state (os/owner.h), and then call every @in_child
 * handler, from the first that was registered to the last.
 */
void sn_run_in_child(void);

#endif
