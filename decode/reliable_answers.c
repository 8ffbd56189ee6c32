/* Replays the answers of RC: ACKs, NAKs, and the responses to READs and atomics. */
#include "decode/reliable.h"

/* Return whether the capture shows, at any time, a request of @stream at @psn or after it. */
static bool is_ever_sent(const struct dec_stream *stream, uint32_t psn)
{
	const struct dec_flow *flow = stream->side->flow;

	return flow && flow->requests.any && sn_psn_diff((uint32_t)flow->requests.high, psn) >= 0;
}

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
	struct dec_problem *problem = dec_open_problem(stream);

	if (problem && !problem->recovered && sn_psn_diff(psn, problem->psn) > 0 &&
	    (problem->kind != DEC_PROBLEM_PSN_MISMATCH ||
	     dec_seq_of(stream, psn) <= stream->next)) {
		problem->recovered = true;
		/* The PSN was sent after all, and the capture missed it. */
		if (problem->kind == DEC_PROBLEM_PSN_MISMATCH &&
		    problem->expected == problem->psn &&
		    dec_seq_of(stream, problem->psn) < stream->base) {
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
	if (sn_psn_diff(psn, stream->nak_psn) > 0 && dec_seq_of(stream, psn) >= stream->next &&
	    (!stream->has_early_answers ||
	     packet->record.time_ns - stream->nak_ns > DEC_DISORDER_NS))
		stream->nak_pending = false;
	if (stream->begun)
		dec_outstanding_acknowledge(stream, dec_seq_of(stream, psn), packet->index);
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
	struct dec_problem *problem = dec_open_problem(stream);

	if (problem && problem->psn == psn &&
	    (problem->kind == DEC_PROBLEM_LOSS || problem->kind == DEC_PROBLEM_RNR))
		return problem;
	if (missing && missing->problem != DEC_NONE) {
		stream->open_problem = missing->problem;
		return dec_open_problem(stream);
	}
	if (missing && missing->reason == DEC_LATE) {
		stream->analysis->counts.late--;
		stream->late.count = 0;
		dec_raise_open_problem(stream, packet, DEC_PROBLEM_REORDER, DEC_LATE)->psn =
			missing->psn;
		missing->problem = stream->open_problem;
		return dec_open_problem(stream);
	}

	bool was_captured = dec_outstanding_find(&stream->outstanding, dec_seq_of(stream, psn));

	dec_raise_open_problem(stream, packet, DEC_PROBLEM_LOSS,
			       dec_place_of_loss(stream, psn, false, was_captured));
	dec_trace_open_loss(stream, stream->side->flow, false);
	return dec_open_problem(stream);
}

/* Handle a sequence NAK or an RNR NAK. Either makes the requester go back. */
static void handle_retry_nak(struct dec_stream *stream, const struct dec_packet *packet, bool rnr)
{
	struct dec_problem *problem = dec_open_problem(stream);

	if (!rnr)
		problem = problem_for_nak(stream, packet);
	else if (problem && problem->psn == packet->parsed.psn && problem->kind == DEC_PROBLEM_RNR)
		problem = dec_problem_repeat(stream->analysis, stream->open_problem, packet);
	else
		problem = dec_raise_open_problem(stream, packet, DEC_PROBLEM_RNR, DEC_NO_DETAIL);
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
	struct dec_problem *problem = dec_open_problem(stream);

	if (problem && problem->kind == kind && problem->psn == packet->parsed.psn)
		return;
	dec_raise_open_problem(stream, packet, kind, DEC_NO_DETAIL)->about =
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

	if (!dec_is_unacknowledged(stream) || packet->parsed.opcode != SN_OP_ACK ||
	    answered->low != answered->high)
		return false;
	return seq < stream->base - DEC_FAR_PSNS || seq > stream->next + DEC_FAR_PSNS ||
	       (!is_ever_sent(stream, packet->parsed.psn) && seq >= stream->next &&
		packet->parsed.syndrome < SN_AETH_RNR && !stream->analysis->counts.cut_batches);
}

void dec_reliable_response(struct dec_stream *stream, const struct dec_packet *packet)
{
	uint32_t psn = packet->parsed.psn;
	int64_t seq = dec_seq_of(stream, psn);
	bool nak = packet->parsed.opcode == SN_OP_ACK && packet->parsed.syndrome >= SN_AETH_RNR;

	stream->last_response = packet->index;
	dec_responses_count_duplicate(stream, packet, seq);
	if (answers_unsent_psn(stream, packet, seq)) {
		/* A responder that takes every request for a duplicate repeats its last ACK. */
		if (nak || (stream->side->resent && stream->unsent_psn_answered))
			dec_note_mismatch(stream, packet, nak ? psn : sn_psn_add(psn, 1));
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
