/* What fork() does to the process's devices. In a child they are marked as inherited. */
#ifndef SOFTNIC_DEVICE_FORK_H
#define SOFTNIC_DEVICE_FORK_H

#include "softnic/device/device.h"

/* Whether the calling thread holds the lock of any device, as it may in a signal handler. */
bool sn_caller_holds_device_lock(void);

/* ibv_poll_cq() on an inherited @device, without the lock: explain, and return -EIO. */
int sn_fork_refuse_poll(struct sn_device *device);

/*
 * Lock @lock, the mutex of one object of @device. In a forked child it may belong to a thread of
 * the parent, and is then taken from it.
 */
static inline void sn_fork_safe_lock(const struct sn_device *device, pthread_mutex_t *lock)
{
	if (device->inherited)
		pthread_mutex_init(lock, NULL);
	pthread_mutex_lock(lock);
}

#endif
