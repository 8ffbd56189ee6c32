/*
 * Checking a UD receive's network header. RoCEv2 puts an IPv6 header there, or an IPv4 header in
 * bytes 20 to 39. InfiniBand and RoCEv1 put a true GRH, which has the layout of IPv6.
 */
#include "tests/harness/programs/verbs_compare/grh.h"

#include <arpa/inet.h>
#include <netinet/ip.h>
#include <string.h>
#include <sys/param.h>

#include "tests/harness/verbs/fail.h"

enum {
	UDP_BYTES = 8,
	BTH_BYTES = 12,
	DETH_BYTES = 8,
	IMMEDIATE_BYTES = 4,
	ICRC_BYTES = 4,
	NEXT_HEADER_BTH = 0x1b,
	GID_IPV4_OFFSET = 12,
};

static void expect_address(const char *field, int family, const void *expected, const void *found)
{
	char expected_text[INET6_ADDRSTRLEN], found_text[INET6_ADDRSTRLEN];

	if (!memcmp(expected, found, family == AF_INET ? 4 : 16))
		return;
	test_fail("%s: expected %s, found %s", field,
		  inet_ntop(family, expected, expected_text, sizeof(expected_text)),
		  inet_ntop(family, found, found_text, sizeof(found_text)));
}

static uint16_t ones_complement_sum(const uint8_t *bytes, size_t len_bytes)
{
	uint32_t sum = 0;

	for (size_t i = 0; i < len_bytes; i += 2) {
		sum += bytes[i] << 8 | bytes[i + 1];
		sum = (sum & 0xffff) + (sum >> 16);
	}
	return sum;
}

static void check_ipv4(const struct side *side, const struct ibv_grh *grh, uint32_t udp_bytes)
{
	const uint8_t *bytes = (const uint8_t *)grh + GRH_BYTES - sizeof(struct iphdr);
	struct iphdr ip;

	memcpy(&ip, bytes, sizeof(ip));
	expect_equal("IPv4 version", 4, ip.version);
	expect_equal("IPv4 header words", 5, ip.ihl);
	expect_equal("IPv4 total length", sizeof(ip) + udp_bytes, ntohs(ip.tot_len));
	expect_equal("IPv4 protocol", IPPROTO_UDP, ip.protocol);
	expect_equal("IPv4 header sum", 0xffff, ones_complement_sum(bytes, sizeof(ip)));
	expect_address("IPv4 source", AF_INET, side->peer_gid.raw + GID_IPV4_OFFSET, &ip.saddr);
	expect_address("IPv4 destination", AF_INET, side->gid.raw + GID_IPV4_OFFSET, &ip.daddr);
}

static void check_ipv6(const struct side *side, const struct ibv_grh *grh, uint8_t next_header,
		       uint32_t len_bytes)
{
	expect_equal("GRH version", 6, ntohl(grh->version_tclass_flow) >> 28);
	expect_equal("GRH payload length", len_bytes, ntohs(grh->paylen));
	expect_equal("GRH next header", next_header, grh->next_hdr);
	expect_address("GRH source", AF_INET6, side->peer_gid.raw, grh->sgid.raw);
	expect_address("GRH destination", AF_INET6, side->gid.raw, grh->dgid.raw);
}

static bool is_ipv4(const union ibv_gid *gid)
{
	static const uint8_t prefix[GID_IPV4_OFFSET] = { [10] = 0xff, [11] = 0xff };

	return !memcmp(gid->raw, prefix, sizeof(prefix));
}

void grh_check(const struct side *side, const struct ibv_grh *grh, uint32_t payload_bytes,
	       bool has_immediate)
{
	uint32_t transport_bytes = BTH_BYTES + DETH_BYTES + (has_immediate ? IMMEDIATE_BYTES : 0) +
				   roundup(payload_bytes, 4) + ICRC_BYTES;

	if (!side->is_roce_v2)
		check_ipv6(side, grh, NEXT_HEADER_BTH, transport_bytes);
	else if (is_ipv4(&side->gid))
		check_ipv4(side, grh, UDP_BYTES + transport_bytes);
	else
		check_ipv6(side, grh, IPPROTO_UDP, UDP_BYTES + transport_bytes);
}
