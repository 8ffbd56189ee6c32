/*
 * Replays softnic's SRD and EFA's UD, whose format is in docs/profiles.md. A message consists of
 * chunks, and a chunk consists of fragments. Both may arrive in any order, so reordering is not a
 * problem here.
 */
#include <stdlib.h>

#include "decode/stream.h"
#include "wire/srd.h"

enum {
	MESSAGES = SN_SRD_SLOTS + 8,
	MAX_STREAMS = 8192,
};

struct message {
	struct dec_operation op; /* The message is open if op.outcome is set. */
	uint32_t earliest_packet;
	uint32_t rkey;
	uint64_t va; /* the lowest address of its chunks */
	uint32_t begun_bytes;
	uint32_t open_chunks;
	uint32_t rnr_problem; /* or DEC_NONE */
};

struct chunk {
	uint64_t seq;
	/* These have a bit for each fragment that was captured at all, and in this transmission. */
	uint64_t arrived, round;
	struct message *message; /* NULL once the chunk is answered */
	int64_t sent_ns;
	int64_t idle_ns; /* the longest time between two of its requests in this transmission */
	uint32_t packet, bytes, packets;
	uint32_t problem;	/* or DEC_NONE */
	struct dec_place place; /* what happened to the first of its packets that did not arrive */
	bool place_is_of_answer;
	uint8_t fragments;
	bool used;
};

/* The responses to a chunk that the capture shows before any of its requests. */
struct early_answer {
	uint64_t seq;
	uint64_t arrived; /* a bit for each fragment, or 0 in a free entry */
	uint32_t packet;
};

struct dec_srd_state {
	struct early_answer early_answers[SN_SRD_SLOTS];
	struct chunk chunks[SN_SRD_SLOTS];
	struct message messages[MESSAGES];
};

static uint64_t fragment_bit(const struct dec_packet *packet)
{
	return UINT64_C(1) << packet->parsed.chunk.fragment % SN_SRD_MAX_FRAGMENTS;
}

static bool is_whole(const struct chunk *chunk)
{
	return __builtin_popcountll(chunk->arrived) >= chunk->fragments;
}

static void close_message(struct dec_stream *stream, struct message *message)
{
	for (struct chunk *chunk = stream->srd->chunks; chunk < stream->srd->chunks + SN_SRD_SLOTS;
	     chunk++)
		if (chunk->message == message)
			chunk->message = NULL;
	if (message->op.outcome != DEC_REFUSED && message->rnr_problem == DEC_NONE)
		message->op.partial |= message->begun_bytes < message->op.bytes;
	if (message->op.outcome == DEC_UNANSWERED)
		message->op.answer = DEC_NONE;
	dec_store_operation(stream, &message->op, message->earliest_packet);
	message->op.outcome = DEC_NO_OPERATION;
}

static void close_message_if_done(struct dec_stream *stream, struct message *message)
{
	struct dec_analysis *analysis = stream->analysis;

	if (message->open_chunks ||
	    (message->begun_bytes < message->op.bytes && message->op.outcome != DEC_REFUSED))
		return;
	if (message->op.outcome == DEC_UNANSWERED && message->op.answer != DEC_NONE)
		message->op.outcome = DEC_COMPLETED;
	if (message->op.outcome == DEC_COMPLETED && message->rnr_problem != DEC_NONE) {
		struct dec_problem *problem = dec_problem_at(analysis, message->rnr_problem);

		problem->kind = DEC_PROBLEM_RNR;
		problem->recovered = true;
		problem->lasted_ns = dec_packet_time_ns(analysis, message->op.answer) -
				     dec_packet_time_ns(analysis, problem->packet);
	}
	close_message(stream, message);
}

/* Close @chunk, and its message too if that is done. @answer is DEC_NONE if none was captured. */
static void close_chunk(struct dec_stream *stream, struct chunk *chunk, uint32_t answer)
{
	struct message *message = chunk->message;

	chunk->message = NULL;
	message->open_chunks--;
	if (message->op.outcome != DEC_REFUSED) {
		message->op.partial |= !is_whole(chunk);
		message->op.answer = answer;
	}
	close_message_if_done(stream, message);
}

