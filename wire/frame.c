#include "wire/frame.h"

#include <isa-l/crc.h>
#include <linux/if_ether.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <pcap/dlt.h>
#include <string.h>

#include "wire/base.h"
#include "wire/bytes.h"
#include "wire/packet.h"

/* A layer is identified as frame.h names a protocol, or by one of the first four values. */
enum {
	END = 0,
	ANY_IP = 1,
	INFINIBAND = 2,
	MPLS_PAYLOAD = 3,
	IP_PAYLOAD = SN_PROTOCOL_IP,
	ETHERNET = ETH_P_TEB,
	ROCE_V1 = 0x8915,
	ARISTA = 0xd28b,
	CISCO_METADATA = 0x8909,
	CISCO_TTAG = 0x8905,
	VN_TAG = 0x8926,
	E_TAG = 0x893f, /* 802.1BR */
	R_TAG = 0xf1c1, /* 802.1CB */
	TRILL = 0x22f3,
	NSH = 0x894f,
};

enum {
	MAX_LAYERS = 32,
	VXLAN_PORT = 4789,
	VXLAN_GPE_PORT = 4790,
	VXLAN_LINUX_PORT = 8472,
	GENEVE_PORT = 6081,
	MPLS_PORT = 6635,
	GRE_PORT = 4754,
	VXLAN_HAS_VNI = 0x08,
	VXLAN_HAS_PROTOCOL = 0x04,
	IP_PROTOCOL_ETHERIP = 97,
	IP_PROTOCOL_ETHERNET = 143,
	NEXT_IS_BTH = 0x1b, /* in a GRH */
	LNH_LOCAL = 2,	    /* The LRH is followed by a BTH. */
	LNH_GLOBAL = 3,
	GRE_CHECKSUM = 0x80,
	GRE_KEY = 0x20,
	GRE_SEQUENCE = 0x10,
	OPCODE_PAUSE = 0x0001,
	OPCODE_PFC = 0x0101,
};

static const struct link {
	int type;
	uint8_t header_bytes;
	uint8_t ether_type_at;
	uint32_t first_layer; /* END if the link header has an EtherType */
} links[] = {
	{ DLT_EN10MB, 0, 0, ETHERNET },	      { DLT_LINUX_SLL, 16, 14, END },
	{ DLT_LINUX_SLL2, 20, 0, END },	      { DLT_RAW, 0, 0, ANY_IP },
	{ DLT_IPV4, 0, 0, ANY_IP },	      { DLT_IPV6, 0, 0, ANY_IP },
	{ DLT_NULL, 4, 0, ANY_IP },	      { DLT_LOOP, 4, 0, ANY_IP },
	{ DLT_INFINIBAND, 0, 0, INFINIBAND },
};

struct walk {
	const uint8_t *at;
	size_t left_bytes;
	struct sn_frame *frame;
	enum sn_frame_kind kind;
	enum sn_frame_kind kind_if_udp;
};

/* Step over a header of @len_bytes and return it. Returns NULL if the frame ends first. */
static const uint8_t *consume_header(struct walk *walk, size_t len_bytes)
{
	if (len_bytes > walk->left_bytes) {
		walk->kind = SN_FRAME_CUT;
		return NULL;
	}
	walk->at += len_bytes;
	walk->left_bytes -= len_bytes;
	return walk->at - len_bytes;
}

/* Step over a link-layer header and return it, or NULL. The header is hashed into capture_point. */
static const uint8_t *consume_link_header(struct walk *walk, size_t len_bytes)
{
	const uint8_t *header = consume_header(walk, len_bytes);

	if (header)
		walk->frame->capture_point =
			crc32_gzip_refl(walk->frame->capture_point, header, len_bytes);
	return header;
}

/* Read an EtherType. Returns END for a value below 0x600, which is an 802.3 length. */
static uint32_t ether_type(const uint8_t *at)
{
	return sn_get16(at) >= ETH_P_802_3_MIN ? sn_get16(at) : END;
}

/* Each dissect_ function steps over one layer, and returns the next layer or END. */

static uint32_t dissect_ethernet(struct walk *walk)
{
	const uint8_t *header = consume_link_header(walk, ETH_HLEN);

	if (!header)
		return END;
	memcpy(walk->frame->dst_mac, header, ETH_ALEN);
	memcpy(walk->frame->src_mac, header + ETH_ALEN, ETH_ALEN);
	walk->frame->has_src_mac = walk->frame->has_dst_mac = true;
	return ether_type(header + 2 * ETH_ALEN);
}

