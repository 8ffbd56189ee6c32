/* A device's addresses, and the route from one of them to a peer. */
#ifndef SOFTNIC_CORE_GIDS_H
#define SOFTNIC_CORE_GIDS_H

#include <net/if.h>

#include "wire/ip.h"

enum {
	SN_MAX_GIDS = 64,
	SN_MAX_HOST_ADDRS = 1024,
	SN_LOOPBACK_IFINDEX = 1
};

struct sn_gid {
	struct in6_addr addr;
	unsigned int ifindex;
	char ifname[IF_NAMESIZE];
};

/*
 * As on hardware, an address keeps its index for as long as it exists, and one that goes leaves an
 * entry of zeros.
 */
struct sn_gid_table {
	struct sn_gid gids[SN_MAX_GIDS];
	unsigned int count; /* No entry from this index on is in use. */
	/* Indexes 0 and 1 have had an IPv4 address, and so are kept for the next one. */
	bool starts_with_ipv4;
	char ifname[IF_NAMESIZE]; /* the interface that --netdev names, or else loopback */
	bool lacks_carrier;	  /* the interface that --netdev names is down, unplugged or gone */
	/* The interface that leads to other hosts. Without --netdev its index is 0. */
	unsigned int netdev_index;
	uint32_t active_mtu_bytes;
	/* 127.0.0.1, 127.0.0.2 and so on are separate devices, as --devices makes them. */
	bool has_loopback_devices;
	/* The program sees the GIDs of loopback in spite of --netdev: see sn_gids_is_listed(). */
	bool lists_loopback;
	/* The addresses of this host that are not among the GIDs. */
	unsigned int other_count;
	struct in6_addr other_addrs[SN_MAX_HOST_ADDRS];
};

struct sn_route {
	struct in6_addr src;
	struct in6_addr dst;
	unsigned int ifindex; /* the interface to leave by, or 0 for any */
	uint8_t tos;
	/*
	 * The peer is a device of this host, which may be in this process or another. Packets to it
	 * cross no interface, and the host's shared memory tells about it.
	 */
	bool is_on_host;
};

/* Whether the entry @index of @table has an address. @index may be any number. */
static inline bool sn_gids_is_used(const struct sn_gid_table *table, unsigned long index)
{
	return index < table->count && !IN6_IS_ADDR_UNSPECIFIED(&table->gids[index].addr);
}

/*
 * Whether the program sees the entry @index of @table when it queries the port's GIDs. @index may
 * be any number.
 *
 * With --netdev, the first device has the addresses of loopback only for rdma_cm's sake. Hardware
 * has no such GIDs, and a program that chooses from the table may prefer them: brpc takes the last
 * GID, and Mooncake ranks 127.0.0.1 above a private address. Neither could then reach another host.
 */
bool sn_gids_is_listed(const struct sn_gid_table *table, unsigned long index);

/* Return the number of entries of @table up to and including the last one that is listed. */
unsigned int sn_gids_listed_count(const struct sn_gid_table *table);

/*
 * Make @table describe what @present does, which has the device's addresses as they are now and in
 * any order. The addresses that stay keep their indexes.
 */
void sn_gids_update(struct sn_gid_table *table, const struct sn_gid_table *present);

/* The entry of @table that has exactly @addr, or NULL. */
const struct sn_gid *sn_gids_find(const struct sn_gid_table *table, const struct in6_addr *addr);

/*
 * The GID that stands for the IP address @ip. All of 127/8 is this host, as the host's own name
 * often is, and 127.0.0.1 stands for it. But if there are several devices on loopback, each address
 * in 127.0.0/24 stands for itself, as every address outside 127/8 does.
 */
struct in6_addr sn_gid_of_ip(const struct sn_gid_table *table, const struct in6_addr *ip);

/* Whether the device of @table owns @addr, so that it takes the packets that are sent there. */
bool sn_gids_own(const struct sn_gid_table *table, const struct in6_addr *addr);

/* Whether @addr is an address of this host, whichever device owns it, if any does. */
bool sn_is_host_address(const struct sn_gid_table *table, const struct in6_addr *addr);

/* The route on which to answer the packet that arrived with @ip_udp. */
struct sn_route sn_route_back(const struct sn_gid_table *table,
			      const struct sn_ip_udp_info *ip_udp);

#endif
