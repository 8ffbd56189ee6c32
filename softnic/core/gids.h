/* The port's addresses, and a way to a peer from one of them. */
#ifndef SOFTNIC_CORE_GIDS_H
#define SOFTNIC_CORE_GIDS_H

#include <net/if.h>

#include "wire/ip.h"

enum {
	SN_MAX_GIDS = 64,
	SN_LOOPBACK_IFINDEX = 1
};

struct sn_gid {
	struct in6_addr addr;
	unsigned int ifindex;
	char ifname[IF_NAMESIZE];
};

/* Fixed once the device is listed. */
struct sn_gid_table {
	struct sn_gid gids[SN_MAX_GIDS];
	unsigned int count;
	/* The interface that leads to other hosts. Without --netdev its index is 0. */
	unsigned int netdev_index;
	uint32_t active_mtu_bytes;
};

struct sn_route {
	struct in6_addr src;
	struct in6_addr dst;
	unsigned int ifindex; /* the interface to leave by, or 0 for any */
	uint8_t tos;
	bool is_on_host;
};

static inline bool sn_gids_include(const struct sn_gid_table *table, const struct in6_addr *addr)
{
	for (unsigned int i = 0; i < table->count; i++)
		if (sn_addr_equal(&table->gids[i].addr, addr))
			return true;
	return sn_addr_is_loopback(addr);
}

#endif
