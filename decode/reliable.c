/* Keeps the open problem of an RC stream, which both its requests and its answers work on. */
#include "decode/reliable.h"

enum {
	/* Fewer resendings of an answered request may be chance losses just before the end. */
	DEAD_PATH_RESENDINGS = 3
};

struct dec_problem *dec_open_problem(struct dec_stream *stream)
{
	return stream->open_problem == DEC_NONE
		       ? NULL
		       : dec_problem_at(stream->analysis, stream->open_problem);
}

struct dec_problem *dec_raise_open_problem(struct dec_stream *stream,
					   const struct dec_packet *packet,
					   enum dec_problem_kind kind, enum dec_detail detail)
{
	struct dec_request *request =
		dec_outstanding_find(&stream->outstanding, dec_seq_of(stream, packet->parsed.psn));

	if (request)
		request->has_problem = true;
	stream->open_problem = dec_problem_raise(stream->analysis, packet, kind, detail);
	stream->next_at_problem = stream->next;
	return dec_open_problem(stream);
}

void dec_note_mismatch(struct dec_stream *stream, const struct dec_packet *packet,
		       uint32_t expected_psn)
{
	struct dec_problem *problem = dec_open_problem(stream);

	if (!problem || problem->recovered)
		problem = dec_raise_open_problem(stream, packet, DEC_PROBLEM_PSN_MISMATCH,
						 DEC_NO_DETAIL);
	problem->kind = DEC_PROBLEM_PSN_MISMATCH;
	problem->detail = DEC_NO_DETAIL;
	problem->value = stream->base & SN_24_BITS;
	problem->expected = expected_psn;
	stream->may_go_back = true;
	stream->nak_pending = false;
}

enum dec_detail dec_place_of_loss(struct dec_stream *stream, uint32_t psn, bool of_response,
				  bool was_captured)
{
	const struct dec_missing_psn *missing = dec_missing_find_cause(stream, psn, of_response);

	if (missing && missing->reason != DEC_BEFORE_CAPTURE)
		return missing->reason;
	if (was_captured && !missing)
		return DEC_AFTER_CAPTURE;
	/* The side is unknown if the two directions, or two merged captures, differ in their
	 * clocks. */
	if (!stream->begun || dec_seq_of(stream, psn) < stream->base || stream->has_early_answers ||
	    stream->path->max_copy_lag_ns > DEC_DUPLICATE_NS ||
	    stream->analysis->counts.cut_batches)
		return DEC_NO_DETAIL;
	return DEC_BEFORE_CAPTURE;
}

void dec_trace_open_loss(struct dec_stream *stream, const struct dec_flow *flow, bool of_response)
{
	struct dec_problem *problem = dec_open_problem(stream);

	problem->place = dec_trace_loss(stream->analysis, flow, problem->psn, of_response);
	if (problem->place.fate != DEC_FATE_REORDERED)
		return;
	problem->detail = DEC_LATE;
	if (!of_response)
		problem->kind = DEC_PROBLEM_REORDER;
}

/*
 * Return whether the requester repeats an answered request to the end: until the capture stops, or
 * until it has used up the most retries that a QP can have.
 */
static bool resends_to_the_end(const struct dec_stream *stream, const struct dec_problem *problem)
{
	int64_t silence_ns = stream->analysis->end_ns - stream->last_ns;

	return stream->answered_go_backs >= DEAD_PATH_RESENDINGS &&
	       stream->next == stream->next_at_problem &&
	       problem->psn == (stream->go_back_seq & SN_24_BITS) &&
	       (problem->kind == DEC_PROBLEM_ACK_LOSS || problem->kind == DEC_PROBLEM_TIMEOUT ||
		problem->kind == DEC_PROBLEM_LOSS || problem->kind == DEC_PROBLEM_RESPONSE_LOSS) &&
	       (problem->times >= DEC_MAX_RETRIES ||
		silence_ns / 2 <= problem->lasted_ns / problem->times);
}

/* Make the open problem an error, unless the last response got past the place of the loss. */
static void report_dead_return_path(struct dec_stream *stream)
{
	struct dec_analysis *analysis = stream->analysis;
	struct dec_place place = dec_trace_packet(analysis, stream->last_answer, 0);
	const struct dec_record *last = dec_spool_read(&analysis->records, stream->last_response);
	struct dec_problem *problem = dec_open_problem(stream);

	if (place.fate && last->points & 1U << place.to)
		return;
	problem->kind = DEC_PROBLEM_NO_ANSWER;
	problem->detail = DEC_ANSWER_LOST;
	problem->recovered = false;
	problem->place = place;
	problem->place_is_of_answer = true;
	stream->side->first_unanswered_psn = problem->psn;
	stream->side->unanswered_psns = stream->next - stream->go_back_seq;
}

static void report_no_answer(struct dec_stream *stream, struct dec_problem *problem)
{
	struct dec_place place =
		dec_trace_black_hole(stream->analysis, stream->path, stream->go_back_points);

	problem->kind = DEC_PROBLEM_NO_ANSWER;
	if (!place.fate)
		return;
	problem->place = place;
	problem->place_is_of_resendings = true;
}

/* A capture of one direction has no answers. There, new PSNs are the only sign of recovery. */
void dec_reliable_end(struct dec_stream *stream)
{
	struct dec_problem *problem = dec_open_problem(stream);

	if (problem && resends_to_the_end(stream, problem)) {
		report_dead_return_path(stream);
		return;
	}
	if (!problem || problem->recovered)
		return;
	if (problem->kind == DEC_PROBLEM_RNR)
		problem->kind = DEC_PROBLEM_RNR_STUCK;
	if (problem->kind == DEC_PROBLEM_TIMEOUT && stream->next == stream->next_at_problem &&
	    (problem->times > 1 ||
	     (stream->analysis->end_ns - stream->last_ns) / 2 > problem->wait_ns))
		report_no_answer(stream, problem);
}
