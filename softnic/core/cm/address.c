/* Where an id is and where it leads: binding, listening and resolving. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "softnic/core/cm/exchange.h"
#include "softnic/core/objects/ah.h"

#define NO_CM "the device has no rdma_cm; exchange GIDs and QP numbers by other means"

/* Linux's default range of local ports. */
enum {
	FIRST_FREE_PORT = 32768,
	FREE_PORTS = 28232
};

struct sn_cm_address_text sn_cm_address_text(const struct sn_cm_address *address)
{
	struct sn_cm_address_text out;

	snprintf(out.text, sizeof(out.text), "%s port %u", sn_addr_text(&address->ip).text,
		 address->port);
	return out;
}

static struct in6_addr loopback_like(const struct in6_addr *ip)
{
	return sn_addr_is_ipv4(ip) ? sn_addr_from_ipv4((const uint8_t[]){ 127, 0, 0, 1 })
				   : in6addr_loopback;
}

static struct sn_cm_address wildcard_of(sa_family_t family)
{
	return (struct sn_cm_address){ .family = family,
				       .ip = family == AF_INET ? sn_addr_from_ipv4(&(uint32_t){ 0 })
							       : in6addr_any };
}

/* Word why no device can be at @ip, which is an address of this host. */
static void word_unowned(const struct in6_addr *ip, struct sn_why *why)
{
	sn_why_set(why, "%s is an address of this host, but no softnic device owns it; %s",
		   sn_addr_text(ip).text,
		   sn_addr_is_loopback(ip) ? "--devices N gives devices at 127.0.0.1 to 127.0.0.N"
					   : "add its interface to --netdev");
}

int sn_cm_find_path(const struct sn_gid_table *gids, const struct in6_addr *src,
		    const struct in6_addr *dst, uint8_t tos, struct ibv_ah_attr *path,
		    struct sn_route *route, struct sn_why *why)
{
	*path = (struct ibv_ah_attr){ .grh = { .hop_limit = SN_DEFAULT_TTL, .traffic_class = tos },
				      .is_global = 1,
				      .port_num = 1 };
	memcpy(path->grh.dgid.raw, dst, sizeof(*dst));
	for (; path->grh.sgid_index < gids->count; path->grh.sgid_index++)
		if (sn_addr_equal(&gids->gids[path->grh.sgid_index].addr, src))
			return sn_route_resolve(route, gids, path, why);
	sn_why_set(why, "%s is not among the device's GIDs", sn_addr_text(src).text);
	return ENODEV;
}

static unsigned int sharing_flags(const struct sn_cm_id *id)
{
	return (id->shares_port ? SN_RECORD_SHARES_PORT : 0) |
	       (id->one_family ? SN_RECORD_ONE_FAMILY : 0);
}

/*
 * Linux gives another errno where a wildcard is in play. The daemon clears the records of a process
 * that has ended, but may not have got to that yet.
 */
static int find_conflict(struct sn_cm_id *id, const struct sn_binding *binding, unsigned int flags)
{
	struct sn_port_walk walk = { .registry = id->nic->cm.registry, .port = binding->port };

	for (const struct sn_record *other; (other = sn_port_walk_next(&walk));)
		if (other != id->record && sn_record_conflicts(other, binding, flags) &&
		    sn_nic_is_block_held(id->nic, sn_cm_id_block(other->local_id)))
			return sn_addr_is_unspecified(&binding->ip) ||
					       sn_addr_is_unspecified(&other->binding.ip)
				       ? EADDRNOTAVAIL
				       : EADDRINUSE;
	return 0;
}

static bool is_port_bound(const struct sn_cm_id *id, uint16_t port)
{
	struct sn_port_walk walk = { .registry = id->nic->cm.registry, .port = port };

	while (sn_port_walk_next(&walk))
		if (walk.record->flags & SN_RECORD_BOUND && walk.record->binding.space == id->space)
			return true;
	return false;
}

/* One that no id has at all, or 0. */
static uint16_t find_free_port(struct sn_cm_id *id)
{
	uint32_t start = id->nic->ops->random(id->nic) % FREE_PORTS;

	for (uint32_t i = 0; i < FREE_PORTS; i++) {
		uint16_t port = FIRST_FREE_PORT + (start + i) % FREE_PORTS;

		if (!is_port_bound(id, port))
			return port;
	}
	return 0;
}

