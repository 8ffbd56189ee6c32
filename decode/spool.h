/*
 * An array that outgrows memory. A fixed cache holds the pages in use, and the rest lie in an
 * unnamed file in $TMPDIR, which is made only when the cache is full.
 */
#ifndef DECODE_SPOOL_H
#define DECODE_SPOOL_H

#include "wire/base.h"

struct dec_spool {
	size_t item_bytes;
	uint32_t count;
	uint32_t sets;
	struct dec_spool_page *pages;
	uint64_t clock;
	int fd;
};

void dec_spool_init(struct dec_spool *spool, size_t item_bytes, size_t cache_bytes);
void dec_spool_free(struct dec_spool *spool);

/* Returns the item's index. */
uint32_t dec_spool_append(struct dec_spool *spool, const void *item);

/* The pointer holds until the spool's next call. */
const void *dec_spool_read(struct dec_spool *spool, uint32_t index);
void *dec_spool_modify(struct dec_spool *spool, uint32_t index);

#endif
