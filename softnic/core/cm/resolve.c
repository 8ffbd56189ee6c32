/* Choosing an id's source address, and resolving its destination to a path. */
#include <errno.h>
#include <string.h>

#include "softnic/core/cm/exchange.h"
#include "softnic/core/objects/ah.h"

#define QUERY_INTERVAL_NS (10 * SN_MS_NS)

static struct in6_addr loopback_of_family(const struct in6_addr *ip)
{
	return sn_addr_is_ipv4(ip) ? sn_addr_from_ipv4((const uint8_t[]){ 127, 0, 0, 1 })
				   : in6addr_loopback;
}

void sn_cm_set_ib_peer(struct sn_cm_id *id, const struct in6_addr *gid)
{
	struct in6_addr addr;

	if (!sn_gids_are_ib(id->nic->gids) || !sn_addr_of_port_gid(gid, &addr))
		return;
	/* Nothing shows that a GID is its sender's, so another host could aim the QP anywhere. */
	if (!id->route.is_on_host || !sn_is_host_address(id->nic->gids, &addr))
		return;
	id->path = sn_ib_path_to(id->nic->gids, &addr);
	id->path.grh.traffic_class = id->route.tos;
}

/*
 * A port's LID and GID come from its first address. For another address of another port of this
 * host, the path serves only until the peer's REQ or REP names its port. A path to another host
 * stays between the two addresses of the CM's messages.
 */
static int find_ib_path(const struct sn_gid_table *gids, const struct sn_gid *source,
			struct sn_route *route, struct ibv_ah_attr *path, struct sn_why *why)
{
	const struct in6_addr *port_addr =
		sn_gids_own(gids, &route->dst) ? &gids->gids[0].addr : &route->dst;

	/* No subnet administrator tells the peer that we require a GRH, so our messages do. */
	route->encap = gids->port.is_grh_required ? SN_ENCAP_IB_GRH : SN_ENCAP_IB;
	*path = sn_ib_path_to(gids, port_addr);
	if (!route->is_on_host)
		path->src_path_bits = sn_ib_path_bits_of(gids, source);
	if (sn_addr_is_ipv4(port_addr) || sn_addr_is_multicast(port_addr))
		return 0;
	sn_why_set(why, "%s is an IPv6 address, and LIDs are derived from IPv4 addresses",
		   sn_addr_text(port_addr).text);
	return EHOSTUNREACH;
}

int sn_cm_find_path(const struct sn_gid_table *gids, const struct in6_addr *src,
		    const struct in6_addr *dst, uint8_t tos, struct ibv_ah_attr *path,
		    struct sn_route *route, struct sn_why *why)
{
	const struct sn_gid *source = sn_gids_find(gids, src);

	if (!source) {
		sn_why_set(why, "%s is not among the device's GIDs", sn_addr_text(src).text);
		return ENODEV;
	}

	int err = sn_route_to_ip(route, gids, source, dst, why);

	*path = (struct ibv_ah_attr){ .grh = { .sgid_index = sn_gids_v2_index(gids, source),
					       .hop_limit = SN_DEFAULT_TTL },
				      .is_global = 1,
				      .port_num = 1 };
	memcpy(path->grh.dgid.raw, dst, sizeof(*dst));
	if (!err && sn_gids_are_ib(gids))
		err = find_ib_path(gids, source, route, path, why);
	path->grh.traffic_class = route->tos = tos;
	return err;
}

static int common_prefix_bits(const struct in6_addr *a, const struct in6_addr *b)
{
	for (int i = 0; i < 4; i++)
		if (a->s6_addr32[i] != b->s6_addr32[i])
			return 32 * i + __builtin_clz(ntohl(a->s6_addr32[i] ^ b->s6_addr32[i]));
	return 128;
}

/* The address of the device's own interface that shares the longest prefix with @dst. */
static struct in6_addr nearest_source(const struct sn_gid_table *gids, const struct in6_addr *dst)
{
	struct in6_addr best = loopback_of_family(dst);
	int best_bits = -1;

