/*
 * RC as a bystander sees it. A gap in the PSNs proves nothing, for captures miss packets too. Only
 * what the two ends do about it does: a NAK, or a request that is sent again.
 */
#include "cli/decode/stream.h"

static int64_t seq_of(const struct sn_stream *stream, uint32_t psn)
{
	return stream->next + sn_psn_diff(psn, (uint32_t)stream->next);
}

static struct sn_problem *incident(struct sn_stream *stream)
{
	return stream->incident == SN_NONE ? NULL : sn_problem_at(stream->story, stream->incident);
}

static struct sn_problem *open_incident(struct sn_stream *stream, const struct sn_seen *seen,
					enum sn_problem_kind kind, enum sn_detail detail)
{
	struct sn_sent *sent = sn_window_holding(&stream->window, seq_of(stream, seen->packet.psn));

	if (sent)
		sent->blamed = true;
	stream->incident = sn_problem_raise(stream->story, seen, kind, detail);
	stream->incident_next = stream->next;
	return incident(stream);
}

static void note_mismatch(struct sn_stream *stream, const struct sn_seen *seen,
			  uint32_t expected_psn)
{
	struct sn_problem *problem = incident(stream);

	if (!problem || problem->recovered)
		problem = open_incident(stream, seen, SN_PROBLEM_PSN_MISMATCH, SN_PLAIN);
	problem->kind = SN_PROBLEM_PSN_MISMATCH;
	problem->detail = SN_PLAIN;
	problem->value = stream->base & SN_24_BITS;
	problem->wanted = expected_psn;
	stream->prompted = true;
	stream->nak_pending = false;
}

/* Whether the ends have never agreed on a PSN. */
static bool is_unproven(const struct sn_stream *stream)
{
	return stream->begun && stream->last_answer == SN_NONE;
}

/* ---- Requests ---- */

/* Where the packet @psn went missing, if its receiver asks for it again. */
static enum sn_detail place_of_loss(struct sn_stream *stream, uint32_t psn, bool of_response,
				    bool was_seen)
{
	const struct sn_absence *absence = sn_absence_behind(stream, psn, of_response);

	if (absence && absence->why != SN_BEFORE_CAPTURE)
		return absence->why;
	if (was_seen && !absence)
		return SN_AFTER_CAPTURE;
	if (!stream->begun || seq_of(stream, psn) < stream->base ||
	    stream->story->census.cut_batches)
		return SN_PLAIN;
	return SN_BEFORE_CAPTURE;
}

static bool is_hole(const struct sn_stream *stream, const struct sn_sent *sent, int64_t seq)
{
	return !sent && seq >= (stream->joint.begun ? stream->joint.next : stream->base);
}

/* Until the packets behind it come again too, it looks late, and not lost. */
static void open_reordering(struct sn_stream *stream, const struct sn_seen *seen)
{
	open_incident(stream, seen, SN_PROBLEM_REORDER, SN_PLAIN);
	sn_absence_note(stream, seen->packet.psn, false, SN_LATE);
	sn_absence_find(stream, seen->packet.psn, false)->problem = stream->incident;
}

static void open_response_loss(struct sn_stream *stream, const struct sn_seen *seen,
			       const struct sn_sent *sent, int64_t seq)
{
	bool was_seen = sent ? seq < sent->seq + sent->got : seq >= stream->base;

	open_incident(stream, seen, SN_PROBLEM_RESPONSE_LOSS,
		      place_of_loss(stream, seen->packet.psn, true, was_seen));
	sn_responses_reconsider(stream, stream->incident, seq);
}

