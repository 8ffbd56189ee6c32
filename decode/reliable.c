/*
 * RC as a bystander sees it. A gap in the PSNs proves nothing, for captures miss packets too. Only
 * what the two ends do about it does: a NAK, or a request that is sent again.
 */
#include "decode/stream.h"

static int64_t seq_of(const struct dec_stream *stream, uint32_t psn)
{
	return stream->next + sn_psn_diff(psn, (uint32_t)stream->next);
}

static struct dec_problem *incident(struct dec_stream *stream)
{
	return stream->incident == DEC_NONE ? NULL
					    : dec_problem_at(stream->story, stream->incident);
}

static struct dec_problem *open_incident(struct dec_stream *stream, const struct dec_seen *seen,
					 enum dec_problem_kind kind, enum dec_detail detail)
{
	struct dec_sent *sent =
		dec_window_holding(&stream->window, seq_of(stream, seen->packet.psn));

	if (sent)
		sent->blamed = true;
	stream->incident = dec_problem_raise(stream->story, seen, kind, detail);
	stream->incident_next = stream->next;
	return incident(stream);
}

static void note_mismatch(struct dec_stream *stream, const struct dec_seen *seen,
			  uint32_t expected_psn)
{
	struct dec_problem *problem = incident(stream);

	if (!problem || problem->recovered)
		problem = open_incident(stream, seen, DEC_PROBLEM_PSN_MISMATCH, DEC_PLAIN);
	problem->kind = DEC_PROBLEM_PSN_MISMATCH;
	problem->detail = DEC_PLAIN;
	problem->value = stream->base & SN_24_BITS;
	problem->wanted = expected_psn;
	stream->prompted = true;
	stream->nak_pending = false;
}

/* Whether the ends have never agreed on a PSN. */
static bool is_unproven(const struct dec_stream *stream)
{
	return stream->begun && stream->last_answer == DEC_NONE;
}

/* ---- Requests ---- */

/* Where the packet @psn went missing, if its receiver asks for it again. */
static enum dec_detail place_of_loss(struct dec_stream *stream, uint32_t psn, bool of_response,
				     bool was_seen)
{
	const struct dec_absence *absence = dec_absence_behind(stream, psn, of_response);

	if (absence && absence->why != DEC_BEFORE_CAPTURE)
		return absence->why;
	if (was_seen && !absence)
		return DEC_AFTER_CAPTURE;
	if (!stream->begun || seq_of(stream, psn) < stream->base ||
	    stream->story->census.cut_batches)
		return DEC_PLAIN;
	return DEC_BEFORE_CAPTURE;
}

static bool is_hole(const struct dec_stream *stream, const struct dec_sent *sent, int64_t seq)
{
	return !sent && seq >= (stream->joint.begun ? stream->joint.next : stream->base);
}

/* Until the packets behind it come again too, it looks late, and not lost. */
static void open_reordering(struct dec_stream *stream, const struct dec_seen *seen)
{
	open_incident(stream, seen, DEC_PROBLEM_REORDER, DEC_PLAIN);
	dec_absence_note(stream, seen->packet.psn, false, DEC_LATE);
	dec_absence_find(stream, seen->packet.psn, false)->problem = stream->incident;
}

static void open_response_loss(struct dec_stream *stream, const struct dec_seen *seen,
			       const struct dec_sent *sent, int64_t seq)
{
	bool was_seen = sent ? seq < sent->seq + sent->got : seq >= stream->base;

	open_incident(stream, seen, DEC_PROBLEM_RESPONSE_LOSS,
		      place_of_loss(stream, seen->packet.psn, true, was_seen));
	dec_responses_reconsider(stream, stream->incident, seq);
}

/* The requester goes back, and no NAK asked it to. */
static void classify(struct dec_stream *stream, const struct dec_seen *seen,
		     const struct dec_sent *sent, int64_t seq)
{
	uint32_t psn = seen->packet.psn;
	const struct dec_absence *absence = dec_absence_find(stream, psn, false);
	int64_t wait_ns = seen->record.time_ns - (sent ? sent->sent_ns : stream->last_ns);
	bool fetches = seen->flags & (SN_IS_READ | SN_IS_ATOMIC);
	bool skipped =
		is_hole(stream, sent, seq) || (absence && absence->why == DEC_BEFORE_CAPTURE &&
					       (fetches || seq >= stream->acked));

	if (absence && absence->why == DEC_CORRUPTED)
		open_incident(stream, seen, DEC_PROBLEM_LOSS, DEC_CORRUPTED);
	else if (skipped && !stream->story->census.cut_batches)
		open_reordering(stream, seen);
	else if (fetches && (seq < stream->acked || (sent && seq > sent->seq) ||
			     dec_absence_find(stream, psn, true)))
		open_response_loss(stream, seen, sent, seq);
	else if (seq < stream->acked && stream->last_answer != DEC_NONE)
		open_incident(stream, seen, DEC_PROBLEM_ACK_LOSS, DEC_PLAIN);
	else
		open_incident(stream, seen, DEC_PROBLEM_TIMEOUT,
			      stream->last_answer == DEC_NONE ? DEC_PLAIN : DEC_ANSWERED_BEFORE);
	incident(stream)->wait_ns = wait_ns;
}

