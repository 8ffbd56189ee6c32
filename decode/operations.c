/* Stores each finished operation, and keeps the totals and the latencies of its side. */
#include "decode/percentiles.h"
#include "decode/stream.h"

static void add_latency(struct dec_analysis *analysis, const struct dec_connection *connection,
			struct dec_side *side, int64_t latency_ns)
{
	if (!side->latency_count++ || latency_ns < side->min_latency_ns)
		side->min_latency_ns = latency_ns;
	if (latency_ns > side->max_latency_ns)
		side->max_latency_ns = latency_ns;
	side->total_latency_ns += (double)latency_ns;
	dec_percentiles_add(analysis, connection, side, latency_ns);
}

void dec_store_operation(struct dec_stream *stream, const struct dec_operation *op,
			 uint32_t earliest_packet)
{
	struct dec_record *record = dec_spool_modify(&stream->analysis->records, earliest_packet);
	struct dec_side *side = stream->side;

	record->op = *op;
	stream->analysis->counts.operations++;
	side->verbs[op->verb]++;
	side->bytes += op->bytes;
	side->size_unknown |= op->size_unknown;
	if (op->outcome != DEC_COMPLETED || op->partial)
		return;

	int64_t latency_ns = dec_latency_ns(stream->analysis, op, earliest_packet);

	stream->path->answers++;
	if (latency_ns < 0) {
		stream->path->early_answers++;
		stream->analysis->counts.early_answers++;
		return;
	}
	add_latency(stream->analysis, stream->connection, side, latency_ns);
}

static bool has_lost_answer(struct dec_analysis *analysis, const struct dec_side *side,
			    const struct dec_operation *op)
{
	struct dec_packet tail;

	if (!side->unanswered_psns)
		return false;
	dec_packet_load(analysis, op->tail, &tail);

	uint32_t last_psn =
		tail.parsed.psn + (op->verb == DEC_VERB_READ && op->packets ? op->packets - 1 : 0);

	return ((last_psn - side->first_unanswered_psn) & SN_24_BITS) < side->unanswered_psns;
}

/* Revoke the answer to the completed operation at @packet, or else count its latency again. */
static void review_operation(struct dec_analysis *analysis, const struct dec_packet *packet)
{
	struct dec_side *side = &packet->connection->sides[packet->side];
	const struct dec_operation *op = &packet->record.op;

	if (has_lost_answer(analysis, side, op)) {
		struct dec_record *record = dec_spool_modify(&analysis->records, packet->index);

		record->op.outcome = DEC_UNANSWERED;
		record->op.answer = DEC_NONE;
		return;
	}

	int64_t latency_ns = op->partial ? -1 : dec_latency_ns(analysis, op, packet->index);

	if (latency_ns >= 0)
		add_latency(analysis, packet->connection, side, latency_ns);
}

void dec_revoke_lost_answers(struct dec_analysis *analysis)
{
	bool any = false;

	for (uint32_t i = 0; i < 2 * analysis->selected_count; i++)
		any |= analysis->selected[i / 2]->sides[i % 2].unanswered_psns > 0;
	if (!any)
		return;
	for (uint32_t i = 0; i < 2 * analysis->selected_count; i++) {
		struct dec_side *side = &analysis->selected[i / 2]->sides[i % 2];

		side->latency_count = 0;
		side->max_latency_ns = 0;
		side->total_latency_ns = 0;
	}
	dec_spool_free(&analysis->latencies);
	dec_percentiles_init(analysis);
	dec_for_each_packet(packet, analysis)
		if (packet.record.op.outcome == DEC_COMPLETED)
			review_operation(analysis, &packet);
}
