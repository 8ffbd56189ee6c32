/*
 * Replays UC and UD, which acknowledge nothing and resend nothing. No packet of theirs can prove a
 * loss, so gaps and disorder are only counted for the notes.
 */
#include "decode/stream.h"

/* Return whether the packet is the previous one again, in a second sending. */
static bool is_sent_twice(const struct dec_stream *stream, const struct dec_packet *packet)
{
	return packet->parsed.psn == stream->last_seq && packet->record.original == DEC_NONE;
}

/*
 * The order of UD's PSNs is not checked. A UD QP counts them across all destinations or not at all,
 * and no receiver looks at them.
 */
static void replay_datagram(struct dec_stream *stream, const struct dec_packet *packet)
{
	if (stream->psn_moves && is_sent_twice(stream, packet)) {
		dec_problem_raise(stream->analysis, packet, DEC_PROBLEM_DUPLICATE, DEC_NO_DETAIL);
		return;
	}

	struct dec_request request = dec_request_from(stream, packet, stream->next++);

	stream->psn_moves |= stream->begun && packet->parsed.psn != stream->last_seq;
	dec_reassembly_add(stream, &request);
}

static void replay_uc(struct dec_stream *stream, const struct dec_packet *packet)
{
	struct dec_counts *counts = &stream->analysis->counts;

	if (!stream->begun)
		stream->next = packet->parsed.psn;

	int64_t seq = stream->next + sn_psn_diff(packet->parsed.psn, (uint32_t)stream->next);
	struct dec_request request = dec_request_from(stream, packet, seq);

	if (seq >= stream->next) {
		dec_validate_request(stream, packet, seq == stream->next);
		stream->next = seq + 1;
	} else if (dec_outstanding_find(&stream->outstanding, seq) ||
		   is_sent_twice(stream, packet)) {
		dec_problem_raise(stream->analysis, packet, DEC_PROBLEM_DUPLICATE, DEC_NO_DETAIL);
		return;
	} else {
		counts->late_on_uc += !dec_packet_fills_in(stream->analysis, packet);
		if (!dec_outstanding_lacks(stream, seq))
			return;
	}
	dec_outstanding_insert(stream, &request);
	dec_outstanding_retire(stream, packet->record.time_ns);
}

void dec_unreliable_request(struct dec_stream *stream, const struct dec_packet *packet)
{
	dec_count_vanished(stream->analysis, packet);
	if (packet->flags & SN_HAS_DETH)
		replay_datagram(stream, packet);
	else
		replay_uc(stream, packet);
	stream->last_seq = packet->parsed.psn;
	stream->begun = true;
}
