/*
 * Losing a running device to an outage, and getting it back. The struct sn_device outlives the
 * outage, with its lease, its links and its thread. Only its contexts, QPs and rdma_cm ids die.
 */
#ifndef SOFTNIC_DEVICE_LOSS_H
#define SOFTNIC_DEVICE_LOSS_H

#include "softnic/util/util.h"

struct sn_device;

/*
 * Give @device the state that the process's rules specify for now, and raise the events of each
 * change. The caller holds the device's lock, and is not handling a packet.
 */
SN_COLD void sn_device_follow_outage(struct sn_device *device);

#endif
