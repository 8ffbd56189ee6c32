#include "decode/words.h"

#include <inttypes.h>
#include <jansson.h>
#include <netinet/ip.h>
#include <stdarg.h>
#include <string.h>

struct dec_word dec_number(uint64_t value)
{
	struct dec_word word;
	char digits[24], *out = word.text;

	for (int left = sprintf(digits, "%" PRIu64, value), i = 0; left--; i++) {
		*out++ = digits[i];
		if (left && left % 3 == 0)
			*out++ = ',';
	}
	*out = '\0';
	return word;
}

struct dec_word dec_count(uint64_t value, const char *noun)
{
	struct dec_word word;

	snprintf(word.text, sizeof(word.text), "%.26s %s%s", dec_number(value).text, noun,
		 value == 1 ? "" : "s");
	return word;
}

struct dec_word dec_times(uint64_t value)
{
	if (value == 1)
		return (struct dec_word){ "once" };
	return value == 2 ? (struct dec_word){ "twice" } : dec_count(value, "time");
}

struct dec_word dec_duration(int64_t ns)
{
	static const char *const units[] = { "ns", "µs", "ms", "s" };
	double value = ns > 0 ? (double)ns : 0;
	struct dec_word word;
	size_t unit = 0;

	for (; value >= 999.5 && unit + 1 < SN_ARRAY_SIZE(units); unit++)
		value /= 1000;
	snprintf(word.text, sizeof(word.text), value < 999.5 ? "%.3g %s" : "%.0f %s", value,
		 units[value ? unit : 1]);
	return word;
}

void dec_append(struct dec_words *words, const char *format, ...)
{
	size_t room_bytes = sizeof(words->text) - words->len_bytes;
	va_list args;

	va_start(args, format);
	words->len_bytes +=
		sn_min(vsnprintf(words->text + words->len_bytes, room_bytes, format, args),
		       room_bytes - 1);
	va_end(args);
}

void dec_describe_name(struct dec_words *words, const struct dec_story *story)
{
	const char *path = story->options->path;
	size_t len_bytes = strlen(path), kept_bytes = sn_min(len_bytes, sizeof(words->text) / 5);
	const char *name = strcmp(path, "-") ? path + len_bytes - kept_bytes : "standard input";
	json_t *if_utf8 = json_string(name);

	for (const uint8_t *at = (const uint8_t *)name; *at; at++) {
		bool c1 = at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0;

		if (c1)
			dec_append(words, "\\x%02x", *at++);
		if (c1 || *at < ' ' || *at == 0x7f || (*at > 0x7f && !if_utf8))
			dec_append(words, "\\x%02x", *at);
		else
			dec_append(words, "%c", *at);
	}
	json_decref(if_utf8);
}

