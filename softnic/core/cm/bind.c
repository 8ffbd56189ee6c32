/* Binding an id to an address and a port, and listening there. */
#include <errno.h>

#include "softnic/core/cm/exchange.h"

/* These are the ports that Linux gives by default to a socket that asks for port 0. */
enum {
	FIRST_EPHEMERAL_PORT = 32768,
	EPHEMERAL_PORTS = 28232
};

static unsigned int option_flags(const struct sn_cm_id *id)
{
	return (id->reuseaddr ? SN_RECORD_REUSEADDR : 0) | (id->afonly ? SN_RECORD_AFONLY : 0);
}

/*
 * Return 0 if @id may have @binding, or else Linux's errno, which differs if either address is a
 * wildcard. A record counts only while its QPN block is held, because the daemon may not yet have
 * cleared the records of a process that has ended.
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

/* Return an ephemeral port that no id of the same port space is bound to, or 0 if there is none. */
static uint16_t find_free_port(struct sn_cm_id *id)
{
	uint32_t start = id->nic->ops->random(id->nic) % EPHEMERAL_PORTS;

	for (uint32_t i = 0; i < EPHEMERAL_PORTS; i++) {
		uint16_t port = FIRST_EPHEMERAL_PORT + (start + i) % EPHEMERAL_PORTS;

		if (!is_port_bound(id, port))
			return port;
	}
	return 0;
}

/*
 * Record in the registry that @id has @address, with @flags. If the port of @address is 0, choose a
 * free one and store it there. Returns 0 or an errno.
 */
static int reserve_port(struct sn_cm_id *id, struct sn_cm_address *address, unsigned int flags,
			const char *call)
{
	struct sn_nic *nic = id->nic;
	struct sn_binding binding = { address->ip, id->space, address->port,
				      IN6_IS_ADDR_LINKLOCAL(&address->ip)
					      ? id->nic->gids->netdev_index
					      : 0 };
	bool is_port_given = address->port;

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
	/* A correct program may try one port after another, so a later success drops this line. */
	if (err)
		sn_log_hold(nic->subject.log, SN_TOPIC_CM_BIND, id->space,
			    "%s: %s is taken, by another rdma_cm id on this host", call,
			    sn_cm_address_text(address).text);
	else if (is_port_given)
		sn_log_drop_held(nic->subject.log, SN_TOPIC_CM_BIND, id->space);
	return err;
}

int sn_cm_set_reuseaddr(struct sn_cm_id *id, bool reuseaddr)
{
	if (id->state == SN_CM_LISTENING || (!reuseaddr && id->state != SN_CM_IDLE))
		return sn_cm_refuse_state(id, "RDMA_OPTION_ID_REUSEADDR");
	id->reuseaddr = reuseaddr;
	id->record->flags |= option_flags(id) & SN_RECORD_REUSEADDR;
	return 0;
}

int sn_cm_set_afonly(struct sn_cm_id *id, bool afonly)
{
	if (id->state > SN_CM_BOUND)
		return sn_cm_refuse_state(id, "RDMA_OPTION_ID_AFONLY");
	id->afonly = afonly;
	id->has_afonly_option = true;
	return 0;
}

/*
 * Whether binding to @ip gives the id this device. In Linux a loopback address gives an id no
 * device, and libfabric needs that before it offers the addresses that other hosts can reach. A
 * loopback address therefore gives a device only if that device's own interface is loopback.
 */
static bool binds_to_device(const struct sn_gid_table *gids, const struct in6_addr *ip)
{
	return !sn_addr_is_loopback(ip) || sn_addr_is_loopback(&gids->gids[0].addr);
}

