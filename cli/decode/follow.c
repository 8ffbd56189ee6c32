/* Replays the chosen packets, and hands each to the part that knows its transport. */
#include <netinet/ip.h>
#include <stdlib.h>

#include "cli/decode/progress.h"
#include "cli/decode/stream.h"
#include "cli/decode/survey.h"

/* A pause this long ends a run of congestion marks or of violations. */
#define RUN_GAP_NS ((int64_t)SN_SECOND_NS)

static struct sn_stream *new_stream(struct sn_story *story, struct sn_connection *connection,
				    struct sn_side *side)
{
	struct sn_stream *stream = sn_decode_alloc(1, sizeof(*stream));

	*stream = (struct sn_stream){ .story = story,
				      .connection = connection,
				      .side = side,
				      .last_answer = SN_NONE,
				      .incident = SN_NONE,
				      .talk_problem = SN_NONE };
	for (int slot = 0; slot < SN_RUNNING_COUNT; slot++)
		stream->running[slot] = SN_NONE;
	return stream;
}

static struct sn_stream *stream_of(struct sn_story *story, const struct sn_seen *seen, int side)
{
	struct sn_side *end = &seen->connection->sides[side];

	if (!end->stream)
		end->stream = new_stream(story, seen->connection, end);
	return end->stream;
}

struct sn_problem *sn_stream_complain(struct sn_stream *stream, enum sn_running slot,
				      const struct sn_seen *seen, enum sn_problem_kind kind,
				      enum sn_detail detail)
{
	struct sn_story *story = stream->story;
	uint32_t *running = &stream->running[slot];

	if (*running != SN_NONE) {
		struct sn_problem last = sn_problem_get(story, *running);
		int64_t last_ns = sn_story_time_ns(story, last.packet) + last.lasted_ns;

		if (last.detail == detail &&
		    (detail == SN_SYSTEMATIC || seen->record.time_ns - last_ns < RUN_GAP_NS))
			return sn_problem_repeat(story, *running, seen);
	}
	*running = sn_problem_raise(story, seen, kind, detail);
	return sn_problem_at(story, *running);
}

static void count(struct sn_story *story, const struct sn_seen *seen)
{
	struct sn_connection *connection = seen->connection;
	int64_t time_ns = seen->record.time_ns;

	if (!story->census.packets++)
		story->first_ns = time_ns;
	story->last_ns = time_ns;
	story->census.cut_packets += sn_seen_is_cut(seen);
	story->census.cut_headers += !seen->has_headers && sn_seen_is_cut(seen);
	if (!connection)
		return;
	if (!connection->sides[0].packets && !connection->sides[1].packets)
		connection->start_ns = time_ns;
	connection->end_ns = time_ns;
	connection->sides[seen->side].packets++;
}

/* Returns whether the packet's receiver would go on with it. */
static bool check_integrity(struct sn_stream *stream, const struct sn_seen *seen)
{
	struct sn_story *story = stream->story;
	bool responds = seen->flags & SN_IS_RESPONSE;

	if (seen->record.verdict == SN_ICRC_WRONG && !seen->flaw &&
	    sn_flow_has_no_right_icrc(story, seen->flow)) {
		sn_stream_complain(stream, SN_RUNNING_ICRC, seen, SN_PROBLEM_BAD_ICRC,
				   SN_SYSTEMATIC);
	} else if (seen->record.verdict == SN_ICRC_WRONG && (!seen->flaw || seen->connection)) {
		sn_problem_raise(story, seen, SN_PROBLEM_BAD_ICRC, SN_PLAIN);
		if (seen->connection && seen->packet.opcode != SN_OP_ACK)
			sn_absence_note(stream_of(story, seen, seen->side ^ responds),
					seen->packet.psn, responds, SN_CORRUPTED);
		return false;
	}
	if (seen->record.verdict != SN_ICRC_WRONG && seen->is_foreign)
		story->census.foreign_packets++;
	else if (seen->flaw)
		sn_stream_complain(stream, SN_RUNNING_MALFORMED, seen, SN_PROBLEM_MALFORMED,
				   SN_PLAIN);
	return !seen->flaw;
}

static void check_congestion(struct sn_stream *stream, const struct sn_seen *seen)
{
	if (seen->packet.opcode == SN_OP_CNP)
		sn_stream_complain(stream, SN_RUNNING_CNP, seen, SN_PROBLEM_CNP, SN_PLAIN);
	else if (IPTOS_ECN(seen->record.tos) == IPTOS_ECN_CE || seen->packet.fecn)
		sn_stream_complain(stream, SN_RUNNING_ECN, seen, SN_PROBLEM_ECN, SN_PLAIN);
}

static void follow_transport(struct sn_stream *own, const struct sn_seen *seen)
{
	bool responds = seen->flags & SN_IS_RESPONSE;
	struct sn_stream *stream = responds ? stream_of(own->story, seen, !seen->side) : own;

	if (seen->flags & SN_HAS_CHUNK) {
		sn_follow_srd(stream, seen);
		return;
	}
	sn_check_size(own, seen);
	if (responds)
		sn_reliable_response(stream, seen);
	else if ((seen->packet.opcode & SN_SERVICE_MASK) == SN_RC)
		sn_reliable_request(stream, seen);
	else
		sn_unreliable_request(stream, seen);
}

static void follow(struct sn_stream *stream, const struct sn_seen *seen)
{
	if (!check_integrity(stream, seen))
		return;
	check_congestion(stream, seen);
	if (!seen->connection || seen->packet.opcode == SN_OP_CNP)
		return;
	if (seen->record.talk != SN_NONE) {
		sn_follow_talk(stream, seen);
		return;
	}
	follow_transport(stream, seen);
}

static void end_streams(struct sn_connection *connection)
{
	for (int side = 0; side < 2; side++) {
		struct sn_stream *stream = connection->sides[side].stream;

		if (!stream)
			continue;
		sn_reliable_end(stream);
		sn_window_close(stream);
		sn_join_end(stream);
		sn_follow_srd_end(stream);
		sn_follow_talk_end(stream);
		free(stream);
		connection->sides[side].stream = NULL;
	}
}

void sn_follow_connections(struct sn_story *story)
{
	struct sn_stream *strays = new_stream(story, NULL, NULL);

	sn_story_for_each(seen, story) {
		sn_progress("following packet", seen.index,
			    100ULL * seen.index / story->records.count);
		count(story, &seen);
		follow(seen.connection ? stream_of(story, &seen, seen.side) : strays, &seen);
	}
	for (uint32_t i = 0; i < story->chosen_count; i++)
		end_streams(story->chosen[i]);
	free(strays);
}
