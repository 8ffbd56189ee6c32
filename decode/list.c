#include "decode/list.h"

#include <stdlib.h>
#include <string.h>

#include "decode/fatal.h"
#include "wire/base.h"

enum {
	MAX_LIST_BYTES = 8 << 20
};

void *dec_list_append(struct dec_list *list, const void *item, size_t item_bytes, bool *overflowed)
{
	if (list->count == MAX_LIST_BYTES / item_bytes) {
		*overflowed = true;
		return NULL;
	}
	if (list->count == list->capacity) {
		list->capacity = sn_min(2 * list->capacity + 16, MAX_LIST_BYTES / item_bytes);
		list->items = dec_check_alloc(realloc(list->items, list->capacity * item_bytes));
	}
	return memcpy((char *)list->items + list->count++ * item_bytes, item, item_bytes);
}

void dec_list_sort(struct dec_list *list, size_t item_bytes,
		   int (*compare)(const void *, const void *))
{
	if (list->count)
		qsort(list->items, list->count, item_bytes, compare);
}
