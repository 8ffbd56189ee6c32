/*
 * An array that outgrows memory. A fixed cache holds the pages in use, and the rest lie in an
 * unnamed file in $TMPDIR, which is made only when the cache is full.
 */
#ifndef CLI_DECODE_SPOOL_H
#define CLI_DECODE_SPOOL_H

#include "softnic/util/util.h"

struct sn_spool {
	size_t item_bytes;
	uint32_t count;
	uint32_t sets;
	struct sn_spool_page *pages;
	uint64_t clock;
	int fd;
};

void sn_spool_init(struct sn_spool *spool, size_t item_bytes, size_t cache_bytes);
void sn_spool_free(struct sn_spool *spool);

/* Returns the item's index. */
uint32_t sn_spool_append(struct sn_spool *spool, const void *item);

/* The pointer holds until the spool's next call. */
const void *sn_spool_read(struct sn_spool *spool, uint32_t index);
void *sn_spool_change(struct sn_spool *spool, uint32_t index);

/* Zeroed memory, or the end of the command. */
void *sn_decode_alloc(size_t count, size_t item_bytes) __attribute__((returns_nonnull));

#endif
