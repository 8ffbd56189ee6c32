/* The one place that every packet passes, on its way out and in. */
#ifndef SOFTNIC_CORE_PORT_PORT_H
#define SOFTNIC_CORE_PORT_PORT_H

#include "softnic/core/nic.h"

/* A packet that is being built in the link's buffer. */
struct sn_outgoing {
	struct sn_tap_record tap_record;
	struct sn_ip_udp_info ip_udp;
	uint8_t *bytes;
	uint8_t *payload;
};

/*
 * Write the headers of @packet. Returns false if the link has no room now. Otherwise the caller
 * fills @out->payload and calls sn_port_finish(), or just abandons the packet.
 */
bool sn_port_begin(struct sn_nic *nic, const struct sn_route *route, struct sn_packet *packet,
		   struct sn_outgoing *out);
void sn_port_finish(struct sn_nic *nic, struct sn_outgoing *out);

struct sn_qp;

/* Whether @qp, which may be NULL, is one that this packet can be meant for. */
bool sn_port_is_for(const struct sn_qp *qp, const struct sn_ip_udp_info *ip_udp,
		    const struct sn_packet *packet, struct sn_why *why);

/* Take in one UDP payload, which may hold anything. @ip_udp->ip_id may be a guess. */
void sn_port_receive(struct sn_nic *nic, struct sn_ip_udp_info *ip_udp, const uint8_t *bytes,
		     size_t len_bytes);

/* A link hands in each packet here, so that injected faults see it before sn_port_receive(). */
static inline void sn_link_hand_in(struct sn_nic *nic, struct sn_ip_udp_info *ip_udp,
				   const uint8_t *bytes, size_t len_bytes)
{
	if (nic->link->intercept)
		nic->link->intercept(nic->link, ip_udp, bytes, len_bytes);
	else
		sn_port_receive(nic, ip_udp, bytes, len_bytes);
}

#endif
