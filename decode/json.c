/*
 * Writes the report as JSON, in the format that docs/decode.md specifies. Each array element is
 * written on its own line as it is read from the spool, so the document is never in memory.
 */
#include <inttypes.h>
#include <jansson.h>

#include "decode/json_congestion.h"
#include "decode/native.h"
#include "decode/percentiles.h"
#include "decode/points.h"
#include "decode/tenants.h"
#include "wire/bytes.h"

enum {
	VERSION = 1
};

struct writer {
	FILE *out;
	struct dec_analysis *analysis;
	bool is_first; /* The current array has no element yet. */
};

static void set_member(json_t *object, const char *key, json_t *value)
{
	if (json_object_set_new_nocheck(object, key, value))
		dec_fatal("out of memory");
}

static void set_number(json_t *object, const char *key, int64_t value)
{
	set_member(object, key, json_integer(value));
}

static void set_if(json_t *object, const char *key, bool known, int64_t value)
{
	set_member(object, key, known ? json_integer(value) : json_null());
}

static void set_text(json_t *object, const char *key, const char *text)
{
	set_member(object, key, text ? json_string(text) : json_null());
}

/* Store a 64-bit value as a string, because many JSON parsers would round it to a double. */
static void set_hex(json_t *object, const char *key, uint64_t value)
{
	set_member(object, key, json_sprintf("0x%016" PRIx64, value));
}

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

static json_t *points_json(const struct dec_analysis *analysis)
{
	static const char *const clocks[] = { "own", "two_way", "one_way" };
	json_t *array = json_array();

	for (uint32_t i = 0; i < analysis->point_count; i++) {
		const struct dec_point *point = &analysis->points[i];
		json_t *object = json_object();
		struct dec_strbuf buf = { 0 };

		dec_describe_point(&buf, analysis, i);
		set_text(object, "name", buf.text);
		set_text(object, "file", dec_file_name(analysis, point->file).text);
		set_number(object, "interface", point->interface);
		set_number(object, "frames", point->frames);
		set_number(object, "missed_packets", point->missed);
		set_text(object, "clock", clocks[point->clock]);
		set_number(object, "clock_reference", point->reference);
		set_number(object, "clock_offset_ns", dec_whole_ns(point->offset_ns));
		set_if(object, "clock_error_ns", point->clock == DEC_CLOCK_TWO_WAY,
		       dec_whole_ns(point->error_ns));
		set_number(object, "clock_drift_ppb", (int64_t)(point->drift * 1e9));
		json_array_append_new(array, object);
	}
	return array;
}

static json_t *capture_json(const struct dec_analysis *analysis)
{
	const struct dec_counts *counts = &analysis->counts;
	json_t *object = json_object(), *notes = json_array();
	struct dec_strbuf buf = { 0 };

	dec_describe_name(&buf, analysis);
	set_text(object, "file", buf.text);
	set_text(object, "link_type", analysis->link_name);
	set_text(object, "network", dec_network_name(analysis));
	set_member(object, "epoch",
		   json_sprintf("%" PRIu64 ".%09" PRIu64, analysis->epoch_ns / SN_SECOND_NS,
				analysis->epoch_ns % SN_SECOND_NS));
	set_number(object, "duration_ns", analysis->end_ns);
	set_member(object, "complete",
		   json_boolean(!analysis->ends_mid_packet && !analysis->read_error[0] &&
				!counts->untracked));
	set_number(object, "frames", counts->frames);
	set_number(object, "other_frames", counts->other_frames);
	set_number(object, "pause_frames", counts->pauses);
	set_number(object, "batches", counts->batches);
	set_number(object, "copies", counts->copies);
	set_number(object, "packets", counts->packets);
	set_number(object, "cut_packets", counts->cut_packets);
	set_number(object, "missed_packets", counts->missed);
	set_number(object, "late_packets", counts->late + counts->late_on_uc);
	set_number(object, "missing_uc_packets", counts->missing_on_uc);
	set_number(object, "early_answers", counts->early_answers);
	set_member(object, "points", points_json(analysis));
	for (int nth = 0; buf.len_bytes = 0, dec_describe_note(&buf, analysis, nth); nth++)
		if (buf.len_bytes)
			json_array_append_new(notes, json_string(buf.text));
	set_member(object, "notes", notes);
	return object;
}