/* Returns whether the packet is only late, and not resent. */
static bool go_back(struct dec_stream *stream, const struct dec_seen *seen,
		    const struct dec_sent *sent, int64_t seq)
{
	struct dec_problem *problem = incident(stream);
	bool same = problem && problem->psn == seen->packet.psn;
	uint32_t before = stream->incident;

	if (problem && problem->kind == DEC_PROBLEM_PSN_MISMATCH && is_unproven(stream))
		return false;
	if (problem && stream->nak_pending) {
		if (!problem->resent)
			problem->wait_ns = seen->record.time_ns - stream->nak_ns;
		/* It cannot go back as far as it is told to. */
		if (is_unproven(stream) && problem->kind == DEC_PROBLEM_LOSS &&
		    seq == stream->base && seq_of(stream, problem->psn) < seq)
			note_mismatch(stream, seen, problem->psn);
	} else if (same && problem->kind != DEC_PROBLEM_RNR) {
		dec_problem_repeat(stream->story, stream->incident, seen);
	} else if (!same || problem->recovered) {
		classify(stream, seen, sent, seq);
	}
	stream->nak_pending = false;
	stream->incident_next = stream->next;
	return stream->incident != before && incident(stream)->kind == DEC_PROBLEM_REORDER;
}

/* A late packet comes alone. If the next PSN follows it unasked, it was lost and resent. */
static void rethink_reordering(struct dec_stream *stream)
{
	struct dec_problem *problem = incident(stream);

	if (!problem || problem->kind != DEC_PROBLEM_REORDER || problem->resent || problem->value)
		return;
	problem->kind = DEC_PROBLEM_LOSS;
	problem->detail = DEC_BEFORE_CAPTURE;
	problem->resent++;
	stream->side->resent++;
	dec_absence_forget(stream, problem->psn, false);
}

static void count_resent(struct dec_stream *stream, const struct dec_seen *seen,
			 struct dec_sent *sent)
{
	struct dec_problem *problem = incident(stream);
	struct dec_digest *record = dec_spool_change(&stream->story->records, seen->index);

	record->resent = true;
	stream->side->resent++;
	if (problem)
		problem->resent++;
	if (sent)
		sent->resent++;
	dec_absence_forget(stream, seen->packet.psn, false);
	dec_absence_forget(stream, seen->packet.psn, true);
}

static struct dec_sent *admit(struct dec_stream *stream, const struct dec_seen *seen, int64_t seq)
{
	struct dec_sent fresh = dec_sent_from(stream, seen, seq);
	struct dec_problem *problem = incident(stream);

	/* A capture may show an ACK ahead of its request. */
	if (seq < stream->acked && !dec_sent_fetches(&fresh))
		fresh.answer = stream->last_answer;
	fresh.blamed = problem && problem->psn == seen->packet.psn;
	return dec_window_insert(stream, &fresh);
}

/* Its receiver now waits for the first PSN of the gap. */
static void note_gap(struct dec_stream *stream, int64_t from, int64_t to)
{
	if (to > from)
		dec_absence_note(stream, from & SN_24_BITS, false, DEC_BEFORE_CAPTURE);
}

static void take_old(struct dec_stream *stream, const struct dec_seen *seen, int64_t seq)
{
	struct dec_sent *sent = dec_window_holding(&stream->window, seq);
	bool asked = stream->nak_pending && stream->nak_psn == seen->packet.psn;
	int64_t turn = stream->last_end;
	bool late = false;

	dec_responses_note_resending(stream, seq);
	if (seq == stream->last_seq && !stream->nak_pending && !stream->prompted &&
	    seen->record.time_ns - stream->last_ns < DEC_DUPLICATE_NS) {
		dec_problem_raise(stream->story, seen, DEC_PROBLEM_DUPLICATE, DEC_PLAIN);
		return;
	}
	if (stream->was_late && seq == stream->late_end && !asked)
		rethink_reordering(stream);
	else if (stream->resending && seq >= turn && !asked)
		note_gap(stream, turn, seq);
	else
		late = go_back(stream, seen, sent, seq);
	/* The very first request may be the one that was lost. */
	if (seq < stream->base && is_unproven(stream) && !stream->joint.begun)
		stream->base = stream->acked = seq;
	if (!sent && is_hole(stream, NULL, seq))
		sent = admit(stream, seen, seq);
	if (!late)
		count_resent(stream, seen, sent);
	stream->resending |= !late;
	stream->was_late = late;
	stream->late_end = sent ? sent->seq + sent->span : seq + 1;
	stream->last_end = late ? turn : stream->late_end;
	if (sent)
		sent->sent_ns = seen->record.time_ns;
	if (sent && dec_sent_fetches(sent))
		sent->got = sn_max(sent->got, seq - sent->seq);
}

