/*
 * The story as JSON, which docs/decode.md promises. It is written as it is read from the spool, an
 * element to a line.
 */
#include <inttypes.h>
#include <jansson.h>

#include "decode/problem.h"

enum {
	VERSION = 1
};

struct writer {
	FILE *out;
	struct dec_story *story;
	bool is_first; /* of its array */
};

static void set(json_t *object, const char *key, json_t *value)
{
	if (json_object_set_new_nocheck(object, key, value))
		dec_fatal("out of memory");
}

static void set_number(json_t *object, const char *key, int64_t value)
{
	set(object, key, json_integer(value));
}

static void set_if(json_t *object, const char *key, bool known, int64_t value)
{
	set(object, key, known ? json_integer(value) : json_null());
}

static void set_text(json_t *object, const char *key, const char *text)
{
	set(object, key, text ? json_string(text) : json_null());
}

/* A double cannot hold 64 bits. */
static void set_hex(json_t *object, const char *key, uint64_t value)
{
	set(object, key, json_sprintf("0x%016" PRIx64, value));
}

static void dump(FILE *out, json_t *object)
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
	dump(writer->out, object);
}

static json_t *capture_json(const struct dec_story *story)
{
	const struct dec_census *census = &story->census;
	json_t *object = json_object(), *notes = json_array();
	struct dec_words words = { 0 };

	dec_describe_name(&words, story);
	set_text(object, "file", words.text);
	set_text(object, "link_type", story->link_name);
	set(object, "epoch",
	    json_sprintf("%" PRIu64 ".%09" PRIu64, story->epoch_ns / SN_SECOND_NS,
			 story->epoch_ns % SN_SECOND_NS));
	set_number(object, "duration_ns", story->end_ns);
	set(object, "complete",
	    json_boolean(!story->ends_mid_packet && !story->damage[0] && !census->unfollowed));
	set_number(object, "frames", census->frames);
	set_number(object, "other_frames", census->other_frames);
	set_number(object, "pause_frames", census->pauses);
	set_number(object, "batches", census->batches);
	set_number(object, "copies", census->copies);
	set_number(object, "packets", census->packets);
	set_number(object, "cut_packets", census->cut_packets);
	set_number(object, "missed_packets", census->missed);
	for (int nth = 0; words.len_bytes = 0, dec_describe_note(&words, story, nth); nth++)
		if (words.len_bytes)
			json_array_append_new(notes, json_string(words.text));
	set(object, "notes", notes);
	return object;
}

static json_t *side_json(const struct dec_side *side)
{
	json_t *object = json_object(), *verbs = json_object();

	set_text(object, "address", sn_addr_text(&side->addr).text);
	set_if(object, "qpn", side->qpn != DEC_NONE, side->qpn);
	set_if(object, "port", side->port != DEC_NONE, side->port);
	set_number(object, "packets", side->packets);
	set_number(object, "resent_packets", side->resent);
	for (int verb = 0; verb < DEC_VERB_COUNT; verb++)
		if (side->verbs[verb])
			set_number(verbs, dec_verb_name(verb), side->verbs[verb]);
	set(object, "operations", verbs);
	set_number(object, "bytes", side->bytes);
	set(object, "latency_ns",
	    !side->timed ? json_null()
			 : json_pack("{sIsIsI}", "min", (json_int_t)side->least_ns, "mean",
				     (json_int_t)(side->total_ns / (double)side->timed), "max",
				     (json_int_t)side->most_ns));
	return object;
}

static void put_connections(struct writer *writer)
{
	static const char *const pairings[] = { NULL, "cm", "header", "psn", "guess" };

	for (uint32_t i = 0; i < writer->story->chosen_count; i++) {
		const struct dec_connection *connection = writer->story->chosen[i];
		json_t *object = json_object();

		set_number(object, "number", connection->number);
		set_text(object, "transport", dec_transport_name(connection->transport));
		set_text(object, "paired_by", pairings[connection->pairing]);
		set_text(object, "cm_state", dec_handshake_name(connection->cm_state));
		set_if(object, "mtu_bytes", connection->mtu_bytes, connection->mtu_bytes);
		set_number(object, "start_ns", connection->start_ns);
		set_number(object, "end_ns", connection->end_ns);
		set_number(object, "problems", connection->problems);
		set(object, "ends",
		    json_pack("[oo]", side_json(&connection->sides[0]),
			      side_json(&connection->sides[1])));
		put_element(writer, object);
	}
}

