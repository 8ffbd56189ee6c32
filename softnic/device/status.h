/*
 * A process's side of `softnic status`. The background thread answers each connection with a
 * snapshot in a memfd, so it never waits for the reader.
 */
#ifndef SOFTNIC_DEVICE_STATUS_H
#define SOFTNIC_DEVICE_STATUS_H

#include "softnic/device/device.h"

/* Sets @device->status_fd. If that is -1 the process works all the same, unlisted. */
void sn_status_listen(struct sn_device *device);

/* With the lock held. */
void sn_status_answer(struct sn_device *device);

#endif
