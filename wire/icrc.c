#include "wire/icrc.h"

#include <endian.h>
#include <isa-l/crc.h>
#include <string.h>

#include "wire/frame.h"
#include "wire/packet.h"
#include "wire/rxe_flush.h"

enum {
	IPV4_ID_AT = 4,
	/* This is room for IPv4 options, or for IPv6 extension headers. */
	MAX_IP_BYTES = 512,
	FLUSH_HEADER_BYTES = SN_BTH_BYTES + SN_FETH_BYTES + SN_RETH_BYTES,
	FLUSH_BYTES = FLUSH_HEADER_BYTES + SN_ICRC_BYTES,
	/*
	 * A packet up to this size is copied behind its headers, so that one CRC call covers both.
	 */
	SMALL_BYTES = 128
};

/* These are polynomials modulo that of CRC-32. They are bit-reflected, so the top bit is x^0. */
#define POLY 0xedb88320U
#define POLY_ONE 0x80000000U
#define POLY_INVERSE_X (POLY << 1 | 1)

/*
 * Set the variant fields to all ones, and compute the ICRC. @masked holds the IP and UDP headers
 * from offset SN_LRH_BYTES up to @bth, and has room for SMALL_BYTES at @bth.
 */
static inline uint32_t mask_and_compute_icrc(uint8_t *masked, uint8_t *bth, const uint8_t *packet,
					     size_t len_bytes)
{
	size_t covered_bytes = len_bytes - SN_ICRC_BYTES;
	size_t copied_bytes = covered_bytes <= SMALL_BYTES ? covered_bytes : SN_BTH_BYTES;
	uint8_t *ip = masked + SN_LRH_BYTES;

	memset(masked, 0xff, SN_LRH_BYTES);
	if (ip[0] >> 4 == 4) {
		ip[1] = ip[8] = ip[10] = ip[11] = 0xff; /* TOS, TTL, checksum */
	} else {
		ip[0] |= 0x0f;
		ip[1] = ip[2] = ip[3] = ip[7] = 0xff; /* traffic class, flow label, hop limit */
	}
	bth[-2] = bth[-1] = 0xff; /* UDP's checksum */
	memcpy(bth, packet, copied_bytes);
	bth[4] = 0xff; /* FECN, BECN */

	uint32_t crc = crc32_gzip_refl(0, masked, bth + copied_bytes - masked);

	if (copied_bytes == covered_bytes)
		return crc;
	return crc32_gzip_refl(crc, packet + copied_bytes, covered_bytes - copied_bytes);
}

static uint32_t compute_icrc(const struct sn_ip_udp_info *ip_udp, const uint8_t *packet,
			     size_t len_bytes)
{
	uint8_t masked[SN_LRH_BYTES + SN_IPV6_BYTES + SN_UDP_BYTES + SMALL_BYTES];
	uint8_t *ip = masked + SN_LRH_BYTES;

	return mask_and_compute_icrc(masked, ip + sn_ip_encode(ip, ip_udp, len_bytes), packet,
				     len_bytes);
}

static uint32_t stored_icrc(const uint8_t *packet, size_t len_bytes)
{
	uint32_t found;

	memcpy(&found, packet + len_bytes - SN_ICRC_BYTES, sizeof(found));
	return le32toh(found);
}

/* Return the bits in which the packet's ICRC differs from the right one. */
static uint32_t icrc_mismatch(const struct sn_ip_udp_info *ip_udp, const uint8_t *packet,
			      size_t len_bytes)
{
	return stored_icrc(packet, len_bytes) ^ compute_icrc(ip_udp, packet, len_bytes);
}

void sn_icrc_seal(const struct sn_ip_udp_info *ip_udp, uint8_t *packet, size_t len_bytes)
{
	uint32_t icrc = htole32(compute_icrc(ip_udp, packet, len_bytes));

	memcpy(packet + len_bytes - SN_ICRC_BYTES, &icrc, sizeof(icrc));
}

bool sn_icrc_verify(const struct sn_ip_udp_info *ip_udp, const uint8_t *packet, size_t len_bytes)
{
	return len_bytes >= SN_BTH_BYTES + SN_ICRC_BYTES &&
	       !icrc_mismatch(ip_udp, packet, len_bytes);
}

static bool is_flush(const uint8_t *packet, size_t len_bytes)
{
	return len_bytes == FLUSH_BYTES && packet[0] == SN_OP_FLUSH;
}

bool sn_icrc_verify_captured(const uint8_t *ip, const uint8_t *packet, size_t len_bytes)
{
	uint8_t masked[SN_LRH_BYTES + MAX_IP_BYTES + SN_UDP_BYTES + SMALL_BYTES];
	size_t headers_bytes = packet - ip;

	if (len_bytes < SN_BTH_BYTES + SN_ICRC_BYTES || headers_bytes > MAX_IP_BYTES + SN_UDP_BYTES)
		return false;
	memcpy(masked + SN_LRH_BYTES, ip, headers_bytes);

	uint32_t icrc = mask_and_compute_icrc(masked, masked + SN_LRH_BYTES + headers_bytes, packet,
					      len_bytes);
	uint32_t found = stored_icrc(packet, len_bytes);

	return found == icrc || (is_flush(packet, len_bytes) &&
				 found == crc32_gzip_refl(icrc, packet, FLUSH_HEADER_BYTES));
}

