#include "wire/frame.h"

#include <isa-l/crc.h>
#include <linux/if_ether.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <pcap/dlt.h>
#include <string.h>

#include "wire/base.h"
#include "wire/bytes.h"

/* A layer is identified by its EtherType, or by one of these values. */
enum {
	END = 0,
	ANY_IP = 1,
	IP_PAYLOAD = 0x10000, /* The IP protocol number is added to this. */
	ETHERNET = ETH_P_TEB,
	ROCE_V1 = 0x8915,
};

enum {
	MAX_LAYERS = 16,
	VXLAN_PORT = 4789,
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
	{ DLT_EN10MB, 0, 0, ETHERNET }, { DLT_LINUX_SLL, 16, 14, END },
	{ DLT_LINUX_SLL2, 20, 0, END }, { DLT_RAW, 0, 0, ANY_IP },
	{ DLT_IPV4, 0, 0, ANY_IP },	{ DLT_IPV6, 0, 0, ANY_IP },
	{ DLT_NULL, 4, 0, ANY_IP },	{ DLT_LOOP, 4, 0, ANY_IP },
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
	walk->kind_if_udp = SN_FRAME_FRAGMENT;
	return IP_PAYLOAD + header[0];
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

static uint32_t dissect_udp(struct walk *walk)
{
	const uint8_t *header = consume_header(walk, SN_UDP_BYTES);
	struct sn_frame *frame = walk->frame;

	if (!header || sn_get16(header + 4) < SN_UDP_BYTES)
		return END;
	if (sn_get16(header + 2) == VXLAN_PORT && walk->left_bytes >= 8 &&
	    sn_get32(walk->at) == 0x08000000)
		return consume_header(walk, 8) ? ETHERNET : END;
	frame->ip_udp.src_port = sn_get16(header);
	frame->ip_udp.dst_port = sn_get16(header + 2);
	frame->payload = walk->at;
	frame->len_bytes = sn_get16(header + 4) - SN_UDP_BYTES;
	frame->captured_bytes =
		walk->left_bytes < frame->len_bytes ? walk->left_bytes : frame->len_bytes;
	frame->capture_point += frame->ip_udp.ttl;
	walk->kind = walk->kind_if_udp;
	return END;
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
	case IP_PAYLOAD + IPPROTO_GRE:
		return dissect_gre(walk);
	case ETH_P_ERSPAN:
		return consume_header(walk, 8) ? ETHERNET : END;
	case ETH_P_ERSPAN2:
		return dissect_erspan_3(walk);
	case IP_PAYLOAD + IPPROTO_UDP:
		return dissect_udp(walk);
	case ETH_P_PAUSE:
		return dissect_mac_control(walk);
	case ROCE_V1:
		walk->kind = SN_FRAME_ROCE_V1;
		return END;
	default:
		return END;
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

	*frame = (struct sn_frame){ .vlan = SN_NO_VLAN };
	if (!link || !consume_link_header(&walk, link->header_bytes))
		return walk.kind;
	if ((link_type == DLT_LINUX_SLL && bytes[5] == ETH_ALEN) ||
	    (link_type == DLT_LINUX_SLL2 && bytes[11] == ETH_ALEN)) {
		memcpy(frame->src_mac, bytes + (link_type == DLT_LINUX_SLL ? 6 : 12), ETH_ALEN);
		frame->has_src_mac = true;
	}

	uint32_t layer =
		link->first_layer ? link->first_layer : ether_type(bytes + link->ether_type_at);

	for (int depth = 0; layer != END && depth < MAX_LAYERS; depth++)
		layer = dissect_layer(&walk, layer);
	return walk.kind;
}