static bool belongs_to_message(const struct message *message, const struct dec_packet *packet,
			       uint32_t bytes)
{
	const struct sn_packet *parsed = &packet->parsed;
	uint64_t distance =
		parsed->va > message->va ? parsed->va - message->va : message->va - parsed->va;
	enum dec_verb verb = dec_verb_of(packet), known = message->op.verb;

	return message->op.outcome == DEC_UNANSWERED &&
	       message->op.bytes == parsed->chunk.message_bytes && message->rkey == parsed->rkey &&
	       (verb == known || (verb == DEC_VERB_WRITE_IMM && known == DEC_VERB_WRITE)) &&
	       distance <= message->op.bytes &&
	       (bytes ? bytes <= message->op.bytes - message->begun_bytes : !message->open_chunks);
}

/*
 * Return the oldest open message that a chunk of @bytes fits into, or else open a new message. If
 * the table is full, the oldest message is closed to make room.
 */
static struct message *message_for(struct dec_stream *stream, const struct dec_packet *packet,
				   uint32_t bytes)
{
	struct message *messages = stream->srd->messages, *found = NULL, *victim = messages;

	for (struct message *message = messages; message < messages + MESSAGES; message++) {
		if (belongs_to_message(message, packet, bytes) &&
		    (!found || message->earliest_packet < found->earliest_packet))
			found = message;
		if (victim->op.outcome &&
		    (!message->op.outcome || message->earliest_packet < victim->earliest_packet))
			victim = message;
	}
	if (found)
		return found;
	if (victim->op.outcome)
		close_message(stream, victim);
	*victim = (struct message){ .op = { .head = packet->index,
					    .answer = DEC_NONE,
					    .bytes = packet->parsed.chunk.message_bytes,
					    .outcome = (packet->parsed.opcode & SN_SERVICE_MASK) ==
								       SN_SRD
							       ? DEC_UNANSWERED
							       : DEC_SENT },
				    .earliest_packet = packet->index,
				    .rkey = packet->parsed.rkey,
				    .va = packet->parsed.va,
				    .rnr_problem = DEC_NONE };
	return victim;
}

static void open_chunk(struct dec_stream *stream, struct chunk *chunk,
		       const struct dec_packet *packet)
{
	const struct sn_packet *parsed = &packet->parsed;
	uint32_t bytes = packet->flags & SN_HAS_RETH
				 ? sn_min(parsed->dma_bytes, parsed->chunk.message_bytes)
				 : parsed->chunk.message_bytes;

	if (chunk->message)
		close_chunk(stream, chunk, DEC_NONE);

	struct message *message = message_for(stream, packet, bytes);

	*chunk = (struct chunk){ .seq = parsed->chunk.seq,
				 .message = message,
				 .packet = packet->index,
				 .bytes = bytes,
				 .problem = DEC_NONE,
				 .fragments = parsed->chunk.fragments,
				 .used = true };
	message->open_chunks++;
	message->begun_bytes += bytes;
	message->op.tail = packet->index;
	message->op.verb = dec_verb_of(packet);
	if (parsed->va < message->va) {
		message->va = parsed->va;
		message->op.head = packet->index;
	}
}

static void note_new_round(struct dec_stream *stream, struct chunk *chunk,
			   const struct dec_packet *packet)
{
	struct dec_analysis *analysis = stream->analysis;
	bool reads = packet->flags & SN_IS_READ;
	enum dec_problem_kind kind = DEC_PROBLEM_TIMEOUT;
	int64_t wait_ns = chunk->idle_ns;

	chunk->round = 0;
	chunk->idle_ns = 0;
	if (chunk->problem != DEC_NONE) {
		dec_problem_repeat(analysis, chunk->problem, packet);
		return;
	}
	if (reads && chunk->arrived)
		kind = DEC_PROBLEM_RESPONSE_LOSS;
	else if (!chunk->message)
		kind = DEC_PROBLEM_ACK_LOSS;
	chunk->problem = dec_problem_raise(analysis, packet, kind, DEC_OF_SRD);

	struct dec_problem *problem = dec_problem_at(analysis, chunk->problem);

	problem->wait_ns = wait_ns;
	problem->place = chunk->place;
	problem->place_is_of_answer = chunk->place_is_of_answer;
	if (chunk->message)
		chunk->message->op.has_problem = true;
}

