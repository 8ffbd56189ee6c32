/* Checks packets against the rules that the InfiniBand specification sets for a sender. */
#include "decode/stream.h"

static void raise_violation(struct dec_stream *stream, const struct dec_packet *packet,
			    enum dec_detail detail, uint32_t value, uint32_t expected)
{
	struct dec_problem *problem = dec_raise_or_repeat(stream, DEC_ONGOING_VIOLATION, packet,
							  DEC_PROBLEM_VIOLATION, detail);

	if (problem->times > 1)
		return;
	problem->value = value;
	problem->expected = expected;
}

void dec_validate_size(struct dec_stream *stream, const struct dec_packet *packet)
{
	uint32_t bytes = packet->parsed.payload_bytes, mtu_bytes = stream->connection->mtu_bytes;
	bool last = packet->flags & SN_IS_LAST;

	/* A cut datagram that looks like one packet may be a batch of packets. */
	if (dec_packet_is_cut(packet))
		return;
	if (!last && !sn_is_mtu(bytes))
		raise_violation(stream, packet, DEC_NOT_AN_MTU, bytes, 0);
	else if (mtu_bytes && (last ? bytes > mtu_bytes : bytes != mtu_bytes))
		raise_violation(stream, packet, DEC_OTHER_MTU, bytes, mtu_bytes);
}

static void check_write_length(struct dec_stream *stream, const struct dec_packet *packet,
			       bool in_order)
{
	struct dec_opcode_sequence *sequence = &stream->sequence;
	bool first = packet->flags & SN_IS_FIRST;

	if (first) {
		sequence->written_bytes = 0;
		sequence->stated_bytes = packet->parsed.dma_bytes;
	}
	sequence->counting = packet->flags & SN_IS_WRITE && !dec_packet_is_cut(packet) &&
			     (first || (in_order && sequence->counting));
	if (!sequence->counting)
		return;
	sequence->written_bytes += packet->parsed.payload_bytes;
	if (packet->flags & SN_IS_LAST ? sequence->written_bytes != sequence->stated_bytes
				       : sequence->written_bytes > sequence->stated_bytes) {
		raise_violation(stream, packet, DEC_WRONG_LENGTH, sequence->written_bytes,
				sequence->stated_bytes);
		sequence->counting = false;
	}
	if (packet->flags & SN_IS_LAST)
		sequence->counting = false;
}

void dec_validate_request(struct dec_stream *stream, const struct dec_packet *packet, bool in_order)
{
	struct dec_opcode_sequence *sequence = &stream->sequence;
	unsigned int kind = packet->flags & (SN_IS_SEND | SN_IS_WRITE);

	in_order &= sequence->known;
	if (in_order && packet->flags & SN_IS_FIRST && sequence->open)
		raise_violation(stream, packet, DEC_NO_LAST, 0, 0);
	else if (in_order && !(packet->flags & SN_IS_FIRST) && sequence->open != kind)
		raise_violation(stream, packet, DEC_NO_FIRST, 0, 0);
	if (packet->flags & (SN_IS_ATOMIC | SN_IS_ATOMIC_WRITE) && packet->has_headers &&
	    packet->parsed.va % SN_ATOMIC_BYTES)
		raise_violation(stream, packet, DEC_MISALIGNED, 0, 0);
	check_write_length(stream, packet, in_order);
	sequence->known = true;
	sequence->open = packet->flags & SN_IS_LAST ? 0 : kind;
}