const char *dec_verb_name(enum dec_verb verb)
{
	static const char *const names[] = { "SEND",	     "SEND_WITH_IMM",  "SEND_WITH_INV",
					     "WRITE",	     "WRITE_WITH_IMM", "READ",
					     "COMPARE_SWAP", "FETCH_ADD" };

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

struct dec_word dec_opcode_name(const struct dec_seen *seen)
{
	uint8_t opcode = seen->record.headers[0];
	struct dec_word word;

	if (sn_opcodes[opcode].name && !seen->is_foreign)
		snprintf(word.text, sizeof(word.text), "%s", sn_opcodes[opcode].name);
	else
		snprintf(word.text, sizeof(word.text), "OPCODE_0x%02x", opcode);
	return word;
}

enum dec_verb dec_verb_of(const struct dec_seen *seen)
{
	if (seen->flags & SN_IS_READ)
		return DEC_VERB_READ;
	if (seen->flags & SN_IS_ATOMIC)
		return seen->packet.opcode == SN_OP_FETCH_ADD ? DEC_VERB_FETCH_ADD
							      : DEC_VERB_COMPARE_SWAP;
	if (seen->flags & SN_IS_WRITE)
		return seen->flags & SN_HAS_IMM ? DEC_VERB_WRITE_IMM : DEC_VERB_WRITE;
	if (seen->flags & SN_HAS_IETH)
		return DEC_VERB_SEND_INV;
	return seen->flags & SN_HAS_IMM ? DEC_VERB_SEND_IMM : DEC_VERB_SEND;
}

void dec_tale_load(struct dec_tale *tale, struct dec_story *story, const struct dec_seen *seen)
{
	tale->deed = seen->record.deed;
	tale->answered = tale->deed.answer != DEC_NONE;
	tale->latency_ns = 0;
	dec_story_packet(story, tale->deed.head, &tale->head);
	dec_story_packet(story, tale->deed.tail, &tale->tail);
	if (!tale->answered)
		return;
	dec_story_packet(story, tale->deed.answer, &tale->answer);
	if (tale->answer.record.time_ns > seen->record.time_ns)
		tale->latency_ns = tale->answer.record.time_ns - seen->record.time_ns;
}

static void describe_target(struct dec_words *words, const struct dec_seen *seen)
{
	if (seen->has_headers && seen->flags & (SN_HAS_RETH | SN_HAS_ATOMIC_ETH))
		dec_append(words, " at 0x%" PRIx64 ", R_Key 0x%x", seen->packet.va,
			   seen->packet.rkey);
}

static void describe_operands(struct dec_words *words, const struct dec_seen *seen)
{
	const struct sn_packet *packet = &seen->packet;

	if (!seen->has_headers)
		return;
	if (packet->opcode == SN_OP_FETCH_ADD)
		dec_append(words, ", add %" PRId64, (int64_t)packet->swap_add);
	if (packet->opcode == SN_OP_COMPARE_SWAP)
		dec_append(words, ", compare 0x%" PRIx64 ", swap 0x%" PRIx64, packet->compare,
			   packet->swap_add);
	if (seen->flags & SN_HAS_IMM)
		dec_append(words, ", immediate 0x%x", packet->imm);
	if (seen->flags & SN_HAS_IETH)
		dec_append(words, ", invalidates R_Key 0x%x", packet->rkey);
	if (seen->flags & SN_HAS_DETH && !(seen->flags & SN_IS_RESPONSE))
		dec_append(words, ", Q_Key 0x%x", packet->qkey);
}

static void describe_outcome(struct dec_words *words, const struct dec_tale *tale)
{
	const struct dec_seen *answer = &tale->answer;
	bool fetches = tale->deed.verb >= DEC_VERB_READ;

	if (tale->deed.outcome == DEC_UNANSWERED)
		dec_append(words, ", not %s in the capture", fetches ? "answered" : "acknowledged");
	if (!tale->answered)
		return;
	dec_append(words, ", %s after %s",
		   tale->deed.outcome == DEC_REFUSED ? "refused"
		   : fetches			     ? "answered"
						     : "acknowledged",
		   dec_duration(tale->latency_ns).text);
	if (tale->deed.verb <= DEC_VERB_READ || !(answer->flags & SN_HAS_ATOMIC_ACK_ETH) ||
	    !answer->has_headers)
		return;
	dec_append(words, ": it held 0x%" PRIx64, answer->packet.original);
	if (tale->deed.verb == DEC_VERB_COMPARE_SWAP && tale->head.has_headers)
		dec_append(words, ", so %s",
			   answer->packet.original == tale->head.packet.compare ? "swapped"
										: "not swapped");
}

void dec_describe_operation(struct dec_words *words, const struct dec_tale *tale)
{
	const struct dec_deed *deed = &tale->deed;

	dec_append(words, "%s", dec_verb_name(deed->verb));
	if (deed->verb <= DEC_VERB_READ)
		dec_append(words, ", %s, %s%s",
			   dec_count(deed->packets,
				     deed->verb == DEC_VERB_READ ? "response" : "packet")
				   .text,
			   deed->unsized ? "at least " : "", dec_count(deed->bytes, "byte").text);
	describe_target(words, &tale->head);
	describe_operands(words, &tale->tail);
	if (deed->partial)
		dec_append(words, ", captured in part");
	if (deed->resent)
		dec_append(words, ", %s resent", dec_count(deed->resent, "packet").text);
	describe_outcome(words, tale);
}

void dec_describe_request(struct dec_words *words, const struct dec_seen *seen)
{
	dec_append(words, "%s", dec_verb_name(dec_verb_of(seen)));
	if (seen->flags & SN_HAS_CHUNK)
		dec_append(words, " of %s",
			   dec_count(seen->packet.chunk.message_bytes, "byte").text);
	else if (seen->flags & SN_HAS_RETH && seen->has_headers)
		dec_append(words, " of %s", dec_count(seen->packet.dma_bytes, "byte").text);
	else if (seen->flags & SN_IS_SEND && seen->flags & SN_IS_FIRST && seen->flags & SN_IS_LAST)
		dec_append(words, " of %s", dec_count(seen->packet.payload_bytes, "byte").text);
	describe_target(words, seen);
}

static void describe_answer(struct dec_words *words, const struct dec_seen *seen)
{
	const struct sn_packet *packet = &seen->packet;

	if (!(seen->flags & SN_HAS_AETH) || !seen->has_headers)
		return;
	if (seen->flags & SN_HAS_CHUNK) {
		if (packet->syndrome)
			dec_append(words, ", refused with code %u", packet->syndrome);
		return;
	}
	if (packet->syndrome >= SN_AETH_RNR)
		dec_append(words, ", %s", sn_syndrome_name(packet->syndrome));
	if ((packet->syndrome & SN_AETH_KIND_MASK) == SN_AETH_RNR)
		dec_append(
			words, ", wait %s",
			dec_duration(sn_rnr_timer_ns(packet->syndrome & SN_AETH_VALUE_MASK)).text);
	if (seen->flags & SN_HAS_ATOMIC_ACK_ETH)
		dec_append(words, ", it held 0x%" PRIx64, packet->original);
	dec_append(words, ", MSN %u", packet->msn);
}

void dec_describe_packet(struct dec_words *words, const struct dec_seen *seen)
{
	const struct sn_packet *packet = &seen->packet;
	bool has_payload = seen->flags & SN_HAS_PAYLOAD && packet->opcode != SN_OP_CNP;

	dec_append(words, "PSN 0x%x", packet->psn);
	if (seen->flags & SN_HAS_CHUNK && has_payload && seen->has_headers)
		dec_append(words, ", fragment %u of %u", packet->chunk.fragment + 1U,
			   packet->chunk.fragments);
	if (seen->record.unsized)
		dec_append(words, ", the first of a cut batch");
	else if (has_payload)
		dec_append(words, ", %s", dec_count(packet->payload_bytes, "byte").text);
	if (seen->flags & SN_HAS_RETH && seen->has_headers)
		dec_append(words, has_payload ? " of %s" : ", for %s bytes",
			   dec_number(packet->dma_bytes).text);
	describe_target(words, seen);
	if (seen->record.talk == DEC_NONE)
		describe_operands(words, seen);
	describe_answer(words, seen);
	dec_append(words, "%s%s%s%s%s", packet->ack_request ? ", AckReq" : "",
		   packet->solicited ? ", solicited" : "",
		   IPTOS_ECN(seen->record.tos) == IPTOS_ECN_CE ? ", ECN mark" : "",
		   seen->record.resent ? ", resent" : "",
		   seen->record.verdict == SN_ICRC_WRONG ? ", wrong ICRC" : "");
}
