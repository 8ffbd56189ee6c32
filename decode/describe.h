/* Turns numbers, packets, operations and CM messages into text. */
#ifndef DECODE_DESCRIBE_H
#define DECODE_DESCRIBE_H

#include "decode/analysis.h"

/* A short string that is returned by value, as in printf("%s", dec_number(n).text). */
struct dec_str {
	char text[64];
};

/* Format @value with commas, as in "2,501". */
struct dec_str dec_number(uint64_t value);

/* Format @value followed by @noun, which gets an s unless @value is 1, as in "3 packets". */
struct dec_str dec_count(uint64_t value, const char *noun);

/* Format @value as "once", "twice", "3 times" and so on. */
struct dec_str dec_times(uint64_t value);

/* Format @ns to three digits with a unit, as in "1.08 s". A negative duration is shown as 0. */
struct dec_str dec_duration(int64_t ns);

/* A buffer in which a sentence is built. A zeroed one is empty. */
struct dec_strbuf {
	size_t len_bytes;
	char text[1200];
};

/* Append formatted text to @buf. Text that does not fit is dropped. */
void dec_append(struct dec_strbuf *buf, const char *format, ...) SN_PRINTF(2);

/*
 * Append @path to @buf, or the last 240 bytes of a longer one. Control characters are
 * escaped, and so are all non-ASCII bytes of a path that is not valid UTF-8.
 */
void dec_describe_path(struct dec_strbuf *buf, const char *path);

/* Append the capture's path to @buf, and say if there are more files. */
void dec_describe_name(struct dec_strbuf *buf, const struct dec_analysis *analysis);

/* Return the name of @verb, such as "SEND_WITH_IMM". */
const char *dec_verb_name(enum dec_verb verb);

/* Return the name of @transport, such as "RC", or NULL if the transport is unknown. */
const char *dec_transport_name(enum dec_transport transport);

/* Return the name of @state, such as "established", or NULL if no CM message was captured. */
const char *dec_handshake_name(enum dec_handshake state);

/* Return the name of the opcode of @packet, or "OPCODE_0xNN" if the decoder does not know it. */
struct dec_str dec_opcode_name(const struct dec_packet *packet);

/*
 * Return the verb that the opcode of the request @packet shows. Only the last packet of a message
 * shows immediate data or an invalidation.
 */
enum dec_verb dec_verb_of(const struct dec_packet *packet);

/* An operation, together with the packets that are needed to describe it. */
struct dec_operation_view {
	struct dec_operation op;
	struct dec_packet head, tail, answer;
	bool answered;	    /* @answer is valid. */
	int64_t latency_ns; /* or -1 if it is unanswered, or if the clocks give no figure */
};

/* Fill in @view for the operation that is stored in the record of @packet, which must have one. */
void dec_operation_view_load(struct dec_operation_view *view, struct dec_analysis *analysis,
			     const struct dec_packet *packet);

/* Append the verb, size, target, operands and outcome of the operation in @view to @buf. */
void dec_describe_operation(struct dec_strbuf *buf, const struct dec_operation_view *view);

/* Append the verb, size and target of a request to @buf, as far as this one @packet shows them. */
void dec_describe_request(struct dec_strbuf *buf, const struct dec_packet *packet);

/* Append the PSN, size, header fields and flags of @packet to @buf, but not its opcode. */
void dec_describe_packet(struct dec_strbuf *buf, const struct dec_packet *packet);

/* Append the kind and the contents of the CM message in @packet, which must have one, to @buf. */
void dec_describe_cm(struct dec_strbuf *buf, struct dec_analysis *analysis,
		     const struct dec_packet *packet);

/*
 * Return the name of @reason, which is a status if @kind is SN_CM_SIDR_REP and otherwise the reason
 * of a REJ. Returns "unknown" for a value that has no name here.
 */
const char *dec_rejection_name(enum sn_cm_kind kind, uint32_t reason);

/* Return the length of the private data of @message without its trailing zeros. */
uint32_t dec_private_bytes(const struct sn_cm_message *message);

/*
 * Append note number @nth, counted from 0, on the capture as a whole to @buf. Appends nothing if
 * that note does not apply. Returns false if @nth is past the last note.
 */
bool dec_describe_note(struct dec_strbuf *buf, const struct dec_analysis *analysis, int nth);

/* Append the address of @side, then @port unless it is DEC_NONE, then the QP if it is known. */
void dec_describe_side(struct dec_strbuf *buf, const struct dec_side *side, uint32_t port);

#endif
