/* Numbers, packets, operations and CM messages, in words. */
#ifndef CLI_DECODE_WORDS_H
#define CLI_DECODE_WORDS_H

#include "cli/decode/story.h"

/* For printf: sn_number(n).text */
struct sn_word {
	char text[64];
};

struct sn_word sn_number(uint64_t value);		   /* 2,501 */
struct sn_word sn_count(uint64_t value, const char *noun); /* 1 packet, 3 packets */
struct sn_word sn_times(uint64_t value);		   /* once, twice, 3 times */
struct sn_word sn_duration(int64_t ns);			   /* 41 µs, 1.08 s */

/* A sentence in the making. Zeroed, it is empty; what does not fit is left out. */
struct sn_words {
	size_t len_bytes;
	char text[1200];
};

void sn_append(struct sn_words *words, const char *format, ...) SN_PRINTF(2);

/* The capture's name as valid UTF-8, with nothing in it that a terminal would obey. */
void sn_describe_name(struct sn_words *words, const struct sn_story *story);

const char *sn_verb_name(enum sn_verb verb);
const char *sn_transport_name(enum sn_transport transport);
const char *sn_handshake_name(enum sn_handshake state);
struct sn_word sn_opcode_name(const struct sn_seen *seen);
enum sn_verb sn_verb_of(const struct sn_seen *seen);

/* An operation, with the packets that tell about it. */
struct sn_tale {
	struct sn_deed deed;
	struct sn_seen head, tail, answer;
	bool answered;
	int64_t latency_ns;
};

/* @seen is the packet that keeps the operation. */
void sn_tale_load(struct sn_tale *tale, struct sn_story *story, const struct sn_seen *seen);

void sn_describe_operation(struct sn_words *words, const struct sn_tale *tale);

/* What a request asks for, as far as this packet tells. */
void sn_describe_request(struct sn_words *words, const struct sn_seen *seen);

/* What follows the opcode and the PSN in a packet's line. */
void sn_describe_packet(struct sn_words *words, const struct sn_seen *seen);

/* cm_words.c */
void sn_describe_talk(struct sn_words *words, struct sn_story *story, const struct sn_seen *seen);
const char *sn_rejection_name(enum sn_cm_kind kind, uint32_t reason);

/* The length of the private data without its padding of zeros. */
uint32_t sn_private_bytes(const struct sn_cm_message *message);

/* notes.c: remark @nth on the capture as a whole. Returns false past the last; it may be empty. */
bool sn_describe_note(struct sn_words *words, const struct sn_story *story, int nth);

#endif
