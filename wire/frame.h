/* From a captured frame to its UDP datagram, through VLAN tags and the tunnels of mirror ports. */
#ifndef WIRE_FRAME_H
#define WIRE_FRAME_H

#include "wire/ip.h"

enum sn_frame_kind {
	SN_FRAME_OTHER,
	SN_FRAME_CUT, /* it ends within the headers */
	SN_FRAME_ROCE_V1,
	SN_FRAME_PAUSE, /* PFC, or Ethernet's own */
	/* These fill in a struct sn_udp. */
	SN_FRAME_UDP,
	SN_FRAME_FRAGMENT,    /* the first of a datagram's */
	SN_FRAME_UNREACHABLE, /* ICMP, about the datagram that it quotes */
};

enum {
	SN_NO_VLAN = 0xffff
};

struct sn_udp {
	struct sn_ip_udp_info ip_udp;
	const uint8_t *ip; /* the headers run from here to the payload */
	const uint8_t *payload;
	size_t len_bytes;
	size_t captured_bytes;
	uint16_t vlan;
	/* A hash of what differs when one packet is seen at two places. */
	uint32_t capture_point;
};

/* @link_type is one of libpcap's DLT_ values. */
bool sn_frame_knows_link(int link_type);

enum sn_frame_kind sn_frame_dissect(struct sn_udp *udp, int link_type, const uint8_t *frame,
				    size_t captured_bytes);

#endif
