#include "softnic/core/port/filter.h"

static bool is_roce_v1(uint8_t encap)
{
	return sn_encap_kind(encap) == SN_ENCAP_ROCE_V1;
}

static bool check_link_layer(const struct sn_gid_table *gids, const struct sn_packet *packet,
			     struct sn_why *why)
{
	if (sn_encap_is_ib(packet->encap) != sn_gids_are_ib(gids))
		return sn_because(why, "only one end has the profile connectx5-ib, and InfiniBand "
				       "cannot talk to another link layer");
	if (is_roce_v1(packet->encap) && gids->port.gid_layout != SN_GIDS_CONNECTX)
		return sn_because(why, "it is RoCEv1, and this port has only RoCEv2; the sender "
				       "must use a GID of that type, such as index 3");
	return true;
}

static bool check_ib_destination(const struct sn_gid_table *gids, const struct in6_addr *dst,
				 const struct sn_packet *packet, struct sn_why *why)
{
	if (!sn_addr_is_multicast(dst) && !sn_gids_find(gids, dst))
		return sn_because(why, "it was sent to the LID %#x, and the QP's port has %#x",
				  sn_lid_of_addr(dst), sn_gids_lid(gids));
	if (gids->port.is_grh_required && sn_encap_kind(packet->encap) != SN_ENCAP_IB_GRH)
		return sn_because(why, "it has no GRH, and the QP's port has IBV_QPF_GRH_REQUIRED; "
				       "the sender must set is_global and grh.dgid");
	return true;
}

static bool check_gid_type(const struct sn_qp *qp, const struct sn_packet *packet,
			   struct sn_why *why)
{
	unsigned int index = qp->attr.ah_attr.grh.sgid_index;

	if (is_roce_v1(packet->encap) == is_roce_v1(qp->route.encap))
		return true;
	if (is_roce_v1(packet->encap))
		return sn_because(why,
				  "it is RoCEv1, and the receiver's GID %u is RoCEv2; the sender "
				  "must use its RoCEv2 GID, which is at the next index",
				  index);
	return sn_because(why,
			  "it is RoCEv2, and the receiver's GID %u is RoCEv1; the receiver must "
			  "use index %u, which has the same address as RoCEv2",
			  index, index + 1);
}

static bool check_connection(const struct sn_qp *qp, const struct sn_ip_udp_info *ip_udp,
			     const struct sn_packet *packet, struct sn_why *why)
{
	struct sn_route route;
	struct sn_why cause = { "it led to no port when it was set" };

	if (!qp->route.is_dead_end)
		return !sn_addr_equal(&ip_udp->src, &qp->route.dst) ||
		       check_gid_type(qp, packet, why);
	sn_route_resolve(&route, qp->nic->gids, &qp->attr.ah_attr, &cause);
	return sn_because(why, "the receiver's path is wrong: %s", cause.text);
}

static bool check_pkey(const struct sn_qp *qp, uint16_t pkey, struct sn_why *why)
{
	uint16_t own = sn_route_pkey(&qp->route);

	if (sn_pkeys_match(pkey, own))
		return true;
	if (own == SN_PKEY_FULL_MEMBER)
		return sn_because(why, "the receiver's pkey_index, %u, is an empty entry",
				  qp->attr.pkey_index);
	if (pkey == SN_PKEY_FULL_MEMBER)
		return sn_because(why, "the sender's pkey_index is an empty entry");
	if (pkey == own)
		return sn_because(why,
				  "both QPs have the P_Key %#06x, a limited member, and two "
				  "limited members cannot talk; use ibv_query_pkey to find an "
				  "index whose key has the bit 0x8000",
				  pkey);
	return sn_because(
		why,
		"its P_Key is %#06x, and the receiver's, at index %u, is %#06x of another "
		"partition",
		pkey, qp->attr.pkey_index, own);
}

static bool drop_packet(struct sn_nic *nic, enum sn_verbosity level,
			const struct sn_ip_udp_info *ip_udp, const struct sn_packet *packet,
			const struct sn_why *why)
{
	bool is_request = !(sn_packet_flags(packet) & SN_IS_RESPONSE);

	if (is_request && level == SN_NORMAL)
		sn_nak_reason_publish_mismatch(nic, packet->dest_qpn, packet->psn, why);
	else if (is_request)
		sn_nak_reason_publish(nic, packet->dest_qpn, packet->psn, why);
	sn_log_at(&nic->subject, level, "dropped %s from %s to QP %#08x: %s",
		  sn_opcodes[packet->opcode].name, sn_addr_text(&ip_udp->src).text,
		  packet->dest_qpn, why->text);
	return false;
}

