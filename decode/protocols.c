#include "decode/protocols.h"

#include <linux/if_ether.h>
#include <pcap/pcap.h>
#include <stdlib.h>

enum {
	SHOWN = 3
};

static const struct {
	uint32_t protocol;
	const char *name;
} names[] = {
	{ ETH_P_IP, "IPv4" },
	{ ETH_P_IPV6, "IPv6" },
	{ ETH_P_ARP, "ARP" },
	{ ETH_P_LLDP, "LLDP" },
	{ ETH_P_SLOW, "LACP" },
	{ ETH_P_1588, "PTP" },
	{ ETH_P_PAUSE, "MAC control" },
	{ ETH_P_FCOE, "FCoE" },
	{ ETH_P_MACSEC, "MACsec" },
	{ SN_PROTOCOL_IP + IPPROTO_ICMP, "ICMP" },
	{ SN_PROTOCOL_IP + IPPROTO_IGMP, "IGMP" },
	{ SN_PROTOCOL_IP + IPPROTO_TCP, "TCP" },
	{ SN_PROTOCOL_IP + IPPROTO_UDP, "UDP" },
	{ SN_PROTOCOL_IP + IPPROTO_ESP, "IPsec ESP" },
	{ SN_PROTOCOL_IP + IPPROTO_ICMPV6, "ICMPv6" },
	{ SN_PROTOCOL_IP + IPPROTO_SCTP, "SCTP" },
	{ SN_PROTOCOL_LINK + DLT_EN10MB, "Ethernet with no EtherType" },
	{ SN_PROTOCOL_LINK + DLT_INFINIBAND, "raw InfiniBand packets" },
	{ SN_PROTOCOL_LINK + DLT_ERF,
	  "ERF records of other types than Ethernet, InfiniBand and IP" },
};

void dec_protocols_add(struct dec_protocols *protocols, uint32_t protocol)
{
	struct dec_protocol_count *chosen = protocols->counts;

	for (int i = 0; i < DEC_COUNTED_PROTOCOLS && chosen->protocol != protocol; i++)
		if (protocols->counts[i].protocol == protocol ||
		    protocols->counts[i].frames < chosen->frames)
			chosen = &protocols->counts[i];
	chosen->protocol = protocol;
	chosen->frames++;
}

static void describe_protocol(struct dec_strbuf *buf, uint32_t protocol)
{
	unsigned int number = protocol & 0xffff;
	const char *link_name = pcap_datalink_val_to_name((int)number);

	for (size_t i = 0; i < SN_ARRAY_SIZE(names); i++) {
		if (names[i].protocol == protocol) {
			dec_append(buf, "%s", names[i].name);
			return;
		}
	}
	if (protocol >= SN_PROTOCOL_LINK)
		dec_append(buf, "link type %u (%s)", number, link_name ? link_name : "unknown");
	else if (protocol >= SN_PROTOCOL_UDP)
		dec_append(buf, "UDP to port %u", number);
	else if (protocol >= SN_PROTOCOL_IP)
		dec_append(buf, "IP protocol %u", number);
	else
		dec_append(buf, "EtherType 0x%04x", number);
}

static int by_frames(const void *first, const void *second)
{
	const struct dec_protocol_count *a = first, *b = second;

	if (a->frames != b->frames)
		return dec_compare(b->frames, a->frames);
	return dec_compare(a->protocol, b->protocol);
}

void dec_describe_protocols(struct dec_strbuf *buf, const struct dec_protocols *protocols)
{
	struct dec_protocols sorted = *protocols;
	const struct dec_protocol_count *counts = sorted.counts;

	qsort(sorted.counts, DEC_COUNTED_PROTOCOLS, sizeof(*counts), by_frames);
	for (int i = 0; i < SHOWN && counts[i].frames; i++) {
		if (i)
			dec_append(buf, counts[i + 1].frames ? ", " : " and ");
		describe_protocol(buf, counts[i].protocol);
	}
	if (counts[SHOWN].frames)
		dec_append(buf, " and rarer protocols");
}
