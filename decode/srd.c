/*
 * softnic's own SRD and EFA's UD, as docs/profiles.md has them: fragments make a chunk, and chunks
 * a message. Both come in any order by design, so only resending and refusals are problems.
 */
#include <stdlib.h>

#include "decode/stream.h"
#include "wire/srd.h"

enum {
	MESSAGES = SN_SRD_SLOTS + 8,
	MAX_STREAMS = 8192,
};

struct message {
	struct dec_deed deed; /* it is open if it has an outcome */
	uint32_t keeper;
	uint32_t rkey;
	uint64_t va; /* the lowest */
	uint32_t begun_bytes;
	uint32_t open_chunks;
	uint32_t rnr_problem; /* or DEC_NONE */
};

struct chunk {
	uint64_t seq;
	uint64_t seen, round;	 /* a bit for each fragment: ever, and in this sending */
	struct message *message; /* NULL once it is answered */
	int64_t sent_ns;
	uint32_t packet, bytes, packets;
	uint32_t problem; /* or DEC_NONE */
	uint8_t fragments;
	bool used;
};

struct dec_slots {
	struct chunk chunks[SN_SRD_SLOTS];
	struct message messages[MESSAGES];
};

static uint64_t bit_of(const struct dec_seen *seen)
{
	return UINT64_C(1) << seen->packet.chunk.fragment % SN_SRD_MAX_FRAGMENTS;
}

static bool is_whole(const struct chunk *chunk)
{
	return __builtin_popcountll(chunk->seen) >= chunk->fragments;
}

static void close_message(struct dec_stream *stream, struct message *message)
{
	for (struct chunk *chunk = stream->slots->chunks;
	     chunk < stream->slots->chunks + SN_SRD_SLOTS; chunk++)
		if (chunk->message == message)
			chunk->message = NULL;
	if (message->deed.outcome != DEC_REFUSED && message->rnr_problem == DEC_NONE)
		message->deed.partial |= message->begun_bytes < message->deed.bytes;
	if (message->deed.outcome == DEC_UNANSWERED)
		message->deed.answer = DEC_NONE;
	dec_keep_deed(stream, &message->deed, message->keeper);
	message->deed.outcome = DEC_NO_OPERATION;
}

static void settle_if_done(struct dec_stream *stream, struct message *message)
{
	struct dec_story *story = stream->story;

	if (message->open_chunks ||
	    (message->begun_bytes < message->deed.bytes && message->deed.outcome != DEC_REFUSED))
		return;
	if (message->deed.outcome == DEC_UNANSWERED && message->deed.answer != DEC_NONE)
		message->deed.outcome = DEC_COMPLETED;
	if (message->deed.outcome == DEC_COMPLETED && message->rnr_problem != DEC_NONE) {
		struct dec_problem *problem = dec_problem_at(story, message->rnr_problem);

		problem->kind = DEC_PROBLEM_RNR;
		problem->recovered = true;
		problem->lasted_ns = dec_story_time_ns(story, message->deed.answer) -
				     dec_story_time_ns(story, problem->packet);
	}
	close_message(stream, message);
}

/* @answer is DEC_NONE if the capture has none. */
static void close_chunk(struct dec_stream *stream, struct chunk *chunk, uint32_t answer)
{
	struct message *message = chunk->message;

	chunk->message = NULL;
	message->open_chunks--;
	if (message->deed.outcome != DEC_REFUSED) {
		message->deed.partial |= !is_whole(chunk);
		message->deed.answer = answer;
	}
	settle_if_done(stream, message);
}

static bool belongs(const struct message *message, const struct dec_seen *seen, uint32_t bytes)
{
	const struct sn_packet *packet = &seen->packet;
	uint64_t distance =
		packet->va > message->va ? packet->va - message->va : message->va - packet->va;
	enum dec_verb verb = dec_verb_of(seen), known = message->deed.verb;

	return message->deed.outcome == DEC_UNANSWERED &&
	       message->deed.bytes == packet->chunk.message_bytes &&
	       message->rkey == packet->rkey &&
	       (verb == known || (verb == DEC_VERB_WRITE_IMM && known == DEC_VERB_WRITE)) &&
	       distance <= message->deed.bytes &&
	       (bytes ? bytes <= message->deed.bytes - message->begun_bytes
		      : !message->open_chunks);
}

