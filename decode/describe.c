#include "decode/describe.h"

#include <inttypes.h>
#include <jansson.h>
#include <netinet/ip.h>
#include <stdarg.h>
#include <string.h>

#include "decode/native.h"

struct dec_str dec_number(uint64_t value)
{
	struct dec_str str;
	char digits[24], *out = str.text;

	for (int left = sprintf(digits, "%" PRIu64, value), i = 0; left--; i++) {
		*out++ = digits[i];
		if (left && left % 3 == 0)
			*out++ = ',';
	}
	*out = '\0';
	return str;
}

struct dec_str dec_count(uint64_t value, const char *noun)
{
	struct dec_str str;

	snprintf(str.text, sizeof(str.text), "%.26s %s%s", dec_number(value).text, noun,
		 value == 1 ? "" : "s");
	return str;
}

struct dec_str dec_times(uint64_t value)
{
	if (value == 1)
		return (struct dec_str){ "once" };
	return value == 2 ? (struct dec_str){ "twice" } : dec_count(value, "time");
}

struct dec_str dec_duration(int64_t ns)
{
	static const char *const units[] = { "ns", "µs", "ms", "s" };
	double value = ns > 0 ? (double)ns : 0;
	struct dec_str str;
	size_t unit = 0;

	for (; value >= 999.5 && unit + 1 < SN_ARRAY_SIZE(units); unit++)
		value /= 1000;
	snprintf(str.text, sizeof(str.text), value < 999.5 ? "%.3g %s" : "%.0f %s", value,
		 units[value ? unit : 1]);
	return str;
}

void dec_append(struct dec_strbuf *buf, const char *format, ...)
{
	size_t room_bytes = sizeof(buf->text) - buf->len_bytes;
	va_list args;

	va_start(args, format);
	buf->len_bytes += sn_min(vsnprintf(buf->text + buf->len_bytes, room_bytes, format, args),
				 room_bytes - 1);
	va_end(args);
	if (buf->len_bytes < sizeof(buf->text) - 1)
		return;
	/* A full buffer must not end within a UTF-8 character, because JSON cannot hold that. */
	for (size_t at = buf->len_bytes; at && buf->text[at - 1] & 0x80; at--)
		buf->text[at - 1] = '.';
}

void dec_describe_path(struct dec_strbuf *buf, const char *path)
{
	size_t len_bytes = strlen(path), kept_bytes = sn_min(len_bytes, sizeof(buf->text) / 5);
	const char *name = strcmp(path, "-") ? path + len_bytes - kept_bytes : "standard input";
	json_t *if_utf8 = json_string(name);

	for (const uint8_t *at = (const uint8_t *)name; *at; at++) {
		bool c1 = at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0;

		if (c1)
			dec_append(buf, "\\x%02x", *at++);
		if (c1 || *at < ' ' || *at == 0x7f || (*at > 0x7f && !if_utf8))
			dec_append(buf, "\\x%02x", *at);
		else
			dec_append(buf, "%c", *at);
	}
	json_decref(if_utf8);
}

void dec_describe_name(struct dec_strbuf *buf, const struct dec_analysis *analysis)
{
	uint32_t others = analysis->options->more_path_count;

	dec_describe_path(buf, analysis->options->path);
	if (!others)
		return;
	dec_append(buf, " and ");
	if (others == 1)
		dec_describe_path(buf, analysis->options->more_paths[0]);
	else
		dec_append(buf, "%u other files", others);
}

const char *dec_verb_name(enum dec_verb verb)
{
	static const char *const names[] = { "SEND",	     "SEND_WITH_IMM",  "SEND_WITH_INV",
					     "WRITE",	     "WRITE_WITH_IMM", "READ",
					     "COMPARE_SWAP", "FETCH_ADD",      "ATOMIC_WRITE",
					     "FLUSH" };

	return names[verb];
}

const char *dec_transport_name(enum dec_transport transport)
{
	return (const char *const[]){ NULL, "RC", "UC", "UD", "SRD" }[transport];
}

const char *dec_handshake_name(enum dec_handshake state)
{
	return (const char *const[]){ NULL,	  "requested", "accepted",    "established",
				      "resolved", "rejected",  "disconnected" }[state];
}

struct dec_str dec_opcode_name(const struct dec_packet *packet)
{
	uint8_t opcode = packet->record.headers[0];
	struct dec_str str;

	if (sn_opcodes[opcode].name && !packet->is_unsupported)
		snprintf(str.text, sizeof(str.text), "%s", sn_opcodes[opcode].name);
	else
		snprintf(str.text, sizeof(str.text), "OPCODE_0x%02x", opcode);
	return str;
}

