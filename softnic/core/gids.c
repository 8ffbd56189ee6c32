#include "softnic/core/gids.h"

#include <string.h>

const struct sn_gid *sn_gids_find(const struct sn_gid_table *table, const struct in6_addr *addr)
{
	for (const struct sn_gid *gid = table->gids; gid < table->gids + table->count; gid++)
		if (sn_addr_equal(&gid->addr, addr))
			return gid;
	return NULL;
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

bool sn_gids_share_subnet(const struct sn_gid_table *table, const struct in6_addr *addr)
{
	size_t prefix_bytes = sn_addr_is_ipv4(addr) ? 15 : 8;

	for (const struct sn_gid *gid = table->gids; gid < table->gids + table->count; gid++)
		if (!memcmp(&gid->addr, addr, prefix_bytes))
			return !sn_is_host_address(table, addr);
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
