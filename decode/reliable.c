/*
 * Replays RC as it appears at the capture point. A gap in the PSNs does not prove a loss, because a
 * capture can miss packets too. Only the reaction of a QP proves one: a NAK, or a request that is
 * sent again.
 */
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
	if (!stream->begun || seq_of(stream, psn) < stream->base ||
	    stream->analysis->counts.cut_batches)
		return DEC_NO_DETAIL;
	return DEC_BEFORE_CAPTURE;
}

static bool is_gap(const struct dec_stream *stream, const struct dec_request *request, int64_t seq)
{
	return !request &&
	       seq >= (stream->reassembly.begun ? stream->reassembly.next : stream->base);
}

/*
 * A packet that fills a gap counts as late, not as lost, until the packets after it are resent too.
 */
static void raise_reordering(struct dec_stream *stream, const struct dec_packet *packet)
{
	raise_open_problem(stream, packet, DEC_PROBLEM_REORDER, DEC_NO_DETAIL);
	dec_missing_add(stream, packet->parsed.psn, false, DEC_LATE);
	dec_missing_find(stream, packet->parsed.psn, false)->problem = stream->open_problem;
}

static void raise_response_loss(struct dec_stream *stream, const struct dec_packet *packet,
				const struct dec_request *request, int64_t seq)
{
	bool was_captured = request ? seq < request->seq + request->got : seq >= stream->base;

	raise_open_problem(stream, packet, DEC_PROBLEM_RESPONSE_LOSS,
			   place_of_loss(stream, packet->parsed.psn, true, was_captured));
	dec_responses_review_loss(stream, stream->open_problem, seq);
}

/* Raise the problem that explains why the requester went back although no NAK asked it to. */
static void classify_resend(struct dec_stream *stream, const struct dec_packet *packet,
			    const struct dec_request *request, int64_t seq)
{
	uint32_t psn = packet->parsed.psn;
	const struct dec_missing_psn *missing = dec_missing_find(stream, psn, false);
	int64_t wait_ns = packet->record.time_ns - (request ? request->sent_ns : stream->last_ns);
	bool is_rd_atomic = packet->flags & SN_IS_RD_ATOMIC;
	bool skipped =
		is_gap(stream, request, seq) || (missing && missing->reason == DEC_BEFORE_CAPTURE &&
						 (is_rd_atomic || seq >= stream->acked));

	if (missing && missing->reason == DEC_CORRUPTED)
		raise_open_problem(stream, packet, DEC_PROBLEM_LOSS, DEC_CORRUPTED);
	else if (skipped && !stream->analysis->counts.cut_batches)
		raise_reordering(stream, packet);
	else if (is_rd_atomic && (seq < stream->acked || (request && seq > request->seq) ||
				  dec_missing_find(stream, psn, true)))
		raise_response_loss(stream, packet, request, seq);
	else if (seq < stream->acked && stream->last_answer != DEC_NONE)
		raise_open_problem(stream, packet, DEC_PROBLEM_ACK_LOSS, DEC_NO_DETAIL);
	else
		raise_open_problem(stream, packet, DEC_PROBLEM_TIMEOUT,
				   stream->last_answer == DEC_NONE ? DEC_NO_DETAIL
								   : DEC_ANSWERED_BEFORE);
	open_problem(stream)->wait_ns = wait_ns;
}

