/* Finds the UDP datagram in a captured frame, behind any VLAN tags and mirror-port tunnels. */
#ifndef WIRE_FRAME_H
#define WIRE_FRAME_H

#include "wire/ip.h"

enum sn_frame_kind {
	SN_FRAME_OTHER,
	SN_FRAME_CUT, /* The frame ends within its headers. */
	SN_FRAME_ROCE_V1,
	SN_FRAME_PAUSE, /* a PFC or Ethernet pause frame */
	/* For the kinds below, sn_frame_dissect() fills in the struct sn_udp. */
	SN_FRAME_UDP,
	SN_FRAME_FRAGMENT,    /* the first IP fragment of a datagram */
	SN_FRAME_UNREACHABLE, /* an ICMP error that quotes the datagram */
};

enum {
	SN_NO_VLAN = 0xffff
};

/* A UDP datagram in a captured frame. The pointers point into that frame. */
struct sn_udp {
	struct sn_ip_udp_info ip_udp;
	const uint8_t *ip; /* The IP and UDP headers run from here to @payload. */
	const uint8_t *payload;
	size_t len_bytes; /* the payload's length according to the UDP header */
	size_t captured_bytes;
	uint16_t vlan; /* the innermost VLAN ID, or SN_NO_VLAN */
	/*
	 * A hash of the link headers and the TTL, which differ when one packet is captured at two
	 * points.
	 */
	uint32_t capture_point;
};

/* Return whether sn_frame_dissect() supports @link_type, one of libpcap's DLT_ values. */
bool sn_frame_knows_link(int link_type);

/*
 * Classify @frame, and describe the UDP datagram in it, if there is one, in @udp.
 *
 * @link_type is one of libpcap's DLT_ values. Reads at most @captured_bytes. Returns SN_FRAME_OTHER
 * for a link type or a protocol that is not supported.
 */
enum sn_frame_kind sn_frame_dissect(struct sn_udp *udp, int link_type, const uint8_t *frame,
				    size_t captured_bytes);

#endif
