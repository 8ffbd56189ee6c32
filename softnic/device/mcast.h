/* The host's side of the NIC's multicast groups. */
#ifndef SOFTNIC_DEVICE_MCAST_H
#define SOFTNIC_DEVICE_MCAST_H

#include "softnic/core/nic.h"

/* For struct sn_nic_ops. */
int sn_device_join_mcast(struct sn_nic *nic, const struct in6_addr *addr);
void sn_device_leave_mcast(struct sn_nic *nic, int handle);

#endif
