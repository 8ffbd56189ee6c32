/* The host's side of the NIC's multicast groups. */
#ifndef SOFTNIC_DEVICE_MCAST_H
#define SOFTNIC_DEVICE_MCAST_H

#include "softnic/core/nic.h"

/* For struct sn_nic_ops. */
int sn_engine_join_group(struct sn_nic *nic, const struct in6_addr *addr);
void sn_engine_leave_group(struct sn_nic *nic, int handle);

#endif
