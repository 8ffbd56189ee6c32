/* What becomes of the open devices when the process exits or calls exec. */
#ifndef SOFTNIC_DEVICE_EXIT_H
#define SOFTNIC_DEVICE_EXIT_H

#include "softnic/device/device.h"

/*
 * Take over those held lines of @device, which is being closed, that wait for the process's exit.
 * The caller holds SN_LOCK_DEVICE_TABLE.
 */
void sn_exit_log_hold(struct sn_device *device);

/* Forget the parent's held lines in a forked child. */
void sn_exit_log_reset_in_child(void);

/*
 * Call sn_device_finish() on each open device, because the process is ending. This waits at most
 * 200 ms for each lock, and skips whatever it cannot lock.
 */
void sn_devices_on_exit(void);

/*
 * Call sn_device_flush() on each open device before an exec, which may yet fail. This waits at most
 * 200 ms for each lock, keeps errno, and is safe in a child of vfork().
 */
void sn_devices_before_exec(void);

/* Join the background threads, at the very end of the process. No verb may follow. */
void sn_devices_end_threads(void);

#endif
