/*
 * What the core needs from a link: a place to build each packet. The link's owner makes the link
 * send what was committed, and passes each packet that arrives to sn_link_hand_in().
 */
#ifndef SOFTNIC_CORE_PORT_LINK_H
#define SOFTNIC_CORE_PORT_LINK_H

#include "softnic/core/gids.h"
#include "wire/packet.h"

/* The room that a packet takes in a receiver's buffer beyond its own bytes. */
enum {
	SN_PACKET_COST_BYTES = 512
};

/* Every operation is called with the device's lock held. */
struct sn_link {
	/*
	 * Return room for sn_packet_bytes(@packet) bytes, which is valid until the next call, and
	 * set the UDP ports and the IP ID in @ip_udp. Returns NULL if the receiver cannot take the
	 * packet now. The payload pointer of @packet may be NULL.
	 */
	uint8_t *(*reserve)(struct sn_link *link, const struct sn_route *route,
			    const struct sn_packet *packet, struct sn_ip_udp_info *ip_udp);
	/*
	 * Return the longest payload that one burst (wire/burst.h) to the device that holds
	 * @qpn_block on @route may have, or 0 if none may be sent now. If this operation is NULL,
	 * the link takes no bursts. Otherwise reserve() takes them, but may refuse one for any
	 * reason.
	 */
	uint32_t (*burst_bytes_to)(struct sn_link *link, const struct sn_route *route,
				   uint32_t qpn_block);
	/* Send the packet that was last reserved. Without this call it is forgotten. */
	void (*commit)(struct sn_link *link);
	/*
	 * If this is not NULL, it gets each packet that arrives in place of sn_port_receive(). It
	 * may drop the packet, or pass it on now or later.
	 */
	void (*intercept)(struct sn_link *link, struct sn_ip_udp_info *ip_udp, const uint8_t *bytes,
			  size_t len_bytes);
	/* The size of this link's receive buffer, which peers are assumed to have too. */
	uint32_t buffer_bytes;
	/* Return the buffer size of the device that holds @qpn_block on @route. May be NULL. */
	uint32_t (*buffer_bytes_to)(struct sn_link *link, const struct sn_route *route,
				    uint32_t qpn_block);
	/*
	 * Return the time before which the port takes no further packet, because it is sending at
	 * its rate or is paused, or else 0. May be NULL. The scheduler waits for that time, but
	 * reserve() must take a packet all the same: CNPs, CM messages and the last packets of a QP
	 * or a process do not wait.
	 */
	uint64_t (*ready_at_ns)(struct sn_link *link);
	/*
	 * Return how many packets the switch of --network has dropped at the ports of the two ends
	 * of @route, whoever sent them. May be NULL.
	 */
	uint64_t (*switch_drops)(struct sn_link *link, const struct sn_route *route);
};

/* Return how many packets the switch has dropped at the ports of the two ends of @route. */
static inline uint64_t sn_link_switch_drops(struct sn_link *link, const struct sn_route *route)
{
	return link->switch_drops ? link->switch_drops(link, route) : 0;
}

/* Return the time before which the port of @link takes no further packet, or 0. */
static inline uint64_t sn_link_ready_at_ns(struct sn_link *link)
{
	return link->ready_at_ns ? link->ready_at_ns(link) : 0;
}

/* Return how many bytes the device that holds @qpn_block at the end of @route can buffer. */
static inline uint32_t sn_link_buffer_bytes_to(struct sn_link *link, const struct sn_route *route,
					       uint32_t qpn_block)
{
	return link->buffer_bytes_to ? link->buffer_bytes_to(link, route, qpn_block)
				     : link->buffer_bytes;
}

#endif