bool sn_icrc_verify_native(const uint8_t *lrh, const uint8_t *grh, const uint8_t *packet,
			   size_t len_bytes)
{
	uint8_t masked[SN_LRH_BYTES + SN_GRH_BYTES + SN_BTH_BYTES];
	uint8_t *bth = masked + SN_LRH_BYTES + (grh ? SN_GRH_BYTES : 0);

	if (len_bytes < SN_BTH_BYTES + SN_ICRC_BYTES)
		return false;
	if (grh) {
		uint8_t *copy = memcpy(masked + SN_LRH_BYTES, grh, SN_GRH_BYTES);

		/* A router replaces the whole LRH, and may change the same fields as in IPv6. */
		memset(masked, 0xff, SN_LRH_BYTES);
		copy[0] |= 0x0f;
		copy[1] = copy[2] = copy[3] = copy[7] = 0xff;
	} else {
		memcpy(masked, lrh, SN_LRH_BYTES);
		masked[0] |= 0xf0; /* the virtual lane */
	}
	memcpy(bth, packet, SN_BTH_BYTES);
	bth[4] = 0xff;

	uint32_t crc = crc32_gzip_refl(0, masked, bth + SN_BTH_BYTES - masked);

	return stored_icrc(packet, len_bytes) ==
	       crc32_gzip_refl(crc, packet + SN_BTH_BYTES,
			       len_bytes - SN_BTH_BYTES - SN_ICRC_BYTES);
}

static uint32_t poly_multiply(uint32_t a, uint32_t b)
{
	uint32_t product = 0;

	for (; a; a <<= 1) {
		product ^= a & POLY_ONE ? b : 0;
		b = b >> 1 ^ (b & 1 ? POLY : 0);
	}
	return product;
}

/* Return x^-bits. Multiplying by it runs the CRC register backwards over that many zero bits. */
static uint32_t rewind_factor(size_t bits)
{
	uint32_t factor = POLY_ONE;

	for (uint32_t power = POLY_INVERSE_X; bits; bits >>= 1, power = poly_multiply(power, power))
		if (bits & 1)
			factor = poly_multiply(factor, power);
	return factor;
}

/*
 * A CRC is linear, so a wrong ID changes the CRC by the error in the ID, carried through the bytes
 * that follow. This carries the mismatch back to the position of the ID. If only the ID was wrong,
 * the result fits in the ID's 16 bits.
 */
static bool recover_ip_id(struct sn_icrc_cache *cache, struct sn_ip_udp_info *ip_udp,
			  const uint8_t *packet, size_t len_bytes)
{
	if (len_bytes < SN_BTH_BYTES + SN_ICRC_BYTES)
		return false;

	uint32_t error = icrc_mismatch(ip_udp, packet, len_bytes);

	if (!error || !sn_addr_is_ipv4(&ip_udp->dst))
		return !error;
	if (cache->len_bytes != len_bytes) {
		cache->len_bytes = len_bytes;
		cache->rewind = rewind_factor(8 * (SN_IPV4_BYTES - IPV4_ID_AT + SN_UDP_BYTES +
						   len_bytes - SN_ICRC_BYTES));
	}
	error = poly_multiply(error, cache->rewind);
	if (error > UINT16_MAX)
		return false;
	ip_udp->ip_id ^= __builtin_bswap16((uint16_t)error);
	return true;
}

void sn_icrc_convert_flush_for_rxe(uint8_t *packet)
{
	uint32_t icrc = htole32(
		crc32_gzip_refl(stored_icrc(packet, FLUSH_BYTES), packet, FLUSH_HEADER_BYTES));

	memcpy(packet + FLUSH_HEADER_BYTES, &icrc, sizeof(icrc));
}

/*
 * Run the CRC backwards over the repeated headers, which leaves the right ICRC if it is
 * Soft-RoCE's.
 */
static bool recover_rxe_flush(struct sn_icrc_cache *cache, struct sn_ip_udp_info *ip_udp,
			      const uint8_t *packet)
{
	uint32_t carried =
		stored_icrc(packet, FLUSH_BYTES) ^ crc32_gzip_refl(0, packet, FLUSH_HEADER_BYTES);
	uint32_t icrc =
		htole32(poly_multiply(carried, rewind_factor((size_t)8 * FLUSH_HEADER_BYTES)));
	uint8_t corrected[FLUSH_BYTES];

	memcpy(corrected, packet, FLUSH_HEADER_BYTES);
	memcpy(corrected + FLUSH_HEADER_BYTES, &icrc, sizeof(icrc));
	return recover_ip_id(cache, ip_udp, corrected, FLUSH_BYTES);
}

bool sn_icrc_recover(struct sn_icrc_cache *cache, struct sn_ip_udp_info *ip_udp,
		     const uint8_t *packet, size_t len_bytes)
{
	return recover_ip_id(cache, ip_udp, packet, len_bytes) ||
	       (is_flush(packet, len_bytes) && recover_rxe_flush(cache, ip_udp, packet));
}