/* Take the port of @address, or a free one if that is 0, with the record's new @flags. */
static int take_port(struct sn_cm_id *id, struct sn_cm_address *address, unsigned int flags,
		     const char *call)
{
	struct sn_nic *nic = id->nic;
	struct sn_binding binding = { address->ip, id->space, address->port };
	bool names_port = address->port;

	if (!nic->ops->lock_registry(nic, true))
		return sn_refuse(nic, ETIMEDOUT,
				 "%s: a stopped process has the host's ports locked", call);
	if (!binding.port)
		binding.port = find_free_port(id);

	int err = binding.port ? 0 : EADDRNOTAVAIL;

	if (!err && !(flags & SN_RECORD_SERVES_WILDCARD))
		err = find_conflict(id, &binding, flags);

	if (!err) {
		sn_registry_bind(nic->cm.registry, id->record, &binding, flags);
		address->port = binding.port;
	}
	nic->ops->lock_registry(nic, false);
	/* Programs try one port after another. */
	if (err)
		sn_log_hold(nic->subject.log, SN_TOPIC_CM_BIND, id->space,
			    "%s: %s is taken, by another rdma_cm id on this host", call,
			    sn_cm_address_text(address).text);
	else if (names_port)
		sn_log_drop_held(nic->subject.log, SN_TOPIC_CM_BIND, id->space);
	return err;
}

int sn_cm_share_port(struct sn_cm_id *id, bool shares)
{
	if (id->state == SN_CM_LISTENING || (!shares && id->state != SN_CM_IDLE))
		return sn_cm_refuse_state(id, "RDMA_OPTION_ID_REUSEADDR");
	id->shares_port = shares;
	id->record->flags |= sharing_flags(id) & SN_RECORD_SHARES_PORT;
	return 0;
}

int sn_cm_keep_to_family(struct sn_cm_id *id, bool keeps)
{
	if (id->state > SN_CM_BOUND)
		return sn_cm_refuse_state(id, "RDMA_OPTION_ID_AFONLY");
	id->one_family = keeps;
	id->has_family_option = true;
	return 0;
}

/*
 * In Linux a loopback address names no device, and only then does libfabric go on to the addresses
 * that other hosts can reach. Ours is named so just while loopback is its own interface.
 */
static bool names_device(const struct sn_gid_table *gids, const struct in6_addr *ip)
{
	return !sn_addr_is_loopback(ip) || sn_addr_is_loopback(&gids->gids[0].addr);
}

static void check_loopback(struct sn_nic *nic, const struct in6_addr *ip, const char *call)
{
	if (nic->check && sn_addr_is_loopback(ip))
		nic->check_ops->warn(
			nic->check, &nic->subject, SN_WARN_LOOPBACK,
			"%s: %s works here, but no RoCE device has that address, so hardware "
			"may leave id->verbs NULL or find no device",
			call, sn_addr_text(ip).text);
}

/* Explain why no id can be bound to @ip, and return the errno that Linux gives. */
static int refuse_address(struct sn_nic *nic, const struct in6_addr *ip, const char *call)
{
	struct sn_why why;

	if (!sn_is_host_address(nic->gids, ip))
		return sn_refuse(
			nic, EADDRNOTAVAIL,
			"%s: %s is not an address of this host; `ibv_devinfo -v` lists them", call,
			sn_addr_text(ip).text);
	/* Middleware tries each of the host's addresses, and goes on without those that fail. */
	word_unowned(ip, &why);
	sn_log_hold(nic->subject.log, SN_TOPIC_CM_DEVICE, 0, "%s: %s", call, why.text);
	return ENODEV;
}

