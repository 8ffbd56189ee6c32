/* What goes wrong between two connection managers. */
#include "cli/decode/stream.h"

static void note_rejection(struct sn_story *story, const struct sn_seen *seen,
			   const struct sn_cm_message *message, uint32_t captured_bytes)
{
	struct sn_problem *problem =
		sn_problem_at(story, sn_problem_raise(story, seen, SN_PROBLEM_REJECTED, SN_PLAIN));

	problem->value = sn_cm_has(message, captured_bytes, reason) ? message->reason : SN_NONE;
	problem->wanted = message->kind;
}

static void note_repeat(struct sn_stream *stream, const struct sn_seen *seen)
{
	struct sn_story *story = stream->story;

	if (stream->talk_problem != SN_NONE) {
		sn_problem_repeat(story, stream->talk_problem, seen);
		return;
	}
	stream->talk_problem = sn_problem_raise(story, seen, SN_PROBLEM_CM_REPEAT, SN_PLAIN);

	struct sn_problem *problem = sn_problem_at(story, stream->talk_problem);

	problem->value = stream->talk_kind;
	problem->wait_ns = seen->record.time_ns - stream->talk_ns;
}

static bool wants_answer(const struct sn_cm_message *message)
{
	return sn_cm_is_request(message) || message->kind == SN_CM_REP ||
	       message->kind == SN_CM_DREQ;
}

void sn_follow_talk(struct sn_stream *stream, const struct sn_seen *seen)
{
	struct sn_story *story = stream->story;
	struct sn_cm_message message;
	uint32_t captured_bytes = sn_story_talk(story, seen, &message);

	story->census.talks++;
	if (message.kind == stream->talk_kind) {
		if (wants_answer(&message))
			note_repeat(stream, seen);
		return;
	}
	stream->talk_kind = message.kind;
	stream->talk_ns = seen->record.time_ns;
	stream->talk_problem = SN_NONE;
	if (message.kind == SN_CM_REJ || (message.kind == SN_CM_SIDR_REP && message.reason))
		note_rejection(story, seen, &message, captured_bytes);
}

void sn_follow_talk_end(struct sn_stream *stream)
{
	if (stream->talk_problem != SN_NONE &&
	    stream->connection->cm_state == SN_HANDSHAKE_REQUESTED)
		sn_problem_at(stream->story, stream->talk_problem)->kind = SN_PROBLEM_NO_ANSWER;
}
