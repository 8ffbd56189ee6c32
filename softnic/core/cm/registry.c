#include "softnic/core/cm/registry.h"

#include "softnic/util/addr_map.h"
#include "softnic/util/random.h"
#include "wire/bytes.h"

enum {
	/* The index is at most half full, so this many slots in a row are almost never taken. */
	PEER_PROBES = 128,
	NUMBER_MASK = 2 * SN_REGISTRY_RECORDS - 1
};

static uint32_t number_of(const struct sn_registry *registry, const struct sn_record *record)
{
	return record - registry->records + 1;
}

/* Return NULL for 0. Any other @number gives a record, because shared memory may hold anything. */
static struct sn_record *record_at(struct sn_registry *registry, uint32_t number)
{
	return number ? &registry->records[(number - 1) % SN_REGISTRY_RECORDS] : NULL;
}

static bool try_claim_record(struct sn_record *record, uint32_t local_id)
{
	uint32_t none = 0;

	return !record->local_id &&
	       atomic_compare_exchange_strong(&record->local_id, &none, local_id);
}

/* Raise @used past @position, so that a scan reaches the record before the record is claimed. */
static void mark_used(struct sn_registry *registry, uint32_t position)
{
	for (uint32_t used = registry->used; used <= position;)
		atomic_compare_exchange_weak(&registry->used, &used, position + 1);
}

struct sn_record *sn_registry_claim(struct sn_registry *registry, uint32_t local_id)
{
	for (uint32_t word = 0; word < SN_ARRAY_SIZE(registry->claimed); word++) {
		for (uint64_t clear = ~registry->claimed[word]; clear; clear &= clear - 1) {
			uint32_t position = 64 * word + __builtin_ctzll(clear);

			mark_used(registry, position);
			if (!try_claim_record(&registry->records[position], local_id))
				continue;
			registry->claimed[word] |= UINT64_C(1) << position % 64;
			return &registry->records[position];
		}
	}
	return NULL;
}

void sn_record_set_teardown(struct sn_record *record, const struct sn_teardown_mads *teardown_mads)
{
	bool unused = !record->current_teardown;

	record->teardowns[unused] = *teardown_mads;
	record->current_teardown = unused;
}

void sn_registry_release(struct sn_registry *registry, struct sn_record *record)
{
	_Atomic uint32_t *slot = &registry->by_peer[record->peer_slot % SN_REGISTRY_PEER_SLOTS];
	uint32_t position = record - registry->records;

	sn_record_set_teardown(record, &(struct sn_teardown_mads){ 0 });
	record->flags = 0;
	if (record->remote_id && (*slot & NUMBER_MASK) == number_of(registry, record))
		*slot = 0;
	record->remote_id = 0;
	registry->claimed[position / 64] &= ~(UINT64_C(1) << position % 64);
	record->local_id = 0;
}

/* The low bits of the hash are the first slot to try, and the others are stored in the slot. */
static uint32_t hash_peer(uint32_t remote_id, const struct in6_addr *ip)
{
	return sn_random_next(&(uint64_t){ sn_addr_hash(ip, remote_id) });
}

void sn_registry_set_peer(struct sn_registry *registry, struct sn_record *record,
			  uint32_t remote_id, const struct sn_route *route)
{
	record->route = *route;
	if (!remote_id || record->remote_id)
		return;

	uint32_t hash = hash_peer(remote_id, &route->dst);
	uint32_t entry = (hash & ~NUMBER_MASK) | number_of(registry, record);

	record->remote_id = remote_id;
	for (uint32_t i = 0; i < PEER_PROBES; i++) {
		uint32_t empty = 0;

		record->peer_slot = (hash + i) % SN_REGISTRY_PEER_SLOTS;
		if (atomic_compare_exchange_strong(&registry->by_peer[record->peer_slot], &empty,
						   entry))
			return;
	}
}

/* The local ID of the id whose peer is @remote_id at @ip, or 0. */
static uint32_t find_by_peer(struct sn_registry *registry, uint32_t remote_id,
			     const struct in6_addr *ip)
{
	uint32_t hash = hash_peer(remote_id, ip);

	for (uint32_t i = 0; remote_id && i < PEER_PROBES; i++) {
		uint32_t entry = registry->by_peer[(hash + i) % SN_REGISTRY_PEER_SLOTS];
		const struct sn_record *record = record_at(registry, entry & NUMBER_MASK);

		if (record && !((entry ^ hash) & ~NUMBER_MASK) && record->remote_id == remote_id &&
		    sn_addr_equal(&record->route.dst, ip))
			return record->local_id;
	}
	return 0;
}

struct sn_record *sn_port_walk_next(struct sn_port_walk *walk)
{
	uint32_t next = walk->record ? walk->record->next_on_port : 0;

