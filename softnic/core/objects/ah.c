#include "softnic/core/objects/ah.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static bool check_ah_attr(const struct sn_gid_table *table, const struct ibv_ah_attr *attr,
			  struct sn_why *why)
{
	if (attr->port_num != 1)
		return sn_because(why, "ah_attr.port_num is %u; the only port is 1",
				  attr->port_num);
	if (!attr->is_global)
		return sn_because(
			why, "ah_attr.is_global is 0, but the device has no LIDs: set it to 1, "
			     "with grh.dgid and grh.sgid_index (give the ping-pongs -g 0, "
			     "and perftest -x 0)");
	if (!sn_gids_is_used(table, attr->grh.sgid_index) &&
	    attr->grh.sgid_index < sn_max(table->count, 2))
		return sn_because(why,
				  "ah_attr.grh.sgid_index is %u, and that GID is zero, because %s "
				  "lacks the address",
				  attr->grh.sgid_index, table->ifname);
	if (attr->grh.sgid_index >= table->count)
		return sn_because(why, "ah_attr.grh.sgid_index is %u; the port has GIDs 0 to %u",
				  attr->grh.sgid_index, (sn_gids_listed_count(table) ?: 2) - 1);
	return true;
}

static bool check_route_addresses(const struct sn_route *route, struct sn_why *why)
{
	if (sn_addr_is_unspecified(&route->dst))
		return sn_because(why, "ah_attr.grh.dgid is zero; it must be the peer's GID");
	if (sn_addr_is_ipv4(&route->src) != sn_addr_is_ipv4(&route->dst))
		return sn_because(why,
				  "the source GID, %s, and dgid, %s, are of different IP versions; "
				  "choose another sgid_index",
				  sn_addr_text(&route->src).text, sn_addr_text(&route->dst).text);
	return true;
}

/* Without --netdev, or from a loopback address, multicast packets stay on this host. */
static bool route_to_mcast_group(const struct sn_gid_table *table, struct sn_route *route,
				 struct sn_why *why)
{
	if (table->netdev_index && !sn_addr_is_loopback(&route->src))
		return true;
	route->ifindex = SN_LOOPBACK_IFINDEX;
	if (!sn_addr_is_ipv4(&route->dst))
		return sn_because(why,
				  "%s is an IPv6 group, which Linux does not carry over loopback; "
				  "use an IPv4 group, or softnic run --netdev INTERFACE and a GID "
				  "of that interface",
				  sn_addr_text(&route->dst).text);
	return true;
}

static bool check_reachable(const struct sn_gid_table *table, const struct sn_route *route,
			    struct sn_why *why)
{
	if (route->is_on_host)
		return true;
	if (!table->netdev_index)
		return sn_because(why,
				  "%s is not an address of this host; to reach other hosts, give "
				  "softnic run --netdev INTERFACE, or --netdev auto",
				  sn_addr_text(&route->dst).text);
	if (sn_addr_is_loopback(&route->src))
		return sn_because(why,
				  "%s is on another host, which the source GID, %s, cannot reach; "
				  "choose another sgid_index",
				  sn_addr_text(&route->dst).text, sn_addr_text(&route->src).text);
	return true;
}

int sn_route_resolve(struct sn_route *route, const struct sn_gid_table *table,
		     const struct ibv_ah_attr *attr, struct sn_why *why)
{
	if (!check_ah_attr(table, attr, why))
		return EINVAL;

	const struct sn_gid *source = &table->gids[attr->grh.sgid_index];

	*route = (struct sn_route){ .src = source->addr, .tos = attr->grh.traffic_class };
	memcpy(&route->dst, attr->grh.dgid.raw, sizeof(route->dst));
	route->is_on_host = sn_is_host_address(table, &route->dst);
	if (!route->is_on_host)
		route->ifindex = table->netdev_index;
	else if (IN6_IS_ADDR_LINKLOCAL(&route->dst) || IN6_IS_ADDR_LINKLOCAL(&route->src))
		route->ifindex = source->ifindex;

	if (!check_route_addresses(route, why))
		return EINVAL;
	if (sn_addr_is_multicast(&route->dst))
		return route_to_mcast_group(table, route, why) ? 0 : ENETUNREACH;
	return check_reachable(table, route, why) ? 0 : ENETUNREACH;
}

