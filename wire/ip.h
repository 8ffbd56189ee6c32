/* The IP, UDP and Ethernet headers around a RoCEv2 packet. */
#ifndef WIRE_IP_H
#define WIRE_IP_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	SN_ETHERNET_BYTES = 14,
	SN_IPV4_BYTES = 20,
	SN_IPV6_BYTES = 40,
	SN_UDP_BYTES = 8,
	SN_GRH_BYTES = 40,
	SN_MAX_FRAMING_BYTES = SN_ETHERNET_BYTES + SN_IPV6_BYTES + SN_UDP_BYTES,
	SN_DEFAULT_TTL = 64,
};

/* What IP and UDP say about one packet. An IPv4 address is mapped, as in a GID. */
struct sn_ip_udp_info {
	struct in6_addr src;
	struct in6_addr dst;
	uint16_t src_port;
	uint16_t dst_port;
	uint16_t ip_id;
	uint8_t tos;
	uint8_t ttl;
};

struct sn_addr_text {
	char text[INET6_ADDRSTRLEN];
};

static inline bool sn_addr_is_ipv4(const struct in6_addr *addr)
{
	return IN6_IS_ADDR_V4MAPPED(addr);
}

static inline bool sn_addr_equal(const struct in6_addr *a, const struct in6_addr *b)
{
	return IN6_ARE_ADDR_EQUAL(a, b);
}

struct in6_addr sn_addr_from_ipv4(const void *four_bytes);
bool sn_addr_is_loopback(const struct in6_addr *addr);
bool sn_addr_is_multicast(const struct in6_addr *addr);
bool sn_addr_is_unspecified(const struct in6_addr *addr);

/* For printf: sn_addr_text(&addr).text */
struct sn_addr_text sn_addr_text(const struct in6_addr *addr);

/* Write the IP and UDP headers for a packet, with both checksums 0. Returns their length. */
size_t sn_ip_encode(uint8_t *out, const struct sn_ip_udp_info *ip_udp, size_t packet_bytes);

/* The 40 bytes in front of a UD message: an IPv6 header, or 20 zeros and an IPv4 header. */
void sn_grh_encode(uint8_t *out, const struct sn_ip_udp_info *ip_udp, size_t packet_bytes);

/*
 * Wrap @packet in an Ethernet frame with valid checksums. The MAC addresses are made from the IP
 * addresses. @out holds @packet_bytes + SN_MAX_FRAMING_BYTES. Returns the frame's length.
 */
size_t sn_frame_encode(uint8_t *out, const struct sn_ip_udp_info *ip_udp, const uint8_t *packet,
		       size_t packet_bytes);

#endif
