/* What the verbs do on a device that is lost. docs/faults.md has the list. */
#ifndef VERBS_PROVIDER_LOST_DEVICE_H
#define VERBS_PROVIDER_LOST_DEVICE_H

#include "verbs_provider/context.h"

/*
 * Raise the events of @loss on the context of @client, unless it has had them, and make its verbs
 * fail for good. The caller holds the device's lock.
 */
void sn_context_lose_device(struct sn_device_client *client, enum sn_loss loss);

/*
 * Return 0, or EIO with an explanation if @context has lost its device and @call would need the
 * kernel or the firmware. The caller holds the device's lock.
 */
int sn_context_refuse_if_lost(struct sn_context *context, enum sn_call call);

/*
 * Return 0 if @device may be opened. Otherwise return the errno of ibv_open_device(), and explain
 * it once in each outage. The caller holds the device's lock.
 */
int sn_device_refuse_open_if_lost(struct sn_device *device);

/*
 * Return the index by which RDMA netlink lists the device @index now, or 0 if the device is
 * removed, which is explained once in each outage. This needs no lock, and keeps errno.
 */
uint32_t sn_listed_netlink_index(unsigned int index);

#endif
