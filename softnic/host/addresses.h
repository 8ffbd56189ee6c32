/* The host's addresses, as the port's GID table. */
#ifndef SOFTNIC_HOST_ADDRESSES_H
#define SOFTNIC_HOST_ADDRESSES_H

#include "softnic/core/gids.h"
#include "softnic/util/log.h"

/* @netdev is empty, "auto" or an interface. Returns true, or false with the cause. */
bool sn_addresses_load(struct sn_gid_table *table, const char *netdev, struct sn_why *why);

/* The same for every process in one network namespace, and never 0. In host order. */
uint64_t sn_node_guid(void);

#endif
