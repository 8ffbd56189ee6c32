/* Counts the commonest protocols of a capture, so that a refusal can say what the file holds. */
#ifndef DECODE_PROTOCOLS_H
#define DECODE_PROTOCOLS_H

#include "decode/describe.h"

enum {
	DEC_COUNTED_PROTOCOLS = 32
};

/* Start it zeroed. */
struct dec_protocols {
	struct dec_protocol_count {
		uint32_t protocol; /* as in struct sn_frame */
		uint64_t frames;
	} counts[DEC_COUNTED_PROTOCOLS];
};

/* Count one frame of @protocol. If the table is full, it takes the place of the rarest one. */
void dec_protocols_add(struct dec_protocols *protocols, uint32_t protocol);

/* Append the names of the three commonest protocols, the commonest first. */
void dec_describe_protocols(struct dec_strbuf *buf, const struct dec_protocols *protocols);

#endif
