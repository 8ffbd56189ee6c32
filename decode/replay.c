/* Replays the selected packets, and passes each one to the code for its transport. */
#include <stdlib.h>

#include "decode/flows.h"
#include "decode/progress.h"
#include "decode/stream.h"

/* A pause of this length ends an ongoing problem, such as a run of malformed packets. */
#define ONGOING_GAP_NS ((int64_t)SN_SECOND_NS)

enum {
	/* Disorder in a capture makes at most one answer in so many early. */
	EARLY_ANSWER_SHARE = 16
};

static struct dec_stream *new_stream(struct dec_analysis *analysis,
				     struct dec_connection *connection, struct dec_side *side)
{
	struct dec_stream *stream = dec_alloc(1, sizeof(*stream));

	*stream = (struct dec_stream){ .analysis = analysis,
				       .connection = connection,
				       .side = side,
				       .last_answer = DEC_NONE,
				       .open_problem = DEC_NONE,
				       .go_back_packet = DEC_NONE,
				       .disorder_packet = DEC_NONE,
				       .first_answer = DEC_NONE,
				       .cm_packet = DEC_NONE,
				       .cm_problem = DEC_NONE };
	if (connection)
		stream->path = dec_path_get(analysis, &side->addr,
					    &connection->sides[side == connection->sides].addr,
					    DEC_ALL_POINTS);
	for (int which = 0; which < DEC_ONGOING_COUNT; which++)
		stream->ongoing[which] = DEC_NONE;
	return stream;
}

static struct dec_stream *stream_of(struct dec_analysis *analysis, const struct dec_packet *packet,
				    int side)
{
	struct dec_side *end = &packet->connection->sides[side];

	if (!end->stream)
		end->stream = new_stream(analysis, packet->connection, end);
	return end->stream;
}

struct dec_problem *dec_raise_or_repeat(struct dec_stream *stream, enum dec_ongoing which,
					const struct dec_packet *packet, enum dec_problem_kind kind,
					enum dec_detail detail)
{
	struct dec_analysis *analysis = stream->analysis;
	uint32_t *ongoing = &stream->ongoing[which];

	if (*ongoing != DEC_NONE) {
		struct dec_problem last = dec_problem_get(analysis, *ongoing);
		int64_t last_ns = dec_packet_time_ns(analysis, last.packet) + last.lasted_ns;

		if (last.detail == detail &&
		    (detail == DEC_SYSTEMATIC || packet->record.time_ns - last_ns < ONGOING_GAP_NS))
			return dec_problem_repeat(analysis, *ongoing, packet);
	}
	*ongoing = dec_problem_raise(analysis, packet, kind, detail);
	return dec_problem_at(analysis, *ongoing);
}

static void count_packet(struct dec_analysis *analysis, const struct dec_packet *packet)
{
	struct dec_connection *connection = packet->connection;
	int64_t time_ns = packet->record.time_ns;

	if (!analysis->counts.packets++)
		analysis->first_ns = time_ns;
	analysis->last_ns = time_ns;
	analysis->counts.cut_packets += dec_packet_is_cut(packet);
	/* A cut batch has a note of its own, because only capturing it whole helps. */
	analysis->counts.cut_headers += !packet->has_headers && dec_packet_is_cut(packet) &&
					!packet->record.is_later_in_batch;
	for (uint32_t point = 0; point < analysis->point_count; point++)
		analysis->points[point].unseen += !(packet->record.points & 1U << point);
	if (!connection)
		return;
	if (!connection->sides[0].packets && !connection->sides[1].packets)
		connection->start_ns = time_ns;
	connection->end_ns = time_ns;
	connection->sides[packet->side].packets++;
}

/* Raise a problem if @packet is damaged or malformed. Returns whether to replay it further. */
static bool check_integrity(struct dec_stream *stream, const struct dec_packet *packet)
{
	struct dec_analysis *analysis = stream->analysis;
	bool responds = packet->flags & SN_IS_RESPONSE;

	if (packet->record.icrc_verdict == SN_ICRC_WRONG && !packet->parse_error &&
	    dec_flow_has_no_right_icrc(analysis, packet->flow)) {
		dec_raise_or_repeat(stream, DEC_ONGOING_ICRC, packet, DEC_PROBLEM_BAD_ICRC,
				    DEC_SYSTEMATIC);
	} else if (packet->record.icrc_verdict == SN_ICRC_WRONG &&
		   (!packet->parse_error || packet->connection)) {
		dec_problem_raise(analysis, packet, DEC_PROBLEM_BAD_ICRC, DEC_NO_DETAIL);
		if (packet->connection && packet->parsed.opcode != SN_OP_ACK)
			dec_missing_add(stream_of(analysis, packet, packet->side ^ responds),
					packet->parsed.psn, responds, DEC_CORRUPTED);
		return false;
	}
	if (packet->record.icrc_verdict != SN_ICRC_WRONG && packet->is_unsupported)
		analysis->counts.unsupported_packets++;
	else if (packet->parse_error)
		dec_raise_or_repeat(stream, DEC_ONGOING_MALFORMED, packet, DEC_PROBLEM_MALFORMED,
				    DEC_NO_DETAIL);
	return !packet->parse_error;
}

