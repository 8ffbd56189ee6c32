/* Replays the requests of RC, and finds out why one is sent again. */
#include <stdlib.h>

#include "decode/reliable.h"

/* Find where the request of the open problem, or else its @answer, was lost or delayed. */
static void trace_timeout(struct dec_stream *stream, uint32_t answer)
{
	struct dec_analysis *analysis = stream->analysis;
	struct dec_problem *problem = dec_open_problem(stream);
	uint32_t request = dec_latest_sending(analysis, stream->side->flow, problem->psn, false);

	problem->place = dec_trace_packet(analysis, answer, problem->wait_ns);
	problem->place_is_of_answer = problem->place.fate;
	if (!problem->place.fate)
		problem->place = dec_trace_packet(analysis, request, problem->wait_ns);
	/* A request that was answered was not lost, so a point has only missed it. */
	if (answer != DEC_NONE && !problem->place_is_of_answer &&
	    problem->place.fate != DEC_FATE_DELAYED)
		problem->place.fate = DEC_FATE_UNKNOWN;
}

static void raise_response_loss(struct dec_stream *stream, const struct dec_packet *packet,
				const struct dec_request *request, int64_t seq)
{
	bool was_captured = request ? seq < request->seq + request->got : seq >= stream->base;

	dec_raise_open_problem(stream, packet, DEC_PROBLEM_RESPONSE_LOSS,
			       dec_place_of_loss(stream, packet->parsed.psn, true, was_captured));
	dec_responses_review_loss(stream, stream->open_problem, seq);
	dec_trace_open_loss(stream, dec_response_flow(stream), true);
}

/* If answers are stamped early, a recent one may be the answer to the resent @packet itself. */
static bool was_acknowledged(struct dec_stream *stream, const struct dec_packet *packet,
			     int64_t seq)
{
	return seq < stream->acked && stream->last_answer != DEC_NONE &&
	       (!stream->has_early_answers ||
		packet->record.time_ns - dec_packet_time_ns(stream->analysis, stream->last_answer) >
			DEC_DISORDER_NS);
}

/* Raise the problem that explains why the requester went back although no NAK asked it to. */
static void classify_resend(struct dec_stream *stream, const struct dec_packet *packet,
			    const struct dec_request *request, int64_t seq)
{
	uint32_t psn = packet->parsed.psn;
	const struct dec_missing_psn *missing = dec_missing_find(stream, psn, false);
	int64_t wait_ns = packet->record.time_ns - (request ? request->sent_ns : stream->last_ns);
	bool is_rd_atomic = packet->flags & SN_IS_RD_ATOMIC;

	if (missing && missing->reason == DEC_CORRUPTED) {
		dec_raise_open_problem(stream, packet, DEC_PROBLEM_LOSS, DEC_CORRUPTED)->wait_ns =
			wait_ns;
		dec_trace_open_loss(stream, stream->side->flow, false);
	} else if (is_rd_atomic && (seq < stream->acked || (request && seq > request->seq) ||
				    dec_missing_find(stream, psn, true))) {
		raise_response_loss(stream, packet, request, seq);
		dec_open_problem(stream)->wait_ns = wait_ns;
	} else if (was_acknowledged(stream, packet, seq)) {
		dec_raise_open_problem(stream, packet, DEC_PROBLEM_ACK_LOSS, DEC_NO_DETAIL)
			->wait_ns = wait_ns;
		trace_timeout(stream, stream->last_answer);
	} else {
		dec_raise_open_problem(stream, packet, DEC_PROBLEM_TIMEOUT,
				       stream->last_answer == DEC_NONE ? DEC_NO_DETAIL
								       : DEC_ANSWERED_BEFORE)
			->wait_ns = wait_ns;
		trace_timeout(stream, DEC_NONE);
	}
}

/* Handle a second sending with which the requester goes back to an earlier PSN. */
static void handle_go_back(struct dec_stream *stream, const struct dec_packet *packet,
			   const struct dec_request *request, int64_t seq)
{
	struct dec_problem *problem = dec_open_problem(stream);
	bool same = problem && problem->psn == packet->parsed.psn;

	if (seq != stream->go_back_seq || stream->nak_pending)
		stream->answered_go_backs = stream->go_back_points = 0;
	stream->go_back_points |= packet->record.points;
	stream->answered_go_backs += !stream->nak_pending && was_acknowledged(stream, packet, seq);
	stream->go_back_packet = packet->index;
	stream->go_back_seq = seq;
	stream->go_back_ns = packet->record.time_ns;
	if (problem && problem->kind == DEC_PROBLEM_PSN_MISMATCH && dec_is_unacknowledged(stream))
		return;
	if (problem && stream->nak_pending) {
		if (!problem->resent)
			problem->wait_ns = packet->record.time_ns - stream->nak_ns;
		/*
		 * The NAK asks for a PSN before the requester's first, so the starting PSNs differ.
		 */
		if (dec_is_unacknowledged(stream) && problem->kind == DEC_PROBLEM_LOSS &&
		    seq == stream->base && dec_seq_of(stream, problem->psn) < seq &&
		    sn_psn_diff(problem->psn, (uint32_t)packet->flow->requests.low) < 0)
			dec_note_mismatch(stream, packet, problem->psn);
	} else if (same && problem->kind != DEC_PROBLEM_RNR) {
		dec_problem_repeat(stream->analysis, stream->open_problem, packet);
	} else if (!same || problem->recovered) {
		classify_resend(stream, packet, request, seq);
	}
	stream->nak_pending = false;
	stream->next_at_problem = stream->next;
}