/* The requester goes back, and no NAK asked it to. */
static void classify(struct sn_stream *stream, const struct sn_seen *seen,
		     const struct sn_sent *sent, int64_t seq)
{
	uint32_t psn = seen->packet.psn;
	const struct sn_absence *absence = sn_absence_find(stream, psn, false);
	int64_t wait_ns = seen->record.time_ns - (sent ? sent->sent_ns : stream->last_ns);
	bool fetches = seen->flags & (SN_IS_READ | SN_IS_ATOMIC);
	bool skipped =
		is_hole(stream, sent, seq) ||
		(absence && absence->why == SN_BEFORE_CAPTURE && (fetches || seq >= stream->acked));

	if (absence && absence->why == SN_CORRUPTED)
		open_incident(stream, seen, SN_PROBLEM_LOSS, SN_CORRUPTED);
	else if (skipped && !stream->story->census.cut_batches)
		open_reordering(stream, seen);
	else if (fetches && (seq < stream->acked || (sent && seq > sent->seq) ||
			     sn_absence_find(stream, psn, true)))
		open_response_loss(stream, seen, sent, seq);
	else if (seq < stream->acked && stream->last_answer != SN_NONE)
		open_incident(stream, seen, SN_PROBLEM_ACK_LOSS, SN_PLAIN);
	else
		open_incident(stream, seen, SN_PROBLEM_TIMEOUT,
			      stream->last_answer == SN_NONE ? SN_PLAIN : SN_ANSWERED_BEFORE);
	incident(stream)->wait_ns = wait_ns;
}

/* Returns whether the packet is only late, and not resent. */
static bool go_back(struct sn_stream *stream, const struct sn_seen *seen,
		    const struct sn_sent *sent, int64_t seq)
{
	struct sn_problem *problem = incident(stream);
	bool same = problem && problem->psn == seen->packet.psn;
	uint32_t before = stream->incident;

	if (problem && problem->kind == SN_PROBLEM_PSN_MISMATCH && is_unproven(stream))
		return false;
	if (problem && stream->nak_pending) {
		if (!problem->resent)
			problem->wait_ns = seen->record.time_ns - stream->nak_ns;
		/* It cannot go back as far as it is told to. */
		if (is_unproven(stream) && problem->kind == SN_PROBLEM_LOSS &&
		    seq == stream->base && seq_of(stream, problem->psn) < seq)
			note_mismatch(stream, seen, problem->psn);
	} else if (same && problem->kind != SN_PROBLEM_RNR) {
		sn_problem_repeat(stream->story, stream->incident, seen);
	} else if (!same || problem->recovered) {
		classify(stream, seen, sent, seq);
	}
	stream->nak_pending = false;
	stream->incident_next = stream->next;
	return stream->incident != before && incident(stream)->kind == SN_PROBLEM_REORDER;
}

/* A late packet comes alone. If the next PSN follows it unasked, it was lost and resent. */
static void rethink_reordering(struct sn_stream *stream)
{
	struct sn_problem *problem = incident(stream);

	if (!problem || problem->kind != SN_PROBLEM_REORDER || problem->resent || problem->value)
		return;
	problem->kind = SN_PROBLEM_LOSS;
	problem->detail = SN_BEFORE_CAPTURE;
	problem->resent++;
	stream->side->resent++;
	sn_absence_forget(stream, problem->psn, false);
}

static void count_resent(struct sn_stream *stream, const struct sn_seen *seen, struct sn_sent *sent)
{
	struct sn_problem *problem = incident(stream);
	struct sn_digest *record = sn_spool_change(&stream->story->records, seen->index);

	record->resent = true;
	stream->side->resent++;
	if (problem)
		problem->resent++;
	if (sent)
		sent->resent++;
	sn_absence_forget(stream, seen->packet.psn, false);
	sn_absence_forget(stream, seen->packet.psn, true);
}

static struct sn_sent *admit(struct sn_stream *stream, const struct sn_seen *seen, int64_t seq)
{
	struct sn_sent fresh = sn_sent_from(stream, seen, seq);
	struct sn_problem *problem = incident(stream);

	/* A capture may show an ACK ahead of its request. */
	if (seq < stream->acked && !sn_sent_fetches(&fresh))
		fresh.answer = stream->last_answer;
	fresh.blamed = problem && problem->psn == seen->packet.psn;
	return sn_window_insert(stream, &fresh);
}