static uint32_t dissect_mac_control(struct walk *walk)
{
	const uint8_t *header = consume_header(walk, 4);
	struct sn_pause *pause = &walk->frame->pause;

	if (!header || (sn_get16(header) != OPCODE_PAUSE && sn_get16(header) != OPCODE_PFC))
		return END;
	pause->is_pfc = sn_get16(header) == OPCODE_PFC;
	if (pause->is_pfc && !consume_header(walk, 2 * SN_PRIORITIES))
		return END;
	pause->priorities = pause->is_pfc ? header[3] : 0xff;
	for (int i = 0; i < SN_PRIORITIES; i++)
		pause->quanta[i] = sn_get16(pause->is_pfc ? header + 4 + 2 * i : header + 2);
	walk->kind = SN_FRAME_PAUSE;
	return END;
}

static uint32_t dissect_vlan(struct walk *walk)
{
	const uint8_t *tag = consume_link_header(walk, 4);

	if (!tag)
		return END;
	walk->frame->vlan = sn_get16(tag) & 0xfff;
	walk->frame->vlan_priority = tag[0] >> 5;
	return ether_type(tag + 2);
}

static uint32_t dissect_ipv4(struct walk *walk)
{
	const uint8_t *ip = consume_header(walk, SN_IPV4_BYTES);

	if (!ip || ip[0] >> 4 != 4 || (ip[0] & 15) < 5 || sn_get16(ip + 6) & IP_OFFMASK ||
	    !consume_header(walk, 4 * (ip[0] & 15) - SN_IPV4_BYTES))
		return END;
	if (sn_get16(ip + 6) & IP_MF)
		walk->kind_if_udp = SN_FRAME_FRAGMENT;
	walk->frame->ip = ip;
	walk->frame->ip_udp = (struct sn_ip_udp_info){ .src = sn_addr_from_ipv4(ip + 12),
						       .dst = sn_addr_from_ipv4(ip + 16),
						       .ip_id = sn_get16(ip + 4),
						       .tos = ip[1],
						       .ttl = ip[8] };
	return IP_PAYLOAD + ip[9];
}

static uint32_t dissect_ipv6(struct walk *walk)
{
	const uint8_t *ip = consume_header(walk, SN_IPV6_BYTES);
	struct sn_ip_udp_info *ip_udp = &walk->frame->ip_udp;

	if (!ip || ip[0] >> 4 != 6)
		return END;
	walk->frame->ip = ip;
	*ip_udp = (struct sn_ip_udp_info){ .tos = (uint8_t)(sn_get16(ip) >> 4), .ttl = ip[7] };
	memcpy(&ip_udp->src, ip + 8, 16);
	memcpy(&ip_udp->dst, ip + 24, 16);
	return IP_PAYLOAD + ip[6];
}

static uint32_t dissect_ipv6_fragment(struct walk *walk)
{
	const uint8_t *header = consume_header(walk, 8);

	if (!header || sn_get16(header + 2) >> 3)
		return END;
	if (header[3] & 1)
		walk->kind_if_udp = SN_FRAME_FRAGMENT;
	return IP_PAYLOAD + header[0];
}

/* The header has 8 bytes, and as many more units of @unit_bytes as its second byte says. */
static uint32_t dissect_ip_extension(struct walk *walk, size_t unit_bytes)
{
	const uint8_t *header = consume_header(walk, 8);

	return header && consume_header(walk, header[1] * unit_bytes) ? IP_PAYLOAD + header[0]
								      : END;
}

/* Step over a tag of @len_bytes that ends in an EtherType. */
static uint32_t dissect_tag(struct walk *walk, size_t len_bytes)
{
	const uint8_t *tag = consume_link_header(walk, len_bytes);

	return tag ? ether_type(tag + len_bytes - 2) : END;
}

/* A timestamp differs in every frame, so it says nothing about the capture point. */
static uint32_t dissect_timestamp(struct walk *walk, size_t timestamp_bytes)
{
	return consume_header(walk, timestamp_bytes) ? dissect_tag(walk, 2) : END;
}

/* Subtype 1 is a timestamp. Its version says whether it has 64 or 48 bits. */
static uint32_t dissect_arista(struct walk *walk)
{
	const uint8_t *header = consume_header(walk, 4);

	if (!header || sn_get16(header) != 1 || (header[3] >> 4 != 1 && header[3] >> 4 != 2))
		return END;
	return dissect_timestamp(walk, header[3] >> 4 == 1 ? 8 : 6);
}

static uint32_t dissect_mpls(struct walk *walk)
{
	const uint8_t *label = consume_link_header(walk, 4);

	if (!label)
		return END;
	return label[2] & 1 ? MPLS_PAYLOAD : ETH_P_MPLS_UC;
}

