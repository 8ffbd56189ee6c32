/* The interface of the exercise stream. The check uses its own copy of this file. */
#ifndef EXERCISES_STREAM_H
#define EXERCISES_STREAM_H

#include "common.h"

enum {
	STREAM_BLOCK_BYTES = 256,
	STREAM_QUEUE_DEPTH = 16, /* how many requests the send queue holds */
};

struct stream {
	const struct ibv_mr *source; /* The blocks lie one after another at source->addr. */
	unsigned int blocks;
	uint64_t remote_addr; /* where the first block belongs, with the others behind it */
	uint32_t rkey;
};

/* Writes every block of @stream to the peer. */
void stream_write(struct side *side, const struct stream *stream);

#endif