static int bind_for(struct sn_cm_id *id, struct sn_cm_address address, const char *call)
{
	bool is_wildcard = sn_addr_is_unspecified(&address.ip);

	if (id->state != SN_CM_IDLE)
		return sn_cm_refuse_state(id, call);
	if (!is_wildcard && !id->nic->profile->has_rdma_cm) {
		/* Middleware tries each address, and goes on without. */
		sn_log_hold(id->nic->subject.log, SN_TOPIC_CM_DEVICE, 0, "%s: " NO_CM, call);
		return ENODEV;
	}
	if (!is_wildcard && !sn_gids_own(id->nic->gids, &address.ip))
		return refuse_address(id->nic, &address.ip, call);
	if (!id->has_family_option)
		id->one_family = address.family == AF_INET;

	int err = take_port(id, &address, sharing_flags(id), call);

	if (err)
		return err;
	check_loopback(id->nic, &address.ip, call);
	id->src = address;
	id->dst = wildcard_of(address.family);
	id->on_device = !is_wildcard && names_device(id->nic->gids, &address.ip);
	id->state = SN_CM_BOUND;
	return 0;
}

int sn_cm_bind(struct sn_cm_id *id, const struct sn_cm_address *address)
{
	return bind_for(id, *address, "rdma_bind_addr");
}

int sn_cm_bind_if_idle(struct sn_cm_id *id)
{
	return id->state == SN_CM_BOUND ? 0 : bind_for(id, wildcard_of(AF_INET), "rdma_listen");
}

static int start_listening(struct sn_cm_id *id, unsigned int flags)
{
	if (sn_gids_find(id->nic->gids, &id->src.ip))
		flags |= SN_RECORD_ON_GID;

	int err = take_port(id, &id->src, SN_RECORD_LISTENS | flags, "rdma_listen");

	if (!err)
		id->state = SN_CM_LISTENING;
	return err;
}

int sn_cm_listen(struct sn_cm_id *id)
{
	int err = sn_cm_bind_if_idle(id);

	/* Ids may share a port only while none of them listens. */
	return err ? err : start_listening(id, sharing_flags(id) & ~SN_RECORD_SHARES_PORT);
}

bool sn_cm_wildcard_covers(const struct sn_cm_id *wildcard, const struct in6_addr *ip)
{
	return sn_addr_is_unspecified(&wildcard->src.ip) &&
	       (!wildcard->one_family || sn_addr_is_ipv4(&wildcard->src.ip) == sn_addr_is_ipv4(ip));
}

int sn_cm_listen_for_wildcard(struct sn_cm_id *id, const struct sn_cm_id *wildcard,
			      const struct in6_addr *ip)
{
	id->src = (struct sn_cm_address){ .family = sn_addr_is_ipv4(ip) ? AF_INET : AF_INET6,
					  .port = wildcard->src.port,
					  .ip = *ip };
	return start_listening(id, SN_RECORD_SERVES_WILDCARD);
}

static int common_bits(const struct in6_addr *a, const struct in6_addr *b)
{
	for (int i = 0; i < 4; i++)
		if (a->s6_addr32[i] != b->s6_addr32[i])
			return 32 * i + __builtin_clz(ntohl(a->s6_addr32[i] ^ b->s6_addr32[i]));
	return 128;
}

/* The address of the device's own interface that shares the longest prefix with @dst. */
static struct in6_addr nearest_source(const struct sn_gid_table *gids, const struct in6_addr *dst)
{
	struct in6_addr best = loopback_like(dst);
	int best_bits = -1;

