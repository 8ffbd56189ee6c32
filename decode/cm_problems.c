/* Finds rejected, repeated and unanswered CM messages. */
#include "decode/stream.h"

static void note_rejection(struct dec_analysis *analysis, const struct dec_packet *packet,
			   const struct sn_cm_message *message, uint32_t captured_bytes)
{
	struct dec_problem *problem = dec_problem_at(
		analysis, dec_problem_raise(analysis, packet, DEC_PROBLEM_REJECTED, DEC_NO_DETAIL));

	problem->value = dec_cm_has(message, captured_bytes, reason) ? message->reason : DEC_NONE;
	problem->expected = message->kind;
}

static void note_repeat(struct dec_stream *stream, const struct dec_packet *packet)
{
	struct dec_analysis *analysis = stream->analysis;

	if (stream->cm_problem != DEC_NONE) {
		dec_problem_repeat(analysis, stream->cm_problem, packet);
		return;
	}
	stream->cm_problem =
		dec_problem_raise(analysis, packet, DEC_PROBLEM_CM_REPEAT, DEC_NO_DETAIL);

	const struct dec_stream *peer = stream->connection->sides[!packet->side].stream;
	struct dec_problem *problem = dec_problem_at(analysis, stream->cm_problem);

	problem->value = stream->cm_kind;
	problem->wait_ns = packet->record.time_ns - stream->cm_ns;
	problem->place = dec_trace_packet(analysis, stream->cm_packet, problem->wait_ns);
	if (problem->place.fate || !peer || peer->cm_packet < stream->cm_packet)
		return;
	problem->place = dec_trace_packet(analysis, peer->cm_packet, problem->wait_ns);
	problem->place_is_of_answer = true;
}

static bool wants_answer(const struct sn_cm_message *message)
{
	return sn_cm_is_request(message) || message->kind == SN_CM_REP ||
	       message->kind == SN_CM_DREQ;
}

void dec_replay_cm(struct dec_stream *stream, const struct dec_packet *packet)
{
	struct dec_analysis *analysis = stream->analysis;
	struct sn_cm_message message;
	uint32_t captured_bytes = dec_cm_load(analysis, packet, &message);

	analysis->counts.cm_messages++;
	if (message.kind == stream->cm_kind) {
		if (wants_answer(&message))
			note_repeat(stream, packet);
		return;
	}
	stream->cm_kind = message.kind;
	stream->cm_ns = packet->record.time_ns;
	stream->cm_packet = packet->index;
	stream->cm_problem = DEC_NONE;
	if (message.kind == SN_CM_REJ || (message.kind == SN_CM_SIDR_REP && message.reason))
		note_rejection(analysis, packet, &message, captured_bytes);
}

void dec_replay_cm_end(struct dec_stream *stream)
{
	if (stream->cm_problem != DEC_NONE &&
	    stream->connection->cm_state == DEC_HANDSHAKE_REQUESTED)
		dec_problem_at(stream->analysis, stream->cm_problem)->kind = DEC_PROBLEM_NO_ANSWER;
}
