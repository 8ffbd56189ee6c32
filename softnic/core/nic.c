#include "softnic/core/nic.h"

#include <errno.h>
#include <string.h>

#include "softnic/core/objects/transport.h"

void sn_nic_init(struct sn_nic *nic)
{
	nic->first_qpn = nic->next_qpn = nic->ops->random(nic);
	if (strcmp(nic->profile->name, sn_default_profile.name) != 0)
		nic->subject.log->profile = nic->profile->name;
	sn_list_init(&nic->flow_list);
	sn_list_init(&nic->mcast_groups);
	sn_list_init(&nic->ready_peers);
	sn_list_init(&nic->responding);
	sn_list_init(&nic->overrun);
	sn_peer_init(&nic->datagram_peer, nic);
}

void sn_nic_free(struct sn_nic *nic)
{
	sn_map_free(&nic->qps);
	sn_map_free(&nic->keys);
	sn_map_free(&nic->peers);
	sn_addr_map_free(&nic->shared_ahs);
	sn_map_free(&nic->ah_numbers);
	for (int id = 0; id < SN_TRANSPORT_COUNT; id++)
		if (sn_transports[id]->free_flows)
			sn_transports[id]->free_flows(nic);
	sn_timers_free(&nic->timers);
	sn_map_free(&nic->cm.ids);
	sn_timers_free(&nic->cm.timers);
	sn_log_free(nic->subject.log);
}

int sn_nic_count_object(struct sn_nic *nic, uint32_t *count, uint32_t limit, const char *kind)
{
	if (!limit)
		return sn_refuse(nic, EOPNOTSUPP, "the device has no %ss", kind);
	if (*count >= limit)
		return sn_refuse(nic, ENOMEM, "this device has %u %s%s, which is its limit", limit,
				 kind, sn_plural_s(limit));
	++*count;
	return 0;
}

int sn_nic_require(struct sn_nic *nic, enum sn_feature feature, const char *verb, const char *lack)
{
	if (sn_profile_can(nic->profile, feature))
		return 0;
	return sn_refuse(nic, EOPNOTSUPP, "%s: the device %s", verb, lack);
}

/* InfiniBand and RoCEv1 have no ECN field, and the receiver sees all eight bits in the GRH. */
void sn_nic_set_ecn_field(const struct sn_nic *nic, struct sn_route *route)
{
	if (sn_encap_kind(route->encap) == SN_ENCAP_ROCE_V2)
		route->tos = sn_tos_for_sending(route->tos);
	if (nic->network.wants_ect && sn_nic_has_ecn(nic, route->encap))
		route->tos |= SN_ECN_ECT0;
}

enum sn_peer_fault sn_nic_find_peer_fault(struct sn_nic *nic, const struct sn_route *route)
{
	return nic->ops->find_peer_fault ? nic->ops->find_peer_fault(nic, route)
					 : SN_PEER_FAULT_UNKNOWN;
}

bool sn_nic_is_path_down(struct sn_nic *nic, const struct sn_route *route)
{
	return nic->is_port_down || sn_nic_find_peer_fault(nic, route) == SN_PEER_CABLE_PULLED;
}