enum dec_verb dec_verb_of(const struct dec_packet *packet)
{
	if (packet->flags & SN_IS_READ)
		return DEC_VERB_READ;
	if (packet->flags & SN_IS_ATOMIC)
		return packet->parsed.opcode == SN_OP_FETCH_ADD ? DEC_VERB_FETCH_ADD
								: DEC_VERB_COMPARE_SWAP;
	if (packet->flags & SN_IS_ATOMIC_WRITE)
		return DEC_VERB_ATOMIC_WRITE;
	if (packet->flags & SN_IS_FLUSH)
		return DEC_VERB_FLUSH;
	if (packet->flags & SN_IS_WRITE)
		return packet->flags & SN_HAS_IMM ? DEC_VERB_WRITE_IMM : DEC_VERB_WRITE;
	if (packet->flags & SN_HAS_IETH)
		return DEC_VERB_SEND_INV;
	return packet->flags & SN_HAS_IMM ? DEC_VERB_SEND_IMM : DEC_VERB_SEND;
}

void dec_operation_view_load(struct dec_operation_view *view, struct dec_analysis *analysis,
			     const struct dec_packet *packet)
{
	view->op = packet->record.op;
	view->answered = view->op.answer != DEC_NONE;
	view->latency_ns = -1;
	dec_packet_load(analysis, view->op.head, &view->head);
	dec_packet_load(analysis, view->op.tail, &view->tail);
	if (!view->answered)
		return;
	dec_packet_load(analysis, view->op.answer, &view->answer);
	if (!packet->connection->has_skewed_clocks)
		view->latency_ns = dec_latency_ns(analysis, &view->op, packet->index);
}

static void describe_target(struct dec_strbuf *buf, const struct dec_packet *packet)
{
	if (packet->has_headers && packet->flags & (SN_HAS_RETH | SN_HAS_ATOMIC_ETH))
		dec_append(buf, " at 0x%" PRIx64 ", R_Key 0x%x", packet->parsed.va,
			   packet->parsed.rkey);
}

static void describe_flush(struct dec_strbuf *buf, const struct sn_packet *parsed)
{
	if (!sn_flush_is_valid(parsed->flush_type, parsed->flush_level)) {
		dec_append(buf, ", placement type 0x%x, selectivity level %u", parsed->flush_type,
			   parsed->flush_level);
		return;
	}
	dec_append(buf, ", makes %s %s",
		   parsed->flush_level == SN_FLUSH_MR ? "the whole MR"
						      : dec_count(parsed->dma_bytes, "byte").text,
		   (const char *const[]){ NULL, "visible", "persistent",
					  "visible and persistent" }[parsed->flush_type]);
}

static void describe_operands(struct dec_strbuf *buf, const struct dec_packet *packet)
{
	const struct sn_packet *parsed = &packet->parsed;

	if (!packet->has_headers)
		return;
	if (parsed->opcode == SN_OP_FETCH_ADD)
		dec_append(buf, ", add %" PRId64, (int64_t)parsed->swap_add);
	if (parsed->opcode == SN_OP_COMPARE_SWAP)
		dec_append(buf, ", compare 0x%" PRIx64 ", swap 0x%" PRIx64, parsed->compare,
			   parsed->swap_add);
	if (packet->flags & SN_HAS_FETH)
		describe_flush(buf, parsed);
	if (packet->flags & SN_HAS_IMM)
		dec_append(buf, ", immediate 0x%x", parsed->imm);
	if (packet->flags & SN_HAS_IETH)
		dec_append(buf, ", invalidates R_Key 0x%x", parsed->rkey);
	if (packet->flags & SN_HAS_DETH && !(packet->flags & SN_IS_RESPONSE))
		dec_append(buf, ", Q_Key 0x%x", parsed->qkey);
}

static void describe_outcome(struct dec_strbuf *buf, const struct dec_operation_view *view)
{
	const struct dec_packet *answer = &view->answer;
	bool is_rd_atomic = view->op.verb >= DEC_VERB_READ;

	if (view->op.outcome == DEC_UNANSWERED)
		dec_append(buf, ", not %s in the capture",
			   is_rd_atomic ? "answered" : "acknowledged");
	if (!view->answered)
		return;
	dec_append(buf, ", %s",
		   view->op.outcome == DEC_REFUSED ? "refused"
		   : is_rd_atomic		   ? "answered"
						   : "acknowledged");
	if (view->latency_ns >= 0)
		dec_append(buf, " after %s", dec_duration(view->latency_ns).text);
	if (view->op.verb <= DEC_VERB_READ || !(answer->flags & SN_HAS_ATOMIC_ACK_ETH) ||
	    !answer->has_headers)
		return;
	dec_append(buf, ": it held 0x%" PRIx64, answer->parsed.original);
	if (view->op.verb == DEC_VERB_COMPARE_SWAP && view->head.has_headers)
		dec_append(buf, ", so %s",
			   answer->parsed.original == view->head.parsed.compare ? "swapped"
										: "not swapped");
}

