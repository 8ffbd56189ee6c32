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

/* The ECN field, which is the low two bits of the TOS byte or of IPv6's traffic class. */
enum {
	SN_ECN_MASK = 3,
	SN_ECN_ECT0 = 2,
	SN_ECN_CE = 3,
};

/*
 * The IP and UDP header fields of one packet. An IPv4 address is IPv4-mapped, as in a GID. The
 * ports and the ID are in host byte order.
 */
struct sn_ip_udp_info {
	struct in6_addr src;
	struct in6_addr dst;
	uint16_t src_port;
	uint16_t dst_port;
	uint16_t ip_id;
	uint8_t tos;
	uint8_t ttl;
	/* The packet travels in shared memory, and the bytes of its ICRC have no meaning. */
	bool lacks_icrc;
};

struct sn_addr_text {
	char text[INET6_ADDRSTRLEN];
};

/* Return whether @addr is an IPv4-mapped address. */
static inline bool sn_addr_is_ipv4(const struct in6_addr *addr)
{
	return IN6_IS_ADDR_V4MAPPED(addr);
}

/* Return @tos with ECT(0) if it has any ECN bit, because only a switch may set CE. */
static inline uint8_t sn_tos_for_sending(uint8_t tos)
{
	return tos & SN_ECN_MASK ? (tos & ~SN_ECN_MASK) | SN_ECN_ECT0 : tos;
}

/* Return whether @a and @b are the same address. */
static inline bool sn_addr_equal(const struct in6_addr *a, const struct in6_addr *b)
{
	return IN6_ARE_ADDR_EQUAL(a, b);
}

/* Return the IPv4-mapped form of the address at @four_bytes, which is in network byte order. */
struct in6_addr sn_addr_from_ipv4(const void *four_bytes);

/* Return whether @addr is ::1 or lies in 127.0.0.0/8. */
bool sn_addr_is_loopback(const struct in6_addr *addr);

/* Return whether @addr is an IPv4 or IPv6 multicast address. */
bool sn_addr_is_multicast(const struct in6_addr *addr);

/* Return whether @addr is :: or 0.0.0.0. */
bool sn_addr_is_unspecified(const struct in6_addr *addr);

/* Format @addr, in dotted form if it is IPv4. Use it as printf("%s", sn_addr_text(&addr).text). */
struct sn_addr_text sn_addr_text(const struct in6_addr *addr);

/*
 * Write the IP and UDP headers for a packet of @packet_bytes to @out, with both checksums 0.
 * Returns their length, which is 28 bytes for IPv4 and 48 for IPv6.
 */
size_t sn_ip_encode(uint8_t *out, const struct sn_ip_udp_info *ip_udp, size_t packet_bytes);

/*
 * Write the SN_GRH_BYTES that precede a UD message in its receive buffer to @out. They are the IPv6
 * header of a packet of @packet_bytes, or 20 zeros followed by its IPv4 header.
 */
void sn_grh_encode(uint8_t *out, const struct sn_ip_udp_info *ip_udp, size_t packet_bytes);

/* Return the length of the Ethernet, IP and UDP headers that @ip_udp describes. */
static inline size_t sn_framing_bytes(const struct sn_ip_udp_info *ip_udp)
{
	return SN_ETHERNET_BYTES + (sn_addr_is_ipv4(&ip_udp->dst) ? SN_IPV4_BYTES : SN_IPV6_BYTES) +
	       SN_UDP_BYTES;
}

/*
 * Write the sn_framing_bytes() of headers for a packet of @packet_bytes to @out. With @has_packet,
 * the whole packet already follows them. Otherwise the UDP checksum covers only the pseudo-header,
 * as in a frame that is captured before a NIC completes the checksum. The MAC addresses are derived
 * from the IP addresses.
 */
void sn_frame_encode_headers(uint8_t *out, const struct sn_ip_udp_info *ip_udp, size_t packet_bytes,
			     bool has_packet);

#endif
