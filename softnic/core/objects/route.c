#include "softnic/core/objects/route.h"

#include <errno.h>
#include <string.h>

/* RoCEv1 has no IP header, so its packets must end at the first router. */
enum {
	ROCE_V1_TTL = 1
};

/* InfiniBand has seven path bits. With the eighth, the others are a place in the GID table. */
enum {
	PATH_BITS_NAME_SOURCE = 0x80
};

static bool check_port_and_grh(const struct sn_gid_table *table, const struct ibv_ah_attr *attr,
			       struct sn_why *why)
{
	if (attr->port_num != 1)
		return sn_because(why, "ah_attr.port_num is %u; the only port is 1",
				  attr->port_num);
	if (!attr->is_global && !sn_gids_are_ib(table))
		return sn_because(
			why, "ah_attr.is_global is 0, but the device has no LIDs: set it to 1, "
			     "with grh.dgid and grh.sgid_index (give the ping-pongs -g 0, "
			     "and perftest -x 0)");
	if (!attr->is_global && table->port.is_grh_required)
		return sn_because(why,
				  "ah_attr.is_global is 0, but the flags of ibv_query_port have "
				  "IBV_QPF_GRH_REQUIRED: set it to 1, with the peer's GID in "
				  "grh.dgid as well as its LID in dlid");
	return true;
}

static int check_sgid_index(const struct sn_gid_table *table, unsigned int index,
			    struct sn_why *why)
{
	unsigned int count = sn_gids_entry_count(table);
	struct sn_gid entry = sn_gids_entry(table, index);

	if (!IN6_IS_ADDR_UNSPECIFIED(&entry.addr))
		return 0;
	if (index < count)
		sn_why_set(why,
			   "ah_attr.grh.sgid_index is %u, and that GID is zero, because %s "
			   "lacks the address",
			   index, table->ifname);
	else
		sn_why_set(why, "ah_attr.grh.sgid_index is %u; the port has GIDs 0 to %u", index,
			   sn_gids_listed_count(table) - 1);
	if (table->port.gid_layout == SN_GIDS_PLAIN)
		return EINVAL;
	return index < (sn_gids_are_ib(table) ? SN_IB_GIDS : SN_MAX_GID_INDEXES) ? ENODATA : EINVAL;
}

