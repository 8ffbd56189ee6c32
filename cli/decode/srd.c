/*
 * softnic's own SRD and EFA's UD, as docs/profiles.md has them: fragments make a chunk, and chunks
 * a message. Both come in any order by design, so only resending and refusals are problems.
 */
#include <stdlib.h>

#include "cli/decode/stream.h"
#include "wire/srd.h"

enum {
	MESSAGES = SN_SRD_SLOTS + 8,
	MAX_STREAMS = 8192,
};

struct message {
	struct sn_deed deed; /* it is open if it has an outcome */
	uint32_t keeper;
	uint32_t rkey;
	uint64_t va; /* the lowest */
	uint32_t begun_bytes;
	uint32_t open_chunks;
	uint32_t rnr_problem; /* or SN_NONE */
};

struct chunk {
	uint64_t seq;
	uint64_t seen, round;	 /* a bit for each fragment: ever, and in this sending */
	struct message *message; /* NULL once it is answered */
	int64_t sent_ns;
	uint32_t packet, bytes, packets;
	uint32_t problem; /* or SN_NONE */
	uint8_t fragments;
	bool used;
};

struct sn_slots {
	struct chunk chunks[SN_SRD_SLOTS];
	struct message messages[MESSAGES];
};

static uint64_t bit_of(const struct sn_seen *seen)
{
	return UINT64_C(1) << seen->packet.chunk.fragment % SN_SRD_MAX_FRAGMENTS;
}

static bool is_whole(const struct chunk *chunk)
{
	return __builtin_popcountll(chunk->seen) >= chunk->fragments;
}

static void close_message(struct sn_stream *stream, struct message *message)
{
	for (struct chunk *chunk = stream->slots->chunks;
	     chunk < stream->slots->chunks + SN_SRD_SLOTS; chunk++)
		if (chunk->message == message)
			chunk->message = NULL;
	if (message->deed.outcome != SN_REFUSED && message->rnr_problem == SN_NONE)
		message->deed.partial |= message->begun_bytes < message->deed.bytes;
	if (message->deed.outcome == SN_UNANSWERED)
		message->deed.answer = SN_NONE;
	sn_keep_deed(stream, &message->deed, message->keeper);
	message->deed.outcome = SN_NO_OPERATION;
}

static void settle_if_done(struct sn_stream *stream, struct message *message)
{
	struct sn_story *story = stream->story;

	if (message->open_chunks ||
	    (message->begun_bytes < message->deed.bytes && message->deed.outcome != SN_REFUSED))
		return;
	if (message->deed.outcome == SN_UNANSWERED && message->deed.answer != SN_NONE)
		message->deed.outcome = SN_COMPLETED;
	if (message->deed.outcome == SN_COMPLETED && message->rnr_problem != SN_NONE) {
		struct sn_problem *problem = sn_problem_at(story, message->rnr_problem);

		problem->kind = SN_PROBLEM_RNR;
		problem->recovered = true;
		problem->lasted_ns = sn_story_time_ns(story, message->deed.answer) -
				     sn_story_time_ns(story, problem->packet);
	}
	close_message(stream, message);
}

/* @answer is SN_NONE if the capture has none. */
static void close_chunk(struct sn_stream *stream, struct chunk *chunk, uint32_t answer)
{
	struct message *message = chunk->message;

	chunk->message = NULL;
	message->open_chunks--;
	if (message->deed.outcome != SN_REFUSED) {
		message->deed.partial |= !is_whole(chunk);
		message->deed.answer = answer;
	}
	settle_if_done(stream, message);
}

static bool belongs(const struct message *message, const struct sn_seen *seen, uint32_t bytes)
{
	const struct sn_packet *packet = &seen->packet;
	uint64_t distance =
		packet->va > message->va ? packet->va - message->va : message->va - packet->va;
	enum sn_verb verb = sn_verb_of(seen), known = message->deed.verb;

	return message->deed.outcome == SN_UNANSWERED &&
	       message->deed.bytes == packet->chunk.message_bytes &&
	       message->rkey == packet->rkey &&
	       (verb == known || (verb == SN_VERB_WRITE_IMM && known == SN_VERB_WRITE)) &&
	       distance <= message->deed.bytes &&
	       (bytes ? bytes <= message->deed.bytes - message->begun_bytes
		      : !message->open_chunks);
}

