/* Finds the UDP datagram in a captured frame, behind any VLAN tags and mirror-port tunnels. */
#ifndef WIRE_FRAME_H
#define WIRE_FRAME_H

#include "wire/ip.h"

enum sn_frame_kind {
	SN_FRAME_OTHER,
	SN_FRAME_CUT, /* The frame ends within its headers. */
	SN_FRAME_ROCE_V1,
	SN_FRAME_PAUSE, /* a PFC or Ethernet pause frame */
	/* For the kinds below, sn_frame_dissect() describes a UDP datagram. */
	SN_FRAME_UDP,
	SN_FRAME_FRAGMENT,    /* the first IP fragment of a datagram */
	SN_FRAME_UNREACHABLE, /* an ICMP error that quotes the datagram */
};

enum {
	SN_NO_VLAN = 0xffff,
	SN_MAC_BYTES = 6,
	SN_PRIORITIES = 8,
};

/* What a pause frame asks for. Its sender is the source MAC address of the frame. */
struct sn_pause {
	bool is_pfc; /* If not, it is an Ethernet pause, which enables all priorities alike. */
	uint8_t priorities;		/* Bit N is set if @quanta[N] is valid. */
	uint16_t quanta[SN_PRIORITIES]; /* in units of 512 bit times; 0 ends a pause */
};

/* The headers of a captured frame. The pointers point into that frame. */
struct sn_frame {
	/* These are of the innermost link header. A Linux cooked header has only the source. */
	bool has_src_mac, has_dst_mac;
	uint8_t src_mac[SN_MAC_BYTES], dst_mac[SN_MAC_BYTES];
	struct sn_pause pause; /* valid for SN_FRAME_PAUSE */

	struct sn_ip_udp_info ip_udp;
	const uint8_t *ip; /* The IP and UDP headers run from here to @payload. */
	const uint8_t *payload;
	size_t len_bytes; /* the payload's length according to the UDP header */
	size_t captured_bytes;
	uint16_t vlan;	       /* the innermost VLAN ID, or SN_NO_VLAN */
	uint8_t vlan_priority; /* the PCP of that tag, or 0 */
	/*
	 * A hash of the link headers and the TTL, which differ when one packet is captured at two
	 * points.
	 */
	uint32_t capture_point;
};

/* Return whether sn_frame_dissect() supports @link_type, one of libpcap's DLT_ values. */
bool sn_frame_knows_link(int link_type);

/*
 * Classify the frame at @bytes, and describe the UDP datagram in it, if there is one, in @frame.
 *
 * @link_type is one of libpcap's DLT_ values. Reads at most @captured_bytes. Returns SN_FRAME_OTHER
 * for a link type or a protocol that is not supported.
 */
enum sn_frame_kind sn_frame_dissect(struct sn_frame *frame, int link_type, const uint8_t *bytes,
				    size_t captured_bytes);

#endif
