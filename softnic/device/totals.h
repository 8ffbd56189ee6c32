/* Joining a device to the totals of --summary and --require-rdma. */
#ifndef SOFTNIC_DEVICE_TOTALS_H
#define SOFTNIC_DEVICE_TOTALS_H

#include "softnic/device/device.h"

/*
 * Have the NIC of @device add to the totals of the process's command, if that keeps any, and count
 * the process once. A failure is explained, and the device works without. The caller holds
 * SN_LOCK_DEVICE_TABLE.
 */
void sn_device_join_totals(struct sn_device *device, struct sn_process_state *shared);

#endif
