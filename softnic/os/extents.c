#include "softnic/os/extents.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

enum {
	SLAB_BYTES = 64 << 10
};

__thread char sn_thread_tag;
struct sn_extent_table *_Atomic sn_extents;

static void *map_zeroes(size_t len_bytes)
{
	long addr = sn_syscall(SYS_mmap, NULL, len_bytes, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS, -1);

	return addr < 0 ? NULL : (void *)addr;
}

static void wipe_table(void)
{
	*sn_extents = (struct sn_extent_table){ 0 };
}

bool sn_extents_start(void)
{
	if (sn_extents)
		return true;

	struct sn_extent_table *table = map_zeroes(sizeof(*table)), *none = NULL;

	if (!table)
		return false;

	/* Unlike a fork handler, this works for _Fork() and clone() too, and before any handler. */
	bool is_wiped = !sn_syscall(SYS_madvise, table, sizeof(*table), MADV_WIPEONFORK);

	if (!atomic_compare_exchange_strong(&sn_extents, &none, table))
		sn_syscall(SYS_munmap, table, sizeof(*table));
	else if (!is_wiped)
		pthread_atfork(NULL, NULL, wipe_table);
	return true;
}

static void free_extent(struct sn_extent *extent)
{
	extent->node.next = (struct sn_list *)sn_extents->unused;
	sn_extents->unused = extent;
}

/* Extents come from slabs, because a hook may have been called by malloc(). */
static struct sn_extent *allocate_extent(void)
{
	struct sn_extent *slab = sn_extents->unused ? NULL : map_zeroes(SLAB_BYTES);

	for (size_t i = 0; slab && i < SLAB_BYTES / sizeof(*slab); i++)
		free_extent(&slab[i]);

	struct sn_extent *extent = sn_extents->unused;

	if (extent)
		sn_extents->unused = (struct sn_extent *)extent->node.next;
	return extent;
}

struct sn_extent *sn_extent_add(struct sn_pin *pin, struct sn_range origin, uint64_t place_start)
{
	struct sn_extent *extent = allocate_extent();

	if (!extent)
		return NULL;
	extent->place.range =
		(struct sn_range){ place_start, place_start + sn_range_bytes(origin) };
	extent->origin.range = origin;
	extent->pin = pin;
	sn_list_init(&extent->node);
	extent->unmapped_by = NULL;
	extent->loss = SN_DMA_DONE;
	extent->backing_page_bytes = 0;
	extent->was_moved = extent->is_protected = extent->is_vacated = false;
	extent->has_protection_key = extent->is_altered = false;
	sn_intervals_add(&sn_extents->places, &extent->place);
	if (pin)
		sn_intervals_add(&pin->extents, &extent->origin);
	return extent;
}

/*
 * Unmap the pages of softnic's own mapping that overlap @range and that no extent uses. Each page
 * has @page_bytes.
 */
static void unmap_unused(struct sn_range range, uint64_t page_bytes)
{
	range.start &= -page_bytes;
	range.end = (range.end + page_bytes - 1) & -page_bytes;
	while (range.start < range.end) {
		const struct sn_extent *user = sn_extents_first(range);
		uint64_t gap_end = user ? user->place.range.start & -page_bytes : range.end;

		if (gap_end > range.start)
			sn_syscall(SYS_munmap, range.start, gap_end - range.start);
		range.start =
			user ? (user->place.range.end + page_bytes - 1) & -page_bytes : range.end;
	}
}

void sn_extent_remove(struct sn_extent *extent)
{
	sn_list_remove(&extent->node);
	if (extent->pin)
		sn_intervals_remove(&extent->pin->extents, &extent->origin);
	if (!extent->loss) {
		sn_intervals_remove(&sn_extents->places, &extent->place);
		if (extent->backing_page_bytes)
			unmap_unused(extent->place.range, extent->backing_page_bytes);
	}
	free_extent(extent);
}

void sn_extent_recount(struct sn_extent *extent)
{
	bool is_altered = sn_extent_is_selected(extent) || extent->unmapped_by || extent->loss ||
			  extent->is_protected || extent->has_protection_key;

	if (is_altered != extent->is_altered)
		extent->pin->altered_count += is_altered ? 1 : -1;
	extent->is_altered = is_altered;
}

void sn_extent_move(struct sn_extent *extent, uint64_t place_start)
{
	sn_intervals_remove(&sn_extents->places, &extent->place);
	extent->place.range =
		(struct sn_range){ place_start,
				   place_start + sn_range_bytes(extent->origin.range) };
	extent->is_vacated = false;
	sn_intervals_add(&sn_extents->places, &extent->place);
}

void sn_extent_lose(struct sn_extent *extent, enum sn_dma_result loss)
{
	sn_intervals_remove(&sn_extents->places, &extent->place);
	sn_list_remove(&extent->node);
	extent->loss = loss;
	sn_extent_recount(extent);
}

static void split_extent(struct sn_extent *lower, uint64_t addr)
{
	struct sn_range origin = lower->origin.range;

	origin.start += addr - lower->place.range.start;

	struct sn_extent *upper = sn_extent_add(lower->pin, origin, addr);

	if (!upper) {
		sn_extent_lose(lower, SN_DMA_NOT_PRESERVED);
		return;
	}
	sn_interval_set_end(&lower->place, addr);
	sn_interval_set_end(&lower->origin, origin.start);
	upper->unmapped_by = lower->unmapped_by;
	upper->backing_page_bytes = lower->backing_page_bytes;
	upper->is_protected = lower->is_protected;
	upper->has_protection_key = lower->has_protection_key;
	upper->is_vacated = lower->is_vacated;
	if (sn_extent_is_selected(lower))
		sn_list_prepend(&lower->node, &upper->node);
	sn_extent_recount(upper);
}

static void split_at(uint64_t addr)
{
	struct sn_range last_byte = { addr - 1, addr };

	sn_for_each_extent(extent, last_byte)
		if (extent->pin && extent->place.range.end > addr)
			split_extent(extent, addr);
}

void sn_extents_split(struct sn_range range)
{
	if (range.start < range.end) {
		split_at(range.start);
		split_at(range.end);
	}
}

static struct sn_extent *extent_of_place(struct sn_interval *place)
{
	return place ? sn_container_of(place, struct sn_extent, place) : NULL;
}

struct sn_extent *sn_extents_first(struct sn_range range)
{
	return extent_of_place(sn_intervals_first(&sn_extents->places, range));
}

struct sn_extent *sn_extents_next(struct sn_extent *extent, struct sn_range range)
{
	return extent ? extent_of_place(sn_intervals_next(&extent->place, range)) : NULL;
}