static void replay_transport(struct dec_stream *own, const struct dec_packet *packet)
{
	bool responds = packet->flags & SN_IS_RESPONSE;
	struct dec_stream *stream =
		responds ? stream_of(own->analysis, packet, !packet->side) : own;

	if (packet->flags & SN_HAS_CHUNK) {
		dec_replay_srd(stream, packet);
		return;
	}
	dec_validate_size(own, packet);
	if (responds)
		dec_reliable_response(stream, packet);
	else if ((packet->parsed.opcode & SN_SERVICE_MASK) == SN_RC)
		dec_reliable_request(stream, packet);
	else
		dec_unreliable_request(stream, packet);
}

static void replay_packet(struct dec_stream *stream, const struct dec_packet *packet)
{
	if (!check_integrity(stream, packet))
		return;
	if (!packet->connection || packet->parsed.opcode == SN_OP_CNP)
		return;
	if (packet->record.cm_index != DEC_NONE) {
		dec_replay_cm(stream, packet);
		return;
	}
	replay_transport(stream, packet);
}

static void end_streams(struct dec_connection *connection)
{
	for (int side = 0; side < 2; side++) {
		struct dec_stream *stream = connection->sides[side].stream;

		if (!stream)
			continue;
		dec_reliable_end(stream);
		dec_outstanding_end(stream);
		dec_reassembly_end(stream);
		dec_replay_srd_end(stream);
		dec_replay_cm_end(stream);
		free(stream);
		connection->sides[side].stream = NULL;
	}
}

/* If @packet is only a copy, mark it so that all later steps skip it, and return true. */
static bool leave_out_copy(struct dec_analysis *analysis, const struct dec_packet *packet)
{
	bool responds = packet->flags & SN_IS_RESPONSE;

	if (packet->record.original == DEC_NONE || !packet->connection ||
	    !dec_repeat_is_copy(stream_of(analysis, packet, packet->side ^ responds), packet))
		return false;

	struct dec_record *record = dec_spool_modify(&analysis->records, packet->index);

	record->is_copy = true;
	analysis->counts.copies++;
	analysis->counts.local_copies++;
	return true;
}

/*
 * If many answers between two hosts are stamped before their requests, the two directions have
 * different clocks. Every latency between those hosts is then wrong, also the positive ones.
 */
static void check_clocks(struct dec_analysis *analysis, struct dec_connection *connection)
{
	struct dec_side *sides = connection->sides;
	const struct dec_path *out =
		dec_path_get(analysis, &sides[0].addr, &sides[1].addr, DEC_ALL_POINTS);
	const struct dec_path *back = dec_path_back(analysis, out);

	connection->has_skewed_clocks = out->early_answers * EARLY_ANSWER_SHARE > out->answers ||
					back->early_answers * EARLY_ANSWER_SHARE > back->answers;
	if (connection->has_skewed_clocks)
		sides[0].latency_count = sides[1].latency_count = 0;
}

void dec_replay_connections(struct dec_analysis *analysis)
{
	struct dec_stream *unconnected = new_stream(analysis, NULL, NULL);

	dec_for_each_packet(packet, analysis) {
		dec_progress("following packet", packet.index,
			     100ULL * packet.index / analysis->records.count);
		if (leave_out_copy(analysis, &packet))
			continue;
		count_packet(analysis, &packet);
		replay_packet(packet.connection ? stream_of(analysis, &packet, packet.side)
						: unconnected,
			      &packet);
		dec_remember_sending(analysis, &packet);
	}
	for (uint32_t i = 0; i < analysis->selected_count; i++)
		end_streams(analysis->selected[i]);
	dec_revoke_lost_answers(analysis);
	for (uint32_t i = 0; i < analysis->selected_count; i++) {
		check_clocks(analysis, analysis->selected[i]);
		analysis->counts.one_way_connections +=
			dec_lacks_a_direction(analysis->selected[i]);
	}
	free(unconnected);
}
