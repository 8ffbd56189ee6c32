#include "decode/json_events.h"

#include "decode/describe.h"
#include "decode/json_members.h"
#include "decode/native.h"
#include "decode/points.h"
#include "wire/bytes.h"

json_t *dec_event_json(const struct dec_analysis *analysis, const struct dec_packet *packet)
{
	json_t *object = json_object();

	dec_set_if(object, "packet", packet->index != DEC_NONE, packet->index + 1LL);
	dec_set_number(object, "frame", packet->record.frame);
	if (analysis->options->more_path_count) {
		dec_set_text(
			object, "file",
			dec_file_name(analysis, analysis->points[packet->record.point].file).text);
		dec_set_number(object, "point", packet->record.point);
	}
	dec_set_number(object, "time_ns", packet->record.time_ns);
	dec_set_if(object, "connection", packet->connection,
		   packet->connection ? packet->connection->number : 0);
	dec_set_if(object, "from", packet->connection, packet->side);
	return object;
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
			dec_set_hex(object, field->key, value);
		else
			dec_set_number(object, field->key, value);
	}
	for (uint32_t i = 0, len_bytes = dec_private_bytes(message); i < len_bytes; i++)
		sprintf(hex + 2 * i, "%02x", message->private_data[i]);
	if (bytes == SN_MAD_BYTES)
		dec_set_text(object, "private_data", hex);
}

json_t *dec_cm_json(struct dec_analysis *analysis, const struct dec_packet *packet)
{
	struct sn_cm_message message;
	uint32_t captured_bytes = dec_cm_load(analysis, packet, &message);
	json_t *object = dec_event_json(analysis, packet);
	struct dec_strbuf buf = { 0 };

	dec_set_text(object, "message", sn_cm_kind_name(message.kind));
	dec_set_hex(object, "transaction_id", message.transaction);
	set_cm_fields(object, &message, captured_bytes);
	dec_describe_cm(&buf, analysis, packet);
	dec_set_text(object, "text", buf.text);
	return object;
}

/* Add the fields of those headers in @flags that @packet has. */
static void set_headers(json_t *object, const struct dec_packet *packet, unsigned int flags)
{
	const struct sn_packet *parsed = &packet->parsed;

	flags &= packet->has_headers ? packet->flags : 0;
	if (flags & SN_HAS_DETH) {
		dec_set_number(object, "qkey", parsed->qkey);
		dec_set_number(object, "src_qpn", parsed->src_qpn);
	}
	if (flags & SN_HAS_CHUNK) {
		dec_set_hex(object, "chunk_seq", parsed->chunk.seq);
		dec_set_number(object, "fragment", parsed->chunk.fragment);
		dec_set_number(object, "fragments", parsed->chunk.fragments);
		dec_set_number(object, "message_bytes", parsed->chunk.message_bytes);
	}
	if (flags & (SN_HAS_RETH | SN_HAS_ATOMIC_ETH)) {
		dec_set_hex(object, "va", parsed->va);
		dec_set_number(object, "rkey", parsed->rkey);
	}
	if (flags & SN_HAS_ATOMIC_ETH) {
		dec_set_hex(object, "swap_add", parsed->swap_add);
		dec_set_hex(object, "compare", parsed->compare);
	}
	if (flags & SN_HAS_FETH) {
		dec_set_number(object, "flush_type", parsed->flush_type);
		dec_set_number(object, "flush_level", parsed->flush_level);
		dec_set_number(object, "flush_bytes", parsed->dma_bytes);
	}
	if (flags & SN_HAS_AETH) {
		dec_set_number(object, "syndrome", parsed->syndrome);
		dec_set_number(object, "msn", parsed->msn);
	}
	if (flags & SN_HAS_ATOMIC_ACK_ETH)
		dec_set_hex(object, "original", parsed->original);
	if (flags & SN_HAS_IMM)
		dec_set_number(object, "imm", parsed->imm);
	if (flags & SN_HAS_IETH)
		dec_set_number(object, "invalidate_rkey", parsed->rkey);
}

json_t *dec_operation_json(struct dec_analysis *analysis, const struct dec_packet *packet)
{
	static const char *const outcomes[] = { NULL, "sent", "completed", "refused",
						"unanswered" };
	json_t *object = dec_event_json(analysis, packet);
	struct dec_strbuf buf = { 0 };
	struct dec_operation_view view;

	dec_operation_view_load(&view, analysis, packet);
	dec_set_text(object, "verb", dec_verb_name(view.op.verb));
	dec_set_number(object, "psn", view.head.parsed.psn);
	dec_set_number(object, "packets", view.op.packets);
	dec_set_number(object, "resent_packets", view.op.resent);
	dec_set_number(object, "bytes", view.op.bytes);
	dec_set_member(object, "partial", json_boolean(view.op.partial || view.op.size_unknown));
	dec_set_text(object, "outcome", outcomes[view.op.outcome]);
	dec_set_if(object, "answer_packet", view.answered, view.op.answer + 1LL);
	dec_set_if(object, "latency_ns", view.latency_ns >= 0, view.latency_ns);
	set_headers(object, &view.head,
		    SN_HAS_DETH | SN_HAS_FETH | SN_HAS_RETH | SN_HAS_ATOMIC_ETH);
	set_headers(object, &view.tail, SN_HAS_IMM | SN_HAS_IETH);
	if (view.answered && view.op.verb > DEC_VERB_READ && !view.op.partial)
		set_headers(object, &view.answer, SN_HAS_ATOMIC_ACK_ETH);
	dec_describe_operation(&buf, &view);
	dec_set_text(object, "text", buf.text);
	return object;
}

