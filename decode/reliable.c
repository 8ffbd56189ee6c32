/*
 * Replays RC as it appears at the capture point. A gap in the PSNs does not prove a loss, because a
 * capture can miss packets too. Only the reaction of a QP proves one: a NAK, or a request that is
 * sent again.
 */
#include <stdlib.h>

#include "decode/stream.h"

static int64_t seq_of(const struct dec_stream *stream, uint32_t psn)
{
	return stream->next + sn_psn_diff(psn, (uint32_t)stream->next);
}

static struct dec_problem *open_problem(struct dec_stream *stream)
{
	return stream->open_problem == DEC_NONE
		       ? NULL
		       : dec_problem_at(stream->analysis, stream->open_problem);
}

static struct dec_problem *raise_open_problem(struct dec_stream *stream,
					      const struct dec_packet *packet,
					      enum dec_problem_kind kind, enum dec_detail detail)
{
	struct dec_request *request =
		dec_outstanding_find(&stream->outstanding, seq_of(stream, packet->parsed.psn));

	if (request)
		request->has_problem = true;
	stream->open_problem = dec_problem_raise(stream->analysis, packet, kind, detail);
	stream->next_at_problem = stream->next;
	return open_problem(stream);
}

static void note_mismatch(struct dec_stream *stream, const struct dec_packet *packet,
			  uint32_t expected_psn)
{
	struct dec_problem *problem = open_problem(stream);

	if (!problem || problem->recovered)
		problem =
			raise_open_problem(stream, packet, DEC_PROBLEM_PSN_MISMATCH, DEC_NO_DETAIL);
	problem->kind = DEC_PROBLEM_PSN_MISMATCH;
	problem->detail = DEC_NO_DETAIL;
	problem->value = stream->base & SN_24_BITS;
	problem->expected = expected_psn;
	stream->may_go_back = true;
	stream->nak_pending = false;
}

/* Return whether requests were sent and none has been acknowledged, so the PSNs may not match. */
static bool is_unacknowledged(const struct dec_stream *stream)
{
	return stream->begun && stream->last_answer == DEC_NONE;
}

/* ---- Requests ---- */

/* Decide where the packet with @psn was lost, given that its receiver asks for it again. */
static enum dec_detail place_of_loss(struct dec_stream *stream, uint32_t psn, bool of_response,
				     bool was_captured)
{
	const struct dec_missing_psn *missing = dec_missing_find_cause(stream, psn, of_response);

	if (missing && missing->reason != DEC_BEFORE_CAPTURE)
		return missing->reason;
	if (was_captured && !missing)
		return DEC_AFTER_CAPTURE;
	/* The side is unknown if the two directions, or two merged captures, differ in their
	 * clocks. */
	if (!stream->begun || seq_of(stream, psn) < stream->base || stream->has_early_answers ||
	    stream->path->max_copy_lag_ns > DEC_DUPLICATE_NS ||
	    stream->analysis->counts.cut_batches)
		return DEC_NO_DETAIL;
	return DEC_BEFORE_CAPTURE;
}

/* With several capture points, find where the packet that the open problem names was lost. */
static void trace_loss(struct dec_stream *stream, const struct dec_flow *flow, bool of_response)
{
	struct dec_problem *problem = open_problem(stream);

	problem->place = dec_trace_loss(stream->analysis, flow, problem->psn, of_response);
	if (problem->place.fate != DEC_FATE_REORDERED)
		return;
	problem->detail = DEC_LATE;
	if (!of_response)
		problem->kind = DEC_PROBLEM_REORDER;
}

