#include "softnic/core/port/port.h"

#include <string.h>

#include "softnic/core/objects/multicast.h"
#include "softnic/core/objects/names.h"
#include "softnic/core/port/ecn.h"
#include "softnic/core/port/filter.h"
#include "wire/rxe_flush.h"

bool sn_port_begin(struct sn_nic *nic, const struct sn_route *route, struct sn_packet *packet,
		   struct sn_outgoing *out)
{
	packet->pkey = sn_route_pkey(route);
	packet->encap = route->encap;
	out->is_lost = route->is_dead_end;
	/* A QP without an alternate path sets MigReq, but ConnectX leaves it clear in a CNP. */
	packet->migrated = packet->opcode != SN_OP_CNP;
	out->ip_udp = (struct sn_ip_udp_info){
		.src = route->src, .dst = route->dst, .tos = route->tos, .ttl = sn_route_ttl(route)
	};
	out->bytes = nic->link->reserve(nic->link, route, packet, &out->ip_udp);
	if (!out->bytes)
		return false;
	out->payload = sn_packet_encode(out->bytes, packet);
	out->tap_record = (struct sn_tap_record){ .ip_udp = &out->ip_udp,
						  .bytes = out->bytes,
						  .len_bytes = sn_packet_bytes(packet),
						  .sent = true,
						  .peer_qpn = packet->dest_qpn };
	out->packets = packet->burst_mtu_bytes ? sn_burst_packets(packet) : 1;
	out->wire_bytes =
		packet->burst_mtu_bytes ? sn_burst_wire_bytes(packet) : out->tap_record.len_bytes;
	return true;
}

static inline void send_sealed(struct sn_nic *nic, struct sn_outgoing *out)
{
	nic->counters.sent_packets += out->packets;
	nic->counters.sent_bytes += out->wire_bytes;
	if (out->is_lost)
		return;
	if (nic->ops->tap)
		nic->ops->tap(nic, &out->tap_record);
	nic->link->commit(nic->link);
}

void sn_port_finish(struct sn_nic *nic, struct sn_outgoing *out)
{
	if (!out->ip_udp.lacks_icrc)
		sn_icrc_seal(&out->ip_udp, out->bytes, out->tap_record.len_bytes);
	send_sealed(nic, out);
}

void sn_port_finish_flush_for_rxe(struct sn_nic *nic, struct sn_outgoing *out)
{
	sn_icrc_seal(&out->ip_udp, out->bytes, out->tap_record.len_bytes);
	sn_icrc_convert_flush_for_rxe(out->bytes);
	send_sealed(nic, out);
}

static bool qp_accepts(const struct sn_qp *qp, const struct sn_ip_udp_info *ip_udp,
		       const struct sn_packet *packet, struct sn_why *why)
{
	if (!sn_qp_is_receiving(qp))
		return qp->is_abandoned
			       ? sn_because(why,
					    "the QP was lost with its device, which was injected "
					    "by %s",
					    qp->nic->loss_source)
			       : sn_because(why, "the QP is in %s", sn_state_name(sn_qp_state(qp)));
	if ((packet->opcode & SN_SERVICE_MASK) != qp->transport->service)
		return sn_because(why, "the QP is of type %s", sn_qp_type_name(qp->type));
	if (sn_qp_is_datagram(qp))
		return true;
	if (!sn_addr_equal(&ip_udp->src, &qp->route.dst))
		return sn_because(why, "the QP's dgid is %s", sn_addr_text(&qp->route.dst).text);
	if (!sn_addr_equal(&ip_udp->dst, &qp->route.src))
		return sn_because(why, "it was sent to %s, and the QP's source GID is %s",
				  sn_addr_text(&ip_udp->dst).text,
				  sn_addr_text(&qp->route.src).text);
	return true;
}

bool sn_port_is_for(const struct sn_qp *qp, const struct sn_ip_udp_info *ip_udp,
		    const struct sn_packet *packet, struct sn_why *why)
{
	return qp ? qp_accepts(qp, ip_udp, packet, why) : sn_because(why, "no such QP exists");
}