void dec_reliable_request(struct dec_stream *stream, const struct dec_seen *seen)
{
	if (!stream->begun) {
		stream->base = stream->next = stream->acked = seen->packet.psn;
		stream->last_end = stream->responses.end = stream->base;
		stream->begun = true;
	}

	int64_t seq = seq_of(stream, seen->packet.psn);

	if (seq < stream->next) {
		take_old(stream, seen, seq);
	} else {
		dec_check_request(stream, seen, seq == stream->next);
		note_gap(stream, stream->last_end, seq);
		dec_absence_forget(stream, seen->packet.psn, false);
		stream->next = stream->last_end = seq + admit(stream, seen, seq)->span;
		stream->resending = stream->was_late = false;
	}
	stream->prompted = false;
	stream->last_seq = seq;
	stream->last_ns = seen->record.time_ns;
	dec_window_retire(stream);
}

/* ---- Responses ---- */

/* All before @psn have arrived. */
static void acknowledge(struct dec_stream *stream, const struct dec_seen *seen, uint32_t psn)
{
	struct dec_problem *problem = incident(stream);

	if (problem && !problem->recovered && sn_psn_diff(psn, problem->psn) > 0 &&
	    (problem->kind != DEC_PROBLEM_PSN_MISMATCH || seq_of(stream, psn) <= stream->next)) {
		problem->recovered = true;
		if (problem->kind == DEC_PROBLEM_RNR)
			problem->lasted_ns = seen->record.time_ns -
					     dec_story_time_ns(stream->story, problem->packet);
	}
	/* A requester that is told of a loss goes back even if the packet was only late. */
	if (sn_psn_diff(psn, stream->nak_psn) > 0 && seq_of(stream, psn) >= stream->next)
		stream->nak_pending = false;
	if (stream->begun)
		dec_window_acknowledge(stream, seq_of(stream, psn), seen->index);
}

static void take_fetched(struct dec_stream *stream, const struct dec_seen *seen, int64_t seq)
{
	struct dec_sent *sent = dec_window_at_or_before(&stream->window, seq);

	dec_responses_watch_order(stream, seen, seq);
	stream->prompted |= seen->flags & SN_IS_READ && seq != stream->last_seq;
	if (!sent || !dec_sent_fetches(sent) || (sent->spanned && seq >= sent->seq + sent->span))
		return;
	if (!sent->spanned) {
		sent->span = sn_max(sent->span, seq + 1 - sent->seq);
		sent->spanned = seen->flags & SN_IS_LAST;
		if (stream->next < sent->seq + sent->span)
			stream->next = stream->last_end = sent->seq + sent->span;
	}
	if (seq != sent->seq + sent->got)
		return;
	sent->got++;
	if (sent->flags & SN_IS_READ && !(sent->flags & SN_HAS_RETH))
		sent->bytes += seen->packet.payload_bytes;
	if (sent->spanned && sent->got == sent->span)
		sent->answer = seen->index;
}

/* A sequence NAK may be about the incident at hand, or about an earlier reordering. */
static struct dec_problem *incident_for_nak(struct dec_stream *stream, const struct dec_seen *seen)
{
	uint32_t psn = seen->packet.psn;
	const struct dec_absence *absence = dec_absence_behind(stream, psn, false);
	struct dec_problem *problem = incident(stream);

	if (problem && problem->psn == psn &&
	    (problem->kind == DEC_PROBLEM_LOSS || problem->kind == DEC_PROBLEM_RNR))
		return problem;
	if (absence && absence->problem != DEC_NONE) {
		stream->incident = absence->problem;
		return incident(stream);
	}
	return open_incident(
		stream, seen, DEC_PROBLEM_LOSS,
		place_of_loss(stream, psn, false,
			      dec_window_holding(&stream->window, seq_of(stream, psn))));
}