/* Find where the request of the open problem, or else its @answer, was lost or delayed. */
static void trace_timeout(struct dec_stream *stream, uint32_t answer)
{
	struct dec_analysis *analysis = stream->analysis;
	struct dec_problem *problem = open_problem(stream);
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

	raise_open_problem(stream, packet, DEC_PROBLEM_RESPONSE_LOSS,
			   place_of_loss(stream, packet->parsed.psn, true, was_captured));
	dec_responses_review_loss(stream, stream->open_problem, seq);
	trace_loss(stream, dec_response_flow(stream), true);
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
		raise_open_problem(stream, packet, DEC_PROBLEM_LOSS, DEC_CORRUPTED)->wait_ns =
			wait_ns;
		trace_loss(stream, stream->side->flow, false);
	} else if (is_rd_atomic && (seq < stream->acked || (request && seq > request->seq) ||
				    dec_missing_find(stream, psn, true))) {
		raise_response_loss(stream, packet, request, seq);
		open_problem(stream)->wait_ns = wait_ns;
	} else if (was_acknowledged(stream, packet, seq)) {
		raise_open_problem(stream, packet, DEC_PROBLEM_ACK_LOSS, DEC_NO_DETAIL)->wait_ns =
			wait_ns;
		trace_timeout(stream, stream->last_answer);
	} else {
		raise_open_problem(stream, packet, DEC_PROBLEM_TIMEOUT,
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
	struct dec_problem *problem = open_problem(stream);
	bool same = problem && problem->psn == packet->parsed.psn;

	stream->go_back_packet = packet->index;
	stream->go_back_seq = seq;
	stream->go_back_ns = packet->record.time_ns;
	if (problem && problem->kind == DEC_PROBLEM_PSN_MISMATCH && is_unacknowledged(stream))
		return;
	if (problem && stream->nak_pending) {
		if (!problem->resent)
			problem->wait_ns = packet->record.time_ns - stream->nak_ns;
		/*
		 * The NAK asks for a PSN before the requester's first, so the starting PSNs differ.
		 */
		if (is_unacknowledged(stream) && problem->kind == DEC_PROBLEM_LOSS &&
		    seq == stream->base && seq_of(stream, problem->psn) < seq &&
		    sn_psn_diff(problem->psn, (uint32_t)packet->flow->requests.low) < 0)
			note_mismatch(stream, packet, problem->psn);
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
		raise_open_problem(stream, &first, DEC_PROBLEM_LOSS, DEC_BEFORE_CAPTURE);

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
	stream->go_back_packet = stream->late.packet;
	stream->go_back_seq = stream->late.seq;
	stream->go_back_ns = first.record.time_ns;
	dec_missing_remove(stream, problem->psn, false);
}

static void count_resent(struct dec_stream *stream, const struct dec_packet *packet,
			 struct dec_request *request)
{
	struct dec_problem *problem = open_problem(stream);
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
	struct dec_problem *problem = open_problem(stream);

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
		if (is_unacknowledged(stream))
			stream->acked = seq;
		stream->base = seq;
	}
	return dec_outstanding_lacks(stream, seq) ? add_outstanding(stream, packet, seq)
						  : dec_outstanding_find(&stream->outstanding, seq);
}

/* Handle the first sighting of a request that fills a gap, and that no NAK has asked for. */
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
	bool is_expected = (stream->nak_pending && seq >= seq_of(stream, stream->nak_psn)) ||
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

/* Return whether the capture shows, at any time, a request of @stream at @psn or after it. */
static bool is_ever_sent(const struct dec_stream *stream, uint32_t psn)
{
	const struct dec_flow *flow = stream->side->flow;

	return flow && flow->requests.any && sn_psn_diff((uint32_t)flow->requests.high, psn) >= 0;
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

	int64_t seq = seq_of(stream, packet->parsed.psn);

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

/* ---- Responses ---- */

static void note_first_answer(struct dec_stream *stream, const struct dec_packet *packet,
			      uint32_t psn)
{
	if (stream->first_answer != DEC_NONE && sn_psn_diff(psn, stream->first_answer_psn) <= 0)
		return;
	stream->first_answer = packet->index;
	stream->first_answer_psn = psn;
}

/* Record that every request before @psn has arrived. */
static void acknowledge_before(struct dec_stream *stream, const struct dec_packet *packet,
			       uint32_t psn)
{
	struct dec_problem *problem = open_problem(stream);

	if (problem && !problem->recovered && sn_psn_diff(psn, problem->psn) > 0 &&
	    (problem->kind != DEC_PROBLEM_PSN_MISMATCH || seq_of(stream, psn) <= stream->next)) {
		problem->recovered = true;
		/* The PSN was sent after all, and the capture missed it. */
		if (problem->kind == DEC_PROBLEM_PSN_MISMATCH &&
		    problem->expected == problem->psn &&
		    seq_of(stream, problem->psn) < stream->base) {
			problem->kind = DEC_PROBLEM_LOSS;
			problem->value = 1;
		}
		if (problem->kind == DEC_PROBLEM_RNR)
			problem->lasted_ns = packet->record.time_ns -
					     dec_packet_time_ns(stream->analysis, problem->packet);
	}
	/*
	 * A requester that gets a NAK goes back even if the packet was only late. So the NAK stays
	 * pending until all requests are acknowledged.
	 */
	if (sn_psn_diff(psn, stream->nak_psn) > 0 && seq_of(stream, psn) >= stream->next &&
	    (!stream->has_early_answers ||
	     packet->record.time_ns - stream->nak_ns > DEC_DISORDER_NS))
		stream->nak_pending = false;
	if (stream->begun)
		dec_outstanding_acknowledge(stream, seq_of(stream, psn), packet->index);
	else if (is_ever_sent(stream, sn_psn_add(psn, SN_24_BITS)))
		note_first_answer(stream, packet, sn_psn_add(psn, SN_24_BITS));
}

static void handle_rd_atomic_response(struct dec_stream *stream, const struct dec_packet *packet,
				      int64_t seq)
{
	struct dec_request *request = dec_outstanding_at_or_before(&stream->outstanding, seq);

	dec_responses_track_order(stream, packet, seq);
	stream->may_go_back |= packet->flags & SN_IS_READ && seq != stream->last_seq;
	if (!request || !dec_request_is_rd_atomic(request) ||
	    (request->span_known && seq >= request->seq + request->span))
		return;
	/* The first response of a request that is not captured yet is no part of this READ. */
	if (seq > request->seq && packet->flags & SN_IS_FIRST && !request->resent)
		return;
	if (!request->span_known) {
		request->span = sn_max(request->span, seq + 1 - request->seq);
		request->span_known = packet->flags & SN_IS_LAST;
		if (stream->next < request->seq + request->span)
			stream->next = stream->last_end = request->seq + request->span;
	}
	if (seq == request->seq + request->got)
		request->got++;
	else if (seq > request->seq + request->got && !request->resent)
		request->strays++;
	else
		return;
	if (request->flags & SN_IS_READ && !(request->flags & SN_HAS_RETH))
		request->bytes += packet->parsed.payload_bytes;
	if (request->span_known && request->got + request->strays == request->span)
		request->answer = packet->index;
}

/*
 * Return the problem that a sequence NAK belongs to: the open problem, an earlier reordering, or
 * else a new loss.
 */
static struct dec_problem *problem_for_nak(struct dec_stream *stream,
					   const struct dec_packet *packet)
{
	uint32_t psn = packet->parsed.psn;
	struct dec_missing_psn *missing = dec_missing_find_cause(stream, psn, false);
	struct dec_problem *problem = open_problem(stream);

	if (problem && problem->psn == psn &&
	    (problem->kind == DEC_PROBLEM_LOSS || problem->kind == DEC_PROBLEM_RNR))
		return problem;
	if (missing && missing->problem != DEC_NONE) {
		stream->open_problem = missing->problem;
		return open_problem(stream);
	}
	if (missing && missing->reason == DEC_LATE) {
		stream->analysis->counts.late--;
		stream->late.count = 0;
		raise_open_problem(stream, packet, DEC_PROBLEM_REORDER, DEC_LATE)->psn =
			missing->psn;
		missing->problem = stream->open_problem;
		return open_problem(stream);
	}

	bool was_captured = dec_outstanding_find(&stream->outstanding, seq_of(stream, psn));

	raise_open_problem(stream, packet, DEC_PROBLEM_LOSS,
			   place_of_loss(stream, psn, false, was_captured));
	trace_loss(stream, stream->side->flow, false);
	return open_problem(stream);
}

/* Handle a sequence NAK or an RNR NAK. Either makes the requester go back. */
static void handle_retry_nak(struct dec_stream *stream, const struct dec_packet *packet, bool rnr)
{
	struct dec_problem *problem = open_problem(stream);

	if (!rnr)
		problem = problem_for_nak(stream, packet);
	else if (problem && problem->psn == packet->parsed.psn && problem->kind == DEC_PROBLEM_RNR)
		problem = dec_problem_repeat(stream->analysis, stream->open_problem, packet);
	else
		problem = raise_open_problem(stream, packet, DEC_PROBLEM_RNR, DEC_NO_DETAIL);
	if (rnr || problem->kind != DEC_PROBLEM_RNR)
		problem->value = rnr ? packet->parsed.syndrome & SN_AETH_VALUE_MASK : 1;
	stream->nak_pending = true;
	stream->nak_psn = packet->parsed.psn;
	stream->nak_ns = packet->record.time_ns;
}

static void handle_fatal_nak(struct dec_stream *stream, const struct dec_packet *packet,
			     int64_t seq)
{
	static const enum dec_problem_kind kinds[] = { DEC_PROBLEM_INVALID, DEC_PROBLEM_ACCESS,
						       DEC_PROBLEM_OPERATIONAL };
	struct dec_request *request = dec_outstanding_find(&stream->outstanding, seq);
	enum dec_problem_kind kind = kinds[packet->parsed.syndrome - SN_NAK_INVALID_REQUEST];
	struct dec_problem *problem = open_problem(stream);

	if (problem && problem->kind == kind && problem->psn == packet->parsed.psn)
		return;
	raise_open_problem(stream, packet, kind, DEC_NO_DETAIL)->about =
		request ? request->packet : DEC_NONE;
	if (request) {
		request->refused = true;
		request->answer = packet->index;
	}
}

static void handle_nak(struct dec_stream *stream, const struct dec_packet *packet, int64_t seq)
{
	uint8_t syndrome = packet->parsed.syndrome;
	bool rnr = (syndrome & SN_AETH_KIND_MASK) == SN_AETH_RNR;

	if (!rnr && (syndrome < SN_NAK_SEQUENCE || syndrome > SN_NAK_OPERATIONAL)) {
		uint32_t index = dec_problem_raise(stream->analysis, packet, DEC_PROBLEM_VIOLATION,
						   DEC_RESERVED_SYNDROME);

		dec_problem_at(stream->analysis, index)->value = syndrome;
		return;
	}
	acknowledge_before(stream, packet, packet->parsed.psn);
	if (rnr || syndrome == SN_NAK_SEQUENCE)
		handle_retry_nak(stream, packet, rnr);
	else
		handle_fatal_nak(stream, packet, seq);
}

/* Return whether the only answers so far are to a PSN that the capture never shows being sent. */
static bool answers_unsent_psn(const struct dec_stream *stream, const struct dec_packet *packet,
			       int64_t seq)
{
	const struct dec_psn_range *answered = &packet->flow->responses;

	if (!is_unacknowledged(stream) || packet->parsed.opcode != SN_OP_ACK ||
	    answered->low != answered->high)
		return false;
	return seq < stream->base - DEC_FAR_PSNS || seq > stream->next + DEC_FAR_PSNS ||
	       (!is_ever_sent(stream, packet->parsed.psn) && seq >= stream->next &&
		packet->parsed.syndrome < SN_AETH_RNR && !stream->analysis->counts.cut_batches);
}

void dec_reliable_response(struct dec_stream *stream, const struct dec_packet *packet)
{
	uint32_t psn = packet->parsed.psn;
	int64_t seq = seq_of(stream, psn);
	bool nak = packet->parsed.opcode == SN_OP_ACK && packet->parsed.syndrome >= SN_AETH_RNR;

	dec_responses_count_duplicate(stream, packet, seq);
	if (answers_unsent_psn(stream, packet, seq)) {
		/* A responder that takes every request for a duplicate repeats its last ACK. */
		if (nak || (stream->side->resent && stream->unsent_psn_answered))
			note_mismatch(stream, packet, nak ? psn : sn_psn_add(psn, 1));
		stream->unsent_psn_answered = true;
	} else if (nak) {
		handle_nak(stream, packet, seq);
	} else {
		if (packet->parsed.opcode != SN_OP_ACK)
			handle_rd_atomic_response(stream, packet, seq);
		acknowledge_before(stream, packet, sn_psn_add(psn, 1));
	}
	dec_outstanding_retire(stream, packet->record.time_ns);
}

/* A capture of one direction has no answers. There, new PSNs are the only sign of recovery. */
void dec_reliable_end(struct dec_stream *stream)
{
	struct dec_problem *problem = open_problem(stream);

	if (!problem || problem->recovered)
		return;
	if (problem->kind == DEC_PROBLEM_RNR)
		problem->kind = DEC_PROBLEM_RNR_STUCK;
	if (problem->kind == DEC_PROBLEM_TIMEOUT && stream->next == stream->next_at_problem &&
	    (problem->times > 1 ||
	     (stream->analysis->end_ns - stream->last_ns) / 2 > problem->wait_ns))
		problem->kind = DEC_PROBLEM_NO_ANSWER;
}