/* The oldest message that lacks such a chunk, or else a new one. */
static struct message *message_for(struct sn_stream *stream, const struct sn_seen *seen,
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
					    .answer = SN_NONE,
					    .bytes = seen->packet.chunk.message_bytes,
					    .outcome = (seen->packet.opcode & SN_SERVICE_MASK) ==
								       SN_SRD
							       ? SN_UNANSWERED
							       : SN_SENT },
				  .keeper = seen->index,
				  .rkey = seen->packet.rkey,
				  .va = seen->packet.va,
				  .rnr_problem = SN_NONE };
	return room;
}

static void open_chunk(struct sn_stream *stream, struct chunk *chunk, const struct sn_seen *seen)
{
	const struct sn_packet *packet = &seen->packet;
	uint32_t bytes = seen->flags & SN_HAS_RETH
				 ? sn_min(packet->dma_bytes, packet->chunk.message_bytes)
				 : packet->chunk.message_bytes;

	if (chunk->message)
		close_chunk(stream, chunk, SN_NONE);

	struct message *message = message_for(stream, seen, bytes);

	*chunk = (struct chunk){ .seq = packet->chunk.seq,
				 .message = message,
				 .packet = seen->index,
				 .bytes = bytes,
				 .problem = SN_NONE,
				 .fragments = packet->chunk.fragments,
				 .used = true };
	message->open_chunks++;
	message->begun_bytes += bytes;
	message->deed.tail = seen->index;
	message->deed.verb = sn_verb_of(seen);
	if (packet->va < message->va) {
		message->va = packet->va;
		message->deed.head = seen->index;
	}
}

static void note_new_round(struct sn_stream *stream, struct chunk *chunk,
			   const struct sn_seen *seen)
{
	struct sn_story *story = stream->story;
	bool reads = seen->flags & SN_IS_READ;
	enum sn_problem_kind kind = SN_PROBLEM_TIMEOUT;

	chunk->round = 0;
	if (chunk->problem != SN_NONE) {
		sn_problem_repeat(story, chunk->problem, seen);
		return;
	}
	if (reads && chunk->seen)
		kind = SN_PROBLEM_RESPONSE_LOSS;
	else if (!chunk->message)
		kind = SN_PROBLEM_ACK_LOSS;
	chunk->problem = sn_problem_raise(story, seen, kind, SN_OF_SRD);
	sn_problem_at(story, chunk->problem)->wait_ns = seen->record.time_ns - chunk->sent_ns;
	if (chunk->message)
		chunk->message->deed.blamed = true;
}

static void count_resent(struct sn_stream *stream, struct chunk *chunk, const struct sn_seen *seen)
{
	struct sn_digest *record = sn_spool_change(&stream->story->records, seen->index);

	record->resent = true;
	stream->side->resent++;
	if (chunk->problem != SN_NONE)
		sn_problem_at(stream->story, chunk->problem)->resent++;
	if (chunk->message)
		chunk->message->deed.resent++;
}

static void count_fragment(struct chunk *chunk, const struct sn_seen *seen)
{
	if (chunk->message && !(chunk->seen & bit_of(seen))) {
		chunk->message->deed.packets++;
		chunk->packets++;
	}
	chunk->seen |= bit_of(seen);
}

