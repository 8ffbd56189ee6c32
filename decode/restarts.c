/*
 * Splits a connection whose QPs were destroyed and made again with the same numbers and PSNs, as
 * when a job runs twice.
 *
 * After a pause, a request that goes back to the connection's first PSN may also be a
 * retransmission. It begins a new connection if it differs from the request that had this PSN, or
 * if the next response has a lower MSN than an earlier one, since a QP never takes its MSN back.
 */
#include <stdlib.h>
#include <string.h>

#include "decode/flows.h"

#define MIN_PAUSE_NS (SN_SECOND_NS / 10)
/* A responder may replay the saved response to a READ or an atomic, with its old MSN. */
#define MIN_PAUSE_FOR_REPLAY_NS (30 * SN_SECOND_NS)

/* What one connection has shown since it last began. */
struct history {
	struct dec_connection *latest; /* the connection that it has become, or NULL */
	int64_t last_ns;
	int64_t pause_ns;   /* before @candidate */
	uint32_t candidate; /* the packet at which it may have begun again, or 0 */
	struct {
		bool has_request, has_msn;
		uint32_t first_request; /* the packet with the lowest PSN */
		uint32_t first_psn;
		uint32_t msn; /* the highest in the responses that this side has sent */
	} sides[2];
};

bool dec_may_restart(const struct dec_flow *flow, const struct dec_packet *packet)
{
	return flow->key.space == DEC_KEY_CONNECTED && flow->requests.any &&
	       (packet->flags & (SN_IS_FIRST | SN_IS_RESPONSE)) == SN_IS_FIRST &&
	       sn_psn_diff(packet->parsed.psn, (uint32_t)flow->requests.low) <= 0 &&
	       packet->record.time_ns - flow->last_ns >= (int64_t)MIN_PAUSE_NS;
}

static bool is_same_request(struct dec_analysis *analysis, const struct dec_packet *packet,
			    uint32_t index)
{
	struct dec_packet old;

	dec_packet_load(analysis, index, &old);
	if (old.parsed.psn != packet->parsed.psn ||
	    dec_packet_is_cut(&old) != dec_packet_is_cut(packet) || !old.has_headers ||
	    !packet->has_headers)
		return true;
	/* A READ may be asked for again in smaller pieces, and a cut batch hides its lengths. */
	return old.parsed.opcode == packet->parsed.opcode && old.parsed.va == packet->parsed.va &&
	       old.parsed.rkey == packet->parsed.rkey &&
	       (dec_packet_is_cut(packet) ||
		old.parsed.payload_bytes == packet->parsed.payload_bytes);
}

/* Give the packets of @old from @history->candidate on to a new connection. */
static void restart(struct dec_analysis *analysis, struct history *history,
		    struct dec_connection *old)
{
	struct dec_connection *connection;

	if (history->latest)
		old = history->latest;
	if (analysis->flow_count + 2 > DEC_MAX_FLOWS ||
	    !(connection = dec_connection_new(analysis, &old->sides[0].addr, &old->sides[1].addr)))
		return;

	uint32_t index = connection->index;

	*connection = *old;
	connection->index = index;
	connection->first_packet = history->candidate;
	for (int side = 0; side < 2; side++) {
		struct dec_flow *before = old->sides[side].flow;

		if (!before)
			continue;

		struct dec_flow *flow = dec_alloc(1, sizeof(*flow));

		*flow = *before;
		flow->index = analysis->flow_count;
		flow->first_packet = history->candidate;
		analysis->flows[analysis->flow_count++] = before->successor = flow;
		dec_connection_attach(connection, side, flow);
	}

	struct dec_packet first;

	dec_packet_load(analysis, history->candidate, &first);
	*history = (struct history){ .latest = connection };
	history->sides[first.side].has_request = true;
	history->sides[first.side].first_request = first.index;
	history->sides[first.side].first_psn = first.parsed.psn;
}

static void follow_request(struct dec_analysis *analysis, struct history *history,
			   const struct dec_packet *packet)
{
	__auto_type side = &history->sides[packet->side];
	int32_t step = sn_psn_diff(packet->parsed.psn, side->first_psn);
	int64_t pause_ns = packet->record.time_ns - history->last_ns;

	if (side->has_request && step <= 0 && packet->flags & SN_IS_FIRST &&
	    pause_ns >= (int64_t)MIN_PAUSE_NS) {
		history->candidate = packet->index;
		history->pause_ns = pause_ns;
		if (!is_same_request(analysis, packet, side->first_request))
			restart(analysis, history, packet->connection);
	} else if (!side->has_request ||
		   (step < 0 && step > -DEC_FAR_PSNS && !history->candidate)) {
		side->has_request = true;
		side->first_request = packet->index;
		side->first_psn = packet->parsed.psn;
	}
}

static void follow_response(struct dec_analysis *analysis, struct history *history,
			    const struct dec_packet *packet)
{
	__auto_type side = &history->sides[packet->side];
	const struct sn_packet *parsed = &packet->parsed;

	if (history->candidate && side->has_msn) {
		if (sn_psn_diff(parsed->msn, side->msn) < 0 &&
		    (parsed->opcode == SN_OP_ACK ||
		     history->pause_ns >= (int64_t)MIN_PAUSE_FOR_REPLAY_NS))
			restart(analysis, history, packet->connection);
		history->candidate = 0;
	}
	if (!side->has_msn || sn_psn_diff(parsed->msn, side->msn) > 0)
		side->msn = parsed->msn;
	if (!side->has_msn)
		history->candidate = 0;
	side->has_msn = true;
}

/* Point each record at the flow that its own flow had become by then. */
static void move_records(struct dec_analysis *analysis)
{
	for (uint32_t i = 0; i < analysis->records.count; i++) {
		const struct dec_record *record = dec_spool_read(&analysis->records, i);
		struct dec_flow *first = analysis->flows[record->flow], *flow = first->successor;

		if (!flow || flow->first_packet > i)
			continue;
		while (flow->successor && flow->successor->first_packet <= i)
			flow = flow->successor;
		first->successor = flow;

		struct dec_record *moved = dec_spool_modify(&analysis->records, i);

		moved->flow = flow->index;
		if (moved->original < flow->first_packet)
			moved->original = DEC_NONE;
	}
}

void dec_split_restarts(struct dec_analysis *analysis)
{
	if (!analysis->may_restart)
		return;

	uint32_t connections = analysis->connection_count;
	struct history *histories = dec_alloc(connections, sizeof(*histories));
	struct dec_packet packet;

	for (uint32_t i = 0; i < analysis->records.count; i++) {
		dec_packet_load(analysis, i, &packet);
		/* A connection that the CM made ends with the CM, and another begins with it. */
		if (!packet.connection || packet.connection->cm_state ||
		    packet.flow->key.space != DEC_KEY_CONNECTED ||
		    !dec_packet_has_valid_psn(&packet))
			continue;

		struct history *history = &histories[packet.connection->index];

		if (!(packet.flags & SN_IS_RESPONSE))
			follow_request(analysis, history, &packet);
		else if (packet.flags & SN_HAS_AETH && packet.has_headers)
			follow_response(analysis, history, &packet);
		history->last_ns = packet.record.time_ns;
	}
	free(histories);
	if (analysis->connection_count > connections)
		move_records(analysis);
}