static void set_lrh_and_grh(json_t *object, const struct dec_record *record)
{
	const struct dec_native *native = &record->native;

	if (native->network == DEC_INFINIBAND) {
		dec_set_number(object, "vl", native->lrh[0] >> 4);
		dec_set_number(object, "link_version", native->lrh[0] & 15);
		dec_set_number(object, "sl", native->lrh[1] >> 4);
		dec_set_number(object, "lnh", native->lrh[1] & 3);
		dec_set_number(object, "dlid", sn_get16(native->lrh + 2));
		dec_set_number(object, "packet_words", sn_get16(native->lrh + 4) & 0x7ff);
		dec_set_number(object, "slid", sn_get16(native->lrh + 6));
	}
	if (native->has_grh) {
		dec_set_number(object, "traffic_class", record->tos | native->class_low_bits);
		dec_set_number(object, "flow_label", native->flow_label);
		dec_set_number(object, "grh_payload_bytes", native->grh_payload_bytes);
		dec_set_number(object, "hop_limit", record->ttl);
	}
	if (native->vcrc_verdict != SN_ICRC_UNSEEN) {
		dec_set_number(object, "vcrc", native->vcrc);
		dec_set_member(object, "vcrc_ok",
			       json_boolean(native->vcrc_verdict == SN_ICRC_RIGHT));
	}
}

static void set_ip_udp(json_t *object, const struct dec_packet *packet)
{
	const struct dec_record *record = &packet->record;

	if (record->vlan != SN_NO_VLAN)
		dec_set_number(object, "vlan", record->vlan);
	dec_set_text(object, "src", dec_addr_text(&packet->flow->key.src).text);
	dec_set_text(object, "dst", dec_addr_text(&packet->flow->key.dst).text);
	if (record->native.network != DEC_ROCE_V2) {
		set_lrh_and_grh(object, record);
		return;
	}
	dec_set_number(object, "dscp", record->tos >> 2);
	dec_set_number(object, "ecn", record->tos & 3);
	dec_set_number(object, "ttl", record->ttl);
	dec_set_number(object, "src_port", record->src_port);
}

static void set_bth(json_t *object, const struct dec_packet *packet)
{
	const struct sn_packet *parsed = &packet->parsed;

	dec_set_number(object, "opcode", parsed->opcode);
	dec_set_text(object, "name", dec_opcode_name(packet).text);
	dec_set_member(object, "solicited", json_boolean(parsed->solicited));
	dec_set_member(object, "migrated", json_boolean(parsed->migrated));
	dec_set_number(object, "pad_bytes", packet->record.headers[1] >> 4 & 3);
	dec_set_number(object, "pkey", parsed->pkey);
	dec_set_member(object, "fecn", json_boolean(parsed->fecn));
	dec_set_member(object, "becn", json_boolean(parsed->becn));
	dec_set_number(object, "dest_qpn", parsed->dest_qpn);
	dec_set_member(object, "ack_request", json_boolean(parsed->ack_request));
	dec_set_number(object, "psn", parsed->psn);
}

json_t *dec_packet_json(const struct dec_analysis *analysis, const struct dec_packet *packet)
{
	json_t *object = dec_event_json(analysis, packet);
	struct dec_strbuf buf = { 0 };

	set_ip_udp(object, packet);
	if (packet->record.len_bytes >= SN_BTH_BYTES + SN_ICRC_BYTES)
		set_bth(object, packet);
	set_headers(object, packet, ~0U);
	if (packet->flags & SN_HAS_RETH && packet->has_headers)
		dec_set_number(object, "dma_bytes", packet->parsed.dma_bytes);
	if (!packet->parse_error && !packet->record.size_unknown)
		dec_set_number(object, "payload_bytes", packet->parsed.payload_bytes);
	if (packet->record.icrc_verdict != SN_ICRC_UNSEEN) {
		dec_set_number(object, "icrc", packet->record.icrc);
		dec_set_member(object, "icrc_ok",
			       json_boolean(packet->record.icrc_verdict == SN_ICRC_RIGHT));
	}
	if (analysis->point_count > 1) {
		dec_set_number(object, "points", packet->record.points);
		dec_set_number(object, "transit_ns", packet->record.transit_ns);
	}
	dec_set_member(object, "resent", json_boolean(packet->record.resent));
	dec_describe_packet(&buf, packet);
	dec_set_text(object, "text", buf.text);
	return object;
}