/* Its receiver now waits for the first PSN of the gap. */
static void note_gap(struct sn_stream *stream, int64_t from, int64_t to)
{
	if (to > from)
		sn_absence_note(stream, from & SN_24_BITS, false, SN_BEFORE_CAPTURE);
}

static void take_old(struct sn_stream *stream, const struct sn_seen *seen, int64_t seq)
{
	struct sn_sent *sent = sn_window_holding(&stream->window, seq);
	bool asked = stream->nak_pending && stream->nak_psn == seen->packet.psn;
	int64_t turn = stream->last_end;
	bool late = false;

	sn_responses_note_resending(stream, seq);
	if (seq == stream->last_seq && !stream->nak_pending && !stream->prompted &&
	    seen->record.time_ns - stream->last_ns < SN_DUPLICATE_NS) {
		sn_problem_raise(stream->story, seen, SN_PROBLEM_DUPLICATE, SN_PLAIN);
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
	if (sent && sn_sent_fetches(sent))
		sent->got = sn_max(sent->got, seq - sent->seq);
}

void sn_reliable_request(struct sn_stream *stream, const struct sn_seen *seen)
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
		sn_check_request(stream, seen, seq == stream->next);
		note_gap(stream, stream->last_end, seq);
		sn_absence_forget(stream, seen->packet.psn, false);
		stream->next = stream->last_end = seq + admit(stream, seen, seq)->span;
		stream->resending = stream->was_late = false;
	}
	stream->prompted = false;
	stream->last_seq = seq;
	stream->last_ns = seen->record.time_ns;
	sn_window_retire(stream);
}

/* ---- Responses ---- */

/* All before @psn have arrived. */
static void acknowledge(struct sn_stream *stream, const struct sn_seen *seen, uint32_t psn)
{
	struct sn_problem *problem = incident(stream);

	if (problem && !problem->recovered && sn_psn_diff(psn, problem->psn) > 0 &&
	    (problem->kind != SN_PROBLEM_PSN_MISMATCH || seq_of(stream, psn) <= stream->next)) {
		problem->recovered = true;
		if (problem->kind == SN_PROBLEM_RNR)
			problem->lasted_ns = seen->record.time_ns -
					     sn_story_time_ns(stream->story, problem->packet);
	}
	/* A requester that is told of a loss goes back even if the packet was only late. */
	if (sn_psn_diff(psn, stream->nak_psn) > 0 && seq_of(stream, psn) >= stream->next)
		stream->nak_pending = false;
	if (stream->begun)
		sn_window_acknowledge(stream, seq_of(stream, psn), seen->index);
}

