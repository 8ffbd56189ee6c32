/* Joining and leaving multicast groups on the host, for struct sn_nic_ops. */
#ifndef SOFTNIC_DEVICE_MCAST_H
#define SOFTNIC_DEVICE_MCAST_H

#include "softnic/core/nic.h"

/*
 * Make the packets of the multicast group @addr arrive at the device of @nic. The caller holds the
 * device's lock. Returns a handle for sn_device_leave_mcast(), or a negative errno, which is -EIO
 * for an inherited device.
 */
int sn_device_join_mcast(struct sn_nic *nic, const struct in6_addr *addr);

/*
 * End the membership @handle. The caller holds the device's lock, and has already removed the group
 * from the NIC's count. This does nothing for an inherited device.
 */
void sn_device_leave_mcast(struct sn_nic *nic, int handle);

#endif