/*
 * Late packets come alone. If the next PSN is sent again right after them, they were resent too,
 * and the capture lacks their first sending.
 */
static void reclassify_as_loss(struct dec_stream *stream, const struct dec_packet *packet)
{
	struct dec_analysis *analysis = stream->analysis;
	uint32_t problems = analysis->problems.count;
	struct dec_packet first;

	dec_packet_load(analysis, stream->late.packet, &first);
	/* Problems must be in the order of their packets. */
	if (problems && dec_problem_get(analysis, problems - 1).packet > first.index)
		first.index = packet->index;

	struct dec_problem *problem =
		dec_raise_open_problem(stream, &first, DEC_PROBLEM_LOSS, DEC_BEFORE_CAPTURE);

	if (was_acknowledged(stream, packet, stream->late.seq))
		problem->kind = DEC_PROBLEM_ACK_LOSS;
	else if (analysis->counts.cut_batches)
		problem->kind = DEC_PROBLEM_TIMEOUT;
	if (problem->kind != DEC_PROBLEM_LOSS)
		problem->detail = DEC_NO_DETAIL;
	problem->wait_ns = stream->late.wait_ns;
	problem->resent = stream->late.count;
	stream->side->resent += stream->late.count;
	analysis->counts.late -= stream->late.noted;
	stream->answered_go_backs = 0;
	stream->go_back_points = first.record.points;
	stream->go_back_packet = stream->late.packet;
	stream->go_back_seq = stream->late.seq;
	stream->go_back_ns = first.record.time_ns;
	dec_missing_remove(stream, problem->psn, false);
}

static void count_resent(struct dec_stream *stream, const struct dec_packet *packet,
			 struct dec_request *request)
{
	struct dec_problem *problem = dec_open_problem(stream);
	struct dec_record *record = dec_spool_modify(&stream->analysis->records, packet->index);

	record->resent = true;
	stream->side->resent++;
	if (problem)
		problem->resent++;
	if (request)
		request->resent++;
	dec_missing_remove(stream, packet->parsed.psn, false);
	dec_missing_remove(stream, packet->parsed.psn, true);
}

static struct dec_request *add_outstanding(struct dec_stream *stream,
					   const struct dec_packet *packet, int64_t seq)
{
	struct dec_request fresh = dec_request_from(stream, packet, seq);
	struct dec_problem *problem = dec_open_problem(stream);

	/* A capture may show the answer before the request. */
	if (seq < stream->acked && stream->last_answer != DEC_NONE) {
		if (dec_request_is_rd_atomic(&fresh) && seq < stream->responses.end)
			fresh.got = sn_min(stream->responses.end - seq, fresh.span);
		fresh.span_known |= fresh.got > 0;
		if (seq + fresh.span <= stream->acked)
			fresh.answer = stream->last_answer;
		stream->has_early_answers |= seq >= stream->next;
	}
	fresh.has_problem = problem && problem->psn == packet->parsed.psn;
	return dec_outstanding_insert(stream, &fresh);
}

/* Remember the first PSN of a gap, because the responder is now waiting for that PSN. */
static void note_gap(struct dec_stream *stream, int64_t from, int64_t to)
{
	if (to > from)
		dec_missing_add(stream, from & SN_24_BITS, false, DEC_BEFORE_CAPTURE);
}

/* Return the outstanding request at @seq, for which @packet is added if there is none yet. */
static struct dec_request *fill_gap(struct dec_stream *stream, const struct dec_packet *packet,
				    int64_t seq)
{
	/* The missing request may be the stream's very first one. */
	if (seq < stream->base && !stream->reassembly.begun) {
		if (dec_is_unacknowledged(stream))
			stream->acked = seq;
		stream->base = seq;
	}
	return dec_outstanding_lacks(stream, seq) ? add_outstanding(stream, packet, seq)
						  : dec_outstanding_find(&stream->outstanding, seq);
}

/* Handle the first appearance of a request that fills a gap, and that no NAK has asked for. */
static void handle_late_request(struct dec_stream *stream, const struct dec_packet *packet,
				int64_t seq)
{
	bool noted = !dec_packet_fills_in(stream->analysis, packet);

	if (!stream->late.count || seq != stream->late.end) {
		stream->late.seq = seq;
		stream->late.wait_ns = packet->record.time_ns - stream->last_ns;
		stream->late.packet = packet->index;
		stream->late.count = stream->late.noted = 0;
	}
	stream->late.end = seq + fill_gap(stream, packet, seq)->span;
	stream->late.count++;
	stream->late.noted += noted;
	stream->analysis->counts.late += noted;
	if (noted)
		dec_missing_add(stream, packet->parsed.psn, false, DEC_LATE);
	else
		dec_missing_remove(stream, packet->parsed.psn, false);
}