/* Return whether the EtherType of an Ethernet header at @header is one that can lead to RoCE. */
static bool looks_like_ethernet(const uint8_t *header)
{
	uint16_t type = sn_get16(header + 2 * ETH_ALEN);

	return (type == ETH_P_IP && header[ETH_HLEN] >> 4 == 4) ||
	       (type == ETH_P_IPV6 && header[ETH_HLEN] >> 4 == 6) || type == ETH_P_8021Q ||
	       type == ETH_P_8021AD || type == ROCE_V1;
}

/*
 * MPLS does not say what it carries. It may be IP, or an Ethernet pseudowire with or without a
 * control word, which begins with four zero bits.
 */
static uint32_t dissect_mpls_payload(struct walk *walk)
{
	const uint8_t *start = consume_header(walk, SN_IPV4_BYTES);

	if (!start)
		return END;
	walk->at -= SN_IPV4_BYTES;
	walk->left_bytes += SN_IPV4_BYTES;
	if (!(start[0] >> 4) && looks_like_ethernet(start + 4))
		return consume_header(walk, 4) ? ETHERNET : END;
	/* An IPv4 address can look like an EtherType, so the usual header is tried first. */
	if (start[0] == 0x45 && start[9] == IPPROTO_UDP)
		return ANY_IP;
	return looks_like_ethernet(start) ? ETHERNET : ANY_IP;
}

static uint32_t dissect_trill(struct walk *walk)
{
	const uint8_t *header = consume_link_header(walk, 6);

	return header && consume_header(walk, 4 * (sn_get16(header) >> 6 & 31)) ? ETHERNET : END;
}

/* VXLAN-GPE and NSH number their payloads alike. */
static uint32_t next_protocol(uint8_t number)
{
	static const uint32_t layers[] = {
		END, ETH_P_IP, ETH_P_IPV6, ETHERNET, NSH, ETH_P_MPLS_UC
	};

	return number < SN_ARRAY_SIZE(layers) ? layers[number] : END;
}

static uint32_t dissect_nsh(struct walk *walk)
{
	const uint8_t *header = consume_header(walk, 8);

	if (!header || (header[1] & 63) < 2 || !consume_header(walk, 4 * (header[1] & 63) - 8))
		return END;
	return next_protocol(header[3]);
}

/* Enter a tenant's network. A VLAN tag outside the tunnel is not the tenant's. */
static void enter_tunnel(struct walk *walk, const uint8_t *vni)
{
	walk->frame->vni = sn_get24(vni);
	walk->frame->vlan = SN_NO_VLAN;
}

static uint32_t dissect_vxlan(struct walk *walk)
{
	const uint8_t *header = consume_header(walk, 8);

	if (!header)
		return END;
	enter_tunnel(walk, header + 4);
	return header[0] & VXLAN_HAS_PROTOCOL ? next_protocol(header[3]) : ETHERNET;
}

static uint32_t dissect_geneve(struct walk *walk)
{
	const uint8_t *header = consume_header(walk, 8);

	if (!header || !consume_header(walk, 4 * (header[0] & 63)))
		return END;
	enter_tunnel(walk, header + 4);
	return ether_type(header + 2);
}

/* Describe the @len_bytes from the BTH to the ICRC, or the UDP payload, at which @walk stands. */
static uint32_t end_at_payload(struct walk *walk, size_t len_bytes, enum sn_frame_kind kind)
{
	struct sn_frame *frame = walk->frame;

	frame->payload = walk->at;
	frame->len_bytes = len_bytes;
	frame->captured_bytes = sn_min(walk->left_bytes, len_bytes);
	frame->capture_point += frame->ip_udp.ttl;
	walk->kind = kind;
	return END;
}

/* A GRH has the layout of an IPv6 header. */
static uint32_t dissect_roce_v1(struct walk *walk)
{
	if (dissect_ipv6(walk) != IP_PAYLOAD + NEXT_IS_BTH)
		return END;
	return end_at_payload(walk, sn_get16(walk->frame->ip + 4), SN_FRAME_ROCE_V1);
}

