#include "decode/analysis.h"

#include <stdlib.h>
#include <string.h>

#include "decode/congestion.h"
#include "decode/filter.h"
#include "decode/flows.h"
#include "decode/paths.h"
#include "decode/percentiles.h"
#include "decode/progress.h"
#include "decode/tenants.h"
#include "wire/srd.h"

enum {
	SERVICE_RD = 0x40,
	MIB = 1 << 20,
};

/* Return whether the opcode is of XRC or RD, or is a manufacturer's. */
static bool is_unsupported(const struct dec_packet *packet)
{
	const struct sn_packet *parsed = &packet->parsed;
	uint8_t opcode = parsed->opcode;

	/* Other manufacturers use the same opcodes as our SRD, but without its chunk header. */
	if (sn_opcodes[opcode].flags & SN_HAS_CHUNK)
		return packet->parse_error ||
		       (packet->has_headers &&
			(parsed->chunk.seq / SN_SRD_SLOTS & SN_24_BITS) != parsed->psn);
	return !sn_opcodes[opcode].name &&
	       (opcode >= 0x80 || (opcode & SN_SERVICE_MASK) == SERVICE_RD);
}

void dec_packet_parse(struct dec_packet *packet)
{
	const struct dec_record *record = &packet->record;
	const struct sn_opcode_info *info = &sn_opcodes[record->headers[0]];

	packet->parsed = (struct sn_packet){ 0 };
	packet->parse_error = sn_packet_parse(&packet->parsed, record->headers, record->len_bytes);
	packet->parsed.payload = NULL;
	if (record->size_unknown)
		packet->parsed.payload_bytes = 0;
	packet->has_headers = record->captured_bytes >= info->header_bytes;
	packet->is_unsupported = is_unsupported(packet);
	if (packet->is_unsupported)
		packet->parse_error = "the decoder does not know its opcode";
	packet->flags = packet->parse_error ? 0 : info->flags;
}

void dec_packet_load(struct dec_analysis *analysis, uint32_t index, struct dec_packet *packet)
{
	packet->index = index;
	packet->record = *(const struct dec_record *)dec_spool_read(&analysis->records, index);
	packet->flow = analysis->flows[packet->record.flow];
	packet->connection = packet->flow->connection;
	packet->side = packet->flow->side;
	if (packet->record.cm_index != DEC_NONE) {
		const struct dec_cm_record *cm_record =
			dec_spool_read(&analysis->cm_records, packet->record.cm_index);

		packet->connection = analysis->connections[cm_record->connection];
		packet->side = cm_record->side;
	}
	dec_packet_parse(packet);
}

int64_t dec_packet_time_ns(struct dec_analysis *analysis, uint32_t index)
{
	return ((const struct dec_record *)dec_spool_read(&analysis->records, index))->time_ns;
}

int64_t dec_latency_ns(struct dec_analysis *analysis, const struct dec_operation *op,
		       uint32_t index)
{
	const struct dec_record *answer = dec_spool_read(&analysis->records, op->answer);
	int64_t answer_ns = answer->time_ns + answer->transit_ns;

	if (op->outcome == DEC_COMPLETED && answer_ns < dec_packet_time_ns(analysis, op->tail))
		return -1;
	return dec_max_ns(answer_ns - dec_packet_time_ns(analysis, index), -1);
}

bool dec_packet_next(struct dec_analysis *analysis, struct dec_packet *packet)
{
	for (uint32_t index = packet->index + 1; index < analysis->records.count; index++) {
		dec_packet_load(analysis, index, packet);
		if (!packet->record.is_copy && dec_filter_passes(analysis, packet))
			return true;
	}
	return false;
}

uint32_t dec_cm_load(struct dec_analysis *analysis, const struct dec_packet *packet,
		     struct sn_cm_message *message)
{
	const struct dec_cm_record *cm_record =
		dec_spool_read(&analysis->cm_records, packet->record.cm_index);
	struct sn_packet parsed = packet->parsed;

	parsed.payload = cm_record->mad;
	sn_cm_parse(message, &parsed);
	return cm_record->captured_bytes;
}

static int by_first_packet(const void *a, const void *b)
{
	uint32_t first = (*(struct dec_connection *const *)a)->first_packet;
	uint32_t second = (*(struct dec_connection *const *)b)->first_packet;

	return dec_compare(first, second);
}

static void number_connections(struct dec_analysis *analysis)
{
	size_t item_bytes = sizeof(struct dec_connection *);
	uint32_t count = analysis->connection_count;

	analysis->selected =
		memcpy(dec_alloc(count, item_bytes), analysis->connections, count * item_bytes);
	qsort(analysis->selected, count, item_bytes, by_first_packet);
	analysis->selected_count = count;
	for (uint32_t i = 0; i < count; i++) {
		analysis->selected[i]->number = i + 1;
		analysis->selected[i]->selected = true;
	}
}

void dec_analyse(struct dec_analysis *analysis, const struct dec_options *options)
{
	*analysis = (struct dec_analysis){ .options = options };
	dec_spool_init(&analysis->records, sizeof(struct dec_record), 24 * MIB);
	dec_spool_init(&analysis->cm_records, sizeof(struct dec_cm_record), 2 * MIB);
	dec_spool_init(&analysis->problems, sizeof(struct dec_problem), 2 * MIB);
	analysis->flows = dec_alloc(DEC_MAX_FLOWS, sizeof(struct dec_flow *));
	analysis->connections = dec_alloc(DEC_MAX_FLOWS, sizeof(struct dec_connection *));
	dec_congestion_init(analysis);
	dec_percentiles_init(analysis);

	dec_read_capture(analysis);
	dec_tenants_end(analysis);
	dec_index_free(analysis);
	dec_pair_flows(analysis);
	dec_split_restarts(analysis);
	number_connections(analysis);
	dec_diagnose_congestion(analysis);
	dec_filter_connections(analysis);
	dec_replay_connections(analysis);
	dec_percentiles_end(analysis);
	dec_raise_congestion_problems(analysis);
	dec_filter_report(analysis);
	dec_progress_end();
}

void dec_analysis_free(struct dec_analysis *analysis)
{
	for (uint32_t i = 0; i < analysis->flow_count; i++)
		free(analysis->flows[i]);
	for (uint32_t i = 0; i < analysis->connection_count; i++)
		free(analysis->connections[i]);
	dec_paths_free(analysis);
	free(analysis->hops);
	free(analysis->latest_sendings);
	free(analysis->flows);
	free(analysis->connections);
	free(analysis->selected);
	dec_congestion_free(analysis);
	dec_spool_free(&analysis->records);
	dec_spool_free(&analysis->cm_records);
	dec_spool_free(&analysis->problems);
}