/* Return whether @packet belongs to the latest resending, although it is out of its order. */
static bool is_stray_resend(struct dec_stream *stream, const struct dec_packet *packet,
			    const struct dec_request *request, int64_t seq)
{
	if (stream->go_back_packet == DEC_NONE || stream->nak_pending)
		return false;
	if (llabs(packet->record.time_ns - stream->resent_ns) < DEC_DUPLICATE_NS &&
	    (request ? request->sent_ns < stream->go_back_ns : seq != stream->go_back_seq))
		return true;
	/* In a file that was merged from two clocks, a lost packet may come after its resending. */
	return seq < stream->acked && stream->path->max_copy_lag_ns > DEC_DUPLICATE_NS &&
	       dec_packet_fills_in(stream->analysis, packet);
}

static bool is_duplicate(const struct dec_stream *stream, const struct dec_packet *packet,
			 int64_t seq)
{
	return seq == stream->last_seq && !stream->nak_pending && !stream->may_go_back &&
	       packet->record.time_ns - stream->last_ns < DEC_DUPLICATE_NS;
}

static void handle_resent_request(struct dec_stream *stream, const struct dec_packet *packet,
				  struct dec_request *request, int64_t seq)
{
	bool asked = stream->nak_pending && stream->nak_psn == packet->parsed.psn;

	dec_responses_note_resending(stream, seq);
	if (stream->late.count && seq == stream->late.end && !stream->nak_pending &&
	    packet->record.time_ns - stream->last_ns < (int64_t)SN_MS_NS)
		reclassify_as_loss(stream, packet);
	else if (stream->resending && seq >= stream->last_end && !asked)
		note_gap(stream, stream->last_end, seq);
	else if (asked || !is_stray_resend(stream, packet, request, seq))
		handle_go_back(stream, packet, request, seq);
	request = fill_gap(stream, packet, seq);
	count_resent(stream, packet, request);
	stream->resending = true;
	stream->resent_ns = packet->record.time_ns;
	stream->late.count = 0;
	stream->last_end = request ? request->seq + request->span : seq + 1;
	if (!request)
		return;
	request->sent_ns = packet->record.time_ns;
	request->strays = 0;
	if (dec_request_is_rd_atomic(request))
		request->got = sn_max(request->got, seq - request->seq);
}

static void handle_old_request(struct dec_stream *stream, const struct dec_packet *packet,
			       int64_t seq)
{
	const struct dec_missing_psn *missing = dec_missing_find(stream, packet->parsed.psn, false);
	bool is_expected = (stream->nak_pending && seq >= dec_seq_of(stream, stream->nak_psn)) ||
			   (stream->resending && seq >= stream->last_end) ||
			   (missing && missing->reason == DEC_CORRUPTED);

	if (!is_expected && dec_outstanding_lacks(stream, seq))
		handle_late_request(stream, packet, seq);
	else if (is_duplicate(stream, packet, seq))
		dec_problem_raise(stream->analysis, packet, DEC_PROBLEM_DUPLICATE, DEC_NO_DETAIL);
	else
		handle_resent_request(stream, packet,
				      dec_outstanding_find(&stream->outstanding, seq), seq);
}

static void begin_stream(struct dec_stream *stream, const struct dec_packet *packet)
{
	int32_t answered = sn_psn_diff(stream->first_answer_psn, packet->parsed.psn) + 1;

	stream->base = stream->next = stream->acked = packet->parsed.psn;
	stream->last_end = stream->responses.end = stream->base;
	stream->begun = true;
	if (stream->first_answer == DEC_NONE || answered <= 0 || answered > DEC_FAR_PSNS)
		return;
	dec_outstanding_acknowledge(stream, stream->base + answered, stream->first_answer);
	stream->responses.end = stream->acked;
}

void dec_reliable_request(struct dec_stream *stream, const struct dec_packet *packet)
{
	if (!stream->begun)
		begin_stream(stream, packet);

	int64_t seq = dec_seq_of(stream, packet->parsed.psn);

	if (seq < stream->next) {
		handle_old_request(stream, packet, seq);
	} else {
		dec_validate_request(stream, packet, seq == stream->next);
		note_gap(stream, stream->last_end, seq);
		dec_missing_remove(stream, packet->parsed.psn, false);
		stream->next = stream->last_end = seq + add_outstanding(stream, packet, seq)->span;
		stream->resending = false;
		stream->late.count = 0;
	}
	stream->may_go_back = false;
	stream->last_seq = seq;
	stream->last_ns = packet->record.time_ns;
	dec_outstanding_retire(stream, packet->record.time_ns);
}
