/* The wording of the hints that say why a peer cannot be found or does not answer. */
#include <inttypes.h>

#include "softnic/core/nic.h"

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

struct sn_why sn_nic_fault_hint(struct sn_nic *nic, const struct sn_route *route)
{
	enum sn_peer_fault at_peer = sn_nic_find_peer_fault(nic, route);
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