/* Handle a request that goes back to an earlier PSN. Returns true if it is late, not resent. */
static bool handle_go_back(struct dec_stream *stream, const struct dec_packet *packet,
			   const struct dec_request *request, int64_t seq)
{
	struct dec_problem *problem = open_problem(stream);
	bool same = problem && problem->psn == packet->parsed.psn;
	uint32_t before = stream->open_problem;

	if (problem && problem->kind == DEC_PROBLEM_PSN_MISMATCH && is_unacknowledged(stream))
		return false;
	if (problem && stream->nak_pending) {
		if (!problem->resent)
			problem->wait_ns = packet->record.time_ns - stream->nak_ns;
		/*
		 * The NAK asks for a PSN before the requester's first, so the starting PSNs differ.
		 */
		if (is_unacknowledged(stream) && problem->kind == DEC_PROBLEM_LOSS &&
		    seq == stream->base && seq_of(stream, problem->psn) < seq)
			note_mismatch(stream, packet, problem->psn);
	} else if (same && problem->kind != DEC_PROBLEM_RNR) {
		dec_problem_repeat(stream->analysis, stream->open_problem, packet);
	} else if (!same || problem->recovered) {
		classify_resend(stream, packet, request, seq);
	}
	stream->nak_pending = false;
	stream->next_at_problem = stream->next;
	return stream->open_problem != before && open_problem(stream)->kind == DEC_PROBLEM_REORDER;
}

/*
 * A late packet comes alone. If the next PSN follows it although no NAK asked for that PSN, the
 * packet was lost and resent instead.
 */
static void reclassify_as_loss(struct dec_stream *stream)
{
	struct dec_problem *problem = open_problem(stream);

	if (!problem || problem->kind != DEC_PROBLEM_REORDER || problem->resent || problem->value)
		return;
	problem->kind = DEC_PROBLEM_LOSS;
	problem->detail = DEC_BEFORE_CAPTURE;
	problem->resent++;
	stream->side->resent++;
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

	/* A capture may show an ACK before the request that it acknowledges. */
	if (seq < stream->acked && !dec_request_is_rd_atomic(&fresh))
		fresh.answer = stream->last_answer;
	fresh.has_problem = problem && problem->psn == packet->parsed.psn;
	return dec_outstanding_insert(stream, &fresh);
}

/* Remember the first PSN of a gap, because the responder is now waiting for that PSN. */
static void note_gap(struct dec_stream *stream, int64_t from, int64_t to)
{
	if (to > from)
		dec_missing_add(stream, from & SN_24_BITS, false, DEC_BEFORE_CAPTURE);
}

static void handle_old_request(struct dec_stream *stream, const struct dec_packet *packet,
			       int64_t seq)
{
	struct dec_request *request = dec_outstanding_find(&stream->outstanding, seq);
	bool asked = stream->nak_pending && stream->nak_psn == packet->parsed.psn;
	int64_t expected_seq = stream->last_end;
	bool late = false;

	dec_responses_note_resending(stream, seq);
	if (seq == stream->last_seq && !stream->nak_pending && !stream->may_go_back &&
	    packet->record.time_ns - stream->last_ns < DEC_DUPLICATE_NS) {
		dec_problem_raise(stream->analysis, packet, DEC_PROBLEM_DUPLICATE, DEC_NO_DETAIL);
		return;
	}
	if (stream->was_late && seq == stream->late_end && !asked)
		reclassify_as_loss(stream);
	else if (stream->resending && seq >= expected_seq && !asked)
		note_gap(stream, expected_seq, seq);
	else
		late = handle_go_back(stream, packet, request, seq);
	/* The lost request may be the stream's very first one. */
	if (seq < stream->base && is_unacknowledged(stream) && !stream->reassembly.begun)
		stream->base = stream->acked = seq;
	if (!request && is_gap(stream, NULL, seq))
		request = add_outstanding(stream, packet, seq);
	if (!late)
		count_resent(stream, packet, request);
	stream->resending |= !late;
	stream->was_late = late;
	stream->late_end = request ? request->seq + request->span : seq + 1;
	stream->last_end = late ? expected_seq : stream->late_end;
	if (request)
		request->sent_ns = packet->record.time_ns;
	if (request && dec_request_is_rd_atomic(request))
		request->got = sn_max(request->got, seq - request->seq);
}

