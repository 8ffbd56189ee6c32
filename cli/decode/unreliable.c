/* UC and UD, where nothing is answered or resent. */
#include "cli/decode/stream.h"

static void note_gap(struct sn_stream *stream, const struct sn_seen *seen, uint32_t missing)
{
	struct sn_story *story = stream->story;

	if (story->census.cut_batches)
		return;
	stream->incident = sn_problem_raise(story, seen, SN_PROBLEM_LOSS, SN_UNRELIABLE);

	struct sn_problem *problem = sn_problem_at(story, stream->incident);

	problem->psn = stream->next & SN_24_BITS;
	problem->value = missing;
}

/* The one packet that seemed lost may only have been late. */
static void note_latecomer(struct sn_stream *stream, const struct sn_seen *seen)
{
	struct sn_story *story = stream->story;
	struct sn_problem *gap =
		stream->incident == SN_NONE ? NULL : sn_problem_at(story, stream->incident);

	if (seen->record.sightings || seen->packet.psn == stream->last_seq) {
		sn_problem_raise(story, seen, SN_PROBLEM_DUPLICATE, SN_PLAIN);
	} else if (gap && gap->psn == seen->packet.psn && gap->value == 1) {
		gap->kind = SN_PROBLEM_REORDER;
		gap->detail = SN_PLAIN;
	} else {
		sn_problem_raise(story, seen, SN_PROBLEM_REORDER, SN_PLAIN);
	}
}

/* A UD QP counts its PSNs over all destinations, or not at all; no receiver looks at them. */
void sn_unreliable_request(struct sn_stream *stream, const struct sn_seen *seen)
{
	bool ordered = stream->begun && !(seen->flags & SN_HAS_DETH);
	int32_t step = ordered ? sn_psn_diff(seen->packet.psn, (uint32_t)stream->next) : 0;

	if (step < 0 || (stream->psn_moves && seen->packet.psn == stream->last_seq)) {
		note_latecomer(stream, seen);
		return;
	}
	if (step)
		note_gap(stream, seen, step);
	sn_check_request(stream, seen, !step);

	struct sn_sent sent =
		sn_sent_from(stream, seen, stream->begun ? stream->next + step : seen->packet.psn);

	stream->psn_moves |= stream->begun && seen->packet.psn != stream->last_seq;
	stream->last_seq = seen->packet.psn;
	stream->begun = true;
	stream->next = sent.seq + 1;
	sn_join(stream, &sent);
}