/* The members that every event begins with. */
static json_t *event_json(const struct dec_seen *seen)
{
	json_t *object = json_object();

	set_number(object, "packet", seen->index + 1LL);
	set_number(object, "frame", seen->record.frame);
	set_number(object, "time_ns", seen->record.time_ns);
	set_if(object, "connection", seen->connection,
	       seen->connection ? seen->connection->number : 0);
	set_if(object, "from", seen->connection, seen->side);
	return object;
}

static void put_problems(struct writer *writer)
{
	struct dec_story *story = writer->story;
	struct dec_seen seen;

	for (uint32_t i = 0; i < story->problems.count; i++) {
		struct dec_problem problem = dec_problem_get(story, i);
		struct dec_words words = { 0 };

		dec_story_packet(story, problem.packet, &seen);
		dec_describe_problem(&words, story, &problem);

		json_t *object = event_json(&seen);

		set_text(object, "kind", dec_problem_name(problem.kind));
		set_text(object, "severity", dec_problem_is_error(&problem) ? "error" : "warning");
		set_number(object, "psn", problem.psn);
		set_number(object, "times", problem.times);
		set_number(object, "resent_packets", problem.resent);
		set_if(object, "wait_ns", problem.wait_ns > 0, problem.wait_ns);
		set_text(object, "title", dec_problem_title(problem.kind));
		set_text(object, "text", words.text);
		set_text(object, "cause", dec_likely_cause(story, &problem));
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

static void put_talks(struct writer *writer)
{
	struct sn_cm_message message;

	if (!writer->story->census.talks)
		return;
	dec_story_for_each(seen, writer->story) {
		if (seen.record.talk == DEC_NONE)
			continue;

		uint32_t captured_bytes = dec_story_talk(writer->story, &seen, &message);
		json_t *object = event_json(&seen);
		struct dec_words words = { 0 };

		set_text(object, "message", sn_cm_kind_name(message.kind));
		set_hex(object, "transaction_id", message.transaction);
		set_cm_fields(object, &message, captured_bytes);
		dec_describe_talk(&words, writer->story, &seen);
		set_text(object, "text", words.text);
		put_element(writer, object);
	}
}

/* The fields of the headers in @flags, if the packet has them. */
static void set_headers(json_t *object, const struct dec_seen *seen, unsigned int flags)
{
	const struct sn_packet *packet = &seen->packet;

	flags &= seen->has_headers ? seen->flags : 0;
	if (flags & SN_HAS_DETH) {
		set_number(object, "qkey", packet->qkey);
		set_number(object, "src_qpn", packet->src_qpn);
	}
	if (flags & SN_HAS_CHUNK) {
		set_hex(object, "chunk_seq", packet->chunk.seq);
		set_number(object, "fragment", packet->chunk.fragment);
		set_number(object, "fragments", packet->chunk.fragments);
		set_number(object, "message_bytes", packet->chunk.message_bytes);
	}
	if (flags & (SN_HAS_RETH | SN_HAS_ATOMIC_ETH)) {
		set_hex(object, "va", packet->va);
		set_number(object, "rkey", packet->rkey);
	}
	if (flags & SN_HAS_ATOMIC_ETH) {
		set_hex(object, "swap_add", packet->swap_add);
		set_hex(object, "compare", packet->compare);
	}
	if (flags & SN_HAS_AETH) {
		set_number(object, "syndrome", packet->syndrome);
		set_number(object, "msn", packet->msn);
	}
	if (flags & SN_HAS_ATOMIC_ACK_ETH)
		set_hex(object, "original", packet->original);
	if (flags & SN_HAS_IMM)
		set_number(object, "imm", packet->imm);
	if (flags & SN_HAS_IETH)
		set_number(object, "invalidate_rkey", packet->rkey);
}

static json_t *operation_json(struct dec_story *story, const struct dec_seen *seen)
{
	static const char *const outcomes[] = { NULL, "sent", "completed", "refused",
						"unanswered" };
	json_t *object = event_json(seen);
	struct dec_words words = { 0 };
	struct dec_tale tale;

	dec_tale_load(&tale, story, seen);
	set_text(object, "verb", dec_verb_name(tale.deed.verb));
	set_number(object, "psn", tale.head.packet.psn);
	set_number(object, "packets", tale.deed.packets);
	set_number(object, "resent_packets", tale.deed.resent);
	set_number(object, "bytes", tale.deed.bytes);
	set(object, "partial", json_boolean(tale.deed.partial || tale.deed.unsized));
	set_text(object, "outcome", outcomes[tale.deed.outcome]);
	set_if(object, "answer_packet", tale.answered, tale.deed.answer + 1LL);
	set_if(object, "latency_ns", tale.answered, tale.latency_ns);
	set_headers(object, &tale.head, SN_HAS_DETH | SN_HAS_RETH | SN_HAS_ATOMIC_ETH);
	set_headers(object, &tale.tail, SN_HAS_IMM | SN_HAS_IETH);
	if (tale.answered && tale.deed.verb > DEC_VERB_READ && !tale.deed.partial)
		set_headers(object, &tale.answer, SN_HAS_ATOMIC_ACK_ETH);
	dec_describe_operation(&words, &tale);
	set_text(object, "text", words.text);
	return object;
}

static void put_operations(struct writer *writer)
{
	dec_story_for_each(seen, writer->story) {
		if (seen.record.deed.outcome)
			put_element(writer, operation_json(writer->story, &seen));
	}
}

static void set_envelope(json_t *object, const struct dec_seen *seen)
{
	const struct dec_digest *record = &seen->record;

	if (record->vlan != SN_NO_VLAN)
		set_number(object, "vlan", record->vlan);
	set_text(object, "src", sn_addr_text(&seen->flow->key.src).text);
	set_text(object, "dst", sn_addr_text(&seen->flow->key.dst).text);
	set_number(object, "dscp", record->tos >> 2);
	set_number(object, "ecn", record->tos & 3);
	set_number(object, "ttl", record->ttl);
	set_number(object, "src_port", record->src_port);
}

static void set_bth(json_t *object, const struct dec_seen *seen)
{
	const struct sn_packet *packet = &seen->packet;

	set_number(object, "opcode", packet->opcode);
	set_text(object, "name", dec_opcode_name(seen).text);
	set(object, "solicited", json_boolean(packet->solicited));
	set(object, "migrated", json_boolean(packet->migrated));
	set_number(object, "pad_bytes", seen->record.headers[1] >> 4 & 3);
	set_number(object, "pkey", packet->pkey);
	set(object, "fecn", json_boolean(packet->fecn));
	set(object, "becn", json_boolean(packet->becn));
	set_number(object, "dest_qpn", packet->dest_qpn);
	set(object, "ack_request", json_boolean(packet->ack_request));
	set_number(object, "psn", packet->psn);
}

static json_t *packet_json(const struct dec_seen *seen)
{
	json_t *object = event_json(seen);
	struct dec_words words = { 0 };

	set_envelope(object, seen);
	if (seen->record.len_bytes >= SN_BTH_BYTES + SN_ICRC_BYTES)
		set_bth(object, seen);
	set_headers(object, seen, ~0U);
	if (seen->flags & SN_HAS_RETH && seen->has_headers)
		set_number(object, "dma_bytes", seen->packet.dma_bytes);
	if (!seen->flaw && !seen->record.unsized)
		set_number(object, "payload_bytes", seen->packet.payload_bytes);
	if (seen->record.verdict != SN_ICRC_UNSEEN) {
		set_number(object, "icrc", seen->record.icrc);
		set(object, "icrc_ok", json_boolean(seen->record.verdict == SN_ICRC_RIGHT));
	}
	set(object, "resent", json_boolean(seen->record.resent));
	dec_describe_packet(&words, seen);
	set_text(object, "text", words.text);
	return object;
}

static void put_packets(struct writer *writer)
{
	dec_story_for_each(seen, writer->story)
		put_element(writer, packet_json(&seen));
}

static void put_array(struct writer *writer, const char *key, void (*put)(struct writer *))
{
	fprintf(writer->out, ",\n\"%s\":[", key);
	writer->is_first = true;
	put(writer);
	fputs(writer->is_first ? "]" : "\n]", writer->out);
}

void dec_tell_json(FILE *out, struct dec_story *story, bool packets)
{
	struct writer writer = { out, story, true };

	fprintf(out, "{\"version\":%d,\n\"capture\":", VERSION);
	dump(out, capture_json(story));
	put_array(&writer, "connections", put_connections);
	put_array(&writer, "problems", put_problems);
	put_array(&writer, "cm", put_talks);
	put_array(&writer, "operations", put_operations);
	if (packets)
		put_array(&writer, "packets", put_packets);
	fputs("}\n", out);
}
