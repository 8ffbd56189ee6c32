/* Giving a device's descriptor another number, because the program's dup2() wants the old one. */
#ifndef SOFTNIC_DEVICE_RENUMBER_H
#define SOFTNIC_DEVICE_RENUMBER_H

#include "softnic/device/device.h"

/*
 * Take the lock of @device, and wait until its background thread has paused, and so uses no
 * descriptor. The caller holds SN_LOCK_DEVICE_TABLE until after sn_device_resume(), and pauses
 * several devices in the order of their indexes.
 */
void sn_device_pause(struct sn_device *device);

/* Let the background thread of the paused @device go on, and release the device's lock. */
void sn_device_resume(struct sn_device *device);

/*
 * Wait until sn_device_resume(). Only the background thread calls this. It holds the device's lock,
 * which is released during the wait.
 */
void sn_progress_stay_paused(struct sn_device *device);

/*
 * Apply @move to every descriptor of the paused @device, except that of the host's shared memory.
 */
void sn_device_renumber(struct sn_device *device, struct sn_fd_move *move);

#endif
