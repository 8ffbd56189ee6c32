/* A RoCEv2 packet as it fills a UDP payload: transport headers, payload, pad and ICRC. */
#ifndef WIRE_PACKET_H
#define WIRE_PACKET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "wire/opcode.h"

enum {
	SN_ROCE_PORT = 4791,
	SN_ICRC_BYTES = 4,
	SN_MAX_MTU_BYTES = 4096,
	/* The longest headers in front of a payload are those of WRITE_ONLY_IMM. */
	SN_MAX_OVERHEAD_BYTES = SN_BTH_BYTES + SN_RETH_BYTES + SN_IMM_BYTES + SN_ICRC_BYTES,
	SN_MAX_PACKET_BYTES = SN_MAX_MTU_BYTES + SN_MAX_OVERHEAD_BYTES,
	/* A fragment is this much shorter than the MTU, which covers its longer headers. */
	SN_SRD_EXTRA_BYTES = 32,
	SN_24_BITS = 0xffffff,
	SN_DEFAULT_PKEY = 0xffff,
	SN_ATOMIC_BYTES = 8,
};

/* The AETH syndrome: a kind in the top three bits, and a credit count, timer or code below. */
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

/* Where a packet of SRD or of EFA's UD belongs. */
struct sn_chunk_header {
	uint64_t seq; /* of the chunk; its low five bits are its slot */
	uint8_t fragment;
	uint8_t fragments;
	uint16_t fragment_bytes; /* of each but the last */
	uint32_t message_bytes;
};

/* All in host order. Only the fields of the headers that the opcode has mean anything. */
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
	/* RETH and AtomicETH. The IETH is an rkey too. */
	uint64_t va;
	uint32_t rkey;
	uint32_t dma_bytes;
	uint64_t swap_add;
	uint64_t compare;
	/* AETH and AtomicAckETH. SRD's syndrome is EFA's completion code. */
	uint8_t syndrome;
	uint32_t msn;
	uint64_t original;
	/* ImmDt */
	uint32_t imm;

	const uint8_t *payload;
	uint32_t payload_bytes; /* without the pad */
};

static inline unsigned int sn_packet_flags(const struct sn_packet *packet)
{
	return sn_opcodes[packet->opcode].flags;
}

/* Within its chunk. */
static inline uint32_t sn_fragment_offset(const struct sn_packet *packet)
{
	return packet->chunk.fragment * packet->chunk.fragment_bytes;
}

/* The packet's whole length, from the BTH to the ICRC. */
static inline size_t sn_packet_bytes(const struct sn_packet *packet)
{
	return sn_opcodes[packet->opcode].header_bytes + ((packet->payload_bytes + 3) & ~3U) +
	       SN_ICRC_BYTES;
}

/*
 * Fill @packet, whose payload then points into @bytes. Returns NULL, or what is wrong with the
 * bytes. The ICRC is not looked at.
 */
const char *sn_packet_parse(struct sn_packet *packet, const uint8_t *bytes, size_t len_bytes);

/*
 * Write the headers and the pad to @out, which holds sn_packet_bytes(). Returns the place of the
 * payload: the caller copies it there, and then seals the packet with sn_icrc_seal().
 */
uint8_t *sn_packet_encode(uint8_t *out, const struct sn_packet *packet);

/* A word or two for an AETH syndrome. */
const char *sn_syndrome_name(uint8_t syndrome);

/* The wait that an RNR NAK's five-bit timer code asks for. */
uint64_t sn_rnr_timer_ns(unsigned int code);

/* The wait that the exponent of an ACK timeout, or of one of the CM's, stands for. */
static inline uint64_t sn_timeout_ns(unsigned int exponent)
{
	return UINT64_C(4096) << exponent;
}

static inline uint32_t sn_psn_add(uint32_t psn, uint32_t count)
{
	return (psn + count) & SN_24_BITS;
}

/* How far @a is ahead of @b, modulo 2^24: from -2^23 to 2^23 - 1. */
static inline int32_t sn_psn_diff(uint32_t a, uint32_t b)
{
	return (int32_t)((a - b) << 8) >> 8;
}

#endif