static json_t *latency_json(const struct dec_side *side)
{
	json_t *object = json_object();

	set_number(object, "min", side->min_latency_ns);
	set_number(object, "mean", (int64_t)(side->total_latency_ns / (double)side->latency_count));
	set_number(object, "max", side->max_latency_ns);
	for (int nth = 0; nth < DEC_PERCENTILES; nth++)
		set_number(object, dec_percentiles[nth].json_key, side->percentiles_ns[nth]);
	return object;
}

static json_t *side_json(const struct dec_side *side, const struct dec_side *peer)
{
	json_t *object = json_object(), *verbs = json_object();

	set_text(object, "address", dec_addr_text(&side->addr).text);
	set_if(object, "qpn", side->qpn != DEC_NONE, side->qpn);
	set_if(object, "port", side->port != DEC_NONE, side->port);
	set_number(object, "packets", side->packets);
	set_number(object, "resent_packets", side->resent);
	for (int verb = 0; verb < DEC_VERB_COUNT; verb++)
		if (side->verbs[verb])
			set_number(verbs, dec_verb_name(verb), side->verbs[verb]);
	set_member(object, "operations", verbs);
	set_number(object, "bytes", side->bytes);
	set_member(object, "latency_ns", side->latency_count ? latency_json(side) : json_null());
	set_number(object, "marked_packets", side->marked);
	set_number(object, "cnps_sent", side->cnps);
	set_number(object, "cnps_received", peer->cnps);
	return object;
}

static void put_connections(struct writer *writer)
{
	static const char *const pairings[] = { NULL, "cm", "header", "psn", "guess" };

	for (uint32_t i = 0; i < writer->analysis->selected_count; i++) {
		const struct dec_connection *connection = writer->analysis->selected[i];
		json_t *object = json_object();

		set_number(object, "number", connection->number);
		set_text(object, "transport", dec_transport_name(connection->transport));
		set_text(object, "tenant",
			 connection->label ? dec_label_name(connection->label).text : NULL);
		set_text(object, "paired_by", pairings[connection->pairing]);
		set_text(object, "cm_state", dec_handshake_name(connection->cm_state));
		set_if(object, "mtu_bytes", connection->mtu_bytes, connection->mtu_bytes);
		set_number(object, "start_ns", connection->start_ns);
		set_number(object, "end_ns", connection->end_ns);
		set_number(object, "problems", connection->problems);
		set_member(object, "ends",
			   json_pack("[oo]",
				     side_json(&connection->sides[0], &connection->sides[1]),
				     side_json(&connection->sides[1], &connection->sides[0])));
		put_element(writer, object);
	}
}

/* Create an object with the members that every event has. */
static json_t *event_json(const struct dec_analysis *analysis, const struct dec_packet *packet)
{
	json_t *object = json_object();

	set_if(object, "packet", packet->index != DEC_NONE, packet->index + 1LL);
	set_number(object, "frame", packet->record.frame);
	if (analysis->options->more_path_count) {
		set_text(object, "file",
			 dec_file_name(analysis, analysis->points[packet->record.point].file).text);
		set_number(object, "point", packet->record.point);
	}
	set_number(object, "time_ns", packet->record.time_ns);
	set_if(object, "connection", packet->connection,
	       packet->connection ? packet->connection->number : 0);
	set_if(object, "from", packet->connection, packet->side);
	return object;
}

