#include "softnic/core/gids.h"
#include "softnic/util/util.h"

#include <string.h>

unsigned int sn_port_full_pkey_index(const struct sn_port_config *port)
{
	for (unsigned int i = 0; i < SN_MAX_PKEYS; i++)
		if (sn_port_pkey(port, i) & SN_PKEY_FULL_MEMBER)
			return i;
	return 0;
}

int sn_port_find_pkey(const struct sn_port_config *port, uint16_t pkey)
{
	for (int i = 0; i < SN_MAX_PKEYS; i++)
		if (sn_pkeys_match(sn_port_pkey(port, i), pkey))
			return i;
	return -1;
}

/* The first address is in the table twice, so its first copy can stand for the link-local GID. */
struct sn_gid sn_gids_entry(const struct sn_gid_table *table, unsigned long index)
{
	enum sn_gid_layout layout = table->port.gid_layout;
	unsigned long slot = layout == SN_GIDS_CONNECTX ? index / 2 : index;

	if (index >= sn_gids_entry_count(table) || !sn_gids_is_used(table, slot))
		return (struct sn_gid){ 0 };

	struct sn_gid gid = table->gids[slot];

	if (layout == SN_GIDS_INFINIBAND)
		return (struct sn_gid){ .addr = sn_addr_is_ipv4(&gid.addr) ? sn_port_gid(&gid.addr)
									   : in6addr_any };
	if (layout == SN_GIDS_CONNECTX && !slot && sn_addr_is_ipv4(&gid.addr))
		gid.addr = sn_port_gid(&gid.addr);
	gid.is_roce_v1 = layout == SN_GIDS_CONNECTX && index % 2 == 0;
	return gid;
}

unsigned int sn_gids_entry_count(const struct sn_gid_table *table)
{
	unsigned int count = sn_max(table->count, 2);

	if (table->port.gid_layout == SN_GIDS_CONNECTX)
		return 2 * count;
	return sn_gids_are_ib(table) ? 1 : count;
}

unsigned int sn_gids_v2_index(const struct sn_gid_table *table, const struct sn_gid *gid)
{
	unsigned int slot = gid - table->gids;

	return table->port.gid_layout == SN_GIDS_CONNECTX ? 2 * sn_max(slot, 1) + 1 : slot;
}

const struct sn_gid *sn_gids_find(const struct sn_gid_table *table, const struct in6_addr *addr)
{
	for (const struct sn_gid *gid = table->gids; gid < table->gids + table->count; gid++)
		if (sn_addr_equal(&gid->addr, addr))
			return IN6_IS_ADDR_UNSPECIFIED(addr) ? NULL : gid;
	return NULL;
}

struct sn_gid sn_gids_listed_entry(const struct sn_gid_table *table, unsigned long index)
{
	struct sn_gid gid = sn_gids_entry(table, index);
	bool is_hidden = gid.ifindex == SN_LOOPBACK_IFINDEX &&
			 table->netdev_index > SN_LOOPBACK_IFINDEX && !table->lists_loopback;

	return is_hidden ? (struct sn_gid){ 0 } : gid;
}

unsigned int sn_gids_listed_count(const struct sn_gid_table *table)
{
	unsigned int count = sn_gids_entry_count(table);

	for (; count > 2; count--) {
		struct sn_gid last = sn_gids_listed_entry(table, count - 1);

		if (!IN6_IS_ADDR_UNSPECIFIED(&last.addr))
			break;
	}
	return count;
}

/* Return the entry of @table that has the address of @gid on the same interface, or NULL. */
static const struct sn_gid *find_same_gid(const struct sn_gid_table *table,
					  const struct sn_gid *gid)
{
	for (unsigned int i = 0; i < table->count; i++)
		if (sn_gids_is_used(table, i) && sn_addr_equal(&table->gids[i].addr, &gid->addr) &&
		    table->gids[i].ifindex == gid->ifindex)
			return &table->gids[i];
	return NULL;
}

/*
 * The first address of the device's own interface appears twice, because tutorials use -g 0 and
 * scripts that were written for Soft-RoCE use -g 1. An address that finds the table full is left
 * out.
 */
static void add_gid(struct sn_gid_table *table, const struct sn_gid *gid)
{
	unsigned int index = 2;

	if (!sn_gids_is_used(table, 0) && !strcmp(gid->ifname, table->ifname) &&
	    (sn_addr_is_ipv4(&gid->addr) || !table->starts_with_ipv4)) {
		table->starts_with_ipv4 = sn_addr_is_ipv4(&gid->addr);
		table->gids[0] = *gid;
		index = 1;
	}
	while (index > 1 && sn_gids_is_used(table, index))
		index++;
	if (index == SN_MAX_GIDS)
		return;
	table->gids[index] = *gid;
	table->count = sn_max(table->count, index + 1);
}

void sn_gids_update(struct sn_gid_table *table, const struct sn_gid_table *present)
{
	memcpy(table->ifname, present->ifname, sizeof(table->ifname));
	table->lacks_carrier = present->lacks_carrier;
	table->netdev_index = present->netdev_index;
	table->active_mtu_bytes = present->active_mtu_bytes;
	table->has_loopback_devices = present->has_loopback_devices;
	table->other_count = present->other_count;
	memcpy(table->other_addrs, present->other_addrs,
	       present->other_count * sizeof(*table->other_addrs));
	for (struct sn_gid *gid = table->gids; gid < table->gids + table->count; gid++) {
		const struct sn_gid *same = find_same_gid(present, gid);

		*gid = same ? *same : (struct sn_gid){ 0 };
	}
	while (table->count && !sn_gids_is_used(table, table->count - 1))
		table->count--;
	for (unsigned int i = 0; i < present->count; i++)
		if (!find_same_gid(table, &present->gids[i]))
			add_gid(table, &present->gids[i]);
}

struct in6_addr sn_gid_of_ip(const struct sn_gid_table *table, const struct in6_addr *ip)
{
	bool names_one_device = table->has_loopback_devices && !ip->s6_addr[13] && !ip->s6_addr[14];

	if (!sn_addr_is_ipv4(ip) || !sn_addr_is_loopback(ip) || names_one_device)
		return *ip;
	return sn_addr_from_ipv4((const uint8_t[]){ 127, 0, 0, 1 });
}

bool sn_gids_own(const struct sn_gid_table *table, const struct in6_addr *addr)
{
	if (sn_gids_find(table, addr))
		return true;

	struct in6_addr gid = sn_gid_of_ip(table, addr);

	return sn_gids_find(table, &gid);
}

bool sn_is_host_address(const struct sn_gid_table *table, const struct in6_addr *addr)
{
	if (sn_addr_is_loopback(addr) || sn_gids_find(table, addr))
		return true;
	for (unsigned int i = 0; i < table->other_count; i++)
		if (sn_addr_equal(&table->other_addrs[i], addr))
			return true;
	return false;
}

struct sn_route sn_route_back(const struct sn_gid_table *table, const struct sn_ip_udp_info *ip_udp)
{
	struct sn_route route = { .src = ip_udp->dst,
				  .dst = ip_udp->src,
				  .is_on_host = sn_is_host_address(table, &ip_udp->src) };

	if (!route.is_on_host || IN6_IS_ADDR_LINKLOCAL(&route.dst))
		route.ifindex = table->netdev_index;
	return route;
}