void dec_reliable_request(struct dec_stream *stream, const struct dec_packet *packet)
{
	if (!stream->begun) {
		stream->base = stream->next = stream->acked = packet->parsed.psn;
		stream->last_end = stream->responses.end = stream->base;
		stream->begun = true;
	}

	int64_t seq = seq_of(stream, packet->parsed.psn);

	if (seq < stream->next) {
		handle_old_request(stream, packet, seq);
	} else {
		dec_validate_request(stream, packet, seq == stream->next);
		note_gap(stream, stream->last_end, seq);
		dec_missing_remove(stream, packet->parsed.psn, false);
		stream->next = stream->last_end = seq + add_outstanding(stream, packet, seq)->span;
		stream->resending = stream->was_late = false;
	}
	stream->may_go_back = false;
	stream->last_seq = seq;
	stream->last_ns = packet->record.time_ns;
	dec_outstanding_retire(stream);
}

/* ---- Responses ---- */

/* Record that every request before @psn has arrived. */
static void acknowledge_before(struct dec_stream *stream, const struct dec_packet *packet,
			       uint32_t psn)
{
	struct dec_problem *problem = open_problem(stream);

	if (problem && !problem->recovered && sn_psn_diff(psn, problem->psn) > 0 &&
	    (problem->kind != DEC_PROBLEM_PSN_MISMATCH || seq_of(stream, psn) <= stream->next)) {
		problem->recovered = true;
		if (problem->kind == DEC_PROBLEM_RNR)
			problem->lasted_ns = packet->record.time_ns -
					     dec_packet_time_ns(stream->analysis, problem->packet);
	}
	/*
	 * A requester that gets a NAK goes back even if the packet was only late. So the NAK stays
	 * pending until all requests are acknowledged.
	 */
	if (sn_psn_diff(psn, stream->nak_psn) > 0 && seq_of(stream, psn) >= stream->next)
		stream->nak_pending = false;
	if (stream->begun)
		dec_outstanding_acknowledge(stream, seq_of(stream, psn), packet->index);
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
	if (!request->span_known) {
		request->span = sn_max(request->span, seq + 1 - request->seq);
		request->span_known = packet->flags & SN_IS_LAST;
		if (stream->next < request->seq + request->span)
			stream->next = stream->last_end = request->seq + request->span;
	}
	if (seq != request->seq + request->got)
		return;
	request->got++;
	if (request->flags & SN_IS_READ && !(request->flags & SN_HAS_RETH))
		request->bytes += packet->parsed.payload_bytes;
	if (request->span_known && request->got == request->span)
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
	const struct dec_missing_psn *missing = dec_missing_find_cause(stream, psn, false);
	struct dec_problem *problem = open_problem(stream);

	if (problem && problem->psn == psn &&
	    (problem->kind == DEC_PROBLEM_LOSS || problem->kind == DEC_PROBLEM_RNR))
		return problem;
	if (missing && missing->problem != DEC_NONE) {
		stream->open_problem = missing->problem;
		return open_problem(stream);
	}
	return raise_open_problem(
		stream, packet, DEC_PROBLEM_LOSS,
		place_of_loss(stream, psn, false,
			      dec_outstanding_find(&stream->outstanding, seq_of(stream, psn))));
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
	       (seq >= stream->next && packet->parsed.syndrome < SN_AETH_RNR &&
		!stream->analysis->counts.cut_batches);
}

void dec_reliable_response(struct dec_stream *stream, const struct dec_packet *packet)
{
	uint32_t psn = packet->parsed.psn;
	int64_t seq = seq_of(stream, psn);
	bool nak = packet->parsed.opcode == SN_OP_ACK && packet->parsed.syndrome >= SN_AETH_RNR;

	dec_responses_count_duplicate(stream, packet, seq);
	if (answers_unsent_psn(stream, packet, seq)) {
		/* A responder that takes every request for a duplicate repeats its last ACK. */
		if (nak || stream->side->resent)
			note_mismatch(stream, packet, nak ? psn : sn_psn_add(psn, 1));
	} else if (nak) {
		handle_nak(stream, packet, seq);
	} else {
		if (packet->parsed.opcode != SN_OP_ACK)
			handle_rd_atomic_response(stream, packet, seq);
		acknowledge_before(stream, packet, sn_psn_add(psn, 1));
	}
	dec_outstanding_retire(stream);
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