static bool filter_by_pkey(struct sn_nic *nic, const struct sn_qp *qp,
			   const struct sn_ip_udp_info *ip_udp, const struct sn_packet *packet)
{
	struct sn_why why;

	if (sn_gids_are_ib(nic->gids)) {
		if (!qp || !sn_qp_is_receiving(qp) || check_pkey(qp, packet->pkey, &why))
			return true;
		drop_packet(nic, SN_NORMAL, ip_udp, packet, &why);
	} else {
		if (sn_pkeys_match(packet->pkey, SN_DEFAULT_PKEY))
			return true;
		sn_log_verbose(nic,
			       "dropped a packet from %s with P_Key %#x; the port has only 0xffff",
			       sn_addr_text(&ip_udp->src).text, packet->pkey);
	}
	nic->counters.bad_pkey++;
	return false;
}

bool sn_filter_check(struct sn_nic *nic, const struct sn_qp *qp,
		     const struct sn_ip_udp_info *ip_udp, const struct sn_packet *packet)
{
	bool is_connected = qp && sn_qp_is_receiving(qp) && !sn_qp_is_datagram(qp);
	bool is_ib = sn_gids_are_ib(nic->gids);
	struct sn_why why;

	if (qp && (!check_link_layer(nic->gids, packet, &why) ||
		   (is_ib && !check_ib_destination(nic->gids, &ip_udp->dst, packet, &why)) ||
		   (is_connected && !check_connection(qp, ip_udp, packet, &why)))) {
		nic->counters.stray++;
		return drop_packet(nic, SN_NORMAL, ip_udp, packet, &why);
	}
	/* A correct program gets such a packet from the earlier peer of a QP that it has reset. */
	if (is_ib && is_connected && !sn_addr_equal(&ip_udp->src, &qp->route.dst)) {
		nic->counters.stray++;
		sn_why_set(&why, "it came from the LID %#x, and the receiver's dlid is %#x, at %s",
			   sn_lid_of_addr(&ip_udp->src), qp->attr.ah_attr.dlid,
			   sn_addr_text(&qp->route.dst).text);
		return drop_packet(nic, SN_VERBOSE, ip_udp, packet, &why);
	}
	return filter_by_pkey(nic, qp, ip_udp, packet);
}

static bool guess_ib_cause(const struct sn_qp *qp, struct sn_why *why)
{
	const struct sn_route *route = &qp->route;

	if (!(sn_route_pkey(route) & SN_PKEY_FULL_MEMBER))
		sn_why_set(why,
			   "The P_Key at index %u, %#06x, is a limited member, so the peer's must "
			   "be a full one",
			   qp->attr.pkey_index, route->pkey);
	else if (route->pkey == SN_PKEY_FULL_MEMBER)
		sn_why_set(why, "pkey_index %u is an empty entry", qp->attr.pkey_index);
	else if (qp->attr.ah_attr.is_global || !qp->nic->gids->netdev_index)
		return false;
	else if (sn_addr_equal(&route->src, &route->dst))
		sn_why_set(why,
			   "dlid %#x is this port's own LID; if the peer is on another host, their "
			   "LIDs collide, as their addresses end in the same %d bits",
			   qp->attr.ah_attr.dlid, 32 - SN_LID_PREFIX_BITS);
	else
		sn_why_set(why,
			   "dlid %#x stands for that address; a peer outside its /%d needs a GRH",
			   qp->attr.ah_attr.dlid, SN_LID_PREFIX_BITS);
	return true;
}

bool sn_filter_guess_cause(const struct sn_qp *qp, struct sn_why *why)
{
	unsigned int index = qp->attr.ah_attr.grh.sgid_index;

	if (sn_encap_is_ib(qp->route.encap))
		return guess_ib_cause(qp, why);
	if (!is_roce_v1(qp->route.encap) || qp->route.is_on_host)
		return false;
	sn_why_set(why,
		   "GID %u is RoCEv1, which crosses no router and does not connect to RoCEv2; use "
		   "index %u at both ends",
		   index, index ? index + 1 : 3);
	return true;
}
