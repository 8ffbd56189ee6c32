/* Replays the chosen packets, and hands each to the part that knows its transport. */
#include <netinet/ip.h>
#include <stdlib.h>

#include "decode/progress.h"
#include "decode/stream.h"
#include "decode/survey.h"

/* A pause this long ends a run of congestion marks or of violations. */
#define RUN_GAP_NS ((int64_t)SN_SECOND_NS)

static struct dec_stream *new_stream(struct dec_story *story, struct dec_connection *connection,
				     struct dec_side *side)
{
	struct dec_stream *stream = dec_alloc(1, sizeof(*stream));

	*stream = (struct dec_stream){ .story = story,
				       .connection = connection,
				       .side = side,
				       .last_answer = DEC_NONE,
				       .incident = DEC_NONE,
				       .talk_problem = DEC_NONE };
	for (int slot = 0; slot < DEC_RUNNING_COUNT; slot++)
		stream->running[slot] = DEC_NONE;
	return stream;
}

static struct dec_stream *stream_of(struct dec_story *story, const struct dec_seen *seen, int side)
{
	struct dec_side *end = &seen->connection->sides[side];

	if (!end->stream)
		end->stream = new_stream(story, seen->connection, end);
	return end->stream;
}

struct dec_problem *dec_stream_complain(struct dec_stream *stream, enum dec_running slot,
					const struct dec_seen *seen, enum dec_problem_kind kind,
					enum dec_detail detail)
{
	struct dec_story *story = stream->story;
	uint32_t *running = &stream->running[slot];

	if (*running != DEC_NONE) {
		struct dec_problem last = dec_problem_get(story, *running);
		int64_t last_ns = dec_story_time_ns(story, last.packet) + last.lasted_ns;

		if (last.detail == detail &&
		    (detail == DEC_SYSTEMATIC || seen->record.time_ns - last_ns < RUN_GAP_NS))
			return dec_problem_repeat(story, *running, seen);
	}
	*running = dec_problem_raise(story, seen, kind, detail);
	return dec_problem_at(story, *running);
}

static void count(struct dec_story *story, const struct dec_seen *seen)
{
	struct dec_connection *connection = seen->connection;
	int64_t time_ns = seen->record.time_ns;

	if (!story->census.packets++)
		story->first_ns = time_ns;
	story->last_ns = time_ns;
	story->census.cut_packets += dec_seen_is_cut(seen);
	story->census.cut_headers += !seen->has_headers && dec_seen_is_cut(seen);
	if (!connection)
		return;
	if (!connection->sides[0].packets && !connection->sides[1].packets)
		connection->start_ns = time_ns;
	connection->end_ns = time_ns;
	connection->sides[seen->side].packets++;
}

/* Returns whether the packet's receiver would go on with it. */
static bool check_integrity(struct dec_stream *stream, const struct dec_seen *seen)
{
	struct dec_story *story = stream->story;
	bool responds = seen->flags & SN_IS_RESPONSE;

	if (seen->record.verdict == SN_ICRC_WRONG && !seen->flaw &&
	    dec_flow_has_no_right_icrc(story, seen->flow)) {
		dec_stream_complain(stream, DEC_RUNNING_ICRC, seen, DEC_PROBLEM_BAD_ICRC,
				    DEC_SYSTEMATIC);
	} else if (seen->record.verdict == SN_ICRC_WRONG && (!seen->flaw || seen->connection)) {
		dec_problem_raise(story, seen, DEC_PROBLEM_BAD_ICRC, DEC_PLAIN);
		if (seen->connection && seen->packet.opcode != SN_OP_ACK)
			dec_absence_note(stream_of(story, seen, seen->side ^ responds),
					 seen->packet.psn, responds, DEC_CORRUPTED);
		return false;
	}
	if (seen->record.verdict != SN_ICRC_WRONG && seen->is_foreign)
		story->census.foreign_packets++;
	else if (seen->flaw)
		dec_stream_complain(stream, DEC_RUNNING_MALFORMED, seen, DEC_PROBLEM_MALFORMED,
				    DEC_PLAIN);
	return !seen->flaw;
}

static void check_congestion(struct dec_stream *stream, const struct dec_seen *seen)
{
	if (seen->packet.opcode == SN_OP_CNP)
		dec_stream_complain(stream, DEC_RUNNING_CNP, seen, DEC_PROBLEM_CNP, DEC_PLAIN);
	else if (IPTOS_ECN(seen->record.tos) == IPTOS_ECN_CE || seen->packet.fecn)
		dec_stream_complain(stream, DEC_RUNNING_ECN, seen, DEC_PROBLEM_ECN, DEC_PLAIN);
}

static void follow_transport(struct dec_stream *own, const struct dec_seen *seen)
{
	bool responds = seen->flags & SN_IS_RESPONSE;
	struct dec_stream *stream = responds ? stream_of(own->story, seen, !seen->side) : own;

	if (seen->flags & SN_HAS_CHUNK) {
		dec_follow_srd(stream, seen);
		return;
	}
	dec_check_size(own, seen);
	if (responds)
		dec_reliable_response(stream, seen);
	else if ((seen->packet.opcode & SN_SERVICE_MASK) == SN_RC)
		dec_reliable_request(stream, seen);
	else
		dec_unreliable_request(stream, seen);
}

static void follow(struct dec_stream *stream, const struct dec_seen *seen)
{
	if (!check_integrity(stream, seen))
		return;
	check_congestion(stream, seen);
	if (!seen->connection || seen->packet.opcode == SN_OP_CNP)
		return;
	if (seen->record.talk != DEC_NONE) {
		dec_follow_talk(stream, seen);
		return;
	}
	follow_transport(stream, seen);
}

static void end_streams(struct dec_connection *connection)
{
	for (int side = 0; side < 2; side++) {
		struct dec_stream *stream = connection->sides[side].stream;

		if (!stream)
			continue;
		dec_reliable_end(stream);
		dec_window_close(stream);
		dec_join_end(stream);
		dec_follow_srd_end(stream);
		dec_follow_talk_end(stream);
		free(stream);
		connection->sides[side].stream = NULL;
	}
}

void dec_follow_connections(struct dec_story *story)
{
	struct dec_stream *strays = new_stream(story, NULL, NULL);

	dec_story_for_each(seen, story) {
		dec_progress("following packet", seen.index,
			     100ULL * seen.index / story->records.count);
		count(story, &seen);
		follow(seen.connection ? stream_of(story, &seen, seen.side) : strays, &seen);
	}
	for (uint32_t i = 0; i < story->chosen_count; i++)
		end_streams(story->chosen[i]);
	free(strays);
}
