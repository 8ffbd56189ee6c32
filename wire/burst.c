#include "wire/burst.h"

/* Return the operation, without its service, of one packet of a burst that has @opcode. */
static uint8_t operation_in_burst(uint8_t opcode, bool is_first, bool is_last)
{
	static const uint8_t last_of_only[] = {
		[SN_OP_SEND_ONLY] = SN_OP_SEND_LAST,
		[SN_OP_SEND_ONLY_IMM] = SN_OP_SEND_LAST_IMM,
		[SN_OP_SEND_ONLY_INV] = SN_OP_SEND_LAST_INV,
		[SN_OP_WRITE_ONLY] = SN_OP_WRITE_LAST,
		[SN_OP_WRITE_ONLY_IMM] = SN_OP_WRITE_LAST_IMM,
		[SN_OP_READ_RESPONSE_ONLY] = SN_OP_READ_RESPONSE_LAST,
	};
	unsigned int flags = sn_opcodes[opcode].flags;
	uint8_t operation = opcode & ~SN_SERVICE_MASK;
	bool begins = is_first && flags & SN_IS_FIRST;

	if (is_last && flags & SN_IS_LAST)
		return flags & SN_IS_FIRST ? last_of_only[operation] : operation;
	if (flags & SN_IS_SEND)
		return begins ? SN_OP_SEND_FIRST : SN_OP_SEND_MIDDLE;
	if (flags & SN_IS_WRITE)
		return begins ? SN_OP_WRITE_FIRST : SN_OP_WRITE_MIDDLE;
	return begins ? SN_OP_READ_RESPONSE_FIRST : SN_OP_READ_RESPONSE_MIDDLE;
}

size_t sn_burst_wire_bytes(const struct sn_packet *burst)
{
	/* Only the AETH appears in both the first and the last packet of a message. */
	size_t second_aeth_bytes = burst->opcode == SN_OP_READ_RESPONSE_ONLY ? SN_AETH_BYTES : 0;

	return sn_packet_bytes(burst) + second_aeth_bytes +
	       (size_t)(sn_burst_packets(burst) - 1) * (SN_BTH_BYTES + SN_ICRC_BYTES);
}

const char *sn_burst_parse(struct sn_packet *burst, const uint8_t *bytes, size_t len_bytes,
			   uint32_t mtu_bytes)
{
	const char *flaw =
		sn_packet_parse_up_to(burst, bytes, len_bytes, SN_MAX_BURST_PAYLOAD_BYTES);

	if (flaw)
		return flaw;

	enum sn_service service = burst->opcode & SN_SERVICE_MASK;

	if ((service != SN_RC && service != SN_UC) ||
	    !(sn_packet_flags(burst) & (SN_IS_SEND | SN_IS_WRITE | SN_IS_READ)))
		return "it is a burst, which its opcode does not allow";
	if (!sn_is_mtu(mtu_bytes) || burst->payload_bytes <= mtu_bytes)
		return "it is a burst whose MTU does not fit";
	burst->burst_mtu_bytes = mtu_bytes;
	return NULL;
}

void sn_burst_packet_at(const struct sn_packet *burst, uint32_t offset_bytes,
			struct sn_packet *packet)
{
	uint32_t mtu_bytes = burst->burst_mtu_bytes,
		 left_bytes = burst->payload_bytes - offset_bytes;
	bool is_last = left_bytes <= mtu_bytes;

	*packet = *burst;
	packet->burst_mtu_bytes = 0;
	packet->opcode = (burst->opcode & SN_SERVICE_MASK) |
			 operation_in_burst(burst->opcode, !offset_bytes, is_last);
	packet->psn = sn_psn_add(burst->psn, offset_bytes >> __builtin_ctz(mtu_bytes));
	packet->solicited &= is_last;
	packet->ack_request &= is_last;
	packet->payload += offset_bytes;
	packet->payload_bytes = is_last ? left_bytes : mtu_bytes;

	unsigned int flags = sn_packet_flags(packet);

	if (!(flags & SN_HAS_RETH))
		packet->va = packet->dma_bytes = 0;
	if (!(flags & (SN_HAS_RETH | SN_HAS_IETH)))
		packet->rkey = 0;
	if (!(flags & SN_HAS_AETH))
		packet->msn = packet->syndrome = 0;
	if (!(flags & SN_HAS_IMM))
		packet->imm = 0;
}
