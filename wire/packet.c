#include "wire/packet.h"

#include <string.h>

#include "wire/bytes.h"
#include "wire/encap.h"

/* These are the bit fields in bytes 1, 4 and 8 of the BTH. */
enum {
	BTH_SOLICITED = 0x80,
	BTH_MIGRATED = 0x40,
	BTH_PAD_SHIFT = 4,
	BTH_VERSION_MASK = 0x0f,
	BTH_FECN = 0x80,
	BTH_BECN = 0x40,
	BTH_ACK_REQUEST = 0x80,
};

/* These are the bit fields in the last byte of the FETH. */
enum {
	FETH_TYPE_MASK = 0x0f,
	FETH_LEVEL_SHIFT = 4,
	FETH_LEVEL_MASK = 0x03,
};

static void parse_bth(struct sn_packet *packet, const uint8_t *at)
{
	*packet = (struct sn_packet){
		.opcode = at[0],
		.solicited = at[1] & BTH_SOLICITED,
		.migrated = at[1] & BTH_MIGRATED,
		.pkey = sn_get16(at + 2),
		.fecn = at[4] & BTH_FECN,
		.becn = at[4] & BTH_BECN,
		.dest_qpn = sn_get24(at + 5),
		.ack_request = at[8] & BTH_ACK_REQUEST,
		.psn = sn_get24(at + 9),
		.encap = at[8] & SN_ENCAP_MASK,
	};
}

static void parse_extensions(struct sn_packet *packet, const uint8_t *at)
{
	unsigned int flags = sn_packet_flags(packet);

	if (flags & SN_HAS_DETH) {
		packet->qkey = sn_get32(at);
		packet->src_qpn = sn_get24(at + 5);
		at += SN_DETH_BYTES;
	}
	if (flags & SN_HAS_CHUNK) {
		packet->chunk = (struct sn_chunk_header){ sn_get64(at), at[8], at[9],
							  sn_get16(at + 10), sn_get32(at + 12) };
		at += SN_CHUNK_BYTES;
	}
	if (flags & SN_HAS_FETH) {
		packet->flush_type = at[3] & FETH_TYPE_MASK;
		packet->flush_level = at[3] >> FETH_LEVEL_SHIFT & FETH_LEVEL_MASK;
		at += SN_FETH_BYTES;
	}
	if (flags & (SN_HAS_RETH | SN_HAS_ATOMIC_ETH)) {
		packet->va = sn_get64(at);
		packet->rkey = sn_get32(at + 8);
	}
	if (flags & SN_HAS_RETH) {
		packet->dma_bytes = sn_get32(at + 12);
		at += SN_RETH_BYTES;
	}
	if (flags & SN_HAS_ATOMIC_ETH) {
		packet->swap_add = sn_get64(at + 12);
		packet->compare = sn_get64(at + 20);
	}
	if (flags & SN_HAS_AETH) {
		packet->syndrome = at[0];
		packet->msn = sn_get24(at + 1);
		at += SN_AETH_BYTES;
	}
	if (flags & SN_HAS_ATOMIC_ACK_ETH)
		packet->original = sn_get64(at);
	if (flags & SN_HAS_IMM)
		packet->imm = sn_get32(at);
	if (flags & SN_HAS_IETH)
		packet->rkey = sn_get32(at);
}

size_t sn_bth_trailer_bytes(const uint8_t *bth)
{
	return sn_trailer_bytes(bth[0], sn_get24(bth + SN_DEST_QPN_AT), bth[8] & SN_ENCAP_MASK);
}

const char *sn_packet_parse_up_to(struct sn_packet *packet, const uint8_t *bytes, size_t len_bytes,
				  size_t max_payload_bytes)
{
	if (len_bytes < SN_BTH_BYTES + SN_ICRC_BYTES)
		return "it is shorter than a BTH and an ICRC";
	parse_bth(packet, bytes);

	const struct sn_opcode_info *info = &sn_opcodes[packet->opcode];
	size_t framing_bytes = info->header_bytes + (bytes[1] >> BTH_PAD_SHIFT & 3) +
			       sn_trailer_bytes(packet->opcode, packet->dest_qpn, packet->encap) +
			       SN_ICRC_BYTES;
	size_t extra_bytes = info->flags & SN_HAS_CHUNK ? SN_SRD_EXTRA_BYTES : 0;

	if (bytes[1] & BTH_VERSION_MASK)
		return "its transport version is not 0";
	if (!info->name)
		return "its opcode is not one of RC, UC or UD";
	if (len_bytes % 4)
		return "its length is not a multiple of 4";
	if (len_bytes < framing_bytes)
		return "it is shorter than the headers and pad that it announces";
	if (len_bytes - framing_bytes + extra_bytes > max_payload_bytes)
		return "its payload is longer than any MTU";
	if (!(info->flags & SN_HAS_PAYLOAD) && len_bytes != info->header_bytes + 4U)
		return "it has a payload, which its opcode does not allow";

	parse_extensions(packet, bytes + SN_BTH_BYTES);
	packet->payload = bytes + info->header_bytes;
	packet->payload_bytes = len_bytes - framing_bytes;
	return NULL;
}

