#include "softnic/os/preserve.h"

#include <sys/mman.h>

#include "softnic/os/procfs.h"
#include "softnic/os/valgrind.h"

#define GIB_BYTES (UINT64_C(1) << 30)

enum {
	/* Copying this much takes milliseconds, and needs twice the memory meanwhile. */
	MIN_MOVED_BYTES = 16 << 20,
	/* What cannot be moved is copied and unmapped in pieces of this size. */
	PIECE_BYTES = 32 << 20,
	RESERVE_TRIES = 8,
	MOVE_TO = MREMAP_MAYMOVE | MREMAP_FIXED
};

static _Atomic bool has_userfaultfd;

void sn_preserve_disable_moves(void)
{
	has_userfaultfd = true;
}

/*
 * Preserved pages go 256 to 384 GiB below the libraries. The program's next mmap() then gets the
 * address that it would get on hardware, and the program can still map a range that it has freed.
 */
static uint64_t next_address_hint(uint64_t len_bytes)
{
	uint64_t top = sn_page_floor((uintptr_t)&has_userfaultfd);

	sn_extents->reserved_bytes = (sn_extents->reserved_bytes + len_bytes) % (128 * GIB_BYTES);
	return top > 512 * GIB_BYTES ? top - 256 * GIB_BYTES - sn_extents->reserved_bytes : 0;
}

/*
 * Add an extent for the new mapping at @place, which will hold @pages. Returns NULL if @place
 * overlaps the call's ranges or another extent, or for lack of memory.
 */
static struct sn_extent *add_preserved_extent(struct sn_change *change, struct sn_range pages,
					      struct sn_range place)
{
	struct sn_extent *saved = NULL;

	if (sn_ranges_overlap(place, change->ranges[0]) ||
	    sn_ranges_overlap(place, change->ranges[1]))
		return NULL;
	sn_futex_lock(&sn_extents->lock);
	if (!sn_extents_first(place))
		saved = sn_extent_add(NULL, pages, place.start);
	if (saved) {
		saved->backing_page_bytes = sn_page_bytes;
		sn_list_append(&change->preserved, &saved->node);
	}
	sn_futex_unlock(&sn_extents->lock);
	return saved;
}

/* Map fresh memory at a multiple of @alignment_bytes. Returns its address, or -errno. */
static long map_aligned(uint64_t len_bytes, uint64_t alignment_bytes)
{
	uint64_t padded_bytes = len_bytes + alignment_bytes - sn_page_bytes;
	long addr =
		sn_syscall(SYS_mmap, next_address_hint(padded_bytes), padded_bytes,
			   PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);

	if (addr < 0)
		return addr;

	uint64_t lead_bytes = -(uint64_t)addr % alignment_bytes;

	if (lead_bytes)
		sn_syscall(SYS_munmap, addr, lead_bytes);
	if (lead_bytes + len_bytes < padded_bytes)
		sn_syscall(SYS_munmap, addr + lead_bytes + len_bytes,
			   padded_bytes - lead_bytes - len_bytes);
	/* While it is untouched, the mapping merges with its neighbour once their flags agree. */
	sn_syscall(SYS_madvise, addr + lead_bytes, len_bytes, MADV_DONTFORK);
	return addr + (long)lead_bytes;
}

/* Create a mapping that can hold @pages, and return its extent. Returns NULL for lack of memory. */
static struct sn_extent *reserve_mapping(struct sn_change *change, struct sn_range pages,
					 uint64_t alignment_bytes)
{
	uint64_t len_bytes = sn_range_bytes(pages);
	long rejected[RESERVE_TRIES];
	struct sn_extent *saved = NULL;
	int rejected_count = 0;

	/* A rejected mapping stays until the end, so that the kernel chooses another address. */
	while (!saved && rejected_count < RESERVE_TRIES) {
		long addr = map_aligned(len_bytes, alignment_bytes);

		if (addr < 0)
			break;
		saved = add_preserved_extent(change, pages,
					     (struct sn_range){ addr, addr + len_bytes });
		if (!saved)
			rejected[rejected_count++] = addr;
	}
	while (rejected_count)
		sn_syscall(SYS_munmap, rejected[--rejected_count], len_bytes);
	return saved;
}