static struct sn_shared_ah *find_shared(const struct sn_pd *pd, const struct in6_addr *addr)
{
	struct sn_addr_entry *entry = sn_addr_map_get(&pd->nic->shared_ahs, addr, (uintptr_t)pd);

	return entry ? sn_container_of(entry, struct sn_shared_ah, entry) : NULL;
}

uint16_t sn_ah_number(const struct sn_pd *pd, const struct in6_addr *addr)
{
	const struct sn_shared_ah *shared = find_shared(pd, addr);

	return shared ? shared->ahn : SN_UNKNOWN_AHN;
}

/* Create a shared AH. A number is free, as the AH has been counted. Returns NULL without memory. */
static struct sn_shared_ah *add_shared(struct sn_pd *pd, const struct in6_addr *addr)
{
	struct sn_nic *nic = pd->nic;
	struct sn_shared_ah *shared = malloc(sizeof(*shared));

	if (!shared)
		return NULL;
	*shared = (struct sn_shared_ah){ .entry = { .addr = *addr, .number = (uintptr_t)pd } };
	do
		shared->ahn = nic->next_ahn++ % nic->profile->max_ah;
	while (sn_map_get(&nic->ah_numbers, shared->ahn));
	if (!sn_map_put(&nic->ah_numbers, shared->ahn, shared) &&
	    !sn_addr_map_put(&nic->shared_ahs, &shared->entry))
		return shared;
	sn_map_remove(&nic->ah_numbers, shared->ahn);
	free(shared);
	return NULL;
}

static int count_ah(struct sn_ah *ah, struct sn_pd *pd)
{
	struct sn_nic *nic = pd->nic;

	ah->shared = find_shared(pd, &ah->route.dst);
	if (ah->shared)
		return 0;

	int err = sn_nic_count_object(nic, &nic->ah_count, nic->profile->max_ah, "AH");

	if (err || !nic->profile->shares_ahs)
		return err;
	ah->shared = add_shared(pd, &ah->route.dst);
	if (ah->shared)
		return 0;
	nic->ah_count--;
	return sn_refuse(nic, ENOMEM, "ibv_create_ah: out of memory");
}

int sn_ah_init(struct sn_ah *ah, struct sn_pd *pd, const struct ibv_ah_attr *attr)
{
	struct sn_nic *nic = pd->nic;
	struct sn_why why;

	if (nic->profile->port.gid_table_len == 1 && attr->grh.sgid_index)
		return sn_refuse(nic, EINVAL, "ibv_create_ah: sgid_index is %u; the only GID is 0",
				 attr->grh.sgid_index);

	int err = sn_route_resolve(&ah->route, nic->gids, attr, &why);

	if (err)
		return sn_refuse(nic, err, "ibv_create_ah: %s", why.text);
	if (!nic->profile->max_mcast_groups && sn_addr_is_multicast(&ah->route.dst))
		return sn_refuse(nic, EINVAL, "ibv_create_ah: the device has no multicast");
	err = count_ah(ah, pd);
	if (err)
		return err;
	if (ah->shared)
		ah->shared->user_count++;
	ah->pd = pd;
	pd->ah_count++;
	return 0;
}

void sn_ah_free(struct sn_ah *ah)
{
	struct sn_nic *nic = ah->pd->nic;

	ah->pd->ah_count--;
	if (ah->shared && --ah->shared->user_count)
		return;
	nic->ah_count--;
	if (!ah->shared)
		return;
	sn_map_remove(&nic->ah_numbers, ah->shared->ahn);
	sn_addr_map_remove(&nic->shared_ahs, &ah->shared->entry);
	free(ah->shared);
}
