/*
 * Parses and encodes a RoCEv2 packet, which is the payload of a UDP datagram. It consists of the
 * transport headers, the payload, the pad and the ICRC.
 */
#ifndef WIRE_PACKET_H
#define WIRE_PACKET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "wire/opcode.h"

enum {
	SN_ROCE_PORT = 4791,
	SN_ICRC_BYTES = 4,
	SN_MIN_MTU_BYTES = 256,
	SN_MAX_MTU_BYTES = 4096,
	/* The longest headers in front of a payload are those of WRITE_ONLY_IMM. */
	SN_MAX_OVERHEAD_BYTES = SN_BTH_BYTES + SN_RETH_BYTES + SN_IMM_BYTES + SN_ICRC_BYTES,
	SN_GROUP_TRAILER_BYTES = 20, /* see sn_trailer_bytes() */
	SN_MAX_PACKET_BYTES = SN_MAX_MTU_BYTES + SN_MAX_OVERHEAD_BYTES + SN_GROUP_TRAILER_BYTES,
	/*
	 * An SRD fragment is this much shorter than the MTU, to leave room for its longer headers.
	 */
	SN_SRD_EXTRA_BYTES = 32,
	SN_24_BITS = 0xffffff,
	SN_DEFAULT_PKEY = 0xffff,
	SN_ATOMIC_BYTES = 8,
};

/*
 * An AETH syndrome has its kind in the top three bits. The low five bits are a credit count, an RNR
 * timer or a NAK code.
 */
enum {
	SN_AETH_KIND_MASK = 0xe0,
	SN_AETH_VALUE_MASK = 0x1f,
	SN_AETH_ACK = 0x00,
	SN_AETH_RNR = 0x20,
	SN_AETH_NAK = 0x60,
	SN_ACK_NO_CREDITS = SN_AETH_ACK | 0x1f,
	SN_NAK_SEQUENCE = SN_AETH_NAK | 0,
	SN_NAK_INVALID_REQUEST = SN_AETH_NAK | 1,
	SN_NAK_ACCESS = SN_AETH_NAK | 2,
	SN_NAK_OPERATIONAL = SN_AETH_NAK | 3,
};

/* The placement types and the selectivity levels of a FETH. Verbs uses the same numbers. */
enum {
	SN_FLUSH_GLOBAL = 1 << 0,
	SN_FLUSH_PERSISTENT = 1 << 1,
	SN_FLUSH_RANGE = 0,
	SN_FLUSH_MR = 1,
};

/* The header that places a packet of SRD or of EFA's UD within its chunk. */
struct sn_chunk_header {
	uint64_t seq; /* the chunk's sequence number, whose low five bits are its slot */
	uint8_t fragment;
	uint8_t fragments;
	uint16_t fragment_bytes; /* the length of every fragment but the last */
	uint32_t message_bytes;
};

/* A packet in host byte order. Only the fields of the headers that its opcode has are valid. */
struct sn_packet {
	/* BTH */
	uint8_t opcode;
	bool solicited;
	bool migrated;
	bool fecn;
	bool becn;
	bool ack_request;
	uint16_t pkey;
	uint32_t dest_qpn;
	uint32_t psn;
	/* DETH */
	uint32_t qkey;
	uint32_t src_qpn;
	struct sn_chunk_header chunk;
	/* RETH and AtomicETH. The key of an IETH is stored in @rkey too. */
	uint64_t va;
	uint32_t rkey;
	uint32_t dma_bytes;
	uint64_t swap_add;
	uint64_t compare;
	/* AETH and AtomicAckETH. On SRD, the syndrome is EFA's completion code. */
	uint8_t syndrome;
	uint8_t encap; /* the BTH's SN_ENCAP_* bits, which are here to fill padding */
	uint32_t msn;
	uint64_t original;
	/* ImmDt */
	uint32_t imm;
	/* FETH */
	uint8_t flush_type;
	uint8_t flush_level;

	uint16_t burst_mtu_bytes; /* 0 unless this stands for several packets; see wire/burst.h */
	const uint8_t *payload;
	uint32_t payload_bytes; /* without the pad */
};

