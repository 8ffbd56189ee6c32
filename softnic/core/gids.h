/* A device's addresses, and the route from one of them to a peer. */
#ifndef SOFTNIC_CORE_GIDS_H
#define SOFTNIC_CORE_GIDS_H

#include <net/if.h>

#include "wire/encap.h"
#include "wire/packet.h"

enum {
	SN_MAX_GIDS = 64,
	SN_MAX_GID_INDEXES = 2 * SN_MAX_GIDS, /* ConnectX shows each GID at two indexes */
	SN_IB_GIDS = 8,
	SN_MAX_PKEYS = 16,
	SN_MAX_HOST_ADDRS = 1024,
	SN_LOOPBACK_IFINDEX = 1
};

/* How a port shows its addresses as GIDs. */
enum sn_gid_layout {
	SN_GIDS_PLAIN,	    /* each address as RoCEv2, and the first one twice */
	SN_GIDS_CONNECTX,   /* a link-local GID and then each address, as RoCEv1 and as v2 */
	SN_GIDS_INFINIBAND, /* one GID, which is made from the port's GUID */
};

/* What the profile and the options say about a port's addresses. Zeros describe the default. */
struct sn_port_config {
	enum sn_gid_layout gid_layout;
	bool is_grh_required;	      /* on InfiniBand */
	uint16_t pkeys[SN_MAX_PKEYS]; /* read them with sn_port_pkey() */
};

struct sn_gid {
	struct in6_addr addr;
	unsigned int ifindex;
	char ifname[IF_NAMESIZE];
	bool is_roce_v1; /* only sn_gids_entry() sets this */
};

/*
 * As on hardware, an address keeps its index for as long as it exists, and one that goes leaves an
 * entry of zeros. @gids holds the IP addresses, and sn_gids_entry() gives what a program sees.
 */
struct sn_gid_table {
	struct sn_port_config port;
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
	/*
	 * The program sees the GIDs of loopback in spite of --netdev: see sn_gids_listed_entry().
	 */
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
	bool is_dead_end; /* no InfiniBand port has the destination, so every packet is lost */
	uint8_t encap;	  /* SN_ENCAP_* */
	uint8_t ttl;	  /* 0 for SN_DEFAULT_TTL */
	uint16_t pkey;	  /* 0 for SN_DEFAULT_PKEY */
};

/* Return the P_Key of the packets on @route. */
static inline uint16_t sn_route_pkey(const struct sn_route *route)
{
	return route->pkey ?: SN_DEFAULT_PKEY;
}

/* Return the TTL of the packets on @route. */
static inline uint8_t sn_route_ttl(const struct sn_route *route)
{
	return route->ttl ?: SN_DEFAULT_TTL;
}

/* Return the entry @index of the P_Key table of @port, which is 0 if it is not in use. */
static inline uint16_t sn_port_pkey(const struct sn_port_config *port, unsigned long index)
{
	if (!index && !port->pkeys[0])
		return SN_DEFAULT_PKEY;
	return index < SN_MAX_PKEYS ? port->pkeys[index] : 0;
}

/* Return the index of the first full member in the P_Key table of @port, or else 0. */
unsigned int sn_port_full_pkey_index(const struct sn_port_config *port);

/* Return the first index in the P_Key table of @port that can talk to @pkey, or -1. */
int sn_port_find_pkey(const struct sn_port_config *port, uint16_t pkey);

/* Whether the port of @table is an InfiniBand port. */
static inline bool sn_gids_are_ib(const struct sn_gid_table *table)
{
	return table->port.gid_layout == SN_GIDS_INFINIBAND;
}

/* Return the LID of the port of @table, or 0 if it has none. */
static inline uint16_t sn_gids_lid(const struct sn_gid_table *table)
{
	return sn_gids_are_ib(table) ? sn_lid_of_addr(&table->gids[0].addr) : 0;
}

/* Return the GID that a program names by @index, which may be any number, or zeros if none. */
struct sn_gid sn_gids_entry(const struct sn_gid_table *table, unsigned long index);

/* Return how many GID indexes are in use, or are kept for an address that is missing. */
unsigned int sn_gids_entry_count(const struct sn_gid_table *table);

/* Return the index at which a program sees @gid, an entry of @table, as RoCEv2. */
unsigned int sn_gids_v2_index(const struct sn_gid_table *table, const struct sn_gid *gid);

/* Whether the entry @index of @table has an address. @index may be any number. */
static inline bool sn_gids_is_used(const struct sn_gid_table *table, unsigned long index)
{
	return index < table->count && !IN6_IS_ADDR_UNSPECIFIED(&table->gids[index].addr);
}

/*
 * Return what a program gets when it queries the GID @index: sn_gids_entry(), or zeros if that GID
 * is hidden.
 *
 * With --netdev, the first device has the addresses of loopback only for rdma_cm's sake. Hardware
 * has no such GIDs, and a program that chooses from the table may prefer them: brpc takes the last
 * GID, and Mooncake ranks 127.0.0.1 above a private address. Neither could then reach another host.
 */
struct sn_gid sn_gids_listed_entry(const struct sn_gid_table *table, unsigned long index);

/* Return sn_gids_entry_count() without the hidden and empty entries at the end, beyond index 1. */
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
