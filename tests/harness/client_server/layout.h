/*
 * A message's place in registered memory: pieces of random length and alignment, one for each SGE,
 * with guard bytes before and after every piece.
 */
#ifndef TESTS_HARNESS_CLIENT_SERVER_LAYOUT_H
#define TESTS_HARNESS_CLIENT_SERVER_LAYOUT_H

#include "tests/harness/client_server/side.h"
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
	struct piece pieces[SIDE_MAX_SGE];
};

struct shape {
	uint32_t len_bytes;
	uint32_t pieces; /* at least one is made, and no more than there are bytes */
	bool aligned;	 /* to 8 bytes, as atomics need */
};

/* Return the most bytes that layout_place() takes from a buffer for @shape. */
size_t layout_footprint(struct shape shape);

/*
 * Take the memory for a message of @shape from @buffer, and write the guard bytes. @seed decides
 * the lengths and alignments of the pieces.
 */
void layout_place(struct layout *layout, struct buffer *buffer, struct shape shape, uint64_t seed);

/*
 * Describe @layout in @sges, and return their number. An empty message has none, because an empty
 * SGE is not portable.
 */
int layout_sges(const struct layout *layout, struct ibv_sge sges[SIDE_MAX_SGE]);

/* Store the first @len_bytes of @pattern in the message, starting at its offset @from. */
void layout_fill(const struct layout *layout, uint32_t from, uint32_t len_bytes,
		 struct pattern pattern);

/*
 * Fail, naming @what, unless the message holds the first @len_bytes of @pattern at its offset
 * @from.
 */
void layout_check(const char *what, const struct layout *layout, uint32_t from, uint32_t len_bytes,
		  struct pattern pattern);

/* Copy the first @len_bytes of the message to @out. */
void layout_read(const struct layout *layout, void *out, uint32_t len_bytes);

/* Fail if a guard byte of @layout has changed. */
void layout_check_guards(const struct layout *layout);

#endif