/* Return the enum sn_op_flag bits of the opcode of @packet. */
static inline unsigned int sn_packet_flags(const struct sn_packet *packet)
{
	return sn_opcodes[packet->opcode].flags;
}

/* Return whether a flush may have the placement @type and the selectivity @level. */
static inline bool sn_flush_is_valid(unsigned int type, unsigned int level)
{
	return type && !(type & ~(SN_FLUSH_GLOBAL | SN_FLUSH_PERSISTENT)) && level <= SN_FLUSH_MR;
}

/* Return the offset of the payload of @packet within its chunk. It must have a chunk header. */
static inline uint32_t sn_fragment_offset(const struct sn_packet *packet)
{
	return packet->chunk.fragment * packet->chunk.fragment_bytes;
}

/*
 * Return how many bytes lie between the pad and the ICRC of a packet with these fields of the BTH.
 * A multicast datagram that is not plain RoCEv2 names its group there, as wire/encap.h describes.
 */
static inline size_t sn_trailer_bytes(uint8_t opcode, uint32_t dest_qpn, uint8_t encap)
{
	return encap && dest_qpn == SN_24_BITS && (opcode & SN_SERVICE_MASK) == SN_UD
		       ? SN_GROUP_TRAILER_BYTES
		       : 0;
}

/* Return sn_trailer_bytes() for the packet whose SN_BTH_BYTES of BTH are at @bth. */
size_t sn_bth_trailer_bytes(const uint8_t *bth);

/* Return the length of @packet on the wire, from the start of the BTH to the end of the ICRC. */
static inline size_t sn_packet_bytes(const struct sn_packet *packet)
{
	return sn_opcodes[packet->opcode].header_bytes + ((packet->payload_bytes + 3) & ~3U) +
	       sn_trailer_bytes(packet->opcode, packet->dest_qpn, packet->encap) + SN_ICRC_BYTES;
}

/*
 * Parse the packet of @len_bytes at @bytes into @packet, whose payload then points into @bytes.
 *
 * Only the transport headers are read, so the ICRC is not checked. Returns NULL on success, or a
 * static text that says what is wrong. After a failure the BTH fields are still valid, unless the
 * packet is shorter than a BTH and an ICRC.
 */
const char *sn_packet_parse(struct sn_packet *packet, const uint8_t *bytes, size_t len_bytes);

/* Do what sn_packet_parse() does, but allow a payload of up to @max_payload_bytes. */
const char *sn_packet_parse_up_to(struct sn_packet *packet, const uint8_t *bytes, size_t len_bytes,
				  size_t max_payload_bytes);

/*
 * Write the headers and the pad of @packet to @out, which has room for sn_packet_bytes().
 *
 * Returns the address at which the payload belongs. The caller copies the payload there, and then
 * fills in the ICRC with sn_icrc_seal().
 */
uint8_t *sn_packet_encode(uint8_t *out, const struct sn_packet *packet);

/* Return a short name for an AETH @syndrome, such as "RNR NAK" or "reserved syndrome". */
const char *sn_syndrome_name(uint8_t syndrome);

/* Return the wait that the timer @code of an RNR NAK asks for. @code must be below 32. */
uint64_t sn_rnr_timer_ns(unsigned int code);

/* Return 4.096 us times 2 to the power @exponent, which is how ACK and CM timeouts are encoded. */
static inline uint64_t sn_timeout_ns(unsigned int exponent)
{
	return UINT64_C(4096) << exponent;
}

/* Return the PSN that is @count after @psn, modulo 2^24. */
static inline uint32_t sn_psn_add(uint32_t psn, uint32_t count)
{
	return (psn + count) & SN_24_BITS;
}

/* Return how far PSN @a is ahead of PSN @b modulo 2^24, as a number from -2^23 to 2^23 - 1. */
static inline int32_t sn_psn_diff(uint32_t a, uint32_t b)
{
	return (int32_t)((a - b) << 8) >> 8;
}

/* Return whether @bytes is an InfiniBand MTU: 256, 512, 1024, 2048 or 4096. */
static inline bool sn_is_mtu(size_t bytes)
{
	return bytes >= SN_MIN_MTU_BYTES && bytes <= SN_MAX_MTU_BYTES && !(bytes & (bytes - 1));
}

#endif
