/*
 * The port is the one place that every packet passes, on its way out and on its way in. It adds and
 * checks the ICRC, counts and captures packets, and dispatches each to its transport.
 */
#ifndef SOFTNIC_CORE_PORT_PORT_H
#define SOFTNIC_CORE_PORT_PORT_H

#include "softnic/core/nic.h"
#include "wire/burst.h"

/* A packet that is being built in the link's buffer. */
struct sn_outgoing {
	struct sn_tap_record tap_record;
	struct sn_ip_udp_info ip_udp;
	uint8_t *bytes;
	uint8_t *payload;
	uint32_t packets; /* more than 1 for a burst */
	uint32_t wire_bytes;
	bool is_lost; /* its route is a dead end */
};

/* Return whether the port of @nic has a rate, so that a QP may send only one packet in its turn. */
static inline bool sn_port_has_rate(const struct sn_nic *nic)
{
	return nic->link->ready_at_ns;
}

/* Return whether the port of @nic is still sending or is paused. */
static inline bool sn_port_is_busy(const struct sn_nic *nic)
{
	return sn_link_ready_at_ns(nic->link) > nic->now_ns;
}

/*
 * Return how many packets of @mtu_bytes may now travel @route to the QP @dest_qpn as one burst.
 * Below 2 there is no burst, as when a capture or a fault has to see each packet.
 */
static inline uint32_t sn_port_burst_packets(struct sn_nic *nic, const struct sn_route *route,
					     uint32_t dest_qpn, uint32_t mtu_bytes)
{
	if (!nic->link->burst_bytes_to || nic->ops->tap)
		return 0;
	return nic->link->burst_bytes_to(nic->link, route, sn_qpn_block(dest_qpn)) / mtu_bytes;
}

/*
 * Reserve room on the link for @packet, which travels @route, and write its headers there. Returns
 * false if the link has no room now. Otherwise the caller fills @out->payload and calls
 * sn_port_finish(), or abandons the packet by not calling it.
 */
bool sn_port_begin(struct sn_nic *nic, const struct sn_route *route, struct sn_packet *packet,
		   struct sn_outgoing *out);

/* Add the ICRC to the packet @out from sn_port_begin(), and hand the packet to the link. */
void sn_port_finish(struct sn_nic *nic, struct sn_outgoing *out);

/* Do what sn_port_finish() does for the FLUSH @out, with the ICRC of wire/rxe_flush.h. */
void sn_port_finish_flush_for_rxe(struct sn_nic *nic, struct sn_outgoing *out);

struct sn_qp;

/*
 * Return whether @qp, which may be NULL, can accept @packet: its state and its transport must fit,
 * and for a connected QP so must both addresses. If not, the cause is in @why.
 */
bool sn_port_is_for(const struct sn_qp *qp, const struct sn_ip_udp_info *ip_udp,
		    const struct sn_packet *packet, struct sn_why *why);

/*
 * Process one UDP payload, which may hold anything. An invalid packet is counted and dropped.
 * @ip_udp->ip_id may be a guess, and is corrected from the ICRC.
 */
void sn_port_receive(struct sn_nic *nic, struct sn_ip_udp_info *ip_udp, const uint8_t *bytes,
		     size_t len_bytes);

/* Pass a packet to the link's intercept operation, with an ICRC that a fault can make wrong. */
SN_COLD void sn_port_intercept(struct sn_nic *nic, struct sn_ip_udp_info *ip_udp,
			       const uint8_t *bytes, size_t len_bytes);

/* Pass a packet that has arrived on a link to sn_port_receive(), by way of any fault rules. */
static inline void sn_link_hand_in(struct sn_nic *nic, struct sn_ip_udp_info *ip_udp,
				   const uint8_t *bytes, size_t len_bytes)
{
	if (nic->link->intercept)
		sn_port_intercept(nic, ip_udp, bytes, len_bytes);
	else
		sn_port_receive(nic, ip_udp, bytes, len_bytes);
}

/*
 * Do what sn_link_hand_in() would do with each packet of the burst at @bytes, which may hold
 * anything. Its packets have @mtu_bytes.
 */
void sn_link_hand_in_burst(struct sn_nic *nic, const struct sn_ip_udp_info *ip_udp,
			   const uint8_t *bytes, size_t len_bytes, uint32_t mtu_bytes);

#endif
