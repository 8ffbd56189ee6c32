/*
 * RC as a bystander sees it. A gap in the PSNs proves nothing, for captures miss packets too. Only
 * what the two ends do about it does: a NAK, or a request that is sent again.
 */
#include "cli/decode/stream.h"

/* No requester gives up on an answer this soon, and no path delays a packet this long. */
#define DUPLICATE_NS (100 * (int64_t)SN_US_NS)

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
	stream->nak_pending = false;
}

/* Whether the ends have never agreed on a PSN. */
static bool is_unproven(const struct sn_stream *stream)
{
	return stream->begun && stream->last_answer == SN_NONE;
}

/* ---- Requests ---- */

static void classify_fetch(struct sn_stream *stream, const struct sn_seen *seen,
			   const struct sn_sent *sent, int64_t seq)
{
	const struct sn_stream *peer = stream->connection->sides[!seen->side].stream;
	enum sn_detail place =
		sent && seq >= sent->seq + sent->got ? SN_BEFORE_CAPTURE : SN_AFTER_CAPTURE;

	if (peer && peer->corrupt_psn == seen->packet.psn)
		place = SN_CORRUPTED;
	else if (stream->story->census.cut_batches || seq < stream->base)
		place = SN_PLAIN;
	open_incident(stream, seen, SN_PROBLEM_RESPONSE_LOSS, place);
}

static bool is_hole(const struct sn_stream *stream, const struct sn_sent *sent, int64_t seq)
{
	return !sent && seq >= (stream->joint.begun ? stream->joint.next : stream->base);
}

/* The requester goes back, and no NAK asked it to. */
static void classify(struct sn_stream *stream, const struct sn_seen *seen,
		     const struct sn_sent *sent, int64_t seq)
{
	int64_t wait_ns = seen->record.time_ns - (sent ? sent->sent_ns : stream->last_ns);

	if (stream->corrupt_psn == seen->packet.psn)
		open_incident(stream, seen, SN_PROBLEM_LOSS, SN_CORRUPTED);
	else if (is_hole(stream, sent, seq) && !stream->story->census.cut_batches)
		open_incident(stream, seen, SN_PROBLEM_REORDER, SN_PLAIN);
	else if (seen->flags & (SN_IS_READ | SN_IS_ATOMIC) &&
		 (seq < stream->acked || (sent && seq > sent->seq)))
		classify_fetch(stream, seen, sent, seq);
	else if (seq < stream->acked && stream->last_answer != SN_NONE)
		open_incident(stream, seen, SN_PROBLEM_ACK_LOSS, SN_PLAIN);
	else
		open_incident(stream, seen, SN_PROBLEM_TIMEOUT,
			      stream->last_answer == SN_NONE ? SN_PLAIN : SN_ANSWERED_BEFORE);
	incident(stream)->wait_ns = wait_ns;
}

static void go_back(struct sn_stream *stream, const struct sn_seen *seen,
		    const struct sn_sent *sent, int64_t seq)
{
	struct sn_problem *problem = incident(stream);
	bool same = problem && problem->psn == seen->packet.psn;

	if (problem && problem->kind == SN_PROBLEM_PSN_MISMATCH && is_unproven(stream))
		return;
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
}

static void count_resent(struct sn_stream *stream, const struct sn_seen *seen, struct sn_sent *sent,
			 bool going_on)
{
	struct sn_problem *problem = incident(stream);
	struct sn_record *record = sn_spool_change(&stream->story->records, seen->index);

	if (problem && problem->kind == SN_PROBLEM_REORDER && !sent && !problem->resent)
		return;
	/* A late packet comes alone. This one brought those behind it, so it was resent too. */
	if (problem && problem->kind == SN_PROBLEM_REORDER && going_on && !problem->resent &&
	    !problem->value) {
		problem->kind = SN_PROBLEM_LOSS;
		problem->detail = SN_BEFORE_CAPTURE;
		problem->resent++;
		stream->side->resent++;
	}
	record->resent = true;
	stream->side->resent++;
	if (problem)
		problem->resent++;
	if (sent)
		sent->resent++;
}

static struct sn_sent *admit(struct sn_stream *stream, const struct sn_seen *seen, int64_t seq)
{
	struct sn_sent fresh = sn_sent_from(stream, seen, seq);
	struct sn_problem *problem = incident(stream);

	/* A capture may show an ACK ahead of its request. */
	if (seq < stream->acked && !sn_sent_fetches(&fresh))
		fresh.answer = stream->last_answer;
	fresh.blamed = problem && problem->psn == seen->packet.psn;
	stream->last_end = seq + fresh.span;
	return sn_window_insert(stream, &fresh);
}