/* The oldest message that lacks such a chunk, or else a new one. */
static struct message *message_for(struct dec_stream *stream, const struct dec_seen *seen,
				   uint32_t bytes)
{
	struct message *messages = stream->slots->messages, *found = NULL, *room = messages;

	for (struct message *message = messages; message < messages + MESSAGES; message++) {
		if (belongs(message, seen, bytes) && (!found || message->keeper < found->keeper))
			found = message;
		if (room->deed.outcome &&
		    (!message->deed.outcome || message->keeper < room->keeper))
			room = message;
	}
	if (found)
		return found;
	if (room->deed.outcome)
		close_message(stream, room);
	*room = (struct message){ .deed = { .head = seen->index,
					    .answer = DEC_NONE,
					    .bytes = seen->packet.chunk.message_bytes,
					    .outcome = (seen->packet.opcode & SN_SERVICE_MASK) ==
								       SN_SRD
							       ? DEC_UNANSWERED
							       : DEC_SENT },
				  .keeper = seen->index,
				  .rkey = seen->packet.rkey,
				  .va = seen->packet.va,
				  .rnr_problem = DEC_NONE };
	return room;
}

static void open_chunk(struct dec_stream *stream, struct chunk *chunk, const struct dec_seen *seen)
{
	const struct sn_packet *packet = &seen->packet;
	uint32_t bytes = seen->flags & SN_HAS_RETH
				 ? sn_min(packet->dma_bytes, packet->chunk.message_bytes)
				 : packet->chunk.message_bytes;

	if (chunk->message)
		close_chunk(stream, chunk, DEC_NONE);

	struct message *message = message_for(stream, seen, bytes);

	*chunk = (struct chunk){ .seq = packet->chunk.seq,
				 .message = message,
				 .packet = seen->index,
				 .bytes = bytes,
				 .problem = DEC_NONE,
				 .fragments = packet->chunk.fragments,
				 .used = true };
	message->open_chunks++;
	message->begun_bytes += bytes;
	message->deed.tail = seen->index;
	message->deed.verb = dec_verb_of(seen);
	if (packet->va < message->va) {
		message->va = packet->va;
		message->deed.head = seen->index;
	}
}

static void note_new_round(struct dec_stream *stream, struct chunk *chunk,
			   const struct dec_seen *seen)
{
	struct dec_story *story = stream->story;
	bool reads = seen->flags & SN_IS_READ;
	enum dec_problem_kind kind = DEC_PROBLEM_TIMEOUT;

	chunk->round = 0;
	if (chunk->problem != DEC_NONE) {
		dec_problem_repeat(story, chunk->problem, seen);
		return;
	}
	if (reads && chunk->seen)
		kind = DEC_PROBLEM_RESPONSE_LOSS;
	else if (!chunk->message)
		kind = DEC_PROBLEM_ACK_LOSS;
	chunk->problem = dec_problem_raise(story, seen, kind, DEC_OF_SRD);
	dec_problem_at(story, chunk->problem)->wait_ns = seen->record.time_ns - chunk->sent_ns;
	if (chunk->message)
		chunk->message->deed.blamed = true;
}

static void count_resent(struct dec_stream *stream, struct chunk *chunk,
			 const struct dec_seen *seen)
{
	struct dec_digest *record = dec_spool_change(&stream->story->records, seen->index);

	record->resent = true;
	stream->side->resent++;
	if (chunk->problem != DEC_NONE)
		dec_problem_at(stream->story, chunk->problem)->resent++;
	if (chunk->message)
		chunk->message->deed.resent++;
}

static void count_fragment(struct chunk *chunk, const struct dec_seen *seen)
{
	if (chunk->message && !(chunk->seen & bit_of(seen))) {
		chunk->message->deed.packets++;
		chunk->packets++;
	}
	chunk->seen |= bit_of(seen);
}