static uint32_t dissect_infiniband(struct walk *walk)
{
	const uint8_t *lrh = consume_header(walk, SN_LRH_BYTES);
	struct sn_frame *frame = walk->frame;

	if (!lrh || (lrh[1] & 3) < LNH_LOCAL)
		return END;
	frame->ip_udp.dst = sn_lid_as_addr(sn_get16(lrh + 2));
	frame->ip_udp.src = sn_lid_as_addr(sn_get16(lrh + 6));
	if ((lrh[1] & 3) == LNH_GLOBAL && dissect_ipv6(walk) != IP_PAYLOAD + NEXT_IS_BTH)
		return END;

	size_t len_bytes = 4 * (sn_get16(lrh + 4) & 0x7ff);

	len_bytes -= sn_min(len_bytes, walk->at - lrh);
	frame->lrh = lrh;
	frame->has_vcrc = len_bytes && walk->left_bytes >= len_bytes + SN_VCRC_BYTES;
	return end_at_payload(walk, len_bytes, SN_FRAME_INFINIBAND);
}

static uint32_t dissect_icmp(struct walk *walk, uint8_t unreachable)
{
	const uint8_t *header = consume_header(walk, 8);

	if (!header || header[0] != unreachable)
		return END;
	walk->kind_if_udp = SN_FRAME_UNREACHABLE;
	return ANY_IP;
}

static uint32_t dissect_gre(struct walk *walk)
{
	const uint8_t *header = consume_header(walk, 4);

	if (!header ||
	    !consume_header(walk, 4 * __builtin_popcount(header[0] &
							 (GRE_CHECKSUM | GRE_KEY | GRE_SEQUENCE))))
		return END;
	/* NVGRE is Ethernet in GRE with only a key, whose top 24 bits name the tenant. */
	if (header[0] == GRE_KEY && sn_get16(header + 2) == ETHERNET)
		enter_tunnel(walk, header + 4);
	/* ERSPAN type I has neither a GRE sequence number nor a header of its own. */
	if (sn_get16(header + 2) == ETH_P_ERSPAN && !(header[0] & GRE_SEQUENCE))
		return ETHERNET;
	return ether_type(header + 2);
}

static uint32_t dissect_erspan_3(struct walk *walk)
{
	const uint8_t *header = consume_header(walk, 12);

	return header && consume_header(walk, header[11] & 1 ? 8 : 0) ? ETHERNET : END;
}

/* Return the layer of the tunnel that uses the UDP @port, if the payload fits it, or END. */
static uint32_t find_udp_tunnel(const struct walk *walk, uint16_t port)
{
	const uint8_t *at = walk->at;

	/* RoCE may be told to use any port. Its BTH nearly always has the default P_Key. */
	if (walk->left_bytes < 8 || (sn_get32(at) & 0x000fffff) == SN_DEFAULT_PKEY)
		return END;
	switch (port) {
	case VXLAN_PORT:
	case VXLAN_GPE_PORT:
	case VXLAN_LINUX_PORT:
		return at[0] & VXLAN_HAS_VNI ? SN_PROTOCOL_UDP + VXLAN_PORT : END;
	case GENEVE_PORT:
		return at[0] >> 6 ? END : SN_PROTOCOL_UDP + GENEVE_PORT;
	case MPLS_PORT:
		return ETH_P_MPLS_UC;
	case GRE_PORT:
		return IP_PAYLOAD + IPPROTO_GRE;
	default:
		return END;
	}
}

static uint32_t dissect_udp(struct walk *walk)
{
	const uint8_t *header = consume_header(walk, SN_UDP_BYTES);
	struct sn_frame *frame = walk->frame;

	if (!header || sn_get16(header + 4) < SN_UDP_BYTES)
		return END;

	uint32_t tunnel = find_udp_tunnel(walk, sn_get16(header + 2));

	if (tunnel)
		return tunnel;
	frame->ip_udp.src_port = sn_get16(header);
	frame->ip_udp.dst_port = sn_get16(header + 2);
	frame->protocol = SN_PROTOCOL_UDP + frame->ip_udp.dst_port;
	return end_at_payload(walk, sn_get16(header + 4) - SN_UDP_BYTES, walk->kind_if_udp);
}