	/* A record that has moved to another port leads into that port's list, so start again. */
	if (!walk->record || walk->record->listed_port != walk->port)
		next = walk->registry->first_on_port[walk->port];
	walk->record =
		walk->steps++ < 2 * SN_REGISTRY_RECORDS ? record_at(walk->registry, next) : NULL;
	return walk->record;
}

/* One store removes @record. It is absent if a process was killed while it moved the record. */
static void remove_from_port_list(struct sn_registry *registry, const struct sn_record *record)
{
	struct sn_port_walk walk = { .registry = registry, .port = record->listed_port };
	_Atomic uint32_t *link = &registry->first_on_port[walk.port];

	while (sn_port_walk_next(&walk) && walk.record != record)
		link = &walk.record->next_on_port;
	if (walk.record)
		*link = record->next_on_port;
}

void sn_registry_bind(struct sn_registry *registry, struct sn_record *record,
		      const struct sn_binding *binding, unsigned int flags)
{
	if (!(record->flags & SN_RECORD_BOUND) || record->listed_port != binding->port) {
		remove_from_port_list(registry, record);
		record->listed_port = binding->port;
		record->next_on_port = registry->first_on_port[binding->port];
		registry->first_on_port[binding->port] = number_of(registry, record);
	}
	record->binding = *binding;
	record->flags = flags | SN_RECORD_BOUND;
}

static bool same_family(const struct in6_addr *a, const struct in6_addr *b)
{
	return sn_addr_is_ipv4(a) == sn_addr_is_ipv4(b);
}

/* Several interfaces may have the same link-local address. */
static bool are_on_two_links(const struct sn_binding *a, const struct sn_binding *b)
{
	return a->ifindex && b->ifindex && a->ifindex != b->ifindex;
}

bool sn_record_conflicts(const struct sn_record *other, const struct sn_binding *binding,
			 unsigned int flags)
{
	unsigned int other_flags = other->flags;
	const struct in6_addr *other_ip = &other->binding.ip;

	if (!(other_flags & SN_RECORD_BOUND) || other_flags & SN_RECORD_SERVES_WILDCARD ||
	    other->binding.port != binding->port || other->binding.space != binding->space ||
	    flags & other_flags & SN_RECORD_REUSEADDR)
		return false;
	if (flags & other_flags & SN_RECORD_AFONLY && !same_family(other_ip, &binding->ip))
		return false;
	return sn_addr_is_unspecified(other_ip) || sn_addr_is_unspecified(&binding->ip) ||
	       (sn_addr_equal(other_ip, &binding->ip) &&
		!are_on_two_links(&other->binding, binding));
}

static bool listens_for(const struct sn_record *record, const struct sn_cm_message *request)
{
	unsigned int flags = record->flags;
	const struct sn_binding *binding = &record->binding;

	if (!(flags & SN_RECORD_LISTENS) ||
	    request->service_id != sn_cm_service_id(binding->space, binding->port))
		return false;
	if (!sn_addr_is_unspecified(&binding->ip))
		return sn_addr_equal(&binding->ip, &request->dst_ip);
	return !(flags & SN_RECORD_AFONLY) || same_family(&binding->ip, &request->dst_ip);
}

/* Return the ID of the listener for @request, or 0. An exact address wins over a wildcard. */
static uint32_t find_listener(struct sn_registry *registry, const struct sn_cm_message *request,
			      unsigned int ifindex)
{
	struct sn_port_walk walk = { .registry = registry, .port = (uint16_t)request->service_id };
	uint32_t wildcard_id = 0;

	while (sn_port_walk_next(&walk)) {
		unsigned int scope = walk.record->binding.ifindex;

		if (!listens_for(walk.record, request) || (scope && ifindex && scope != ifindex))
			continue;
		if (!sn_addr_is_unspecified(&walk.record->binding.ip))
			return walk.record->local_id;
		if (!wildcard_id)
			wildcard_id = walk.record->local_id;
	}
	return wildcard_id;
}

uint32_t sn_registry_find_addressee(struct sn_registry *registry,
				    const struct sn_cm_message *message,
				    const struct in6_addr *sender, unsigned int ifindex)
{
	if (message->remote_id)
		return message->remote_id;

	/* A duplicate request, and a REJ that withdraws one, carry only the sender's ID. */
	uint32_t local_id = find_by_peer(registry, message->local_id, sender);

	return local_id || !sn_cm_is_request(message) ? local_id
						      : find_listener(registry, message, ifindex);
}

/* This must agree with the BPF program in host/udp_socket.c. */
uint32_t sn_cm_steering_block(const uint8_t mad[SN_MAD_BYTES])
{
	unsigned int kind = sn_get16(mad + SN_MAD_KIND_AT);
	const uint8_t *ids = mad + SN_MAD_HEADER_BYTES;

	if (kind == SN_CM_REQ || kind == SN_CM_SIDR_REQ)
		return 0;
	return sn_cm_id_block(sn_get32(kind == SN_CM_SIDR_REP ? ids : ids + sizeof(uint32_t)));
}
