/*
 * The invariant CRC that ends every packet. It covers the IP and UDP headers too, but for the
 * fields that a router may change. @len_bytes always counts from the BTH to the end of the ICRC.
 */
#ifndef WIRE_ICRC_H
#define WIRE_ICRC_H

#include "wire/ip.h"

/* Spares sn_icrc_recover() most of its work while packets keep one length. Start it zeroed. */
struct sn_icrc_cache {
	size_t len_bytes;
	uint32_t rewind;
};

/* Fill in the last four bytes of @packet. */
void sn_icrc_seal(const struct sn_ip_udp_info *ip_udp, uint8_t *packet, size_t len_bytes);

/* Whether the ICRC is right for exactly this envelope. */
bool sn_icrc_verify(const struct sn_ip_udp_info *ip_udp, const uint8_t *packet, size_t len_bytes);

/* The same for a captured packet, whose IP and UDP headers lie from @ip to @packet. */
bool sn_icrc_verify_captured(const uint8_t *ip, const uint8_t *packet, size_t len_bytes);

/*
 * The same for a receiver on a UDP socket, which never sees the IPv4 ID. @ip_udp holds a guess
 * at it. At most one ID explains the ICRC: if one does, store it and return true.
 */
bool sn_icrc_recover(struct sn_icrc_cache *cache, struct sn_ip_udp_info *ip_udp,
		     const uint8_t *packet, size_t len_bytes);

#endif
