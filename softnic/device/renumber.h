/* Giving one of the device's descriptors another number, because the program wants the old one. */
#ifndef SOFTNIC_DEVICE_RENUMBER_H
#define SOFTNIC_DEVICE_RENUMBER_H

#include "softnic/device/device.h"

/*
 * Take the device's lock, at a moment when the background thread is not asleep on a descriptor or
 * looking for a daemon. The caller holds SN_LOCK_DEVICE_TABLE, from before the first call until
 * after the second.
 */
void sn_device_pause(struct sn_device *device);
void sn_device_resume(struct sn_device *device);

/* For the background thread, which holds the lock: wait until sn_device_resume(). */
void sn_progress_stay_paused(struct sn_device *device);

/* Update every holder of the number in the paused @device. */
void sn_device_renumber(struct sn_device *device, struct sn_fd_move *move);

#endif
