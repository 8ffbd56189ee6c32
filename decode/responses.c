/*
 * Tracks the order of an RC stream's READ and atomic responses. A requester asks again for a
 * response that was lost. It also asks again for one that is late, and for one that it dropped
 * because that response overtook a late one. This file tells those cases apart.
 */
#include "decode/stream.h"

void dec_responses_note_resending(struct dec_stream *stream, int64_t seq)
{
	struct dec_responses *responses = &stream->responses;

	responses->resent_end = stream->next;
	if (seq == responses->end - 2)
		responses->jumped = false;
	for (int i = 0; i < DEC_SUSPECTED_LOSSES; i++)
		if (responses->suspected_losses[i].is_open &&
		    responses->suspected_losses[i].seq == seq)
			responses->suspected_losses[i].answers_due++;
}

void dec_responses_review_loss(struct dec_stream *stream, uint32_t index, int64_t seq)
{
	struct dec_responses *responses = &stream->responses;
	struct dec_problem *problem = dec_problem_at(stream->analysis, index);
	const struct dec_missing_psn *missing = dec_missing_find(stream, problem->psn, true);

	if (!missing && seq < responses->reordered_end)
		problem->detail = DEC_LATE;
	if (problem->detail != DEC_BEFORE_CAPTURE)
		return;
	responses->suspected_losses[responses->suspected_count++ % DEC_SUSPECTED_LOSSES] =
		(struct dec_suspected_loss){ .seq = seq,
					     .problem = index,
					     .answers_due = 1,
					     .is_open = true,
					     .was_overtaken = seq < responses->end };
}

/*
 * Correct the problem of a response that was not lost after all. It was reordered if a later
 * response overtook it. Otherwise the requester timed out.
 */
static void retract_loss(struct dec_stream *stream, struct dec_suspected_loss *loss)
{
	struct dec_problem *problem = dec_problem_at(stream->analysis, loss->problem);

	loss->is_open = false;
	if (problem->kind != DEC_PROBLEM_RESPONSE_LOSS)
		return;
	if (!loss->was_overtaken)
		problem->kind = DEC_PROBLEM_TIMEOUT;
	problem->detail = loss->was_overtaken ? DEC_LATE : DEC_ANSWERED_BEFORE;
}

/*
 * Return whether the response at @seq is suspected of being lost. If it has now come more often
 * than it was asked for again, the original has arrived too, and the loss is retracted.
 */
static bool count_suspected_response(struct dec_stream *stream, const struct dec_packet *packet,
				     int64_t seq)
{
	struct dec_responses *responses = &stream->responses;
	bool found = false;

	for (int i = 0; i < DEC_SUSPECTED_LOSSES; i++) {
		struct dec_suspected_loss *loss = &responses->suspected_losses[i];

		if (!loss->is_open || loss->seq != seq)
			continue;
		found = true;
		loss->has_just_come = true;
		loss->came_as_first = packet->flags & SN_IS_FIRST;
		loss->end_before = responses->end;
		if (!loss->answers_due--)
			retract_loss(stream, loss);
	}
	return found;
}

static void note_reordering(struct dec_responses *responses)
{
	if (responses->reordered_end < responses->end)
		responses->reordered_end = responses->end;
}

/*
 * Use the next response, at @seq, to decide whether the suspected response was late or resent. A
 * late response comes alone, but a resent one is followed by the next PSN. The opcode alone cannot
 * decide this, because Soft-RoCE resumes a READ with a MIDDLE packet.
 */
static void review_by_next_response(struct dec_stream *stream, struct dec_suspected_loss *loss,
				    int64_t seq)
{
	bool resumes = loss->end_before > loss->seq + 1 && seq >= loss->end_before;

	loss->has_just_come = false;
	if (resumes || (seq <= loss->seq && !loss->came_as_first))
		retract_loss(stream, loss);
	if (!resumes)
		return;
	stream->responses.end = loss->end_before;
	note_reordering(&stream->responses);
}

/* Return whether a response that was not asked for again fills an earlier gap. */
static bool is_late(struct dec_stream *stream, uint32_t psn, int64_t seq)
{
	const struct dec_responses *responses = &stream->responses;

	if (seq >= responses->end)
		return false;

	const struct dec_missing_psn *missing = dec_missing_find(stream, psn, true);

	return (responses->jumped && seq == responses->end - 2) ||
	       (missing && missing->reason == DEC_BEFORE_CAPTURE);
}

/*
 * Return whether the requester waits for a READ or atomic response at @seq. A resent request may no
 * longer be outstanding here, because the capture also shows responses that the requester dropped.
 */
static bool is_awaited(struct dec_stream *stream, int64_t seq)
{
	const struct dec_request *request = dec_outstanding_find(&stream->outstanding, seq);

	return request ? dec_request_is_rd_atomic(request) : seq < stream->responses.resent_end;
}

void dec_responses_track_order(struct dec_stream *stream, const struct dec_packet *packet,
			       int64_t seq)
{
	struct dec_responses *responses = &stream->responses;

	for (int i = 0; i < DEC_SUSPECTED_LOSSES; i++)
		if (responses->suspected_losses[i].has_just_come)
			review_by_next_response(stream, &responses->suspected_losses[i], seq);

	bool late = !count_suspected_response(stream, packet, seq) &&
		    is_late(stream, packet->parsed.psn, seq);

	if (seq > responses->end && is_awaited(stream, responses->end)) {
		stream->disorder_packet = packet->index;
		stream->disorder_psn = responses->end & SN_24_BITS;
	}
	dec_missing_remove(stream, packet->parsed.psn, true);
	responses->jumped = !late && seq != responses->end;
	if (late) {
		note_reordering(responses);
		return;
	}
	if (seq > responses->end && is_awaited(stream, responses->end))
		dec_missing_add(stream, responses->end & SN_24_BITS, true, DEC_BEFORE_CAPTURE);
	responses->end = seq + 1;
}

/* A responder answers a resent request with its latest ACK, so that ACK is not a duplicate. */
void dec_responses_count_duplicate(struct dec_stream *stream, const struct dec_packet *packet,
				   int64_t seq)
{
	struct dec_responses *responses = &stream->responses;
	const struct sn_packet *parsed = &packet->parsed;

	if (stream->begun && seq >= responses->resent_end && parsed->psn == responses->last.psn &&
	    parsed->opcode == responses->last.opcode &&
	    parsed->syndrome == responses->last.syndrome)
		stream->analysis->counts.duplicate_responses++;
	responses->last.psn = parsed->psn;
	responses->last.opcode = parsed->opcode;
	responses->last.syndrome = parsed->syndrome;
}
