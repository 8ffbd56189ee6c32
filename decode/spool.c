#include "decode/spool.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "decode/fatal.h"

enum {
	PAGE_ITEMS = 128,
	WAYS = 4
};

struct dec_spool_page {
	uint8_t *items;
	uint64_t used_at;
	uint32_t number;
	bool dirty;
};

void dec_spool_init(struct dec_spool *spool, size_t item_bytes, size_t cache_bytes)
{
	*spool = (struct dec_spool){ .item_bytes = item_bytes,
				     .sets = cache_bytes / (WAYS * PAGE_ITEMS * item_bytes),
				     .fd = -1 };
	spool->pages = dec_alloc(spool->sets * WAYS, sizeof(*spool->pages));
}

void dec_spool_free(struct dec_spool *spool)
{
	for (uint32_t i = 0; i < spool->sets * WAYS; i++)
		free(spool->pages[i].items);
	free(spool->pages);
	if (spool->fd >= 0)
		close(spool->fd);
}

static const char *scratch_folder(void)
{
	const char *name = getenv("TMPDIR");

	return name && name[0] ? name : "/tmp";
}

static _Noreturn void fail_scratch_file(void)
{
	dec_fatal("a capture this long needs a scratch file, which cannot be used in %s: %m; set "
		  "TMPDIR to "
		  "another folder",
		  scratch_folder());
}

static void write_back(struct dec_spool *spool, const struct dec_spool_page *page)
{
	ssize_t page_bytes = PAGE_ITEMS * spool->item_bytes;
	char path[PATH_MAX];

	if (spool->fd < 0) {
		snprintf(path, sizeof(path), "%s/softnic-decode-XXXXXX", scratch_folder());
		spool->fd = mkstemp(path);
		if (spool->fd < 0 || unlink(path))
			fail_scratch_file();
	}
	errno = ENOSPC; /* A short write sets no errno, and means that the disk is full. */
	if (pwrite(spool->fd, page->items, page_bytes, page->number * page_bytes) != page_bytes)
		fail_scratch_file();
}

static void load_page(struct dec_spool *spool, struct dec_spool_page *page, uint32_t number)
{
	ssize_t page_bytes = PAGE_ITEMS * spool->item_bytes;

	if (!page->items)
		page->items = dec_alloc(PAGE_ITEMS, spool->item_bytes);
	if (page->dirty)
		write_back(spool, page);
	page->number = number;
	page->dirty = false;
	if (number * PAGE_ITEMS < spool->count &&
	    pread(spool->fd, page->items, page_bytes, number * page_bytes) != page_bytes)
		fail_scratch_file();
}

/* The cache is set-associative, and evicts the least recently used page of a set. */
static void *find_item(struct dec_spool *spool, uint32_t index, bool dirty)
{
	uint32_t number = index / PAGE_ITEMS;
	struct dec_spool_page *set = &spool->pages[number % spool->sets * WAYS], *page = set;

	for (int way = 0; way < WAYS; way++) {
		if (set[way].items && set[way].number == number) {
			page = &set[way];
			break;
		}
		if (set[way].used_at < page->used_at)
			page = &set[way];
	}
	if (!page->items || page->number != number)
		load_page(spool, page, number);
	page->used_at = ++spool->clock;
	page->dirty |= dirty;
	return page->items + index % PAGE_ITEMS * spool->item_bytes;
}

uint32_t dec_spool_append(struct dec_spool *spool, const void *item)
{
	if (spool->count == INT32_MAX)
		dec_fatal("the capture has over 2 billion packets; split it with editcap -c");
	memcpy(find_item(spool, spool->count, true), item, spool->item_bytes);
	return spool->count++;
}

const void *dec_spool_read(struct dec_spool *spool, uint32_t index)
{
	return find_item(spool, index, false);
}

void *dec_spool_modify(struct dec_spool *spool, uint32_t index)
{
	return find_item(spool, index, true);
}