/* Return the group that gets @packet, or NULL. A drop that shows a mistake is explained. */
static const struct sn_mcast_group *find_mcast_group(struct sn_nic *nic,
						     const struct sn_ip_udp_info *ip_udp,
						     const struct sn_packet *packet)
{
	/* The socket gets the packets of every multicast group that any device has joined. */
	if (!sn_multicast_is_carrier(nic, &ip_udp->dst))
		return NULL;
	if (packet->dest_qpn != SN_MULTICAST_QPN) {
		nic->counters.stray++;
		sn_log_warn(nic,
			    "dropped a datagram from %s to the group %s: its remote_qpn is %#08x, "
			    "and multicast needs 0xffffff",
			    sn_addr_text(&ip_udp->src).text, sn_addr_text(&ip_udp->dst).text,
			    packet->dest_qpn);
		return NULL;
	}

	struct sn_group_name name = sn_group_name_of(packet, &ip_udp->dst);
	const struct sn_mcast_group *group = sn_multicast_find(nic, &name.mgid);

	if (!group || !sn_encap_is_ib(packet->encap) || !sn_gids_are_ib(nic->gids) ||
	    sn_multicast_has_lid(group, name.mlid))
		return group;
	nic->counters.stray++;
	sn_log_warn(nic,
		    "dropped a datagram from %s to the group %s: its dlid is %#x, and "
		    "ibv_attach_mcast had the lid %#x; InfiniBand switches by LID, so use the "
		    "group's MLID for both",
		    sn_addr_text(&ip_udp->src).text, sn_addr_text(&name.mgid).text, name.mlid,
		    group->members[0].lid);
	return NULL;
}

static void deliver_to_mcast_group(struct sn_nic *nic, const struct sn_ip_udp_info *ip_udp,
				   const struct sn_packet *packet)
{
	const struct sn_mcast_group *group = find_mcast_group(nic, ip_udp, packet);
	struct sn_why why;

	if (!group)
		return;
	for (uint32_t i = 0; i < group->qp_count; i++) {
		struct sn_qp *qp = group->members[i].qp;
		bool is_blocked = qp->blocks_own_multicast && packet->src_qpn == qp->qpn &&
				  sn_is_host_address(nic->gids, &ip_udp->src);

		if (!is_blocked && sn_port_is_for(qp, ip_udp, packet, &why) &&
		    sn_filter_admits(nic, qp, ip_udp, packet))
			qp->transport->receive(qp, ip_udp, packet);
	}
}

/* Return the transport whose responder in the NIC must get @packet, or NULL if there is none. */
static const struct sn_transport_ops *find_nic_responder(const struct sn_nic *nic,
							 const struct sn_packet *packet)
{
	if ((sn_packet_flags(packet) & (SN_HAS_CHUNK | SN_IS_RESPONSE)) != SN_HAS_CHUNK)
		return NULL;
	return sn_transport_for_packet(nic->profile, packet);
}

static bool has_sent_fatal_nak(const struct sn_qp *qp)
{
	return qp && qp->transport->has_sent_fatal_nak && qp->transport->has_sent_fatal_nak(qp);
}

/* Count @packet as stray, and give @why to this program and to a requester on this host. */
static SN_COLD void drop_with_warning(struct sn_nic *nic, const struct sn_ip_udp_info *ip_udp,
				      const struct sn_packet *packet, const struct sn_why *why)
{
	nic->counters.stray++;
	sn_nak_reason_publish(nic, packet->dest_qpn, packet->psn, why);
	sn_log_warn(nic, "dropped %s from %s to QP %#08x: %s", sn_opcodes[packet->opcode].name,
		    sn_addr_text(&ip_udp->src).text, packet->dest_qpn, why->text);
}

static void drop_other_wire_format(struct sn_nic *nic, const struct sn_ip_udp_info *ip_udp,
				   const struct sn_packet *packet)
{
	struct sn_why why = { "only one end has an EFA profile, and EFA and RoCE cannot talk" };

	drop_with_warning(nic, ip_udp, packet, &why);
}

/* Return whether the device accepts a packet that was sent to @dst and names @qp. */
static bool is_own_destination(const struct sn_qp *qp, const struct in6_addr *dst)
{
	return sn_addr_equal(dst, &qp->route.src) || sn_gids_own(qp->nic->gids, dst) ||
	       sn_addr_is_multicast(dst);
}