/* Explain why no id can be bound to @address, and return the errno that Linux gives. */
static int refuse_address(struct sn_nic *nic, const struct sn_cm_address *address, const char *call)
{
	const struct in6_addr *ip = &address->ip;
	struct sn_why why;

	if (!sn_is_host_address(nic->gids, ip))
		return sn_refuse(
			nic, EADDRNOTAVAIL,
			"%s: %s is not an address of this host; `ibv_devinfo -v` lists them", call,
			sn_addr_text(ip).text);
	sn_cm_describe_unowned(ip, &why);
	if (address->port)
		return sn_refuse(nic, ENODEV, "%s: %s", call, why.text);
	/*
	 * Middleware binds to each of the host's addresses with port 0, to see which have a device.
	 */
	sn_log_hold(nic->subject.log, SN_TOPIC_CM_DEVICE, 0, "%s: %s", call, why.text);
	return ENODEV;
}

int sn_cm_bind_for_call(struct sn_cm_id *id, struct sn_cm_address address, const char *call)
{
	bool is_wildcard = sn_addr_is_unspecified(&address.ip);

	if (id->state != SN_CM_IDLE)
		return sn_cm_refuse_state(id, call);
	if (!is_wildcard && !id->nic->profile->has_rdma_cm) {
		/* Middleware tries each address, and goes on without rdma_cm if all fail. */
		sn_log_hold(id->nic->subject.log, SN_TOPIC_CM_DEVICE, 0, "%s: " SN_CM_UNSUPPORTED,
			    call);
		return ENODEV;
	}

	bool names_device = !is_wildcard && binds_to_device(id->nic->gids, &address.ip);

	if (names_device && !sn_gids_own(id->nic->gids, &address.ip))
		return refuse_address(id->nic, &address, call);
	if (names_device && id->nic->loss == SN_LOSS_REMOVAL)
		return sn_refuse(id->nic, ENODEV, "%s: " SN_CM_REMOVED, call,
				 sn_addr_text(&address.ip).text, id->nic->loss_source);
	if (!id->has_afonly_option)
		id->afonly = address.family == AF_INET;

	int err = reserve_port(id, &address, option_flags(id), call);

	if (err)
		return err;
	if (names_device)
		sn_log_drop_held(id->nic->subject.log, SN_TOPIC_CM_DEVICE, 0);
	sn_cm_check_loopback(id->nic, &address.ip, call);
	id->src = address;
	id->dst = sn_cm_wildcard_address(address.family);
	id->on_device = names_device;
	id->state = SN_CM_BOUND;
	return 0;
}

int sn_cm_bind(struct sn_cm_id *id, const struct sn_cm_address *address)
{
	return sn_cm_bind_for_call(id, *address, "rdma_bind_addr");
}

int sn_cm_bind_if_idle(struct sn_cm_id *id)
{
	return id->state == SN_CM_BOUND
		       ? 0
		       : sn_cm_bind_for_call(id, sn_cm_wildcard_address(AF_INET), "rdma_listen");
}

static int start_listening(struct sn_cm_id *id, unsigned int flags)
{
	if (sn_gids_find(id->nic->gids, &id->src.ip))
		flags |= SN_RECORD_ON_GID;

	int err = reserve_port(id, &id->src, SN_RECORD_LISTENS | flags, "rdma_listen");

	if (!err)
		id->state = SN_CM_LISTENING;
	return err;
}

int sn_cm_listen(struct sn_cm_id *id)
{
	int err = sn_cm_bind_if_idle(id);

	/* Ids may share a port only while none of them listens. */
	return err ? err : start_listening(id, option_flags(id) & ~SN_RECORD_REUSEADDR);
}

bool sn_cm_wildcard_covers(const struct sn_cm_id *wildcard, const struct in6_addr *ip)
{
	return sn_addr_is_unspecified(&wildcard->src.ip) &&
	       (!wildcard->afonly || sn_addr_is_ipv4(&wildcard->src.ip) == sn_addr_is_ipv4(ip));
}

int sn_cm_listen_for_wildcard(struct sn_cm_id *id, const struct sn_cm_id *wildcard,
			      const struct in6_addr *ip)
{
	id->src = (struct sn_cm_address){ .family = sn_addr_is_ipv4(ip) ? AF_INET : AF_INET6,
					  .port = wildcard->src.port,
					  .ip = *ip };
	return start_listening(id, SN_RECORD_SERVES_WILDCARD);
}