static bool check_route_addresses(const struct sn_route *route, struct sn_why *why)
{
	if (sn_addr_is_unspecified(&route->dst))
		return sn_because(why, "ah_attr.grh.dgid is zero; it must be the peer's GID");
	if (sn_addr_is_ipv4(&route->src) != sn_addr_is_ipv4(&route->dst))
		return sn_because(
			why,
			"the source GID, %s, and dgid, %s, are of different IP versions; "
			"choose another sgid_index, or for rdma_cm another source address",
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
		return sn_because(
			why,
			"%s is on another host, which the source GID, %s, cannot reach; "
			"choose another sgid_index, or for rdma_cm another source address",
			sn_addr_text(&route->dst).text, sn_addr_text(&route->src).text);
	return true;
}

int sn_route_to_ip(struct sn_route *route, const struct sn_gid_table *table,
		   const struct sn_gid *source, const struct in6_addr *dst, struct sn_why *why)
{
	*route = (struct sn_route){ .src = source->addr,
				    .dst = *dst,
				    .is_on_host = sn_is_host_address(table, dst) };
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

static struct in6_addr dgid_of(const struct ibv_ah_attr *attr)
{
	struct in6_addr dgid;

	memcpy(&dgid, attr->grh.dgid.raw, sizeof(dgid));
	return dgid;
}

/* ConnectX's first two GIDs are link-local. Their packets travel between the IPv4 addresses. */
static int resolve_roce_route(struct sn_route *route, const struct sn_gid_table *table,
			      const struct ibv_ah_attr *attr, struct sn_why *why)
{
	struct sn_gid source = sn_gids_entry(table, attr->grh.sgid_index);
	struct in6_addr sgid = source.addr, dgid = dgid_of(attr), dst = dgid;
	bool is_from_port_gid = sn_addr_of_port_gid(&sgid, &source.addr);
	bool is_to_port_gid = sn_addr_of_port_gid(&dgid, &dst);

	if (table->port.gid_layout == SN_GIDS_CONNECTX && IN6_IS_ADDR_MULTICAST(&dgid) &&
	    sn_addr_is_ipv4(&source.addr)) {
		if (!is_from_port_gid && !source.is_roce_v1) {
			sn_why_set(why,
				   "RoCEv2 cannot send from the IPv4 GID %s to the IPv6 group %s; "
				   "use the link-local GID, which is sgid_index 1",
				   sn_addr_text(&sgid).text, sn_addr_text(&dgid).text);
			return EINVAL;
		}
		dst = sn_addr_of_mgid(&dgid);
	}
	if (is_from_port_gid != is_to_port_gid && !sn_addr_is_unspecified(&dgid) &&
	    !sn_addr_is_multicast(&dgid)) {
		sn_why_set(why,
			   "of the source GID, %s, and dgid, %s, only one is ConnectX's link-local "
			   "GID 0 or 1; under connectx5, use index 3 at both ends",
			   sn_addr_text(&sgid).text, sn_addr_text(&dgid).text);
		return EINVAL;
	}

	int err = sn_route_to_ip(route, table, &source, &dst, why);

	route->encap = (source.is_roce_v1 ? SN_ENCAP_ROCE_V1 : SN_ENCAP_ROCE_V2) |
		       (is_from_port_gid ? SN_ENCAP_PORT_GIDS : 0);
	route->ttl = source.is_roce_v1 ? ROCE_V1_TTL : 0;
	return err;
}

static bool check_dlid(const struct sn_gid_table *table, uint16_t dlid, struct in6_addr *dst,
		       struct sn_why *why)
{
	const struct in6_addr *own = &table->gids[0].addr;

	if (sn_addr_of_lid(dlid, own, dst) && !sn_addr_is_unspecified(dst))
		return true;
	return sn_because(why,
			  "ah_attr.dlid is %#x, which %s. InfiniBand switches by LID, so dlid must "
			  "be the lid that ibv_query_port gives the peer; this port's is %#x",
			  dlid, dlid == SN_SM_LID ? "is the subnet manager's" : "no port has",
			  sn_lid_of_addr(own));
}

/* Set *@dst to the address that @attr leads to. Returns false, with the cause in @why, if none. */
static bool find_ib_destination(const struct sn_gid_table *table, const struct ibv_ah_attr *attr,
				struct in6_addr *dst, struct sn_why *why)
{
	struct in6_addr dgid = dgid_of(attr);
	bool is_to_group = attr->is_global && IN6_IS_ADDR_MULTICAST(&dgid);

	if (is_to_group || sn_lid_is_multicast(attr->dlid)) {
		*dst = sn_addr_of_mgid(&dgid);
		return (is_to_group && sn_lid_is_multicast(attr->dlid)) ||
		       sn_because(why,
				  "ah_attr.dlid is %#x; multicast needs both a dlid from 0xc000 to "
				  "0xfffe and a GRH with the group's GID",
				  attr->dlid);
	}
	if (!check_dlid(table, attr->dlid, dst, why))
		return false;
	if (!attr->is_global)
		return true;
	if (!sn_addr_of_port_gid(&dgid, dst))
		return sn_because(why,
				  "ah_attr.is_global is 1, and grh.dgid is %s, which no port has; "
				  "it must be the peer's GID 0",
				  sn_addr_text(&dgid).text);
	return sn_lid_of_addr(dst) == attr->dlid ||
	       sn_because(why, "ah_attr.dlid is %#x, but the port with the GID %s has the LID %#x",
			  attr->dlid, sn_addr_text(&dgid).text, sn_lid_of_addr(dst));
}

uint8_t sn_ib_path_bits_of(const struct sn_gid_table *table, const struct sn_gid *source)
{
	return sn_addr_equal(&source->addr, &table->gids[0].addr)
		       ? 0
		       : PATH_BITS_NAME_SOURCE | (source - table->gids);
}

/* Hardware ignores the path bits when the LMC is 0, so bits that name no source are no error. */
static const struct sn_gid *source_of_path_bits(const struct sn_gid_table *table, uint8_t bits)
{
	unsigned int slot = bits ^ PATH_BITS_NAME_SOURCE;
	bool is_named = sn_gids_is_used(table, slot) && sn_addr_is_ipv4(&table->gids[slot].addr) &&
			!sn_addr_is_loopback(&table->gids[slot].addr);

	return &table->gids[is_named ? slot : 0];
}

static void resolve_ib_route(struct sn_route *route, const struct sn_gid_table *table,
			     const struct ibv_ah_attr *attr, struct sn_why *why)
{
	const struct sn_gid *source = source_of_path_bits(table, attr->src_path_bits);
	struct in6_addr dst;

	if (!find_ib_destination(table, attr, &dst, why) ||
	    sn_route_to_ip(route, table, source, &dst, why))
		*route = (struct sn_route){ .src = source->addr,
					    .dst = source->addr,
					    .is_on_host = true,
					    .is_dead_end = true };
	route->encap =
		(attr->is_global ? SN_ENCAP_IB_GRH : SN_ENCAP_IB) | (attr->sl & SN_ENCAP_SL_MASK);
}

int sn_route_resolve(struct sn_route *route, const struct sn_gid_table *table,
		     const struct ibv_ah_attr *attr, struct sn_why *why)
{
	if (!check_port_and_grh(table, attr, why))
		return EINVAL;

	int err = check_sgid_index(table, attr->is_global ? attr->grh.sgid_index : 0, why);

	if (err)
		return err;
	if (sn_gids_are_ib(table))
		resolve_ib_route(route, table, attr, why);
	else
		err = resolve_roce_route(route, table, attr, why);
	route->tos = attr->is_global ? attr->grh.traffic_class : 0;
	return err;
}

struct ibv_ah_attr sn_ib_path_to(const struct sn_gid_table *table, const struct in6_addr *dst)
{
	struct ibv_ah_attr path = { .dlid = sn_lid_of_addr(dst), .port_num = 1 };
	struct in6_addr dgid = sn_port_gid(dst), addr_of_lid;

	path.is_global = table->port.is_grh_required ||
			 !sn_addr_of_lid(path.dlid, &table->gids[0].addr, &addr_of_lid) ||
			 !sn_addr_equal(&addr_of_lid, dst);
	path.grh.hop_limit = path.is_global ? SN_DEFAULT_TTL : 0;
	memcpy(path.grh.dgid.raw, &dgid, sizeof(dgid));
	return path;
}

void sn_route_check_lids(const struct sn_subject *subject, const struct sn_route *route)
{
	if (sn_encap_is_ib(route->encap) && !sn_addr_equal(&route->src, &route->dst) &&
	    sn_lid_of_addr(&route->src) == sn_lid_of_addr(&route->dst))
		sn_log_at(subject, SN_NORMAL,
			  "the ports at %s and %s collide on the LID %#x, so only a path with a "
			  "GRH leads from one to the other; give them addresses in one /%d",
			  sn_addr_text(&route->src).text, sn_addr_text(&route->dst).text,
			  sn_lid_of_addr(&route->src), SN_LID_PREFIX_BITS);
}