void dec_describe_operation(struct dec_strbuf *buf, const struct dec_operation_view *view)
{
	const struct dec_operation *op = &view->op;

	dec_append(buf, "%s", dec_verb_name(op->verb));
	if (op->verb <= DEC_VERB_READ)
		dec_append(buf, ", %s, %s%s",
			   dec_count(op->packets, op->verb == DEC_VERB_READ ? "response" : "packet")
				   .text,
			   op->size_unknown ? "at least " : "", dec_count(op->bytes, "byte").text);
	describe_target(buf, &view->head);
	describe_operands(buf, &view->tail);
	if (op->partial)
		dec_append(buf, ", captured in part");
	if (op->resent)
		dec_append(buf, ", %s resent", dec_count(op->resent, "packet").text);
	describe_outcome(buf, view);
}

void dec_describe_request(struct dec_strbuf *buf, const struct dec_packet *packet)
{
	dec_append(buf, "%s", dec_verb_name(dec_verb_of(packet)));
	if (packet->flags & SN_HAS_CHUNK)
		dec_append(buf, " of %s",
			   dec_count(packet->parsed.chunk.message_bytes, "byte").text);
	else if (packet->flags & SN_HAS_RETH && packet->has_headers)
		dec_append(buf, " of %s", dec_count(packet->parsed.dma_bytes, "byte").text);
	else if (packet->flags & SN_IS_SEND && packet->flags & SN_IS_FIRST &&
		 packet->flags & SN_IS_LAST)
		dec_append(buf, " of %s", dec_count(packet->parsed.payload_bytes, "byte").text);
	describe_target(buf, packet);
}

static void describe_answer(struct dec_strbuf *buf, const struct dec_packet *packet)
{
	const struct sn_packet *parsed = &packet->parsed;

	if (!(packet->flags & SN_HAS_AETH) || !packet->has_headers)
		return;
	if (packet->flags & SN_HAS_CHUNK) {
		if (parsed->syndrome)
			dec_append(buf, ", refused with code %u", parsed->syndrome);
		return;
	}
	if (parsed->syndrome >= SN_AETH_RNR)
		dec_append(buf, ", %s", sn_syndrome_name(parsed->syndrome));
	if ((parsed->syndrome & SN_AETH_KIND_MASK) == SN_AETH_RNR)
		dec_append(
			buf, ", wait %s",
			dec_duration(sn_rnr_timer_ns(parsed->syndrome & SN_AETH_VALUE_MASK)).text);
	if (packet->flags & SN_HAS_ATOMIC_ACK_ETH)
		dec_append(buf, ", it held 0x%" PRIx64, parsed->original);
	dec_append(buf, ", MSN %u", parsed->msn);
}

void dec_describe_packet(struct dec_strbuf *buf, const struct dec_packet *packet)
{
	const struct sn_packet *parsed = &packet->parsed;
	bool has_payload = packet->flags & SN_HAS_PAYLOAD && parsed->opcode != SN_OP_CNP;

	dec_append(buf, "PSN 0x%x", parsed->psn);
	if (packet->flags & SN_HAS_CHUNK && has_payload && packet->has_headers)
		dec_append(buf, ", fragment %u of %u", parsed->chunk.fragment + 1U,
			   parsed->chunk.fragments);
	if (packet->record.size_unknown)
		dec_append(buf, ", the first of a cut batch");
	else if (has_payload)
		dec_append(buf, ", %s", dec_count(parsed->payload_bytes, "byte").text);
	if (packet->flags & SN_HAS_RETH && !(packet->flags & SN_IS_FLUSH) && packet->has_headers)
		dec_append(buf, has_payload ? " of %s" : ", for %s",
			   has_payload ? dec_number(parsed->dma_bytes).text
				       : dec_count(parsed->dma_bytes, "byte").text);
	describe_target(buf, packet);
	if (packet->record.cm_index == DEC_NONE)
		describe_operands(buf, packet);
	describe_answer(buf, packet);
	dec_describe_mad(buf, packet);
	dec_append(buf, "%s%s%s%s%s", parsed->ack_request ? ", AckReq" : "",
		   parsed->solicited ? ", solicited" : "",
		   IPTOS_ECN(packet->record.tos) == IPTOS_ECN_CE ? ", ECN mark" : "",
		   packet->record.resent ? ", resent" : "",
		   packet->record.icrc_verdict == SN_ICRC_WRONG ? ", wrong ICRC" : "");
}

void dec_describe_side(struct dec_strbuf *buf, const struct dec_side *side, uint32_t port)
{
	dec_append(buf, "%s", dec_addr_text(&side->addr).text);
	if (port != DEC_NONE)
		dec_append(buf, " port %u", port);
	if (side->qpn != DEC_NONE)
		dec_append(buf, " QP 0x%x", side->qpn);
}