static void take_request(struct sn_stream *stream, struct chunk *chunk, const struct sn_seen *seen)
{
	bool reliable = (seen->packet.opcode & SN_SERVICE_MASK) == SN_SRD;

	if (!chunk->used || seen->packet.chunk.seq > chunk->seq)
		open_chunk(stream, chunk, seen);
	if (seen->packet.chunk.seq < chunk->seq)
		return;
	if (chunk->round & bit_of(seen) &&
	    (!reliable || seen->record.time_ns - chunk->sent_ns < SN_DUPLICATE_NS)) {
		sn_problem_raise(stream->story, seen, SN_PROBLEM_DUPLICATE, SN_PLAIN);
		return;
	}
	if (chunk->round & bit_of(seen))
		note_new_round(stream, chunk, seen);
	if (chunk->problem != SN_NONE || (chunk->message && chunk->message->rnr_problem != SN_NONE))
		count_resent(stream, chunk, seen);
	chunk->round |= bit_of(seen);
	chunk->sent_ns = seen->record.time_ns;
	if (!(seen->flags & SN_IS_READ))
		count_fragment(chunk, seen);
	if (!reliable && chunk->message && is_whole(chunk))
		close_chunk(stream, chunk, SN_NONE);
}

/* The chunk will come again under a new number, and so belong to its message once more. */
static void take_rnr(struct sn_stream *stream, struct chunk *chunk, const struct sn_seen *seen)
{
	struct message *message = chunk->message;

	if (message->rnr_problem == SN_NONE)
		message->rnr_problem =
			sn_problem_raise(stream->story, seen, SN_PROBLEM_RNR_STUCK, SN_OF_SRD);
	else
		sn_problem_repeat(stream->story, message->rnr_problem, seen);
	message->deed.blamed = true;
	message->deed.packets -= chunk->packets;
	message->begun_bytes -= chunk->bytes;
	message->open_chunks--;
	chunk->message = NULL;
}

static void take_refusal(struct sn_stream *stream, struct chunk *chunk, const struct sn_seen *seen)
{
	uint8_t code = seen->packet.syndrome;
	struct sn_deed *deed = &chunk->message->deed;
	enum sn_problem_kind kind = SN_PROBLEM_OPERATIONAL;

	if (deed->outcome == SN_REFUSED)
		return;
	if (code == SN_SRD_BAD_RKEY)
		kind = SN_PROBLEM_ACCESS;
	else if (code == SN_SRD_BAD_QPN || code == SN_SRD_RECEIVE_TOO_SHORT)
		kind = SN_PROBLEM_INVALID;

	struct sn_problem *problem = sn_problem_at(
		stream->story, sn_problem_raise(stream->story, seen, kind, SN_OF_SRD));

	problem->about = chunk->packet;
	problem->value = code;
	deed->outcome = SN_REFUSED;
	deed->answer = seen->index;
	deed->blamed = true;
}

static void take_response(struct sn_stream *stream, struct chunk *chunk, const struct sn_seen *seen)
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

void sn_follow_srd(struct sn_stream *stream, const struct sn_seen *seen)
{
	struct sn_story *story = stream->story;

	if (!stream->slots && story->slot_sets == MAX_STREAMS) {
		story->census.unfollowed++;
		return;
	}
	if (!stream->slots) {
		stream->slots = sn_decode_alloc(1, sizeof(*stream->slots));
		story->slot_sets++;
	}

	struct chunk *chunk = &stream->slots->chunks[seen->packet.chunk.seq % SN_SRD_SLOTS];

	if (seen->flags & SN_IS_RESPONSE)
		take_response(stream, chunk, seen);
	else
		take_request(stream, chunk, seen);
}

void sn_follow_srd_end(struct sn_stream *stream)
{
	struct sn_slots *slots = stream->slots;

	if (!slots)
		return;
	for (struct chunk *chunk = slots->chunks; chunk < slots->chunks + SN_SRD_SLOTS; chunk++) {
		if (!chunk->message || chunk->problem == SN_NONE)
			continue;

		struct sn_problem *problem = sn_problem_at(stream->story, chunk->problem);

		if (problem->kind == SN_PROBLEM_TIMEOUT && problem->times > 1)
			problem->kind = SN_PROBLEM_NO_ANSWER;
	}
	for (int i = 0; i < MESSAGES; i++)
		if (slots->messages[i].deed.outcome)
			close_message(stream, &slots->messages[i]);
	free(slots);
}