static void take_fetched(struct sn_stream *stream, const struct sn_seen *seen, int64_t seq)
{
	struct sn_sent *sent = sn_window_at_or_before(&stream->window, seq);

	sn_responses_watch_order(stream, seen, seq);
	stream->prompted |= seen->flags & SN_IS_READ && seq != stream->last_seq;
	if (!sent || !sn_sent_fetches(sent) || (sent->spanned && seq >= sent->seq + sent->span))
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
static struct sn_problem *incident_for_nak(struct sn_stream *stream, const struct sn_seen *seen)
{
	uint32_t psn = seen->packet.psn;
	const struct sn_absence *absence = sn_absence_behind(stream, psn, false);
	struct sn_problem *problem = incident(stream);

	if (problem && problem->psn == psn &&
	    (problem->kind == SN_PROBLEM_LOSS || problem->kind == SN_PROBLEM_RNR))
		return problem;
	if (absence && absence->problem != SN_NONE) {
		stream->incident = absence->problem;
		return incident(stream);
	}
	return open_incident(
		stream, seen, SN_PROBLEM_LOSS,
		place_of_loss(stream, psn, false,
			      sn_window_holding(&stream->window, seq_of(stream, psn))));
}

/* A sequence NAK or an RNR NAK, which the requester answers by going back. */
static void take_retry_nak(struct sn_stream *stream, const struct sn_seen *seen, bool rnr)
{
	struct sn_problem *problem = incident(stream);

	if (!rnr)
		problem = incident_for_nak(stream, seen);
	else if (problem && problem->psn == seen->packet.psn && problem->kind == SN_PROBLEM_RNR)
		problem = sn_problem_repeat(stream->story, stream->incident, seen);
	else
		problem = open_incident(stream, seen, SN_PROBLEM_RNR, SN_PLAIN);
	if (rnr || problem->kind != SN_PROBLEM_RNR)
		problem->value = rnr ? seen->packet.syndrome & SN_AETH_VALUE_MASK : 1;
	stream->nak_pending = true;
	stream->nak_psn = seen->packet.psn;
	stream->nak_ns = seen->record.time_ns;
}

static void take_refusal(struct sn_stream *stream, const struct sn_seen *seen, int64_t seq)
{
	static const enum sn_problem_kind kinds[] = { SN_PROBLEM_INVALID, SN_PROBLEM_ACCESS,
						      SN_PROBLEM_OPERATIONAL };
	struct sn_sent *sent = sn_window_holding(&stream->window, seq);
	enum sn_problem_kind kind = kinds[seen->packet.syndrome - SN_NAK_INVALID_REQUEST];
	struct sn_problem *problem = incident(stream);

	if (problem && problem->kind == kind && problem->psn == seen->packet.psn)
		return;
	open_incident(stream, seen, kind, SN_PLAIN)->about = sent ? sent->packet : SN_NONE;
	if (sent) {
		sent->refused = true;
		sent->answer = seen->index;
	}
}

static void take_nak(struct sn_stream *stream, const struct sn_seen *seen, int64_t seq)
{
	uint8_t syndrome = seen->packet.syndrome;
	bool rnr = (syndrome & SN_AETH_KIND_MASK) == SN_AETH_RNR;

	if (!rnr && (syndrome < SN_NAK_SEQUENCE || syndrome > SN_NAK_OPERATIONAL)) {
		uint32_t index = sn_problem_raise(stream->story, seen, SN_PROBLEM_VIOLATION,
						  SN_RESERVED_SYNDROME);

		sn_problem_at(stream->story, index)->value = syndrome;
		return;
	}
	acknowledge(stream, seen, seen->packet.psn);
	if (rnr || syndrome == SN_NAK_SEQUENCE)
		take_retry_nak(stream, seen, rnr);
	else
		take_refusal(stream, seen, seq);
}

/* Whether the first answers are to PSNs that were never sent, as far as the capture shows. */
static bool is_astray(const struct sn_stream *stream, const struct sn_seen *seen, int64_t seq)
{
	const struct sn_psn_range *answered = &seen->flow->responses;

	if (!is_unproven(stream) || seen->packet.opcode != SN_OP_ACK ||
	    answered->low != answered->high)
		return false;
	return seq < stream->base - SN_FAR_PSNS || seq > stream->next + SN_FAR_PSNS ||
	       (seq >= stream->next && seen->packet.syndrome < SN_AETH_RNR &&
		!stream->story->census.cut_batches);
}

void sn_reliable_response(struct sn_stream *stream, const struct sn_seen *seen)
{
	uint32_t psn = seen->packet.psn;
	int64_t seq = seq_of(stream, psn);
	bool nak = seen->packet.opcode == SN_OP_ACK && seen->packet.syndrome >= SN_AETH_RNR;

	sn_responses_count_duplicate(stream, seen, seq);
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
	sn_window_retire(stream);
}

/* In a capture of one direction, only going on to new PSNs shows that an answer came. */
void sn_reliable_end(struct sn_stream *stream)
{
	struct sn_problem *problem = incident(stream);

	if (!problem || problem->recovered)
		return;
	if (problem->kind == SN_PROBLEM_RNR)
		problem->kind = SN_PROBLEM_RNR_STUCK;
	if (problem->kind == SN_PROBLEM_TIMEOUT && stream->next == stream->incident_next &&
	    (problem->times > 1 ||
	     (stream->story->end_ns - stream->last_ns) / 2 > problem->wait_ns))
		problem->kind = SN_PROBLEM_NO_ANSWER;
}