/* A sequence NAK or an RNR NAK, which the requester answers by going back. */
static void take_retry_nak(struct dec_stream *stream, const struct dec_seen *seen, bool rnr)
{
	struct dec_problem *problem = incident(stream);

	if (!rnr)
		problem = incident_for_nak(stream, seen);
	else if (problem && problem->psn == seen->packet.psn && problem->kind == DEC_PROBLEM_RNR)
		problem = dec_problem_repeat(stream->story, stream->incident, seen);
	else
		problem = open_incident(stream, seen, DEC_PROBLEM_RNR, DEC_PLAIN);
	if (rnr || problem->kind != DEC_PROBLEM_RNR)
		problem->value = rnr ? seen->packet.syndrome & SN_AETH_VALUE_MASK : 1;
	stream->nak_pending = true;
	stream->nak_psn = seen->packet.psn;
	stream->nak_ns = seen->record.time_ns;
}

static void take_refusal(struct dec_stream *stream, const struct dec_seen *seen, int64_t seq)
{
	static const enum dec_problem_kind kinds[] = { DEC_PROBLEM_INVALID, DEC_PROBLEM_ACCESS,
						       DEC_PROBLEM_OPERATIONAL };
	struct dec_sent *sent = dec_window_holding(&stream->window, seq);
	enum dec_problem_kind kind = kinds[seen->packet.syndrome - SN_NAK_INVALID_REQUEST];
	struct dec_problem *problem = incident(stream);

	if (problem && problem->kind == kind && problem->psn == seen->packet.psn)
		return;
	open_incident(stream, seen, kind, DEC_PLAIN)->about = sent ? sent->packet : DEC_NONE;
	if (sent) {
		sent->refused = true;
		sent->answer = seen->index;
	}
}

static void take_nak(struct dec_stream *stream, const struct dec_seen *seen, int64_t seq)
{
	uint8_t syndrome = seen->packet.syndrome;
	bool rnr = (syndrome & SN_AETH_KIND_MASK) == SN_AETH_RNR;

	if (!rnr && (syndrome < SN_NAK_SEQUENCE || syndrome > SN_NAK_OPERATIONAL)) {
		uint32_t index = dec_problem_raise(stream->story, seen, DEC_PROBLEM_VIOLATION,
						   DEC_RESERVED_SYNDROME);

		dec_problem_at(stream->story, index)->value = syndrome;
		return;
	}
	acknowledge(stream, seen, seen->packet.psn);
	if (rnr || syndrome == SN_NAK_SEQUENCE)
		take_retry_nak(stream, seen, rnr);
	else
		take_refusal(stream, seen, seq);
}

/* Whether the first answers are to PSNs that were never sent, as far as the capture shows. */
static bool is_astray(const struct dec_stream *stream, const struct dec_seen *seen, int64_t seq)
{
	const struct dec_psn_range *answered = &seen->flow->responses;

	if (!is_unproven(stream) || seen->packet.opcode != SN_OP_ACK ||
	    answered->low != answered->high)
		return false;
	return seq < stream->base - DEC_FAR_PSNS || seq > stream->next + DEC_FAR_PSNS ||
	       (seq >= stream->next && seen->packet.syndrome < SN_AETH_RNR &&
		!stream->story->census.cut_batches);
}

void dec_reliable_response(struct dec_stream *stream, const struct dec_seen *seen)
{
	uint32_t psn = seen->packet.psn;
	int64_t seq = seq_of(stream, psn);
	bool nak = seen->packet.opcode == SN_OP_ACK && seen->packet.syndrome >= SN_AETH_RNR;

	dec_responses_count_duplicate(stream, seen, seq);
	if (is_astray(stream, seen, seq)) {
		/* A responder that takes all for duplicates repeats its last ACK. */
		if (nak || stream->side->resent)
			note_mismatch(stream, seen, nak ? psn : sn_psn_add(psn, 1));
	} else if (nak) {
		take_nak(stream, seen, seq);
	} else {
		if (seen->packet.opcode != SN_OP_ACK)
			take_fetched(stream, seen, seq);
		acknowledge(stream, seen, sn_psn_add(psn, 1));
	}
	dec_window_retire(stream);
}

/* In a capture of one direction, only going on to new PSNs shows that an answer came. */
void dec_reliable_end(struct dec_stream *stream)
{
	struct dec_problem *problem = incident(stream);

	if (!problem || problem->recovered)
		return;
	if (problem->kind == DEC_PROBLEM_RNR)
		problem->kind = DEC_PROBLEM_RNR_STUCK;
	if (problem->kind == DEC_PROBLEM_TIMEOUT && stream->next == stream->incident_next &&
	    (problem->times > 1 ||
	     (stream->story->end_ns - stream->last_ns) / 2 > problem->wait_ns))
		problem->kind = DEC_PROBLEM_NO_ANSWER;
}
