#include "softnic/cm/registry.h"

static bool take(struct sn_record *record, uint32_t local_id)
{
	uint32_t none = 0;

	return !record->local_id &&
	       atomic_compare_exchange_strong(&record->local_id, &none, local_id);
}

struct sn_record *sn_registry_claim(struct sn_registry *registry, uint32_t local_id)
{
	for (uint32_t i = 0; i < SN_REGISTRY_RECORDS; i++) {
		uint32_t used = i;

		if (registry->used == i)
			atomic_compare_exchange_strong(&registry->used, &used, i + 1);
		if (take(&registry->records[i], local_id))
			return &registry->records[i];
	}
	return NULL;
}

void sn_record_set_will(struct sn_record *record, const struct sn_will *will)
{
	bool spare = !record->in_force;

	record->wills[spare] = *will;
	record->in_force = spare;
}

void sn_registry_release(struct sn_record *record)
{
	sn_record_set_will(record, &(struct sn_will){ 0 });
	record->flags = 0;
	record->remote_id = 0;
	record->local_id = 0;
}

static bool same_family(const struct in6_addr *a, const struct in6_addr *b)
{
	return sn_addr_is_ipv4(a) == sn_addr_is_ipv4(b);
}

bool sn_record_conflicts(const struct sn_record *other, const struct sn_binding *binding,
			 unsigned int flags)
{
	unsigned int other_flags = other->flags;
	const struct in6_addr *other_ip = &other->binding.ip;

	if (!(other_flags & SN_RECORD_BOUND) || other->binding.port != binding->port ||
	    other->binding.space != binding->space || flags & other_flags & SN_RECORD_SHARES_PORT)
		return false;
	if (flags & other_flags & SN_RECORD_ONE_FAMILY && !same_family(other_ip, &binding->ip))
		return false;
	return sn_addr_is_unspecified(other_ip) || sn_addr_is_unspecified(&binding->ip) ||
	       sn_addr_equal(other_ip, &binding->ip);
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
	return !(flags & SN_RECORD_ONE_FAMILY) || same_family(&binding->ip, &request->dst_ip);
}

uint32_t sn_registry_find_addressee(struct sn_registry *registry,
				    const struct sn_cm_message *message,
				    const struct in6_addr *sender)
{
	uint32_t listener = 0;

	if (message->remote_id)
		return message->remote_id;
	/* A repeated request, and the REJ that takes one back, know only their own side's ID. */
	sn_registry_for_each(record, registry) {
		if (message->local_id && record->remote_id == message->local_id &&
		    sn_addr_equal(&record->route.dst, sender))
			return record->local_id;
		if (sn_cm_is_request(message) && listens_for(record, message))
			listener = record->local_id;
	}
	return listener;
}