	for (const struct sn_gid *gid = gids->gids; gid < gids->gids + gids->count; gid++) {
		if (gid->ifindex == (gids->netdev_index ?: gids->gids[0].ifindex) &&
		    sn_addr_is_ipv4(&gid->addr) == sn_addr_is_ipv4(dst) &&
		    common_prefix_bits(&gid->addr, dst) > best_bits) {
			best = gid->addr;
			best_bits = common_prefix_bits(&best, dst);
		}
	}
	return best;
}

/* Set *@src to the source address for an id that has none. Returns 0, or an errno with @why. */
static int choose_source(struct sn_nic *nic, const struct sn_cm_address *dst, struct in6_addr *src,
			 struct sn_why *why)
{
	const struct sn_gid_table *gids = nic->gids;
	bool has_no_route = sn_addr_is_multicast(&dst->ip) || IN6_IS_ADDR_LINKLOCAL(&dst->ip);

	if (sn_is_host_address(gids, &dst->ip)) {
		*src = sn_gid_of_ip(gids, &dst->ip);
		sn_cm_describe_unowned(&dst->ip, why);
		return sn_gids_own(gids, &dst->ip) ? 0 : ENODEV;
	}
	if (IN6_IS_ADDR_LINKLOCAL(&dst->ip) && dst->scope_id && gids->netdev_index &&
	    dst->scope_id != gids->netdev_index) {
		sn_why_set(
			why,
			"the scope of %s is interface number %u, which has no softnic device; add "
			"it to --netdev",
			sn_addr_text(&dst->ip).text, dst->scope_id);
		return ENODEV;
	}
	if (has_no_route || !gids->netdev_index || !nic->ops->find_source) {
		*src = nearest_source(gids, &dst->ip);
		return 0;
	}

	int err = nic->ops->find_source(&dst->ip, dst->scope_id, src);

	if (err) {
		sn_why_set(why, "cannot find a route to %s: %s", sn_addr_text(&dst->ip).text,
			   strerror(err));
		return err;
	}
	sn_why_set(
		why,
		"the route to %s leaves from %s, which no softnic device owns; add its interface "
		"to --netdev, or give a source address",
		sn_addr_text(&dst->ip).text, sn_addr_text(src).text);
	return sn_gids_own(gids, src) ? 0 : ENODEV;
}

/*
 * Return the GID to which a request for @dst must be sent. With one device on loopback, 127.0.0.1
 * stands for all of 127/8, and with several it does not. The listener's process may have another
 * number of devices than ours, so its record in the registry decides.
 */
static struct in6_addr destination_gid(const struct sn_cm_id *id, const struct sn_cm_address *dst)
{
	struct sn_port_walk walk = { .registry = id->nic->cm.registry, .port = dst->port };

	while (sn_addr_is_loopback(&dst->ip) && sn_port_walk_next(&walk)) {
		unsigned int flags = walk.record->flags;

		if (flags & SN_RECORD_LISTENS && walk.record->binding.space == id->space &&
		    sn_addr_equal(&walk.record->binding.ip, &dst->ip))
			return flags & SN_RECORD_ON_GID ? dst->ip : loopback_of_family(&dst->ip);
	}
	return sn_gid_of_ip(id->nic->gids, &dst->ip);
}

/*
 * Set the path and the route of @id to @dst. If the id is not yet bound to a device, also choose
 * its source and store that in *@src. Returns 0, or an errno with the cause in @why.
 */
