/* Finds the UDP datagram or the InfiniBand packet in a captured frame, behind tags and tunnels. */
#ifndef WIRE_FRAME_H
#define WIRE_FRAME_H

#include "wire/ip.h"

enum sn_frame_kind {
	SN_FRAME_OTHER,
	SN_FRAME_CUT,	/* The frame ends within its headers. */
	SN_FRAME_PAUSE, /* a PFC or Ethernet pause frame */
	/*
	 * For these two kinds, the payload runs from the BTH to the ICRC, and the addresses are
	 * GIDs.
	 */
	SN_FRAME_ROCE_V1,
	SN_FRAME_INFINIBAND,
	/* For the kinds below, sn_frame_dissect() describes a UDP datagram. */
	SN_FRAME_UDP,
	SN_FRAME_FRAGMENT,    /* the first IP fragment of a datagram */
	SN_FRAME_UNREACHABLE, /* an ICMP error that quotes the datagram */
};

enum {
	SN_NO_VLAN = 0xffff,
	SN_MAC_BYTES = 6,
	SN_PRIORITIES = 8,
	SN_LRH_BYTES = 8,
	SN_VCRC_BYTES = 2,
	SN_NO_VNI = 1 << 24,
};

/* A protocol is named by its EtherType, or by the sum of one of these values and a number. */
enum {
	SN_PROTOCOL_IP = 0x10000,   /* an IP protocol */
	SN_PROTOCOL_UDP = 0x20000,  /* a UDP destination port */
	SN_PROTOCOL_LINK = 0x30000, /* a link type */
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
	const uint8_t *ip;  /* The IP and UDP headers, or the GRH, run from here to @payload. */
	const uint8_t *lrh; /* NULL unless the packet is native InfiniBand, where @ip may be NULL */
	bool has_vcrc;	    /* The VCRC was captured, behind the payload. */
	uint32_t protocol;  /* the innermost that was found */
	uint32_t vni;	    /* of the innermost VXLAN, Geneve or NVGRE tunnel, or SN_NO_VNI */
	const uint8_t *payload;
	size_t len_bytes; /* the payload's length according to the headers */
	size_t captured_bytes;
	uint16_t vlan;	       /* the innermost VLAN ID, or SN_NO_VLAN */
	uint8_t vlan_priority; /* the PCP of that tag, or 0 */
	/*
	 * A hash of the link headers and the TTL, which differ when one packet is captured at two
	 * points.
	 */
	uint32_t capture_point;
};

/* Return whether the payload of @frame is that of a UDP datagram. */
static inline bool sn_frame_is_udp(const struct sn_frame *frame)
{
	return frame->protocol >> 16 == SN_PROTOCOL_UDP >> 16;
}

/*
 * Return the address that stands for @lid in a packet with no GRH. It lies in 100::/64, which IPv6
 * reserves for discarding, so that no port has it as a GID.
 */
static inline struct in6_addr sn_lid_as_addr(uint16_t lid)
{
	return (struct in6_addr){ .s6_addr = { 1, [14] = lid >> 8, lid & 0xff } };
}

/* Return whether sn_frame_dissect() supports @link_type, one of libpcap's DLT_ values. */
bool sn_frame_knows_link(int link_type);

/*
 * Classify the frame at @bytes, and describe its headers in @frame.
 *
 * @link_type is one of libpcap's DLT_ values. Reads at most @captured_bytes. Returns SN_FRAME_OTHER
 * for a link type or a protocol that is not supported.
 */
enum sn_frame_kind sn_frame_dissect(struct sn_frame *frame, int link_type, const uint8_t *bytes,
				    size_t captured_bytes);

#endif