static json_t *place_json(const struct dec_place *place)
{
	static const char *const fates[] = { NULL,	"lost",	   "lost",     "lost",
					     "damaged", "delayed", "reordered" };
	json_t *object = json_object();

	set_text(object, "fate", fates[place->fate]);
	set_if(object, "after_point", dec_place_has_from(place), place->from);
	set_if(object, "before_point", dec_place_has_to(place), place->to);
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

		json_t *object = event_json(analysis, &packet);

		set_text(object, "kind", dec_problem_name(problem.kind));
		set_text(object, "severity", dec_problem_is_error(&problem) ? "error" : "warning");
		set_if(object, "psn", problem.packet != DEC_NONE, problem.psn);
		set_number(object, "end_ns",
			   dec_problem_time_ns(analysis, &problem) +
				   dec_max_ns(problem.lasted_ns, 0));
		set_member(object, "connections", dec_problem_connections_json(analysis, &problem));
		set_number(object, "times", problem.times);
		set_number(object, "resent_packets", problem.resent);
		set_if(object, "wait_ns", problem.wait_ns > 0, problem.wait_ns);
		if (problem.place.fate)
			set_member(object, "place", place_json(&problem.place));
		set_text(object, "title", dec_problem_title(problem.kind));
		set_text(object, "text", buf.text);
		set_text(object, "cause", dec_likely_cause(analysis, &problem));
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

#define FIELD(key, member, is_wide)                                  \
	{                                                            \
		key, offsetof(struct sn_cm_message, member), is_wide \
	}

static const struct cm_field {
	const char *key;
	size_t member;
	bool is_wide;
} cm_fields[] = {
	FIELD("local_id", local_id, false),
	FIELD("remote_id", remote_id, false),
	FIELD("service_id", service_id, true),
	FIELD("qpn", qpn, false),
	FIELD("starting_psn", psn, false),
	FIELD("qkey", qkey, false),
	FIELD("responder_resources", responder_resources, false),
	FIELD("initiator_depth", initiator_depth, false),
	FIELD("retry_count", retry_count, false),
	FIELD("rnr_retry_count", rnr_retry_count, false),
	FIELD("ack_timeout", ack_timeout, false),
	FIELD("mtu_code", mtu, false),
	FIELD("srq", srq, false),
	FIELD("traffic_class", traffic_class, false),
	FIELD("reason", reason, false),
};

static void set_cm_fields(json_t *object, const struct sn_cm_message *message, uint32_t bytes)
{
	char hex[2 * SN_CM_MAX_PRIVATE_BYTES + 1] = "";

	for (const struct cm_field *field = cm_fields; field < cm_fields + SN_ARRAY_SIZE(cm_fields);
	     field++) {
		uint64_t value = *(const uint64_t *)((const char *)message + field->member);

		if (sn_cm_field_end(message->kind, field->member) - 1 >= bytes)
			continue;
		if (field->is_wide)
			set_hex(object, field->key, value);
		else
			set_number(object, field->key, value);
	}
	for (uint32_t i = 0, len_bytes = dec_private_bytes(message); i < len_bytes; i++)
		sprintf(hex + 2 * i, "%02x", message->private_data[i]);
	if (bytes == SN_MAD_BYTES)
		set_text(object, "private_data", hex);
}

static void put_cm_messages(struct writer *writer)
{
	struct sn_cm_message message;

	if (!writer->analysis->counts.cm_messages)
		return;
	dec_for_each_packet(packet, writer->analysis) {
		if (packet.record.cm_index == DEC_NONE)
			continue;

		uint32_t captured_bytes = dec_cm_load(writer->analysis, &packet, &message);
		json_t *object = event_json(writer->analysis, &packet);
		struct dec_strbuf buf = { 0 };

		set_text(object, "message", sn_cm_kind_name(message.kind));
		set_hex(object, "transaction_id", message.transaction);
		set_cm_fields(object, &message, captured_bytes);
		dec_describe_cm(&buf, writer->analysis, &packet);
		set_text(object, "text", buf.text);
		put_element(writer, object);
	}
}

/* Add the fields of those headers in @flags that @packet has. */
static void set_headers(json_t *object, const struct dec_packet *packet, unsigned int flags)
{
	const struct sn_packet *parsed = &packet->parsed;

	flags &= packet->has_headers ? packet->flags : 0;
	if (flags & SN_HAS_DETH) {
		set_number(object, "qkey", parsed->qkey);
		set_number(object, "src_qpn", parsed->src_qpn);
	}
	if (flags & SN_HAS_CHUNK) {
		set_hex(object, "chunk_seq", parsed->chunk.seq);
		set_number(object, "fragment", parsed->chunk.fragment);
		set_number(object, "fragments", parsed->chunk.fragments);
		set_number(object, "message_bytes", parsed->chunk.message_bytes);
	}
	if (flags & (SN_HAS_RETH | SN_HAS_ATOMIC_ETH)) {
		set_hex(object, "va", parsed->va);
		set_number(object, "rkey", parsed->rkey);
	}
	if (flags & SN_HAS_ATOMIC_ETH) {
		set_hex(object, "swap_add", parsed->swap_add);
		set_hex(object, "compare", parsed->compare);
	}
	if (flags & SN_HAS_FETH) {
		set_number(object, "flush_type", parsed->flush_type);
		set_number(object, "flush_level", parsed->flush_level);
		set_number(object, "flush_bytes", parsed->dma_bytes);
	}
	if (flags & SN_HAS_AETH) {
		set_number(object, "syndrome", parsed->syndrome);
		set_number(object, "msn", parsed->msn);
	}
	if (flags & SN_HAS_ATOMIC_ACK_ETH)
		set_hex(object, "original", parsed->original);
	if (flags & SN_HAS_IMM)
		set_number(object, "imm", parsed->imm);
	if (flags & SN_HAS_IETH)
		set_number(object, "invalidate_rkey", parsed->rkey);
}

static json_t *operation_json(struct dec_analysis *analysis, const struct dec_packet *packet)
{
	static const char *const outcomes[] = { NULL, "sent", "completed", "refused",
						"unanswered" };
	json_t *object = event_json(analysis, packet);
	struct dec_strbuf buf = { 0 };
	struct dec_operation_view view;

	dec_operation_view_load(&view, analysis, packet);
	set_text(object, "verb", dec_verb_name(view.op.verb));
	set_number(object, "psn", view.head.parsed.psn);
	set_number(object, "packets", view.op.packets);
	set_number(object, "resent_packets", view.op.resent);
	set_number(object, "bytes", view.op.bytes);
	set_member(object, "partial", json_boolean(view.op.partial || view.op.size_unknown));
	set_text(object, "outcome", outcomes[view.op.outcome]);
	set_if(object, "answer_packet", view.answered, view.op.answer + 1LL);
	set_if(object, "latency_ns", view.latency_ns >= 0, view.latency_ns);
	set_headers(object, &view.head,
		    SN_HAS_DETH | SN_HAS_FETH | SN_HAS_RETH | SN_HAS_ATOMIC_ETH);
	set_headers(object, &view.tail, SN_HAS_IMM | SN_HAS_IETH);
	if (view.answered && view.op.verb > DEC_VERB_READ && !view.op.partial)
		set_headers(object, &view.answer, SN_HAS_ATOMIC_ACK_ETH);
	dec_describe_operation(&buf, &view);
	set_text(object, "text", buf.text);
	return object;
}

static void put_operations(struct writer *writer)
{
	dec_for_each_packet(packet, writer->analysis) {
		if (packet.record.op.outcome)
			put_element(writer, operation_json(writer->analysis, &packet));
	}
}

static void set_lrh_and_grh(json_t *object, const struct dec_record *record)
{
	const struct dec_native *native = &record->native;

	if (native->network == DEC_INFINIBAND) {
		set_number(object, "vl", native->lrh[0] >> 4);
		set_number(object, "link_version", native->lrh[0] & 15);
		set_number(object, "sl", native->lrh[1] >> 4);
		set_number(object, "lnh", native->lrh[1] & 3);
		set_number(object, "dlid", sn_get16(native->lrh + 2));
		set_number(object, "packet_words", sn_get16(native->lrh + 4) & 0x7ff);
		set_number(object, "slid", sn_get16(native->lrh + 6));
	}
	if (native->has_grh) {
		set_number(object, "traffic_class", record->tos | native->class_low_bits);
		set_number(object, "flow_label", native->flow_label);
		set_number(object, "grh_payload_bytes", native->grh_payload_bytes);
		set_number(object, "hop_limit", record->ttl);
	}
	if (native->vcrc_verdict != SN_ICRC_UNSEEN) {
		set_number(object, "vcrc", native->vcrc);
		set_member(object, "vcrc_ok", json_boolean(native->vcrc_verdict == SN_ICRC_RIGHT));
	}
}

static void set_ip_udp(json_t *object, const struct dec_packet *packet)
{
	const struct dec_record *record = &packet->record;

	if (record->vlan != SN_NO_VLAN)
		set_number(object, "vlan", record->vlan);
	set_text(object, "src", dec_addr_text(&packet->flow->key.src).text);
	set_text(object, "dst", dec_addr_text(&packet->flow->key.dst).text);
	if (record->native.network != DEC_ROCE_V2) {
		set_lrh_and_grh(object, record);
		return;
	}
	set_number(object, "dscp", record->tos >> 2);
	set_number(object, "ecn", record->tos & 3);
	set_number(object, "ttl", record->ttl);
	set_number(object, "src_port", record->src_port);
}

static void set_bth(json_t *object, const struct dec_packet *packet)
{
	const struct sn_packet *parsed = &packet->parsed;

	set_number(object, "opcode", parsed->opcode);
	set_text(object, "name", dec_opcode_name(packet).text);
	set_member(object, "solicited", json_boolean(parsed->solicited));
	set_member(object, "migrated", json_boolean(parsed->migrated));
	set_number(object, "pad_bytes", packet->record.headers[1] >> 4 & 3);
	set_number(object, "pkey", parsed->pkey);
	set_member(object, "fecn", json_boolean(parsed->fecn));
	set_member(object, "becn", json_boolean(parsed->becn));
	set_number(object, "dest_qpn", parsed->dest_qpn);
	set_member(object, "ack_request", json_boolean(parsed->ack_request));
	set_number(object, "psn", parsed->psn);
}

static json_t *packet_json(const struct dec_analysis *analysis, const struct dec_packet *packet)
{
	json_t *object = event_json(analysis, packet);
	struct dec_strbuf buf = { 0 };

	set_ip_udp(object, packet);
	if (packet->record.len_bytes >= SN_BTH_BYTES + SN_ICRC_BYTES)
		set_bth(object, packet);
	set_headers(object, packet, ~0U);
	if (packet->flags & SN_HAS_RETH && packet->has_headers)
		set_number(object, "dma_bytes", packet->parsed.dma_bytes);
	if (!packet->parse_error && !packet->record.size_unknown)
		set_number(object, "payload_bytes", packet->parsed.payload_bytes);
	if (packet->record.icrc_verdict != SN_ICRC_UNSEEN) {
		set_number(object, "icrc", packet->record.icrc);
		set_member(object, "icrc_ok",
			   json_boolean(packet->record.icrc_verdict == SN_ICRC_RIGHT));
	}
	if (analysis->point_count > 1) {
		set_number(object, "points", packet->record.points);
		set_number(object, "transit_ns", packet->record.transit_ns);
	}
	set_member(object, "resent", json_boolean(packet->record.resent));
	dec_describe_packet(&buf, packet);
	set_text(object, "text", buf.text);
	return object;
}

static void put_packets(struct writer *writer)
{
	dec_for_each_packet(packet, writer->analysis)
		put_element(writer, packet_json(writer->analysis, &packet));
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
	dump_and_free(out, capture_json(analysis));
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
