/*
 * A device's side of `softnic status`. The background thread answers each connection with a
 * snapshot in a memfd, so it never waits for the reader.
 */
#ifndef SOFTNIC_DEVICE_STATUS_H
#define SOFTNIC_DEVICE_STATUS_H

#include "softnic/device/device.h"

/*
 * Open the socket at which `softnic status` finds @device, which must have its lease. On failure
 * @device->status_fd is -1, and the device works but is not listed.
 */
void sn_status_listen(struct sn_device *device);

/*
 * Accept the waiting connections, and send a snapshot of @device to each that comes from the
 * process's user or the daemon's. The caller holds the device's lock.
 */
void sn_status_send_snapshots(struct sn_device *device);

#endif