/* Release the mapping of @saved, which may be NULL, unless it @is_filled. Returns @is_filled. */
static bool release_unless_filled(bool is_filled, struct sn_extent *saved)
{
	if (saved && !is_filled) {
		sn_futex_lock(&sn_extents->lock);
		sn_extent_remove(saved);
		sn_futex_unlock(&sn_extents->lock);
	}
	return is_filled;
}

/*
 * mremap() the origin of @saved to its reserved mapping, and return whether that succeeded. The
 * kernel may unmap the target before it fails, and another thread may then map that address. A
 * marker word shows whether the target is still softnic's to unmap.
 */
static bool remap_to(struct sn_extent *saved, uint64_t old_bytes, int flags)
{
	uint64_t target = saved->place.range.start, mark = ~target, found;

	*(volatile uint64_t *)target = mark;
	if (sn_syscall(SYS_mremap, saved->origin.range.start, old_bytes,
		       sn_range_bytes(saved->origin.range), MOVE_TO | flags, target) >= 0)
		return true;
	if (!sn_read_own_memory(&found, target, sizeof(found)) || found != mark)
		saved->backing_page_bytes = 0;
	return false;
}

static bool copy_pages(struct sn_change *change, struct sn_range pages)
{
	struct sn_extent *saved = reserve_mapping(change, pages, sn_page_bytes);

	if (!saved)
		return false;
	sn_syscall(SYS_madvise, saved->place.range.start, sn_range_bytes(pages),
		   MADV_POPULATE_WRITE);
	return release_unless_filled(sn_read_own_memory((void *)saved->place.range.start,
							pages.start, sn_range_bytes(pages)),
				     saved);
}

/* With an old size of 0, mremap() maps shared pages a second time. */
static bool alias_pages(struct sn_change *change, struct sn_range pages)
{
	struct sn_extent *saved = reserve_mapping(change, pages, sn_page_bytes);

	return release_unless_filled(saved && remap_to(saved, 0, 0), saved);
}

/* MREMAP_DONTUNMAP would unlock the whole mapping, and msync() tells whether it is locked. */
static bool may_move(struct sn_range pages)
{
	return !has_userfaultfd && !RUNNING_ON_VALGRIND &&
	       sn_syscall(SYS_msync, pages.start, sn_range_bytes(pages),
			  MS_ASYNC | MS_INVALIDATE) != -EBUSY;
}

uint64_t sn_preserve_piece_end(struct sn_range range)
{
	if (range.start >= range.end || sn_range_bytes(range) <= PIECE_BYTES)
		return range.end;

	uint64_t signal_mask = sn_signals_block(), end = range.end;

	sn_futex_lock(&sn_extents->lock);

	const struct sn_extent *first = sn_extents_first(range);

	if (first) {
		uint64_t start = sn_max(range.start, first->place.range.start);

		end = (start + 2 * (uint64_t)PIECE_BYTES - 1) & -(uint64_t)PIECE_BYTES;
	}

	bool has_more = end < range.end && sn_extents_first((struct sn_range){ end, range.end });

	sn_futex_unlock(&sn_extents->lock);
	sn_signals_restore(signal_mask);
	/* A call whose range ends in unmapped memory may be invalid, and must then do nothing. */
	if (!has_more || sn_syscall(SYS_msync, range.end - sn_page_bytes, sn_page_bytes, MS_ASYNC))
		return range.end;
	return may_move(range) ? range.end : end;
}

static bool move_pages(struct sn_change *change, struct sn_range pages)
{
	uint64_t len_bytes = sn_range_bytes(pages);

	if (!may_move(pages))
		return false;

	struct sn_extent *saved = reserve_mapping(change, pages, sn_page_bytes);

	if (!saved)
		return false;
	saved->was_moved = remap_to(saved, len_bytes, MREMAP_DONTUNMAP);
	return release_unless_filled(saved->was_moved, saved);
}

