/* What fork() does to the process's engine. */
#ifndef SOFTNIC_DEVICE_FORK_H
#define SOFTNIC_DEVICE_FORK_H

#include "softnic/device/device.h"

/*
 * Register the fork handlers, once for the process. *@engine is the process's engine or NULL, and
 * changes under SN_LOCK_CURRENT_ENGINE. In a child, the engine is marked as inherited and *@engine
 * is NULL.
 */
void sn_fork_install(struct sn_engine *_Atomic *engine);

/* Whether the calling thread holds the lock of that engine, as it may in a signal handler. */
bool sn_caller_holds_engine_lock(void);

/* That function reads the pointer without a lock. Call this between clearing it and free(). */
void sn_fork_wait_for_readers(void);

/* ibv_poll_cq() on an inherited @engine, without the lock: explain, and return -EIO. */
int sn_fork_refuse_poll(struct sn_engine *engine);

/*
 * Lock @lock, the mutex of one object of @engine. In a forked child it may belong to a thread of
 * the parent, and is then taken from it.
 */
static inline void sn_fork_safe_lock(const struct sn_engine *engine, pthread_mutex_t *lock)
{
	if (engine->inherited)
		pthread_mutex_init(lock, NULL);
	pthread_mutex_lock(lock);
}

#endif