static int find_path_of_id(struct sn_cm_id *id, struct in6_addr *src,
			   const struct sn_cm_address *dst, struct sn_why *why)
{
	if (!id->nic->profile->has_rdma_cm) {
		sn_why_set(why, SN_CM_UNSUPPORTED);
		return ENODEV;
	}

	int err = id->on_device ? 0 : choose_source(id->nic, dst, src, why);

	if (err)
		return err;
	if (id->nic->loss == SN_LOSS_REMOVAL) {
		sn_why_set(why, SN_CM_REMOVED, sn_addr_text(src).text, id->nic->loss_source);
		return ENODEV;
	}

	struct in6_addr sgid = sn_gid_of_ip(id->nic->gids, src), dgid = destination_gid(id, dst);

	return sn_cm_find_path(id->nic->gids, &sgid, &dgid, id->tos, &id->path, &id->route, why);
}

void sn_cm_continue_address_query(struct sn_cm_id *id)
{
	struct sn_nic *nic = id->nic;

	if (id->route.is_on_host || sn_addr_is_multicast(&id->dst.ip) ||
	    !sn_nic_is_path_down(nic, &id->route)) {
		id->state = SN_CM_ADDR_RESOLVED;
		sn_cm_raise_event(id, SN_CM_EVENT_ADDR_RESOLVED, 0);
	} else if (nic->now_ns < id->timeout_at_ns) {
		sn_timer_fire_by(&nic->cm.timers, &id->timer,
				 sn_min(id->timeout_at_ns, nic->now_ns + QUERY_INTERVAL_NS));
	} else {
		id->state = SN_CM_BOUND;
		id->src = id->bound_src;
		id->on_device = id->was_on_device;
		sn_log_warn(nic,
			    "rdma_resolve_addr ends in RDMA_CM_EVENT_ADDR_ERROR: no packet could "
			    "reach %s within timeout_ms%s",
			    sn_addr_text(&id->dst.ip).text,
			    sn_nic_fault_hint(nic, &id->route).text);
		sn_cm_raise_event(id, SN_CM_EVENT_ADDR_ERROR, -ETIMEDOUT);
	}
}

/* A port's link-local GID looks like an IPv6 address, but no interface has it. */
static void explain_port_gid(const struct sn_gid_table *gids, const struct in6_addr *dst,
			     struct sn_why *why)
{
	struct in6_addr addr;

	if (sn_addr_of_port_gid(dst, &addr))
		sn_why_set(why, "%s is a port's GID, and not an IP address; %suse the address %s",
			   sn_addr_text(dst).text,
			   sn_gids_are_ib(gids) ? "give it in a sockaddr_ib of AF_IB, or " : "",
			   sn_addr_text(&addr).text);
}

static void resolve_and_raise_event(struct sn_cm_id *id, struct sn_cm_address dst)
{
	struct in6_addr src = id->src.ip;
	struct sn_why why;

	if (sn_addr_is_unspecified(&dst.ip))
		dst.ip = id->on_device ? id->src.ip : loopback_of_family(&dst.ip);

	int err = find_path_of_id(id, &src, &dst, &why);

	if (err) {
		explain_port_gid(id->nic->gids, &dst.ip, &why);
		sn_log_warn(id->nic, "rdma_resolve_addr ends in RDMA_CM_EVENT_ADDR_ERROR: %s",
			    why.text);
		sn_cm_raise_event(id, SN_CM_EVENT_ADDR_ERROR, -err);
		return;
	}
	id->bound_src = id->src;
	id->was_on_device = id->on_device;
	id->src.ip = src;
	id->src.scope_id = IN6_IS_ADDR_LINKLOCAL(&src) ? id->route.ifindex : 0;
	id->dst = dst;
	id->on_device = true;
	id->state = SN_CM_ADDR_QUERY;
	sn_cm_continue_address_query(id);
}

int sn_cm_resolve_address(struct sn_cm_id *id, const struct sn_cm_address *src,
			  const struct sn_cm_address *dst, uint64_t timeout_ns)
{
	const char *call = "rdma_resolve_addr";
	int err = id->state == SN_CM_BOUND
			  ? 0
			  : sn_cm_bind_for_call(
				    id, src->family ? *src : sn_cm_wildcard_address(dst->family),
				    call);

	if (err)
		return err;
	if (id->src.family != dst->family)
		return sn_refuse(id->nic, EINVAL,
				 "%s: the source, %s, and %s are of different families", call,
				 sn_addr_text(&id->src.ip).text, sn_addr_text(&dst->ip).text);
	sn_cm_check_loopback(id->nic, &dst->ip, call);
	id->timeout_at_ns = id->nic->now_ns + timeout_ns;
	resolve_and_raise_event(id, *dst);
	return 0;
}