void sn_preserve_before_mapping(void)
{
	for (sn_extents->mapping_calls++; sn_extents->has_hole; sn_extents->mapping_calls++) {
		sn_extents->mapping_calls--;
		sn_sleep_briefly();
	}
}

void sn_preserve_after_mapping(void)
{
	sn_extents->mapping_calls--;
}

/*
 * Move the pages of @saved, and map a placeholder at their old address. This is for huge pages and
 * for valgrind, which allow neither a second mapping nor MREMAP_DONTUNMAP.
 */
static bool move_and_refill(struct sn_extent *saved)
{
	struct sn_range pages = saved->origin.range;

	sn_extents->has_hole = true;
	for (int i = 0; sn_extents->mapping_calls && i < SN_MAX_BRIEF_SLEEPS; i++)
		sn_sleep_briefly();
	saved->was_moved = remap_to(saved, sn_range_bytes(pages), 0);
	if (saved->was_moved)
		sn_syscall(SYS_mmap, pages.start, sn_range_bytes(pages), PROT_NONE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1);
	sn_extents->has_hole = false;
	return saved->was_moved;
}

/*
 * Move @pages, rounded out to whole pages within @limit. The page size may be huge, and mremap()
 * accepts only the true one, so each size is tried. Returns the end of what was moved, or the end
 * of @pages if nothing was.
 */
static uint64_t move_shared_pages(struct sn_change *change, struct sn_range pages,
				  struct sn_range limit)
{
	for (uint64_t size = sn_page_bytes; size <= GIB_BYTES; size *= 2) {
		struct sn_range whole = { pages.start & -size, (pages.end + size - 1) & -size };

		if (whole.start < limit.start || whole.end > limit.end)
			break;

		struct sn_extent *saved = reserve_mapping(change, whole, size);

		if (release_unless_filled(saved && move_and_refill(saved), saved)) {
			saved->backing_page_bytes = size;
			return whole.end;
		}
	}
	return pages.end;
}

/* Small ranges are moved only if the copy fails, as for PROT_NONE without /proc/self/mem. */
static void move_or_copy_pages(struct sn_change *change, struct sn_range pages)
{
	if (sn_range_bytes(pages) < MIN_MOVED_BYTES) {
		if (!copy_pages(change, pages))
			move_pages(change, pages);
	} else if (!move_pages(change, pages)) {
		copy_pages(change, pages);
	}
}

/* Preserve @pages, which lie in @mapping. Returns the end of the range that it has handled. */
static uint64_t preserve_in_mapping(struct sn_change *change, struct sn_range pages,
				    const struct sn_mapping *mapping, enum sn_removal removal)
{
	if (mapping->is_shared && removal == SN_DROPS_PRIVATE) {
		sn_change_skip(pages);
	} else if (mapping->is_shared && removal != SN_DROPS_FROM_FILE) {
		if (!alias_pages(change, pages) && removal == SN_UNMAPS)
			return move_shared_pages(change, pages, mapping->range);
	} else if (removal == SN_UNMAPS || removal == SN_DROPS_PRIVATE) {
		move_or_copy_pages(change, pages);
	} else {
		copy_pages(change, pages);
	}
	return pages.end;
}

void sn_preserve_pages(struct sn_change *change, struct sn_range range, enum sn_removal removal)
{
	struct sn_range rest = range, run;
	struct sn_mapping mapping;
	struct sn_maps maps;

	if (!sn_change_find_run(rest, &run))
		return;
	sn_maps_open(&maps);
	while (sn_maps_find_sharing(&maps, run, &mapping)) {
		struct sn_range pages = sn_range_common(run, mapping.range);

		mapping.range = sn_range_common(mapping.range, range);
		run.start = pages.start < pages.end
				    ? preserve_in_mapping(change, pages, &mapping, removal)
				    : run.end;
		rest.start = run.start;
		if (run.start >= run.end && !sn_change_find_run(rest, &run))
			break;
	}
	sn_maps_close(&maps);
}

