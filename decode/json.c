/*
 * Writes the report as JSON, in the format that docs/decode.md specifies. Each array element is
 * written on its own line as it is read from the spool, so the document is never in memory.
 */
#include "decode/describe.h"
#include "decode/json_capture.h"
#include "decode/json_congestion.h"
#include "decode/json_events.h"
#include "decode/json_members.h"
#include "decode/native.h"
#include "decode/percentiles.h"
#include "decode/points.h"
#include "decode/tenants.h"

enum {
	VERSION = 1
};

struct writer {
	FILE *out;
	struct dec_analysis *analysis;
	bool is_first; /* The current array has no element yet. */
};

static void dump_and_free(FILE *out, json_t *object)
{
	char line[8192];
	size_t len_bytes = json_dumpb(object, line, sizeof(line), JSON_COMPACT);

	if (len_bytes <= sizeof(line))
		fwrite(line, 1, len_bytes, out);
	else
		json_dumpf(object, out, JSON_COMPACT);
	json_decref(object);
}

static void put_element(struct writer *writer, json_t *object)
{
	fputs(writer->is_first ? "\n" : ",\n", writer->out);
	writer->is_first = false;
	dump_and_free(writer->out, object);
}

static json_t *latency_json(const struct dec_side *side)
{
	json_t *object = json_object();

	dec_set_number(object, "min", side->min_latency_ns);
	dec_set_number(object, "mean",
		       (int64_t)(side->total_latency_ns / (double)side->latency_count));
	dec_set_number(object, "max", side->max_latency_ns);
	for (int nth = 0; nth < DEC_PERCENTILES; nth++)
		dec_set_number(object, dec_percentiles[nth].json_key, side->percentiles_ns[nth]);
	return object;
}

static json_t *side_json(const struct dec_side *side, const struct dec_side *peer)
{
	json_t *object = json_object(), *verbs = json_object();

	dec_set_text(object, "address", dec_addr_text(&side->addr).text);
	dec_set_if(object, "qpn", side->qpn != DEC_NONE, side->qpn);
	dec_set_if(object, "port", side->port != DEC_NONE, side->port);
	dec_set_number(object, "packets", side->packets);
	dec_set_number(object, "resent_packets", side->resent);
	for (int verb = 0; verb < DEC_VERB_COUNT; verb++)
		if (side->verbs[verb])
			dec_set_number(verbs, dec_verb_name(verb), side->verbs[verb]);
	dec_set_member(object, "operations", verbs);
	dec_set_number(object, "bytes", side->bytes);
	dec_set_member(object, "latency_ns",
		       side->latency_count ? latency_json(side) : json_null());
	dec_set_number(object, "marked_packets", side->marked);
	dec_set_number(object, "cnps_sent", side->cnps);
	dec_set_number(object, "cnps_received", peer->cnps);
	return object;
}

static void put_connections(struct writer *writer)
{
	static const char *const pairings[] = { NULL, "cm", "header", "psn", "guess" };

	for (uint32_t i = 0; i < writer->analysis->selected_count; i++) {
		const struct dec_connection *connection = writer->analysis->selected[i];
		json_t *object = json_object();

		dec_set_number(object, "number", connection->number);
		dec_set_text(object, "transport", dec_transport_name(connection->transport));
		dec_set_text(object, "tenant",
			     connection->label ? dec_label_name(connection->label).text : NULL);
		dec_set_text(object, "paired_by", pairings[connection->pairing]);
		dec_set_text(object, "cm_state", dec_handshake_name(connection->cm_state));
		dec_set_if(object, "mtu_bytes", connection->mtu_bytes, connection->mtu_bytes);
		dec_set_number(object, "start_ns", connection->start_ns);
		dec_set_number(object, "end_ns", connection->end_ns);
		dec_set_number(object, "problems", connection->problems);
		dec_set_member(object, "ends",
			       json_pack("[oo]",
					 side_json(&connection->sides[0], &connection->sides[1]),
					 side_json(&connection->sides[1], &connection->sides[0])));
		put_element(writer, object);
	}
}