/* Handle the layers that only wrap a packet on its way. */
static uint32_t dissect_wrapper(struct walk *walk, uint32_t layer)
{
	switch (layer) {
	case CISCO_TTAG:
		return dissect_timestamp(walk, 6);
	case ARISTA:
		return dissect_arista(walk);
	case VN_TAG:
	case R_TAG:
		return dissect_tag(walk, 6);
	case E_TAG:
	case CISCO_METADATA:
		return dissect_tag(walk, 8);
	case ETH_P_8021AH:
		return consume_link_header(walk, 4) ? ETHERNET : END;
	case TRILL:
		return dissect_trill(walk);
	case NSH:
		return dissect_nsh(walk);
	case ETH_P_MPLS_UC:
	case ETH_P_MPLS_MC:
	case IP_PAYLOAD + IPPROTO_MPLS:
		return dissect_mpls(walk);
	case MPLS_PAYLOAD:
		return dissect_mpls_payload(walk);
	case IP_PAYLOAD + IPPROTO_IPIP:
	case IP_PAYLOAD + IPPROTO_IPV6:
		return ANY_IP;
	case IP_PAYLOAD + IP_PROTOCOL_ETHERIP:
		return consume_header(walk, 2) ? ETHERNET : END;
	case IP_PAYLOAD + IP_PROTOCOL_ETHERNET:
		return ETHERNET;
	case IP_PAYLOAD + IPPROTO_GRE:
		return dissect_gre(walk);
	case ETH_P_ERSPAN:
		return consume_header(walk, 8) ? ETHERNET : END;
	case ETH_P_ERSPAN2:
		return dissect_erspan_3(walk);
	case SN_PROTOCOL_UDP + VXLAN_PORT:
		return dissect_vxlan(walk);
	case SN_PROTOCOL_UDP + GENEVE_PORT:
		return dissect_geneve(walk);
	default:
		return END;
	}
}

static uint32_t dissect_layer(struct walk *walk, uint32_t layer)
{
	switch (layer) {
	case ETHERNET:
		return dissect_ethernet(walk);
	case ETH_P_8021Q:
	case ETH_P_8021AD:
	case ETH_P_QINQ1:
		return dissect_vlan(walk);
	case ANY_IP:
		return walk->left_bytes && walk->at[0] >> 4 == 6 ? dissect_ipv6(walk)
								 : dissect_ipv4(walk);
	case ETH_P_IP:
		return dissect_ipv4(walk);
	case ETH_P_IPV6:
		return dissect_ipv6(walk);
	case IP_PAYLOAD + IPPROTO_FRAGMENT:
		return dissect_ipv6_fragment(walk);
	case IP_PAYLOAD + IPPROTO_ICMP:
		return dissect_icmp(walk, ICMP_DEST_UNREACH);
	case IP_PAYLOAD + IPPROTO_ICMPV6:
		return dissect_icmp(walk, ICMP6_DST_UNREACH);
	case IP_PAYLOAD + IPPROTO_HOPOPTS:
	case IP_PAYLOAD + IPPROTO_ROUTING:
	case IP_PAYLOAD + IPPROTO_DSTOPTS:
		return dissect_ip_extension(walk, 8);
	case IP_PAYLOAD + IPPROTO_AH:
		return dissect_ip_extension(walk, 4);
	case IP_PAYLOAD + IPPROTO_UDP:
		return dissect_udp(walk);
	case ETH_P_PAUSE:
		return dissect_mac_control(walk);
	case ROCE_V1:
		return dissect_roce_v1(walk);
	case INFINIBAND:
		return dissect_infiniband(walk);
	default:
		return dissect_wrapper(walk, layer);
	}
}

static const struct link *find_link(int type)
{
	for (size_t i = 0; i < SN_ARRAY_SIZE(links); i++)
		if (links[i].type == type)
			return &links[i];
	return NULL;
}

bool sn_frame_knows_link(int link_type)
{
	return find_link(link_type);
}

enum sn_frame_kind sn_frame_dissect(struct sn_frame *frame, int link_type, const uint8_t *bytes,
				    size_t captured_bytes)
{
	struct walk walk = { bytes, captured_bytes, frame, SN_FRAME_OTHER, SN_FRAME_UDP };
	const struct link *link = find_link(link_type);

	*frame = (struct sn_frame){ .protocol = SN_PROTOCOL_LINK + (uint16_t)link_type,
				    .vni = SN_NO_VNI,
				    .vlan = SN_NO_VLAN };
	if (!link || !consume_link_header(&walk, link->header_bytes))
		return walk.kind;
	if ((link_type == DLT_LINUX_SLL && bytes[5] == ETH_ALEN) ||
	    (link_type == DLT_LINUX_SLL2 && bytes[11] == ETH_ALEN)) {
		memcpy(frame->src_mac, bytes + (link_type == DLT_LINUX_SLL ? 6 : 12), ETH_ALEN);
		frame->has_src_mac = true;
	}

	uint32_t layer =
		link->first_layer ? link->first_layer : ether_type(bytes + link->ether_type_at);

	for (int depth = 0; layer != END && depth < MAX_LAYERS; depth++) {
		if (layer >= ETH_P_802_3_MIN && layer != ETHERNET)
			frame->protocol = layer;
		layer = dissect_layer(&walk, layer);
	}
	return walk.kind;
}
