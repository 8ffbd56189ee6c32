#include "softnic/core/port/ecn.h"

#include <stdlib.h>
#include <string.h>

#include "softnic/core/port/pacing.h"
#include "softnic/core/port/port.h"
#include "softnic/util/random.h"

/* These are the values in a CNP of ConnectX. */
enum {
	CNP_TOS = 48 << 2 | SN_ECN_ECT0,
	CNP_RESERVED_BYTES = 16
};

/* A CNP that finds the link full is dropped, and the next mark causes another. */
static void send_cnp(struct sn_nic *nic, struct sn_route route, uint32_t dest_qpn)
{
	struct sn_packet cnp = { .opcode = SN_OP_CNP,
				 .becn = true,
				 .dest_qpn = dest_qpn,
				 .payload_bytes = CNP_RESERVED_BYTES };
	struct sn_outgoing out;

	route.tos = CNP_TOS;
	if (!sn_port_begin(nic, &route, &cnp, &out))
		return;
	memset(out.payload, 0, CNP_RESERVED_BYTES);
	sn_port_finish(nic, &out);
	nic->counters.np_cnp_sent++;
}

static uint64_t end_of_interval_ns(const struct sn_nic *nic)
{
	return nic->now_ns + sn_dcqcn_cnp_interval_ns(sn_nic_line_bps(nic));
}

void sn_ecn_send_owed_cnp(struct sn_qp *qp)
{
	if (!sn_qp_is_receiving(qp))
		return;
	if (qp->nic->now_ns < qp->ecn.next_cnp_ns) {
		sn_timer_fire_by(&qp->nic->timers, &qp->timer, qp->ecn.next_cnp_ns);
		return;
	}
	qp->ecn.owes_cnp = false;
	qp->ecn.next_cnp_ns = end_of_interval_ns(qp->nic);
	send_cnp(qp->nic, qp->route, qp->attr.dest_qp_num);
}

/*
 * A UD QP has many senders, so the NIC keeps their intervals. Those whose hashes collide share one.
 */
static void answer_marked_datagram(struct sn_qp *qp, const struct sn_ip_udp_info *ip_udp,
				   const struct sn_packet *packet)
{
	struct sn_nic *nic = qp->nic;
	uint64_t key = (uint64_t)ip_udp->src.s6_addr32[3] << 32 | packet->src_qpn;
	uint64_t *next_cnp_ns =
		&nic->next_datagram_cnp_ns[sn_random_next(&key) % SN_ECN_DATAGRAM_SENDERS];

	if (packet->qkey != qp->attr.qkey || nic->now_ns < *next_cnp_ns)
		return;
	*next_cnp_ns = end_of_interval_ns(nic);

	struct sn_route route = sn_route_back(nic->gids, ip_udp);

	route.encap = packet->encap;
	send_cnp(nic, route, packet->src_qpn);
}

void sn_ecn_receive_mark(struct sn_qp *qp, const struct sn_ip_udp_info *ip_udp,
			 const struct sn_packet *packet)
{
	if (!sn_nic_has_ecn(qp->nic, packet->encap))
		return;
	qp->nic->counters.np_ecn_marked_roce_packets++;
	/* No rate applies to ACKs, so a CNP for one would slow down only other traffic. */
	if (packet->opcode == SN_OP_ACK || packet->opcode == SN_OP_ATOMIC_ACK)
		return;
	if (sn_qp_is_datagram(qp)) {
		answer_marked_datagram(qp, ip_udp, packet);
		return;
	}
	/* It is the requester's cwnd that limits READ responses. */
	if (qp->nic->network.cc == SN_CC_WINDOW && sn_packet_flags(packet) & SN_IS_RESPONSE)
		sn_peer_cut_cwnd(qp->peer);
	qp->ecn.owes_cnp = true;
	sn_ecn_send_owed_cnp(qp);
}

static bool is_destination(const struct sn_qp *qp, const struct in6_addr *addr)
{
	uint32_t count = sn_min(qp->ecn.next_destination, SN_ECN_DESTINATIONS);

	for (uint32_t i = 0; i < count; i++)
		if (sn_addr_equal(&qp->ecn.destinations[i], addr))
			return true;
	return false;
}

void sn_ecn_add_destination(struct sn_qp *qp, const struct in6_addr *dst)
{
	struct sn_ecn_state *ecn = &qp->ecn;

	if (is_destination(qp, dst))
		return;
	if (!ecn->destinations)
		ecn->destinations = calloc(SN_ECN_DESTINATIONS, sizeof(*ecn->destinations));
	if (ecn->destinations)
		ecn->destinations[ecn->next_destination++ % SN_ECN_DESTINATIONS] = *dst;
}

static bool is_from_peer(const struct sn_qp *qp, const struct sn_ip_udp_info *ip_udp)
{
	if (sn_qp_is_datagram(qp))
		return is_destination(qp, &ip_udp->src);
	return sn_nic_has_ecn(qp->nic, qp->route.encap) &&
	       sn_addr_equal(&ip_udp->src, &qp->route.dst) &&
	       sn_addr_equal(&ip_udp->dst, &qp->route.src);
}

/* Returns false if the NIC's congestion control has no way to slow @qp down. */
static bool slow_down(struct sn_qp *qp)
{
	enum sn_cc cc = qp->nic->network.cc;

	if (sn_cc_has_dcqcn(cc))
		sn_pacing_on_cnp(qp);
	else if (cc == SN_CC_WINDOW && qp->transport->is_reliable)
		sn_peer_cut_cwnd(qp->peer);
	else
		return false;
	return true;
}

void sn_ecn_receive_cnp(struct sn_nic *nic, struct sn_qp *qp, const struct sn_ip_udp_info *ip_udp)
{
	if (qp && sn_qp_is_receiving(qp) && is_from_peer(qp, ip_udp) && slow_down(qp))
		nic->counters.rp_cnp_handled++;
	else
		nic->counters.rp_cnp_ignored++;
}
