/* Numbers, packets, operations and CM messages, in words. */
#ifndef DECODE_DESCRIBE_H
#define DECODE_DESCRIBE_H

#include "decode/analysis.h"

/* For printf: dec_number(n).text */
struct dec_str {
	char text[64];
};

struct dec_str dec_number(uint64_t value);		    /* 2,501 */
struct dec_str dec_count(uint64_t value, const char *noun); /* 1 packet, 3 packets */
struct dec_str dec_times(uint64_t value);		    /* once, twice, 3 times */
struct dec_str dec_duration(int64_t ns);		    /* 41 µs, 1.08 s */

/* A sentence in the making. Zeroed, it is empty; what does not fit is left out. */
struct dec_strbuf {
	size_t len_bytes;
	char text[1200];
};

void dec_append(struct dec_strbuf *buf, const char *format, ...) SN_PRINTF(2);

/* The capture's name as valid UTF-8, with nothing in it that a terminal would obey. */
void dec_describe_name(struct dec_strbuf *buf, const struct dec_analysis *analysis);

const char *dec_verb_name(enum dec_verb verb);
const char *dec_transport_name(enum dec_transport transport);
const char *dec_handshake_name(enum dec_handshake state);
struct dec_str dec_opcode_name(const struct dec_packet *packet);
enum dec_verb dec_verb_of(const struct dec_packet *packet);

/* An operation, with the packets that tell about it. */
struct dec_operation_view {
	struct dec_operation op;
	struct dec_packet head, tail, answer;
	bool answered;
	int64_t latency_ns;
};

/* @seen is the packet that keeps the operation. */
void dec_operation_view_load(struct dec_operation_view *view, struct dec_analysis *analysis,
			     const struct dec_packet *packet);

void dec_describe_operation(struct dec_strbuf *buf, const struct dec_operation_view *view);

/* What a request asks for, as far as this packet tells. */
void dec_describe_request(struct dec_strbuf *buf, const struct dec_packet *packet);

/* What follows the opcode and the PSN in a packet's line. */
void dec_describe_packet(struct dec_strbuf *buf, const struct dec_packet *packet);

/* cm_words.c */
void dec_describe_cm(struct dec_strbuf *buf, struct dec_analysis *analysis,
		     const struct dec_packet *packet);
const char *dec_rejection_name(enum sn_cm_kind kind, uint32_t reason);

/* The length of the private data without its padding of zeros. */
uint32_t dec_private_bytes(const struct sn_cm_message *message);

/* notes.c: remark @nth on the capture as a whole. Returns false past the last; it may be empty. */
bool dec_describe_note(struct dec_strbuf *buf, const struct dec_analysis *analysis, int nth);

#endif