static json_t *place_json(const struct dec_place *place)
{
	static const char *const fates[] = { NULL,	"lost",	   "lost",     "lost",
					     "damaged", "delayed", "reordered" };
	json_t *object = json_object();

	dec_set_text(object, "fate", fates[place->fate]);
	dec_set_if(object, "after_point", dec_place_has_from(place), place->from);
	dec_set_if(object, "before_point", dec_place_has_to(place), place->to);
	return object;
}

static void put_problems(struct writer *writer)
{
	struct dec_analysis *analysis = writer->analysis;

	for (uint32_t i = 0; i < analysis->problems.count; i++) {
		struct dec_problem problem = dec_problem_get(analysis, i);
		struct dec_strbuf buf = { 0 };

		struct dec_packet packet = { .index = DEC_NONE,
					     .record = dec_problem_record(analysis, &problem) };

		if (problem.packet != DEC_NONE)
			dec_packet_load(analysis, problem.packet, &packet);
		dec_describe_problem(&buf, analysis, &problem);

		json_t *object = dec_event_json(analysis, &packet);

		dec_set_text(object, "kind", dec_problem_name(problem.kind));
		dec_set_text(object, "severity",
			     dec_problem_is_error(&problem) ? "error" : "warning");
		dec_set_if(object, "psn", problem.packet != DEC_NONE, problem.psn);
		dec_set_number(object, "end_ns",
			       dec_problem_time_ns(analysis, &problem) +
				       dec_max_ns(problem.lasted_ns, 0));
		dec_set_member(object, "connections",
			       dec_problem_connections_json(analysis, &problem));
		dec_set_number(object, "times", problem.times);
		dec_set_number(object, "resent_packets", problem.resent);
		dec_set_if(object, "wait_ns", problem.wait_ns > 0, problem.wait_ns);
		if (problem.place.fate)
			dec_set_member(object, "place", place_json(&problem.place));
		dec_set_text(object, "title", dec_problem_title(problem.kind));
		dec_set_text(object, "text", buf.text);
		dec_set_text(object, "cause", dec_likely_cause(analysis, &problem));
		put_element(writer, object);
	}
}

static void put_pauses(struct writer *writer)
{
	for (uint32_t i = 0; i < writer->analysis->congestion->pause_runs.count; i++) {
		json_t *object = dec_pause_json(writer->analysis, i);

		if (object)
			put_element(writer, object);
	}
}

static void put_stalls(struct writer *writer)
{
	for (uint32_t i = 0; i < writer->analysis->congestion->stalls.count; i++) {
		json_t *object = dec_stall_json(writer->analysis, i);

		if (object)
			put_element(writer, object);
	}
}

static void put_cm_messages(struct writer *writer)
{
	if (!writer->analysis->counts.cm_messages)
		return;
	dec_for_each_packet(packet, writer->analysis) {
		if (packet.record.cm_index != DEC_NONE)
			put_element(writer, dec_cm_json(writer->analysis, &packet));
	}
}

static void put_operations(struct writer *writer)
{
	dec_for_each_packet(packet, writer->analysis) {
		if (packet.record.op.outcome)
			put_element(writer, dec_operation_json(writer->analysis, &packet));
	}
}

static void put_packets(struct writer *writer)
{
	dec_for_each_packet(packet, writer->analysis)
		put_element(writer, dec_packet_json(writer->analysis, &packet));
}

static void put_array(struct writer *writer, const char *key, void (*put)(struct writer *))
{
	fprintf(writer->out, ",\n\"%s\":[", key);
	writer->is_first = true;
	put(writer);
	fputs(writer->is_first ? "]" : "\n]", writer->out);
}

void dec_write_json(FILE *out, struct dec_analysis *analysis, bool packets)
{
	struct writer writer = { out, analysis, true };

	fprintf(out, "{\"version\":%d,\n\"capture\":", VERSION);
	dump_and_free(out, dec_capture_json(analysis));
	put_array(&writer, "connections", put_connections);
	put_array(&writer, "problems", put_problems);
	put_array(&writer, "pauses", put_pauses);
	put_array(&writer, "stalls", put_stalls);
	put_array(&writer, "cm", put_cm_messages);
	put_array(&writer, "operations", put_operations);
	if (packets)
		put_array(&writer, "packets", put_packets);
	fputs("}\n", out);
}
