/* The address resolution that a hardware profile's driver does for each new path. */
#ifndef SOFTNIC_DEVICE_ARP_H
#define SOFTNIC_DEVICE_ARP_H

#include "softnic/device/device.h"

/*
 * Wait until the destination of @attr, which is for an AH if @is_for_ah and otherwise for a QP, has
 * answered ARP. The caller holds the lock of @device. It is released during the wait, so whatever
 * the caller has checked under it may have changed.
 *
 * Returns 0, or after an explanation the errno that the profile's driver gives. It returns 0 at
 * once if the profile resolves no addresses, if the destination is on this host, or if @attr is
 * wrong in a way that the verb itself will explain.
 */
int sn_device_resolve_path(struct sn_device *device, const struct ibv_ah_attr *attr,
			   bool is_for_ah);

#endif