static void take_request(struct dec_stream *stream, struct chunk *chunk,
			 const struct dec_seen *seen)
{
	bool reliable = (seen->packet.opcode & SN_SERVICE_MASK) == SN_SRD;

	if (!chunk->used || seen->packet.chunk.seq > chunk->seq)
		open_chunk(stream, chunk, seen);
	if (seen->packet.chunk.seq < chunk->seq)
		return;
	if (chunk->round & bit_of(seen) &&
	    (!reliable || seen->record.time_ns - chunk->sent_ns < DEC_DUPLICATE_NS)) {
		dec_problem_raise(stream->story, seen, DEC_PROBLEM_DUPLICATE, DEC_PLAIN);
		return;
	}
	if (chunk->round & bit_of(seen))
		note_new_round(stream, chunk, seen);
	if (chunk->problem != DEC_NONE ||
	    (chunk->message && chunk->message->rnr_problem != DEC_NONE))
		count_resent(stream, chunk, seen);
	chunk->round |= bit_of(seen);
	chunk->sent_ns = seen->record.time_ns;
	if (!(seen->flags & SN_IS_READ))
		count_fragment(chunk, seen);
	if (!reliable && chunk->message && is_whole(chunk))
		close_chunk(stream, chunk, DEC_NONE);
}

/* The chunk will come again under a new number, and so belong to its message once more. */
static void take_rnr(struct dec_stream *stream, struct chunk *chunk, const struct dec_seen *seen)
{
	struct message *message = chunk->message;

	if (message->rnr_problem == DEC_NONE)
		message->rnr_problem =
			dec_problem_raise(stream->story, seen, DEC_PROBLEM_RNR_STUCK, DEC_OF_SRD);
	else
		dec_problem_repeat(stream->story, message->rnr_problem, seen);
	message->deed.blamed = true;
	message->deed.packets -= chunk->packets;
	message->begun_bytes -= chunk->bytes;
	message->open_chunks--;
	chunk->message = NULL;
}

static void take_refusal(struct dec_stream *stream, struct chunk *chunk,
			 const struct dec_seen *seen)
{
	uint8_t code = seen->packet.syndrome;
	struct dec_deed *deed = &chunk->message->deed;
	enum dec_problem_kind kind = DEC_PROBLEM_OPERATIONAL;

	if (deed->outcome == DEC_REFUSED)
		return;
	if (code == SN_SRD_BAD_RKEY)
		kind = DEC_PROBLEM_ACCESS;
	else if (code == SN_SRD_BAD_QPN || code == SN_SRD_RECEIVE_TOO_SHORT)
		kind = DEC_PROBLEM_INVALID;

	struct dec_problem *problem = dec_problem_at(
		stream->story, dec_problem_raise(stream->story, seen, kind, DEC_OF_SRD));

	problem->about = chunk->packet;
	problem->value = code;
	deed->outcome = DEC_REFUSED;
	deed->answer = seen->index;
	deed->blamed = true;
}

static void take_response(struct dec_stream *stream, struct chunk *chunk,
			  const struct dec_seen *seen)
{
	if (!chunk->message || chunk->seq != seen->packet.chunk.seq)
		return;
	if (seen->flags & SN_IS_READ) {
		count_fragment(chunk, seen);
		if (!is_whole(chunk))
			return;
	} else if (seen->packet.syndrome == SN_SRD_RNR) {
		take_rnr(stream, chunk, seen);
		return;
	} else if (seen->packet.syndrome) {
		take_refusal(stream, chunk, seen);
	}
	close_chunk(stream, chunk, seen->index);
}

void dec_follow_srd(struct dec_stream *stream, const struct dec_seen *seen)
{
	struct dec_story *story = stream->story;

	if (!stream->slots && story->slot_sets == MAX_STREAMS) {
		story->census.unfollowed++;
		return;
	}
	if (!stream->slots) {
		stream->slots = dec_alloc(1, sizeof(*stream->slots));
		story->slot_sets++;
	}

	struct chunk *chunk = &stream->slots->chunks[seen->packet.chunk.seq % SN_SRD_SLOTS];

	if (seen->flags & SN_IS_RESPONSE)
		take_response(stream, chunk, seen);
	else
		take_request(stream, chunk, seen);
}

void dec_follow_srd_end(struct dec_stream *stream)
{
	struct dec_slots *slots = stream->slots;

	if (!slots)
		return;
	for (struct chunk *chunk = slots->chunks; chunk < slots->chunks + SN_SRD_SLOTS; chunk++) {
		if (!chunk->message || chunk->problem == DEC_NONE)
			continue;

		struct dec_problem *problem = dec_problem_at(stream->story, chunk->problem);

		if (problem->kind == DEC_PROBLEM_TIMEOUT && problem->times > 1)
			problem->kind = DEC_PROBLEM_NO_ANSWER;
	}
	for (int i = 0; i < MESSAGES; i++)
		if (slots->messages[i].deed.outcome)
			close_message(stream, &slots->messages[i]);
	free(slots);
}
