/*
 * The invariant CRC (ICRC) that ends every RoCEv2 packet. It also covers the IP and UDP headers,
 * except for the fields that a router may change. In this file, @packet points at the BTH and
 * @len_bytes counts from there to the end of the ICRC.
 */
#ifndef WIRE_ICRC_H
#define WIRE_ICRC_H

#include "wire/ip.h"

/* Saves sn_icrc_recover() most of its work while packets have the same length. Start it zeroed. */
struct sn_icrc_cache {
	size_t len_bytes;
	uint32_t rewind;
};

/*
 * Compute the ICRC of @packet with the headers that @ip_udp describes, and store it in the last
 * four bytes. The packet must have room for at least a BTH and an ICRC.
 */
void sn_icrc_seal(const struct sn_ip_udp_info *ip_udp, uint8_t *packet, size_t len_bytes);

/*
 * Return whether the ICRC of @packet is right for exactly the headers that @ip_udp describes,
 * including the IPv4 ID. Returns false if the packet is shorter than a BTH and an ICRC.
 */
bool sn_icrc_verify(const struct sn_ip_udp_info *ip_udp, const uint8_t *packet, size_t len_bytes);

/*
 * Return whether the ICRC of a captured @packet is right for its real IP and UDP headers, which lie
 * in the same buffer from @ip up to @packet. Returns false if the packet is shorter than a BTH and
 * an ICRC, or if those headers are longer than 520 bytes.
 */
bool sn_icrc_verify_captured(const uint8_t *ip, const uint8_t *packet, size_t len_bytes);

/*
 * Return whether the ICRC of an InfiniBand or RoCEv1 @packet is right. @grh is NULL if the packet
 * has none, and only then is @lrh read.
 */
bool sn_icrc_verify_native(const uint8_t *lrh, const uint8_t *grh, const uint8_t *packet,
			   size_t len_bytes);

/*
 * Verify the ICRC of @packet without knowing its IPv4 ID, which a UDP socket does not report.
 *
 * @ip_udp->ip_id is the caller's guess. At most one ID makes the ICRC right. If one does, this
 * stores it in @ip_udp and returns true. IPv6 has no ID, so its ICRC is simply verified. Returns
 * false if the ICRC is wrong, or if the packet is shorter than a BTH and an ICRC.
 */
bool sn_icrc_recover(struct sn_icrc_cache *cache, struct sn_ip_udp_info *ip_udp,
		     const uint8_t *packet, size_t len_bytes);

#endif