	for (const struct sn_gid *gid = gids->gids; gid < gids->gids + gids->count; gid++) {
		if (gid->ifindex == gids->gids[0].ifindex &&
		    sn_addr_is_ipv4(&gid->addr) == sn_addr_is_ipv4(dst) &&
		    common_bits(&gid->addr, dst) > best_bits) {
			best = gid->addr;
			best_bits = common_bits(&best, dst);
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
		word_unowned(&dst->ip, why);
		return sn_gids_own(gids, &dst->ip) ? 0 : ENODEV;
	}
	if (has_no_route || !gids->netdev_index || !nic->ops->find_source) {
		*src = nearest_source(gids, &dst->ip);
		return 0;
	}

	int err = nic->ops->find_source(&dst->ip, dst->scope_id, src);

	if (err) {
		sn_why_set(why, "this host has no route to %s: %s", sn_addr_text(&dst->ip).text,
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
 * The GID of the device that listens at @dst. A listener that has more devices on loopback than
 * this process may have a GID that for us is only another name of 127.0.0.1.
 */
static struct in6_addr destination_gid(const struct sn_cm_id *id, const struct sn_cm_address *dst)
{
	struct sn_port_walk walk = { .registry = id->nic->cm.registry, .port = dst->port };

	while (sn_addr_is_loopback(&dst->ip) && sn_port_walk_next(&walk))
		if (walk.record->flags & SN_RECORD_ON_GID &&
		    walk.record->binding.space == id->space &&
		    sn_addr_equal(&walk.record->binding.ip, &dst->ip))
			return dst->ip;
	return sn_gid_of_ip(id->nic->gids, &dst->ip);
}

/* Fill the path and the route of @id, and *@src unless the id is bound to that address. */
static int find_own_path(struct sn_cm_id *id, struct in6_addr *src, const struct sn_cm_address *dst,
			 struct sn_why *why)
{
	if (!id->nic->profile->has_rdma_cm) {
		sn_why_set(why, NO_CM);
		return ENODEV;
	}

	int err = id->on_device ? 0 : choose_source(id->nic, dst, src, why);

	if (err)
		return err;

	struct in6_addr sgid = sn_gid_of_ip(id->nic->gids, src), dgid = destination_gid(id, dst);

	return sn_cm_find_path(id->nic->gids, &sgid, &dgid, id->tos, &id->path, &id->route, why);
}

static void resolve(struct sn_cm_id *id, struct sn_cm_address dst)
{
	struct in6_addr src = id->src.ip;
	struct sn_why why;

	if (sn_addr_is_unspecified(&dst.ip))
		dst.ip = id->on_device ? id->src.ip : loopback_like(&dst.ip);

	int err = find_own_path(id, &src, &dst, &why);

	if (err) {
		sn_log_warn(id->nic, "rdma_resolve_addr ends in RDMA_CM_EVENT_ADDR_ERROR: %s",
			    why.text);
		sn_cm_raise(id, SN_CM_EVENT_ADDR_ERROR, -err);
		return;
	}
	id->src.ip = src;
	id->src.scope_id = IN6_IS_ADDR_LINKLOCAL(&src) ? id->route.ifindex : 0;
	id->dst = dst;
	id->on_device = true;
	id->state = SN_CM_ADDR_RESOLVED;
	sn_cm_raise(id, SN_CM_EVENT_ADDR_RESOLVED, 0);
}

int sn_cm_resolve_address(struct sn_cm_id *id, const struct sn_cm_address *src,
			  const struct sn_cm_address *dst)
{
	const char *call = "rdma_resolve_addr";
	int err = id->state == SN_CM_BOUND
			  ? 0
			  : bind_for(id, src->family ? *src : wildcard_of(dst->family), call);

	if (err)
		return err;
	if (id->src.family != dst->family)
		return sn_refuse(id->nic, EINVAL,
				 "%s: the source, %s, and %s are of different families", call,
				 sn_addr_text(&id->src.ip).text, sn_addr_text(&dst->ip).text);
	check_loopback(id->nic, &dst->ip, call);
	resolve(id, *dst);
	return 0;
}

int sn_cm_resolve_route(struct sn_cm_id *id)
{
	if (id->state != SN_CM_ADDR_RESOLVED)
		return sn_cm_refuse_state(id, "rdma_resolve_route");
	id->path.grh.traffic_class = id->route.tos = id->tos;
	/* As part of the path, it goes into the REQ, and so holds for the peer's QP too. */
	if (id->ack_timeout)
		id->qp.timeout = id->ack_timeout;
	id->state = SN_CM_ROUTE_RESOLVED;
	sn_cm_raise(id, SN_CM_EVENT_ROUTE_RESOLVED, 0);
	return 0;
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
			"rdma_join_multicast: first bind the id to one of the host's addresses, "
			"or resolve the group's, and no route");
	if (!sn_cm_is_datagram(id))
		return sn_refuse(id->nic, EINVAL,
				 "rdma_join_multicast: the id must be of RDMA_PS_UDP");
	if (!sn_addr_is_multicast(&group->ip))
		return sn_refuse(id->nic, EINVAL,
				 "rdma_join_multicast: %s is not a multicast address",
				 sn_addr_text(&group->ip).text);

	int err = sn_cm_find_path(id->nic->gids, &src, &group->ip, id->tos, path, &route, &why);

	return err ? sn_refuse(id->nic, err, "rdma_join_multicast: %s", why.text) : 0;
}