int sn_cm_resolve_route(struct sn_cm_id *id)
{
	if (id->state != SN_CM_ADDR_RESOLVED)
		return sn_cm_refuse_state(id, "rdma_resolve_route");
	id->path.grh.traffic_class = id->route.tos = id->tos;
	/* The ACK timeout is part of the path in the REQ, so it applies to the peer's QP too. */
	if (id->ack_timeout)
		id->qp.timeout = id->ack_timeout;
	id->state = SN_CM_ROUTE_RESOLVED;
	sn_cm_raise_event(id, SN_CM_EVENT_ROUTE_RESOLVED, 0);
	return 0;
}

/* For these addresses, Linux asks the subnet administrator for a new group. */
static bool asks_for_new_group(const struct sn_cm_id *id, const struct sn_cm_address *group)
{
	return sn_gids_are_ib(id->nic->gids) &&
	       (sn_addr_is_unspecified(&group->ip) || sn_addr_is_loopback(&group->ip));
}

static struct in6_addr choose_mgid(struct sn_cm_id *id, const struct sn_cm_address *group)
{
	if (asks_for_new_group(id, group))
		return sn_assigned_mgid(sn_cm_pkey(id), &id->nic->gids->gids[0].addr, id->local_id,
					id->assigned_mgid_count++);
	if (group->family == AF_IB)
		return group->ip;
	return sn_mgid_of_ip(&group->ip, sn_cm_pkey(id),
			     id->space == SN_SPACE_UDP && !id->is_ib_space);
}

static struct ibv_ah_attr ib_path_to_group(struct sn_cm_id *id, const struct sn_cm_address *group)
{
	struct in6_addr mgid = choose_mgid(id, group);
	struct in6_addr addr = sn_addr_of_mgid(&mgid);
	struct ibv_ah_attr path = { .grh = { .hop_limit = 1, .traffic_class = id->tos },
				    .dlid = sn_lid_of_addr(&addr),
				    .is_global = 1,
				    .port_num = 1 };

	memcpy(path.grh.dgid.raw, &mgid, sizeof(mgid));
	return path;
}

int sn_cm_find_mcast_path(struct sn_cm_id *id, const struct sn_cm_address *group,
			  struct ibv_ah_attr *path)
{
	struct in6_addr src = sn_gid_of_ip(id->nic->gids, &id->src.ip);
	struct sn_route route;
	struct sn_why why;

	if (!id->on_device || (id->state != SN_CM_BOUND && id->state != SN_CM_ADDR_RESOLVED))
		return sn_refuse(
			id->nic, EINVAL,
			"rdma_join_multicast: first bind the id to one of the host's addresses, or "
			"resolve the group's address, and do not call rdma_resolve_route");
	if (!sn_cm_is_datagram(id))
		return sn_refuse(id->nic, EINVAL,
				 "rdma_join_multicast: the id must be of RDMA_PS_UDP");
	if (!sn_addr_is_multicast(&group->ip) && !asks_for_new_group(id, group))
		return sn_refuse(id->nic, EINVAL,
				 "rdma_join_multicast: %s is not a multicast address",
				 sn_addr_text(&group->ip).text);
	if (sn_gids_are_ib(id->nic->gids)) {
		*path = ib_path_to_group(id, group);
		return 0;
	}

	int err = sn_cm_find_path(id->nic->gids, &src, &group->ip, id->tos, path, &route, &why);

	return err ? sn_refuse(id->nic, err, "rdma_join_multicast: %s", why.text) : 0;
}
