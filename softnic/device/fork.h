/*
 * What fork() does to the open devices. The parent holds all their locks during the call. In the
 * child they are marked as inherited, and lose their links and their leases.
 */
#ifndef SOFTNIC_DEVICE_FORK_H
#define SOFTNIC_DEVICE_FORK_H

#include "softnic/device/device.h"

/*
 * Whether the calling thread holds the lock of any open device, as it may in a signal handler. This
 * may sleep for up to 100 ms for each device.
 */
bool sn_caller_holds_device_lock(void);

/*
 * Fail an ibv_poll_cq() on the inherited @device: explain, set errno, and return -EIO. The caller
 * must not hold the device's lock.
 */
int sn_fork_refuse_poll(struct sn_device *device);

/*
 * Lock @lock, the mutex of one object of @device. If the device is inherited, the mutex is reset
 * first, because a thread of the parent may have held it during the fork().
 */
static inline void sn_fork_safe_lock(const struct sn_device *device, pthread_mutex_t *lock)
{
	if (device->inherited)
		pthread_mutex_init(lock, NULL);
	pthread_mutex_lock(lock);
}

#endif
