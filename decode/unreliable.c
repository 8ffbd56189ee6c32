/* UC and UD, where nothing is answered or resent. */
#include "decode/stream.h"

static void note_gap(struct dec_stream *stream, const struct dec_seen *seen, uint32_t missing)
{
	struct dec_story *story = stream->story;

	if (story->census.cut_batches)
		return;
	stream->incident = dec_problem_raise(story, seen, DEC_PROBLEM_LOSS, DEC_UNRELIABLE);

	struct dec_problem *problem = dec_problem_at(story, stream->incident);

	problem->psn = stream->next & SN_24_BITS;
	problem->value = missing;
}

/* The one packet that seemed lost may only have been late. */
static void note_latecomer(struct dec_stream *stream, const struct dec_seen *seen)
{
	struct dec_story *story = stream->story;
	struct dec_problem *gap =
		stream->incident == DEC_NONE ? NULL : dec_problem_at(story, stream->incident);

	if (seen->record.sightings || seen->packet.psn == stream->last_seq) {
		dec_problem_raise(story, seen, DEC_PROBLEM_DUPLICATE, DEC_PLAIN);
	} else if (gap && gap->psn == seen->packet.psn && gap->value == 1) {
		gap->kind = DEC_PROBLEM_REORDER;
		gap->detail = DEC_PLAIN;
	} else {
		dec_problem_raise(story, seen, DEC_PROBLEM_REORDER, DEC_PLAIN);
	}
}

/* A UD QP counts its PSNs over all destinations, or not at all; no receiver looks at them. */
void dec_unreliable_request(struct dec_stream *stream, const struct dec_seen *seen)
{
	bool ordered = stream->begun && !(seen->flags & SN_HAS_DETH);
	int32_t step = ordered ? sn_psn_diff(seen->packet.psn, (uint32_t)stream->next) : 0;

	if (step < 0 || (stream->psn_moves && seen->packet.psn == stream->last_seq)) {
		note_latecomer(stream, seen);
		return;
	}
	if (step)
		note_gap(stream, seen, step);
	dec_check_request(stream, seen, !step);

	struct dec_sent sent =
		dec_sent_from(stream, seen, stream->begun ? stream->next + step : seen->packet.psn);

	stream->psn_moves |= stream->begun && seen->packet.psn != stream->last_seq;
	stream->last_seq = seen->packet.psn;
	stream->begun = true;
	stream->next = sent.seq + 1;
	dec_join(stream, &sent);
}
