/*
 * The order of an RC stream's responses. A requester asks again for one that is lost, but also for
 * one that is late, and for one that it dropped for passing a late one.
 */
#include "decode/stream.h"

void dec_responses_note_resending(struct dec_stream *stream, int64_t seq)
{
	struct dec_responses *responses = &stream->responses;

	responses->resent_end = stream->next;
	if (seq == responses->end - 2)
		responses->jumped = false;
	for (int i = 0; i < DEC_SUSPICIONS; i++)
		if (responses->suspicions[i].is_open && responses->suspicions[i].seq == seq)
			responses->suspicions[i].answers_due++;
}

void dec_responses_reconsider(struct dec_stream *stream, uint32_t index, int64_t seq)
{
	struct dec_responses *responses = &stream->responses;
	struct dec_problem *problem = dec_problem_at(stream->story, index);
	const struct dec_absence *absence = dec_absence_find(stream, problem->psn, true);

	if (!absence && seq < responses->shuffled_end)
		problem->detail = DEC_LATE;
	if (problem->detail != DEC_BEFORE_CAPTURE)
		return;
	responses->suspicions[responses->suspicion_count++ % DEC_SUSPICIONS] =
		(struct dec_suspicion){ .seq = seq,
					.problem = index,
					.answers_due = 1,
					.is_open = true,
					.was_passed = seq < responses->end };
}

/* The response was not lost. If none passed it, the requester only stopped waiting. */
static void retract(struct dec_stream *stream, struct dec_suspicion *suspicion)
{
	struct dec_problem *problem = dec_problem_at(stream->story, suspicion->problem);

	suspicion->is_open = false;
	if (problem->kind != DEC_PROBLEM_RESPONSE_LOSS)
		return;
	if (!suspicion->was_passed)
		problem->kind = DEC_PROBLEM_TIMEOUT;
	problem->detail = suspicion->was_passed ? DEC_LATE : DEC_ANSWERED_BEFORE;
}

/* Returns whether @seq is suspected. It is cleared if it comes more often than it was asked for. */
static bool count_sighting(struct dec_stream *stream, const struct dec_seen *seen, int64_t seq)
{
	struct dec_responses *responses = &stream->responses;
	bool found = false;

	for (int i = 0; i < DEC_SUSPICIONS; i++) {
		struct dec_suspicion *suspicion = &responses->suspicions[i];

		if (!suspicion->is_open || suspicion->seq != seq)
			continue;
		found = true;
		suspicion->has_just_come = true;
		suspicion->came_as_first = seen->flags & SN_IS_FIRST;
		suspicion->end_before = responses->end;
		if (!suspicion->answers_due--)
			retract(stream, suspicion);
	}
	return found;
}

static void note_shuffle(struct dec_responses *responses)
{
	if (responses->shuffled_end < responses->end)
		responses->shuffled_end = responses->end;
}

/*
 * A late response comes alone, and an answer anew is followed by the next PSN. The opcode alone
 * does not tell them apart, for Soft-RoCE resumes a READ with a MIDDLE.
 */
static void judge_by_successor(struct dec_stream *stream, struct dec_suspicion *suspicion,
			       int64_t seq)
{
	bool resumes = suspicion->end_before > suspicion->seq + 1 && seq >= suspicion->end_before;

	suspicion->has_just_come = false;
	if (resumes || (seq <= suspicion->seq && !suspicion->came_as_first))
		retract(stream, suspicion);
	if (!resumes)
		return;
	stream->responses.end = suspicion->end_before;
	note_shuffle(&stream->responses);
}

/* Whether a response that nobody has asked for again fills a gap. */
static bool is_late(struct dec_stream *stream, uint32_t psn, int64_t seq)
{
	const struct dec_responses *responses = &stream->responses;

	if (seq >= responses->end)
		return false;

	const struct dec_absence *absence = dec_absence_find(stream, psn, true);

	return (responses->jumped && seq == responses->end - 2) ||
	       (absence && absence->why == DEC_BEFORE_CAPTURE);
}

/* A request that is resent may have left the window, as we saw responses that its sender dropped.
 */
static bool is_awaited(struct dec_stream *stream, int64_t seq)
{
	const struct dec_sent *sent = dec_window_holding(&stream->window, seq);

	return sent ? dec_sent_fetches(sent) : seq < stream->responses.resent_end;
}

void dec_responses_watch_order(struct dec_stream *stream, const struct dec_seen *seen, int64_t seq)
{
	struct dec_responses *responses = &stream->responses;

	for (int i = 0; i < DEC_SUSPICIONS; i++)
		if (responses->suspicions[i].has_just_come)
			judge_by_successor(stream, &responses->suspicions[i], seq);

	bool late = !count_sighting(stream, seen, seq) && is_late(stream, seen->packet.psn, seq);

	dec_absence_forget(stream, seen->packet.psn, true);
	responses->jumped = !late && seq != responses->end;
	if (late) {
		note_shuffle(responses);
		return;
	}
	if (seq > responses->end && is_awaited(stream, responses->end))
		dec_absence_note(stream, responses->end & SN_24_BITS, true, DEC_BEFORE_CAPTURE);
	responses->end = seq + 1;
}

/* A responder answers a resent request with its latest ACK, which is no duplicate. */
void dec_responses_count_duplicate(struct dec_stream *stream, const struct dec_seen *seen,
				   int64_t seq)
{
	struct dec_responses *responses = &stream->responses;
	const struct sn_packet *packet = &seen->packet;

	if (stream->begun && seq >= responses->resent_end && packet->psn == responses->last.psn &&
	    packet->opcode == responses->last.opcode &&
	    packet->syndrome == responses->last.syndrome)
		stream->story->census.duplicate_responses++;
	responses->last.psn = packet->psn;
	responses->last.opcode = packet->opcode;
	responses->last.syndrome = packet->syndrome;
}
