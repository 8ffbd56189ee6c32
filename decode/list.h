/* A list in memory, for items that are too few to need a spool. */
#ifndef DECODE_LIST_H
#define DECODE_LIST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* An array that grows up to a limit. A zeroed one is empty. */
struct dec_list {
	void *items;
	uint32_t count, capacity;
};

/*
 * Append a copy of the @item_bytes at @item to @list, and return the copy, which is valid until the
 * next append. Returns NULL, and sets @overflowed, if the list has reached 8 MiB.
 */
void *dec_list_append(struct dec_list *list, const void *item, size_t item_bytes, bool *overflowed);

/* Sort the items of @list, which may be empty, as qsort() does. */
void dec_list_sort(struct dec_list *list, size_t item_bytes,
		   int (*compare)(const void *, const void *));

#endif
