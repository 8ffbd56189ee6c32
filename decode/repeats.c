/*
 * Judges a packet that looks exactly like an earlier one, and whose IP ID says nothing. It is a
 * second sending only if something asked for it, or if a timer may have expired in between.
 * Otherwise it is a copy that the capture or the network made.
 */
#include "decode/stream.h"

/* SRD resends after 5 ms at the earliest. */
#define SRD_TIMER_NS (4 * (int64_t)SN_MS_NS)

enum {
	LOOKAHEAD_PACKETS = 64
};

static bool is_after(uint32_t packet, uint32_t other)
{
	return packet != DEC_NONE && packet > other;
}

/* Return whether the next request of the same flow, if one comes soon, is a repeat too. */
static bool begins_run(struct dec_analysis *analysis, const struct dec_packet *packet)
{
	uint32_t end = sn_min(packet->index + LOOKAHEAD_PACKETS, analysis->records.count);

	for (uint32_t index = packet->index + 1; index < end; index++) {
		const struct dec_record *next = dec_spool_read(&analysis->records, index);

		if (next->flow == packet->record.flow &&
		    !(sn_opcodes[next->headers[0]].flags & SN_IS_RESPONSE))
			return next->original > packet->record.original &&
			       next->original < packet->index;
	}
	return false;
}

static bool was_asked_for(struct dec_stream *stream, const struct dec_packet *packet)
{
	uint32_t psn = packet->parsed.psn, original = packet->record.original;
	int32_t after_nak = sn_psn_diff(psn, stream->nak_psn);

	/* This packet continues a resending that began after the original. */
	if (stream->resending && is_after(stream->go_back_packet, original))
		return true;
	if (stream->nak_pending && !after_nak)
		return true;
	if (!(packet->flags & SN_IS_RD_ATOMIC))
		return false;
	if (stream->nak_pending && after_nak < 0)
		return true;
	/*
	 * A requester asks again for a response as soon as a later one comes. In a capture that has
	 * copies, a gap and a copy explain the same packets.
	 */
	if (stream->path->has_local_copies)
		return false;
	if (is_after(stream->disorder_packet, original) &&
	    (psn == stream->disorder_psn || dec_missing_find(stream, psn, true)))
		return true;
	/* The response may have been lost after the capture point. */
	return is_after(stream->last_answer, original) && begins_run(stream->analysis, packet);
}

bool dec_repeat_is_copy(struct dec_stream *stream, const struct dec_packet *packet)
{
	int64_t age_ns = packet->record.time_ns -
			 dec_packet_time_ns(stream->analysis, packet->record.original);
	uint8_t service = packet->parsed.opcode & SN_SERVICE_MASK;

	if (packet->parse_error || packet->parsed.opcode == SN_OP_CNP)
		return false;
	if (packet->record.cm_index != DEC_NONE)
		return age_ns < DEC_DISORDER_NS;
	if (service == SN_SRD)
		return age_ns < SRD_TIMER_NS && !(packet->flags & SN_IS_RESPONSE);
	/* A UD sender that keeps its PSN may well send the same message again. */
	if (service == SN_UD)
		return stream->psn_moves || age_ns < DEC_DUPLICATE_NS;
	if (service != SN_RC)
		return true;
	if (age_ns >= DEC_DUPLICATE_NS)
		return false;
	if (!(packet->flags & SN_IS_RESPONSE))
		return !was_asked_for(stream, packet);
	/* responses.c counts the duplicates of an ACK, which change nothing. */
	return (packet->parsed.opcode != SN_OP_ACK || packet->parsed.syndrome >= SN_AETH_RNR) &&
	       !is_after(stream->go_back_packet, packet->record.original) && !stream->resending;
}