/* The host steers by QP number alone, whereas on a network this packet would go elsewhere. */
static SN_COLD void drop_misaddressed(struct sn_nic *nic, const struct sn_ip_udp_info *ip_udp,
				      const struct sn_packet *packet)
{
	struct sn_why why;

	sn_why_set(&why, "it was sent to %s, which the QP's device does not own; that has %s",
		   sn_addr_text(&ip_udp->dst).text, sn_addr_text(&nic->gids->gids[0].addr).text);
	drop_with_warning(nic, ip_udp, packet, &why);
}

static void dispatch_packet(struct sn_nic *nic, struct sn_qp *qp,
			    const struct sn_ip_udp_info *ip_udp, const struct sn_packet *packet)
{
	const struct sn_transport_ops *nic_responder = find_nic_responder(nic, packet);
	struct sn_why why;

	if (!sn_filter_admits(nic, qp, ip_udp, packet))
		return;
	if (packet->opcode == SN_OP_CNP) {
		sn_ecn_receive_cnp(nic, qp, ip_udp);
	} else if (qp && !is_own_destination(qp, &ip_udp->dst)) {
		drop_misaddressed(nic, ip_udp, packet);
	} else if (qp &&
		   qp->transport->has_chunk_header != !!(sn_packet_flags(packet) & SN_HAS_CHUNK)) {
		drop_other_wire_format(nic, ip_udp, packet);
	} else if (nic_responder) {
		nic_responder->receive_request(nic, qp, ip_udp, packet);
	} else if (sn_packet_flags(packet) & SN_HAS_DETH && sn_addr_is_multicast(&ip_udp->dst)) {
		deliver_to_mcast_group(nic, ip_udp, packet);
	} else if (packet->dest_qpn == SN_CM_QPN && nic->cm.registry) {
		sn_cm_receive(nic, ip_udp, packet);
	} else if (!sn_port_is_for(qp, ip_udp, packet, &why)) {
		/* Correct programs cause these drops when a peer is a moment early or late. */
		nic->counters.stray++;
		/* The packets that follow a rejected request must not replace its NAK reason. */
		if (!(sn_packet_flags(packet) & SN_IS_RESPONSE) && !has_sent_fatal_nak(qp))
			sn_nak_reason_publish(nic, packet->dest_qpn, packet->psn, &why);
		sn_log_verbose(nic, "dropped %s from %s to QP %#08x: %s",
			       sn_opcodes[packet->opcode].name, sn_addr_text(&ip_udp->src).text,
			       packet->dest_qpn, why.text);
	} else if (qp) {
		if ((ip_udp->tos & SN_ECN_MASK) == SN_ECN_CE)
			sn_ecn_receive_mark(qp, ip_udp, packet);
		qp->transport->receive(qp, ip_udp, packet);
	}
}

static uint32_t sender_qpn(const struct sn_qp *qp, const struct sn_packet *packet)
{
	/* sn_cm_send() puts a QP number of its device's QPN block in the PSN. */
	if (packet->dest_qpn == SN_CM_QPN)
		return packet->psn;
	if (sn_packet_flags(packet) & SN_HAS_DETH)
		return packet->src_qpn;
	return qp ? qp->attr.dest_qp_num : 0;
}

static bool is_own(const struct sn_nic *nic, const struct sn_ip_udp_info *ip_udp, uint32_t qpn)
{
	return sn_qpn_block(qpn) == nic->qpn_block && sn_is_host_address(nic->gids, &ip_udp->src);
}

static void accept_packet(struct sn_nic *nic, struct sn_qp *qp, const struct sn_ip_udp_info *ip_udp,
			  const struct sn_packet *packet)
{
	if (nic->check)
		nic->check_ops->arrival(nic->check, packet,
					is_own(nic, ip_udp, sender_qpn(qp, packet)));
	dispatch_packet(nic, qp, ip_udp, packet);
}

