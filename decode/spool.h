/*
 * An array that can grow larger than memory. A cache of fixed size holds the pages in use. The
 * other pages are in an unnamed file in $TMPDIR, which is created when the first page is evicted.
 * If that file cannot be created, read or written, the access calls dec_fatal().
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

/* Make an empty @spool. @cache_bytes must have room for at least 512 items of @item_bytes. */
void dec_spool_init(struct dec_spool *spool, size_t item_bytes, size_t cache_bytes);

/* Free the cache of @spool and close its file. */
void dec_spool_free(struct dec_spool *spool);

/* Copy @item to the end of @spool and return its index. Calls dec_fatal() after 2^31 - 1 items. */
uint32_t dec_spool_append(struct dec_spool *spool, const void *item);

/*
 * Return the item at @index, which must exist, for reading. The pointer is valid until the next
 * call on @spool.
 */
const void *dec_spool_read(struct dec_spool *spool, uint32_t index);

/*
 * Return the item at @index, which must exist, to be changed in place. The pointer is valid until
 * the next call on @spool.
 */
void *dec_spool_modify(struct dec_spool *spool, uint32_t index);

#endif
