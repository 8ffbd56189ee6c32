/* What goes wrong between two connection managers. */
#include "decode/stream.h"

static void note_rejection(struct dec_story *story, const struct dec_seen *seen,
			   const struct sn_cm_message *message, uint32_t captured_bytes)
{
	struct dec_problem *problem = dec_problem_at(
		story, dec_problem_raise(story, seen, DEC_PROBLEM_REJECTED, DEC_PLAIN));

	problem->value = dec_cm_has(message, captured_bytes, reason) ? message->reason : DEC_NONE;
	problem->wanted = message->kind;
}

static void note_repeat(struct dec_stream *stream, const struct dec_seen *seen)
{
	struct dec_story *story = stream->story;

	if (stream->talk_problem != DEC_NONE) {
		dec_problem_repeat(story, stream->talk_problem, seen);
		return;
	}
	stream->talk_problem = dec_problem_raise(story, seen, DEC_PROBLEM_CM_REPEAT, DEC_PLAIN);

	struct dec_problem *problem = dec_problem_at(story, stream->talk_problem);

	problem->value = stream->talk_kind;
	problem->wait_ns = seen->record.time_ns - stream->talk_ns;
}

static bool wants_answer(const struct sn_cm_message *message)
{
	return sn_cm_is_request(message) || message->kind == SN_CM_REP ||
	       message->kind == SN_CM_DREQ;
}

void dec_follow_talk(struct dec_stream *stream, const struct dec_seen *seen)
{
	struct dec_story *story = stream->story;
	struct sn_cm_message message;
	uint32_t captured_bytes = dec_story_talk(story, seen, &message);

	story->census.talks++;
	if (message.kind == stream->talk_kind) {
		if (wants_answer(&message))
			note_repeat(stream, seen);
		return;
	}
	stream->talk_kind = message.kind;
	stream->talk_ns = seen->record.time_ns;
	stream->talk_problem = DEC_NONE;
	if (message.kind == SN_CM_REJ || (message.kind == SN_CM_SIDR_REP && message.reason))
		note_rejection(story, seen, &message, captured_bytes);
}

void dec_follow_talk_end(struct dec_stream *stream)
{
	if (stream->talk_problem != DEC_NONE &&
	    stream->connection->cm_state == DEC_HANDSHAKE_REQUESTED)
		dec_problem_at(stream->story, stream->talk_problem)->kind = DEC_PROBLEM_NO_ANSWER;
}
