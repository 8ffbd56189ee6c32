/*
 * A message's place in registered memory: pieces of random length and alignment, one for each SGE,
 * with guard bytes before and after every piece.
 */
#ifndef TESTS_HARNESS_CLIENT_SERVER_LAYOUT_H
#define TESTS_HARNESS_CLIENT_SERVER_LAYOUT_H

#include "tests/harness/verbs/buffer.h"
#include "tests/harness/verbs/pattern.h"

struct piece {
	uint8_t *data;
	uint32_t offset; /* in the message */
	uint32_t len_bytes;
};

struct layout {
	const struct buffer *buffer;
	struct pattern guard;
	uint32_t count;
	struct piece pieces[LINK_MAX_SGE];
};

struct shape {
	uint32_t len_bytes;
	uint32_t pieces; /* at least one is made, and no more than there are bytes */
	bool aligned;	 /* to 8 bytes, as atomics need */
};

/* The most that layout_place() takes from a buffer. */
size_t layout_footprint(struct shape shape);

/* Takes the memory and writes the guards. The seed decides the cuts. */
void layout_place(struct layout *layout, struct buffer *buffer, struct shape shape, uint64_t seed);

/* Returns the number of SGEs. An empty message has none, since an empty SGE is not portable. */
int layout_sges(const struct layout *layout, struct ibv_sge sges[LINK_MAX_SGE]);

/* These work on len_bytes of the message, starting at from. The pattern starts there too. */
void layout_fill(const struct layout *layout, uint32_t from, uint32_t len_bytes,
		 struct pattern pattern);
void layout_check(const char *what, const struct layout *layout, uint32_t from, uint32_t len_bytes,
		  struct pattern pattern);

/* Copies out the start of the message. */
void layout_read(const struct layout *layout, void *out, uint32_t len_bytes);

void layout_check_guards(const struct layout *layout);

#endif
