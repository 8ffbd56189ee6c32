/* Replays UC and UD, which acknowledge nothing and resend nothing. */
#include "decode/stream.h"

static void note_gap(struct dec_stream *stream, const struct dec_packet *packet, uint32_t missing)
{
	struct dec_analysis *analysis = stream->analysis;

	if (analysis->counts.cut_batches)
		return;
	stream->open_problem =
		dec_problem_raise(analysis, packet, DEC_PROBLEM_LOSS, DEC_UNRELIABLE);

	struct dec_problem *problem = dec_problem_at(analysis, stream->open_problem);

	problem->psn = stream->next & SN_24_BITS;
	problem->value = missing;
}

/* Handle a packet with an earlier PSN. If it alone seemed lost, that loss becomes a reordering. */
static void note_late_packet(struct dec_stream *stream, const struct dec_packet *packet)
{
	struct dec_analysis *analysis = stream->analysis;
	struct dec_problem *gap = stream->open_problem == DEC_NONE
					  ? NULL
					  : dec_problem_at(analysis, stream->open_problem);

	if (packet->record.repeats || packet->parsed.psn == stream->last_seq) {
		dec_problem_raise(analysis, packet, DEC_PROBLEM_DUPLICATE, DEC_NO_DETAIL);
	} else if (gap && gap->psn == packet->parsed.psn && gap->value == 1) {
		gap->kind = DEC_PROBLEM_REORDER;
		gap->detail = DEC_NO_DETAIL;
	} else {
		dec_problem_raise(analysis, packet, DEC_PROBLEM_REORDER, DEC_NO_DETAIL);
	}
}

/*
 * The order of UD's PSNs is not checked. A UD QP counts them across all destinations or not at all,
 * and no receiver looks at them.
 */
void dec_unreliable_request(struct dec_stream *stream, const struct dec_packet *packet)
{
	bool ordered = stream->begun && !(packet->flags & SN_HAS_DETH);
	int32_t step = ordered ? sn_psn_diff(packet->parsed.psn, (uint32_t)stream->next) : 0;

	if (step < 0 || (stream->psn_moves && packet->parsed.psn == stream->last_seq)) {
		note_late_packet(stream, packet);
		return;
	}
	if (step)
		note_gap(stream, packet, step);
	dec_validate_request(stream, packet, !step);

	struct dec_request request = dec_request_from(
		stream, packet, stream->begun ? stream->next + step : packet->parsed.psn);

	stream->psn_moves |= stream->begun && packet->parsed.psn != stream->last_seq;
	stream->last_seq = packet->parsed.psn;
	stream->begun = true;
	stream->next = request.seq + 1;
	dec_reassembly_add(stream, &request);
}