bool sn_preserve_unmap_moved(struct sn_change *change)
{
	bool found = false;

	sn_list_for_each(node, &change->preserved) {
		const struct sn_extent *saved = sn_container_of(node, struct sn_extent, node);

		if (saved->was_moved)
			sn_syscall(SYS_munmap, saved->origin.range.start,
				   sn_range_bytes(saved->origin.range));
		found |= saved->was_moved;
	}
	return found;
}

/*
 * Whether the shared pages of @saved are mapped at their origin again, and as writable as before.
 */
static bool is_mapped_again(const struct sn_extent *saved)
{
	uint64_t addrs[] = { saved->place.range.start, saved->origin.range.start };
	struct sn_mapping found[2];
	const struct sn_mapping *old = &found[0], *new = &found[1];
	int lower = addrs[1] < addrs[0];
	struct sn_maps maps;

	sn_maps_open(&maps);

	bool are_shared =
		sn_maps_find(&maps, addrs[lower], &found[lower]) && found[lower].is_shared &&
		sn_maps_find(&maps, addrs[!lower], &found[!lower]) && found[!lower].is_shared;

	sn_maps_close(&maps);
	return are_shared && old->inode == new->inode && old->device_major == new->device_major &&
	       old->device_minor == new->device_minor &&
	       old->offset_bytes + (addrs[0] - old->range.start) ==
		       new->offset_bytes + (addrs[1] - new->range.start) &&
	       (new->is_writable || !old->is_writable);
}

void sn_preserve_skip_mapped_again(struct sn_change *change, int prot)
{
	sn_list_for_each(node, &change->preserved) {
		const struct sn_extent *saved = sn_container_of(node, struct sn_extent, node);

		if (is_mapped_again(saved))
			sn_change_protect(saved->origin.range, prot, 0);
	}
}

static void commit_preserved(struct sn_change *change, const struct sn_extent *saved)
{
	sn_syscall(SYS_madvise, saved->place.range.start, sn_range_bytes(saved->place.range),
		   MADV_DONTFORK);
	/* Moved pages keep the program's protection, but only NICs use them now. */
	if (saved->was_moved)
		sn_syscall(SYS_mprotect, saved->place.range.start,
			   sn_range_bytes(saved->place.range), PROT_READ | PROT_WRITE);
	sn_change_relocate(change, saved->origin.range, saved->place.range.start,
			   saved->backing_page_bytes);
}

static void move_back(struct sn_extent *saved)
{
	uint64_t len_bytes = sn_range_bytes(saved->place.range);

	/*
	 * After the move, another thread may map the vacated address, so it must not be unmapped.
	 */
	if (sn_syscall(SYS_mremap, saved->place.range.start, len_bytes, len_bytes, MOVE_TO,
		       saved->origin.range.start) >= 0)
		saved->backing_page_bytes = 0;
}

/* mmap(), mremap() and shmat() may unmap their target first, and then fail. */
static bool is_origin_unmapped(const struct sn_extent *saved)
{
	return sn_syscall(SYS_msync, saved->origin.range.start, sn_page_bytes, MS_ASYNC) == -ENOMEM;
}

void sn_preserve_finish(struct sn_change *change, struct sn_range range, bool took_effect)
{
	sn_list_for_each(node, &change->preserved) {
		struct sn_extent *saved = sn_container_of(node, struct sn_extent, node);

		if (!sn_ranges_overlap(saved->origin.range, range))
			continue;
		if (took_effect || is_origin_unmapped(saved))
			commit_preserved(change, saved);
		else if (saved->was_moved)
			move_back(saved);
	}
	if (took_effect)
		sn_change_lose(change, range, SN_DMA_NOT_PRESERVED);
}
