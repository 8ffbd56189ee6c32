#include "softnic/core/nic.h"

#include <errno.h>
#include <inttypes.h>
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

struct sn_why sn_nic_other_user_hint(struct sn_nic *nic)
{
	struct sn_why hint = { "" };
	uint32_t uid;

	if (nic->ops->find_other_user && nic->ops->find_other_user(nic, &uid))
		sn_why_set(
			&hint,
			". Processes of user %u also use softnic here, and unrelated users cannot "
			"reach each other; start both sides as one user, or from one softnic run",
			uid);
	return hint;
}

static enum sn_peer_fault find_peer_fault(struct sn_nic *nic, const struct sn_route *route)
{
	return nic->ops->find_peer_fault ? nic->ops->find_peer_fault(nic, route)
					 : SN_PEER_FAULT_UNKNOWN;
}

bool sn_nic_is_path_down(struct sn_nic *nic, const struct sn_route *route)
{
	return nic->is_port_down || find_peer_fault(nic, route) == SN_PEER_CABLE_PULLED;
}

struct sn_why sn_nic_fault_hint(struct sn_nic *nic, const struct sn_route *route)
{
	enum sn_peer_fault at_peer = find_peer_fault(nic, route);
	struct sn_why hint = { "" };

	if (nic->loss)
		sn_why_set(&hint, ". This failure is injected by %s: the device %s",
			   nic->loss_source, sn_loss_phrase(nic->loss));
	else if (nic->is_port_down && nic->port_down_source)
		sn_why_set(&hint, ". This failure is injected: %s has taken the port down",
			   nic->port_down_source);
	else if (nic->is_port_down)
		sn_why_set(&hint, ". The port is down, because %s is down or has no carrier",
			   nic->gids->ifname);
	else if (at_peer == SN_PEER_CABLE_PULLED)
		sn_why_set(
			&hint,
			". This failure is injected: softnic link has taken the peer's port down");
	else if (nic->injected_losses)
		sn_why_set(&hint,
			   ". %s has cost this device %" PRIu64
			   " packet%s, so this failure is probably injected",
			   nic->fault_source, nic->injected_losses,
			   sn_plural_s(nic->injected_losses));
	/* The peer usually has the same rules, and its losses are not counted here. */
	else if (nic->has_faults)
		sn_why_set(&hint, ". %s is on, so this failure may be injected", nic->fault_source);
	else if (at_peer == SN_PEER_HAS_RULES)
		sn_why_set(&hint, ". softnic fault has rules on the peer's host, so this failure "
				  "may be injected");
	else if (sn_link_switch_drops(nic->link, route))
		sn_why_set(&hint,
			   ". The switch of --network has dropped %" PRIu64
			   " packet%s at the ports of the two ends, so congestion may be the cause",
			   sn_link_switch_drops(nic->link, route),
			   sn_plural_s(sn_link_switch_drops(nic->link, route)));
	else if (nic->network.rate_bps)
		sn_why_set(&hint,
			   ". The switch of --network has dropped no packet, but a response may "
			   "wait there for longer than the timeout");
	return hint;
}