static void take_old(struct sn_stream *stream, const struct sn_seen *seen, int64_t seq)
{
	struct sn_sent *sent = sn_window_holding(&stream->window, seq);
	bool going_on = stream->resending && seq >= stream->last_end;

	if (seq == stream->last_seq && seen->record.sightings && !stream->nak_pending &&
	    !stream->fetched && seen->record.time_ns - stream->last_ns < DUPLICATE_NS) {
		sn_problem_raise(stream->story, seen, SN_PROBLEM_DUPLICATE, SN_PLAIN);
		return;
	}
	if (!going_on)
		go_back(stream, seen, sent, seq);
	stream->resending = true;
	stream->last_end = seq + 1;
	count_resent(stream, seen, sent, going_on);
	if (sent) {
		sent->sent_ns = seen->record.time_ns;
		stream->last_end = sent->seq + sent->span;
		if (sn_sent_fetches(sent))
			sent->got = sn_max(sent->got, seq - sent->seq);
	} else if (is_hole(stream, NULL, seq)) {
		admit(stream, seen, seq)->resent = incident(stream) && incident(stream)->resent;
	}
}

void sn_reliable_request(struct sn_stream *stream, const struct sn_seen *seen)
{
	if (!stream->begun) {
		stream->base = stream->next = stream->acked = seen->packet.psn;
		stream->begun = true;
	}

	int64_t seq = seq_of(stream, seen->packet.psn);

	if (seq < stream->next) {
		take_old(stream, seen, seq);
	} else {
		sn_check_request(stream, seen, seq == stream->next);
		admit(stream, seen, seq);
		stream->next = stream->last_end;
		stream->resending = false;
	}
	stream->fetched = false;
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
		stream->nak_pending = false;
		if (problem->kind == SN_PROBLEM_RNR)
			problem->lasted_ns = seen->record.time_ns -
					     sn_story_time_ns(stream->story, problem->packet);
	}
	if (stream->begun)
		sn_window_acknowledge(stream, seq_of(stream, psn), seen->index);
}

static void take_fetched(struct sn_stream *stream, const struct sn_seen *seen, int64_t seq)
{
	struct sn_sent *sent = sn_window_at_or_before(&stream->window, seq);

	stream->fetched |= seen->flags & SN_IS_READ && seq > stream->last_seq;
	if (!sent || !sn_sent_fetches(sent) || (sent->spanned && seq >= sent->seq + sent->span))
		return;
	if (!sent->spanned) {
		sent->span = sn_max(sent->span, seq + 1 - sent->seq);
		sent->spanned = seen->flags & SN_IS_LAST;
		if (stream->next < sent->seq + sent->span)
			stream->next = sent->seq + sent->span;
	}
	if (seq != sent->seq + sent->got)
		return;
	sent->got++;
	if (sent->flags & SN_IS_READ && !(sent->flags & SN_HAS_RETH))
		sent->bytes += seen->packet.payload_bytes;
	if (sent->spanned && sent->got == sent->span)
		sent->answer = seen->index;
}

static enum sn_detail place_of_loss(struct sn_stream *stream, uint32_t psn)
{
	int64_t seq = seq_of(stream, psn);

	if (stream->corrupt_psn == psn)
		return SN_CORRUPTED;
	if (stream->begun && sn_window_holding(&stream->window, seq))
		return SN_AFTER_CAPTURE;
	if (!stream->begun || seq < stream->base || stream->story->census.cut_batches)
		return SN_PLAIN;
	return SN_BEFORE_CAPTURE;
}

/* A sequence NAK or an RNR NAK, which the requester answers by going back. */
static void take_retry_nak(struct sn_stream *stream, const struct sn_seen *seen, bool rnr)
{
	struct sn_problem *problem = incident(stream);
	bool same = problem && problem->psn == seen->packet.psn;

	if (same && rnr && problem->kind == SN_PROBLEM_RNR)
		problem = sn_problem_repeat(stream->story, stream->incident, seen);
	else if (rnr)
		problem = open_incident(stream, seen, SN_PROBLEM_RNR, SN_PLAIN);
	else if (!same || (problem->kind != SN_PROBLEM_LOSS &&
			   problem->kind != SN_PROBLEM_REORDER && problem->kind != SN_PROBLEM_RNR))
		problem = open_incident(stream, seen, SN_PROBLEM_LOSS,
					place_of_loss(stream, seen->packet.psn));
	if (rnr || problem->kind != SN_PROBLEM_RNR)
		problem->value = rnr ? seen->packet.syndrome & SN_AETH_VALUE_MASK : 1;
	stream->nak_pending = true;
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

/* An ACK for a PSN that was never sent comes from a responder that takes all for duplicates. */
static bool is_mismatch(struct sn_stream *stream, const struct sn_seen *seen, int64_t seq)
{
	if (!is_unproven(stream) || seen->packet.opcode != SN_OP_ACK)
		return false;
	if (seq < stream->base - SN_FAR_PSNS || seq > stream->next + SN_FAR_PSNS)
		return stream->connection->sides[seen->side].flow->responses.high -
			       stream->connection->sides[seen->side].flow->responses.low ==
		       0;
	return seq >= stream->next && stream->side->resent;
}

void sn_reliable_response(struct sn_stream *stream, const struct sn_seen *seen)
{
	uint32_t psn = seen->packet.psn;
	int64_t seq = seq_of(stream, psn);
	bool nak = seen->packet.opcode == SN_OP_ACK && seen->packet.syndrome >= SN_AETH_RNR;

	if (is_mismatch(stream, seen, seq)) {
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
