/* Keeps the open problem of an RC stream, which both its requests and its answers work on. */
#include "decode/reliable.h"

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

/* A capture of one direction has no answers. There, new PSNs are the only sign of recovery. */
void dec_reliable_end(struct dec_stream *stream)
{
	struct dec_problem *problem = dec_open_problem(stream);

	if (!problem || problem->recovered)
		return;
	if (problem->kind == DEC_PROBLEM_RNR)
		problem->kind = DEC_PROBLEM_RNR_STUCK;
	if (problem->kind == DEC_PROBLEM_TIMEOUT && stream->next == stream->next_at_problem &&
	    (problem->times > 1 ||
	     (stream->analysis->end_ns - stream->last_ns) / 2 > problem->wait_ns))
		problem->kind = DEC_PROBLEM_NO_ANSWER;
}
