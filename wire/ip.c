#include "wire/ip.h"

#include <arpa/inet.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <string.h>

#include "wire/bytes.h"

enum {
	MAPPED_AT = 12,
	IPV4_NO_OPTIONS = 0x45
};

struct in6_addr sn_addr_from_ipv4(const void *four_bytes)
{
	struct in6_addr addr = { .s6_addr = { [10] = 0xff, [11] = 0xff } };

	memcpy(addr.s6_addr + MAPPED_AT, four_bytes, 4);
	return addr;
}

bool sn_addr_is_loopback(const struct in6_addr *addr)
{
	return sn_addr_is_ipv4(addr) ? addr->s6_addr[MAPPED_AT] == IN_LOOPBACKNET
				     : IN6_IS_ADDR_LOOPBACK(addr);
}

bool sn_addr_is_multicast(const struct in6_addr *addr)
{
	return sn_addr_is_ipv4(addr) ? IN_MULTICAST(sn_get32(addr->s6_addr + MAPPED_AT))
				     : IN6_IS_ADDR_MULTICAST(addr);
}

bool sn_addr_is_unspecified(const struct in6_addr *addr)
{
	return sn_addr_is_ipv4(addr) ? !addr->s6_addr32[3] : IN6_IS_ADDR_UNSPECIFIED(addr);
}

struct sn_addr_text sn_addr_text(const struct in6_addr *addr)
{
	struct sn_addr_text out;

	if (sn_addr_is_ipv4(addr))
		inet_ntop(AF_INET, addr->s6_addr + MAPPED_AT, out.text, sizeof(out.text));
	else
		inet_ntop(AF_INET6, addr, out.text, sizeof(out.text));
	return out;
}

static uint16_t fold_sum(uint64_t sum)
{
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return sum;
}

/* Add the eight bytes at @bytes to @sum, in one's complement. */
static uint64_t add_words(uint64_t sum, const uint8_t *bytes)
{
	uint64_t words;

	memcpy(&words, bytes, sizeof(words));
	sum += words;
	return sum + (sum < words);
}

/*
 * Return the Internet checksum of @bytes, starting from the partial sum @sum. The sum of 16-bit
 * words is the same in either byte order but for a swap, so most are added as they lie in memory,
 * in four sums that the processor can work on at once.
 */
static uint16_t checksum(uint32_t sum, const uint8_t *bytes, size_t len_bytes)
{
	uint64_t lanes[4] = { 0 };
	size_t at = 0;

	for (; at + sizeof(lanes) <= len_bytes; at += sizeof(lanes)) {
		lanes[0] = add_words(lanes[0], bytes + at);
		lanes[1] = add_words(lanes[1], bytes + at + 8);
		lanes[2] = add_words(lanes[2], bytes + at + 16);
		lanes[3] = add_words(lanes[3], bytes + at + 24);
	}
	for (int i = 0; i < 4; i++)
		sum += ntohs(fold_sum(lanes[i]));
	for (; at < len_bytes; at++)
		sum += at % 2 ? bytes[at] : bytes[at] << 8;
	return (uint16_t)~fold_sum(sum);
}

static size_t encode_ipv4(uint8_t *out, const struct sn_ip_udp_info *ip_udp, size_t udp_bytes)
{
	out[0] = IPV4_NO_OPTIONS;
	out[1] = ip_udp->tos;
	sn_put16(out + 2, SN_IPV4_BYTES + udp_bytes);
	sn_put16(out + 4, ip_udp->ip_id);
	sn_put16(out + 6, IP_DF);
	out[8] = ip_udp->ttl;
	out[9] = IPPROTO_UDP;
	sn_put16(out + 10, 0);
	memcpy(out + 12, ip_udp->src.s6_addr + MAPPED_AT, 4);
	memcpy(out + 16, ip_udp->dst.s6_addr + MAPPED_AT, 4);
	return SN_IPV4_BYTES;
}

static size_t encode_ipv6(uint8_t *out, const struct sn_ip_udp_info *ip_udp, size_t udp_bytes)
{
	sn_put32(out, 6U << 28 | (uint32_t)ip_udp->tos << 20);
	sn_put16(out + 4, udp_bytes);
	out[6] = IPPROTO_UDP;
	out[7] = ip_udp->ttl;
	memcpy(out + 8, &ip_udp->src, 16);
	memcpy(out + 24, &ip_udp->dst, 16);
	return SN_IPV6_BYTES;
}

size_t sn_ip_encode(uint8_t *out, const struct sn_ip_udp_info *ip_udp, size_t packet_bytes)
{
	size_t udp_bytes = SN_UDP_BYTES + packet_bytes;
	size_t ip_bytes = sn_addr_is_ipv4(&ip_udp->dst) ? encode_ipv4(out, ip_udp, udp_bytes)
							: encode_ipv6(out, ip_udp, udp_bytes);
	uint8_t *udp = out + ip_bytes;

	sn_put16(udp, ip_udp->src_port);
	sn_put16(udp + 2, ip_udp->dst_port);
	sn_put16(udp + 4, udp_bytes);
	sn_put16(udp + 6, 0);
	return ip_bytes + SN_UDP_BYTES;
}

static void fill_ipv4_checksum(uint8_t *header)
{
	sn_put16(header + 10, checksum(0, header, SN_IPV4_BYTES));
}

void sn_grh_encode(uint8_t *out, const struct sn_ip_udp_info *ip_udp, size_t packet_bytes)
{
	uint8_t *ipv4 = out + SN_GRH_BYTES - SN_IPV4_BYTES;

	if (!sn_addr_is_ipv4(&ip_udp->dst)) {
		encode_ipv6(out, ip_udp, SN_UDP_BYTES + packet_bytes);
		return;
	}
	memset(out, 0, ipv4 - out);
	encode_ipv4(ipv4, ip_udp, SN_UDP_BYTES + packet_bytes);
	fill_ipv4_checksum(ipv4);
}

static void encode_mac(uint8_t *out, const struct in6_addr *addr)
{
	sn_put16(out, 0x0200); /* This prefix marks a locally administered address. */
	memcpy(out + 2, addr->s6_addr + MAPPED_AT, 4);
}

void sn_frame_encode_headers(uint8_t *out, const struct sn_ip_udp_info *ip_udp, size_t packet_bytes,
			     bool has_packet)
{
	bool ipv4 = sn_addr_is_ipv4(&ip_udp->dst);
	uint8_t *ip = out + SN_ETHERNET_BYTES;
	uint8_t *payload = ip + sn_ip_encode(ip, ip_udp, packet_bytes);
	size_t udp_bytes = SN_UDP_BYTES + packet_bytes;

	encode_mac(out, &ip_udp->dst);
	encode_mac(out + ETH_ALEN, &ip_udp->src);
	sn_put16(ip - 2, ipv4 ? ETHERTYPE_IP : ETHERTYPE_IPV6);
	if (ipv4)
		fill_ipv4_checksum(ip);

	/*
	 * In both IP versions the addresses end the header, so they directly precede the UDP
	 * header.
	 */
	size_t addr_bytes = ipv4 ? 8 : 32;
	uint16_t sum = checksum(IPPROTO_UDP + udp_bytes, payload - SN_UDP_BYTES - addr_bytes,
				addr_bytes + (has_packet ? udp_bytes : 0));

	if (!has_packet)
		sum = ~sum;
	sn_put16(payload - 2, sum ? sum : 0xffff);
}
