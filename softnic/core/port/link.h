/*
 * What the transport needs of a link: a place to build each packet. The link's owner makes it
 * send what was committed, and hands what arrives to sn_link_hand_in().
 */
#ifndef SOFTNIC_CORE_PORT_LINK_H
#define SOFTNIC_CORE_PORT_LINK_H

#include "softnic/core/gids.h"
#include "wire/packet.h"

/* What a packet costs a receiver's buffer beyond its bytes. Windows count in this unit. */
enum {
	SN_PACKET_COST_BYTES = 512
};

/* Under the NIC's lock. */
struct sn_link {
	/*
	 * Room for sn_packet_bytes(@packet) bytes, valid until the next call. Also sets the ports
	 * and the IP ID that the packet will have. Returns NULL if the receiver cannot take it now.
	 * The payload of @packet may be NULL.
	 */
	uint8_t *(*reserve)(struct sn_link *link, const struct sn_route *route,
			    const struct sn_packet *packet, struct sn_ip_udp_info *ip_udp);
	/* Send the packet that was last reserved. Without this call it is forgotten. */
	void (*commit)(struct sn_link *link);
	/* Takes what arrives in place of sn_port_receive(), and passes it on as it will; or NULL.
	 */
	void (*intercept)(struct sn_link *link, struct sn_ip_udp_info *ip_udp, const uint8_t *bytes,
			  size_t len_bytes);
	/* How much a receiver like this one can hold. */
	uint32_t buffer_bytes;
	/* The same for the process of @qpn_block, if it may differ; or NULL. */
	uint32_t (*buffer_bytes_to)(struct sn_link *link, const struct sn_route *route,
				    uint32_t qpn_block);
};

static inline uint32_t sn_link_buffer_bytes_to(struct sn_link *link, const struct sn_route *route,
					       uint32_t qpn_block)
{
	return link->buffer_bytes_to ? link->buffer_bytes_to(link, route, qpn_block)
				     : link->buffer_bytes;
}

#endif
