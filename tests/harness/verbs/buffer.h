/* Registered memory with every access right, handed out from front to back. */
#ifndef TESTS_HARNESS_VERBS_BUFFER_H
#define TESTS_HARNESS_VERBS_BUFFER_H

#include "tests/harness/client_server/side.h"

/* Starts zeroed. To register at a chosen address, set has_iova and a page-aligned iova first. */
struct buffer {
	bool has_iova;
	uint64_t iova;
	struct ibv_mr *mr;
	uint8_t *base;
	size_t size_bytes, used_bytes;
};

/* Takes back all that was handed out, and registers a larger region if this one is too small. */
void buffer_reset(struct buffer *buffer, const struct link *link, size_t size_bytes);
void buffer_free(struct buffer *buffer);

/* Returns memory aligned to 8 bytes. */
uint8_t *buffer_take(struct buffer *buffer, size_t len_bytes);

/* The address by which SGEs and the peer name this byte. */
uint64_t buffer_address(const struct buffer *buffer, const uint8_t *byte);

#endif