const char *sn_packet_parse(struct sn_packet *packet, const uint8_t *bytes, size_t len_bytes)
{
	return sn_packet_parse_up_to(packet, bytes, len_bytes, SN_MAX_MTU_BYTES);
}

static void encode_extensions(uint8_t *at, const struct sn_packet *packet)
{
	unsigned int flags = sn_packet_flags(packet);

	if (flags & SN_HAS_DETH) {
		sn_put32(at, packet->qkey);
		sn_put32(at + 4, packet->src_qpn & SN_24_BITS);
		at += SN_DETH_BYTES;
	}
	if (flags & SN_HAS_CHUNK) {
		sn_put64(at, packet->chunk.seq);
		at[8] = packet->chunk.fragment;
		at[9] = packet->chunk.fragments;
		sn_put16(at + 10, packet->chunk.fragment_bytes);
		sn_put32(at + 12, packet->chunk.message_bytes);
		at += SN_CHUNK_BYTES;
	}
	if (flags & SN_HAS_FETH) {
		sn_put32(at, (packet->flush_level & FETH_LEVEL_MASK) << FETH_LEVEL_SHIFT |
				     (packet->flush_type & FETH_TYPE_MASK));
		at += SN_FETH_BYTES;
	}
	if (flags & (SN_HAS_RETH | SN_HAS_ATOMIC_ETH)) {
		sn_put64(at, packet->va);
		sn_put32(at + 8, packet->rkey);
	}
	if (flags & SN_HAS_RETH) {
		sn_put32(at + 12, packet->dma_bytes);
		at += SN_RETH_BYTES;
	}
	if (flags & SN_HAS_ATOMIC_ETH) {
		sn_put64(at + 12, packet->swap_add);
		sn_put64(at + 20, packet->compare);
	}
	if (flags & SN_HAS_AETH) {
		at[0] = packet->syndrome;
		sn_put24(at + 1, packet->msn);
		at += SN_AETH_BYTES;
	}
	if (flags & SN_HAS_ATOMIC_ACK_ETH)
		sn_put64(at, packet->original);
	if (flags & SN_HAS_IMM)
		sn_put32(at, packet->imm);
	if (flags & SN_HAS_IETH)
		sn_put32(at, packet->rkey);
}

uint8_t *sn_packet_encode(uint8_t *out, const struct sn_packet *packet)
{
	uint8_t *payload = out + sn_opcodes[packet->opcode].header_bytes;
	unsigned int pad_bytes = -packet->payload_bytes & 3;

	out[0] = packet->opcode;
	out[1] = packet->solicited * BTH_SOLICITED | packet->migrated * BTH_MIGRATED |
		 pad_bytes << BTH_PAD_SHIFT;
	sn_put16(out + 2, packet->pkey);
	out[4] = packet->fecn * BTH_FECN | packet->becn * BTH_BECN;
	sn_put24(out + 5, packet->dest_qpn);
	out[8] = packet->ack_request * BTH_ACK_REQUEST | packet->encap;
	sn_put24(out + 9, packet->psn);
	encode_extensions(out + SN_BTH_BYTES, packet);
	/* The ICRC follows the pad, so there is always room to clear four bytes. */
	memset(payload + packet->payload_bytes, 0, 4);
	return payload;
}

const char *sn_syndrome_name(uint8_t syndrome)
{
	static const char *const naks[] = { "sequence NAK", "invalid-request NAK",
					    "remote-access NAK", "remote-operation NAK" };

	if ((syndrome & SN_AETH_KIND_MASK) == SN_AETH_ACK)
		return "ACK";
	if ((syndrome & SN_AETH_KIND_MASK) == SN_AETH_RNR)
		return "RNR NAK";
	if (syndrome >= SN_NAK_SEQUENCE && syndrome <= SN_NAK_OPERATIONAL)
		return naks[syndrome - SN_NAK_SEQUENCE];
	return "reserved syndrome";
}

uint64_t sn_rnr_timer_ns(unsigned int code)
{
	const uint64_t unit_ns = 10000;

	/*
	 * From code 1 on, the waits are 1, 2, 3, 4, 6, 8, 12, 16 and so on units. Code 0 gives the
	 * longest wait, as if it were code 32.
	 */
	if (code == 1)
		return unit_ns;
	if (code == 0)
		code = 32;
	return (2 + code % 2) * unit_ns << (code / 2 - 1);
}