static void count_resent(struct dec_stream *stream, struct chunk *chunk,
			 const struct dec_packet *packet)
{
	struct dec_record *record = dec_spool_modify(&stream->analysis->records, packet->index);

	record->resent = true;
	stream->side->resent++;
	if (chunk->problem != DEC_NONE)
		dec_problem_at(stream->analysis, chunk->problem)->resent++;
	if (chunk->message)
		chunk->message->op.resent++;
}

static void count_fragment(struct chunk *chunk, const struct dec_packet *packet)
{
	if (chunk->message && !(chunk->arrived & fragment_bit(packet))) {
		chunk->message->op.packets++;
		chunk->packets++;
	}
	chunk->arrived |= fragment_bit(packet);
}

static void note_early_answer(struct dec_stream *stream, const struct dec_packet *packet)
{
	uint64_t seq = packet->parsed.chunk.seq;
	struct early_answer *early = &stream->srd->early_answers[seq % SN_SRD_SLOTS];

	if (early->seq != seq)
		*early = (struct early_answer){ .seq = seq };
	early->arrived |= fragment_bit(packet);
	early->packet = packet->index;
}

/* Complete @chunk, whose request @packet has just come, if it was answered before. */
static void use_early_answer(struct dec_stream *stream, struct chunk *chunk,
			     const struct dec_packet *packet)
{
	const struct early_answer *early = &stream->srd->early_answers[chunk->seq % SN_SRD_SLOTS];

	if (!chunk->message || !early->arrived || early->seq != chunk->seq)
		return;
	if (packet->flags & SN_IS_READ) {
		int fresh = __builtin_popcountll(early->arrived & ~chunk->arrived);

		chunk->message->op.packets += fresh;
		chunk->packets += fresh;
		chunk->arrived |= early->arrived;
	}
	if (is_whole(chunk))
		close_chunk(stream, chunk, early->packet);
}

static void handle_srd_request(struct dec_stream *stream, struct chunk *chunk,
			       const struct dec_packet *packet)
{
	bool reliable = (packet->parsed.opcode & SN_SERVICE_MASK) == SN_SRD;

	if (!chunk->used || packet->parsed.chunk.seq > chunk->seq)
		open_chunk(stream, chunk, packet);
	if (packet->parsed.chunk.seq < chunk->seq)
		return;
	/* A resending may begin with fragments whose first sending was not captured. */
	if (chunk->round)
		chunk->idle_ns =
			dec_max_ns(chunk->idle_ns, packet->record.time_ns - chunk->sent_ns);
	if (chunk->round & fragment_bit(packet) &&
	    (!reliable || (chunk->idle_ns < DEC_DUPLICATE_NS && chunk->problem == DEC_NONE))) {
		dec_problem_raise(stream->analysis, packet, DEC_PROBLEM_DUPLICATE, DEC_NO_DETAIL);
		return;
	}
	if (chunk->round & fragment_bit(packet))
		note_new_round(stream, chunk, packet);
	if (chunk->problem != DEC_NONE ||
	    (chunk->message && chunk->message->rnr_problem != DEC_NONE))
		count_resent(stream, chunk, packet);
	chunk->round |= fragment_bit(packet);
	chunk->sent_ns = packet->record.time_ns;
	if (!(packet->flags & SN_IS_READ))
		count_fragment(chunk, packet);
	if (!reliable && chunk->message && is_whole(chunk))
		close_chunk(stream, chunk, DEC_NONE);
	use_early_answer(stream, chunk, packet);
}

/*
 * After an RNR NAK the chunk is resent under a new sequence number, so take it out of its message.
 */
