/* The host's side of the NIC's multicast groups. */
#ifndef SOFTNIC_ENGINE_GROUPS_H
#define SOFTNIC_ENGINE_GROUPS_H

#include "softnic/nic.h"

/* For struct sn_nic_ops. */
int sn_engine_join_group(struct sn_nic *nic, const struct in6_addr *addr);
void sn_engine_leave_group(struct sn_nic *nic, int handle);

#endif