static SN_COLD void drop_malformed(struct sn_nic *nic, const struct sn_ip_udp_info *ip_udp,
				   size_t len_bytes, const char *flaw)
{
	nic->counters.malformed++;
	sn_log_verbose(nic, "dropped %zu byte%s from %s as malformed: %s", len_bytes,
		       sn_plural_s(len_bytes), sn_addr_text(&ip_udp->src).text, flaw);
}

void sn_port_receive(struct sn_nic *nic, struct sn_ip_udp_info *ip_udp, const uint8_t *bytes,
		     size_t len_bytes)
{
	struct sn_packet packet;
	const char *flaw = sn_packet_parse(&packet, bytes, len_bytes);
	bool intact = !flaw && (ip_udp->lacks_icrc ||
				sn_icrc_recover(&nic->icrc_cache, ip_udp, bytes, len_bytes));
	struct sn_qp *qp = intact ? sn_map_get(&nic->qps, packet.dest_qpn) : NULL;

	nic->counters.received_packets++;
	nic->counters.received_bytes += len_bytes;
	if (nic->ops->tap)
		nic->ops->tap(nic, &(struct sn_tap_record){
					   .ip_udp = ip_udp,
					   .bytes = bytes,
					   .len_bytes = len_bytes,
					   .peer_qpn = intact ? sender_qpn(qp, &packet) : 0 });
	if (flaw) {
		drop_malformed(nic, ip_udp, len_bytes, flaw);
	} else if (!intact) {
		nic->counters.bad_icrc++;
		sn_log_verbose(nic, "dropped a packet of %zu bytes from %s: its ICRC is wrong",
			       len_bytes, sn_addr_text(&ip_udp->src).text);
	} else {
		accept_packet(nic, qp, ip_udp, &packet);
	}
}

void sn_port_intercept(struct sn_nic *nic, struct sn_ip_udp_info *ip_udp, const uint8_t *bytes,
		       size_t len_bytes)
{
	uint8_t sealed[SN_MAX_PACKET_BYTES];

	if (ip_udp->lacks_icrc && len_bytes >= SN_BTH_BYTES + SN_ICRC_BYTES &&
	    len_bytes <= sizeof(sealed)) {
		ip_udp->lacks_icrc = false;
		bytes = memcpy(sealed, bytes, len_bytes);
		sn_icrc_seal(ip_udp, sealed, len_bytes);
	}
	nic->link->intercept(nic->link, ip_udp, bytes, len_bytes);
}

/* A capture and the fault rules need the bytes of each packet. */
static SN_COLD void hand_in_encoded(struct sn_nic *nic, struct sn_ip_udp_info ip_udp,
				    const struct sn_packet *packet)
{
	uint8_t bytes[SN_MAX_PACKET_BYTES];
	size_t len_bytes = sn_packet_bytes(packet);

	memcpy(sn_packet_encode(bytes, packet), packet->payload, packet->payload_bytes);
	memset(bytes + len_bytes - SN_ICRC_BYTES, 0, SN_ICRC_BYTES);
	ip_udp.lacks_icrc = true;
	sn_link_hand_in(nic, &ip_udp, bytes, len_bytes);
}

void sn_link_hand_in_burst(struct sn_nic *nic, const struct sn_ip_udp_info *ip_udp,
			   const uint8_t *bytes, size_t len_bytes, uint32_t mtu_bytes)
{
	struct sn_packet burst, packet;
	const char *flaw = sn_burst_parse(&burst, bytes, len_bytes, mtu_bytes);

	if (flaw) {
		drop_malformed(nic, ip_udp, len_bytes, flaw);
		return;
	}

	struct sn_qp *qp = sn_map_get(&nic->qps, burst.dest_qpn);

	for (uint32_t offset_bytes = 0; offset_bytes < burst.payload_bytes;
	     offset_bytes += mtu_bytes) {
		sn_burst_packet_at(&burst, offset_bytes, &packet);
		if (nic->ops->tap || nic->link->intercept) {
			hand_in_encoded(nic, *ip_udp, &packet);
			continue;
		}
		nic->counters.received_packets++;
		nic->counters.received_bytes += sn_packet_bytes(&packet);
		accept_packet(nic, qp, ip_udp, &packet);
	}
}