static void handle_srd_rnr(struct dec_stream *stream, struct chunk *chunk,
			   const struct dec_packet *packet)
{
	struct message *message = chunk->message;

	if (message->rnr_problem == DEC_NONE)
		message->rnr_problem = dec_problem_raise(stream->analysis, packet,
							 DEC_PROBLEM_RNR_STUCK, DEC_OF_SRD);
	else
		dec_problem_repeat(stream->analysis, message->rnr_problem, packet);
	message->op.has_problem = true;
	message->op.packets -= chunk->packets;
	message->begun_bytes -= chunk->bytes;
	message->open_chunks--;
	chunk->message = NULL;
}

static void handle_srd_refusal(struct dec_stream *stream, struct chunk *chunk,
			       const struct dec_packet *packet)
{
	uint8_t code = packet->parsed.syndrome;
	struct dec_operation *op = &chunk->message->op;
	enum dec_problem_kind kind = DEC_PROBLEM_OPERATIONAL;

	if (op->outcome == DEC_REFUSED)
		return;
	if (code == SN_SRD_BAD_RKEY)
		kind = DEC_PROBLEM_ACCESS;
	else if (code == SN_SRD_BAD_QPN || code == SN_SRD_RECEIVE_TOO_SHORT)
		kind = DEC_PROBLEM_INVALID;

	struct dec_problem *problem = dec_problem_at(
		stream->analysis, dec_problem_raise(stream->analysis, packet, kind, DEC_OF_SRD));

	problem->about = chunk->packet;
	problem->value = code;
	op->outcome = DEC_REFUSED;
	op->answer = packet->index;
	op->has_problem = true;
}

static void handle_srd_response(struct dec_stream *stream, struct chunk *chunk,
				const struct dec_packet *packet)
{
	if ((!chunk->used || packet->parsed.chunk.seq > chunk->seq) &&
	    (packet->flags & SN_IS_READ || !packet->parsed.syndrome))
		note_early_answer(stream, packet);
	if (!chunk->message || chunk->seq != packet->parsed.chunk.seq)
		return;
	if (packet->flags & SN_IS_READ) {
		count_fragment(chunk, packet);
		if (!is_whole(chunk))
			return;
	} else if (packet->parsed.syndrome == SN_SRD_RNR) {
		handle_srd_rnr(stream, chunk, packet);
		return;
	} else if (packet->parsed.syndrome) {
		handle_srd_refusal(stream, chunk, packet);
	}
	close_chunk(stream, chunk, packet->index);
}

void dec_replay_srd(struct dec_stream *stream, const struct dec_packet *packet)
{
	struct dec_analysis *analysis = stream->analysis;

	if (!stream->srd && analysis->srd_streams == MAX_STREAMS) {
		analysis->counts.untracked++;
		return;
	}
	if (!stream->srd) {
		stream->srd = dec_alloc(1, sizeof(*stream->srd));
		analysis->srd_streams++;
	}

	struct chunk *chunk = &stream->srd->chunks[packet->parsed.chunk.seq % SN_SRD_SLOTS];

	if (packet->flags & SN_IS_RESPONSE)
		handle_srd_response(stream, chunk, packet);
	else
		handle_srd_request(stream, chunk, packet);
	if (chunk->seq == packet->parsed.chunk.seq && !chunk->place.fate) {
		chunk->place = dec_trace_packet(analysis, packet->index, 0);
		chunk->place_is_of_answer = packet->flags & SN_IS_RESPONSE;
	}
}

void dec_replay_srd_end(struct dec_stream *stream)
{
	struct dec_srd_state *srd = stream->srd;

	if (!srd)
		return;
	for (struct chunk *chunk = srd->chunks; chunk < srd->chunks + SN_SRD_SLOTS; chunk++) {
		if (!chunk->message || chunk->problem == DEC_NONE)
			continue;

		struct dec_problem *problem = dec_problem_at(stream->analysis, chunk->problem);

		if (problem->kind == DEC_PROBLEM_TIMEOUT && problem->times > 1)
			problem->kind = DEC_PROBLEM_NO_ANSWER;
	}
	for (int i = 0; i < MESSAGES; i++)
		if (srd->messages[i].op.outcome)
			close_message(stream, &srd->messages[i]);
	free(srd);
}
