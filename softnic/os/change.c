#include "softnic/os/change.h"

#include <linux/membarrier.h>
#include <sys/mman.h>

static bool has_pinned_pages(struct sn_range range)
{
	sn_for_each_extent(extent, range)
		if (!extent->is_vacated)
			return true;
	return false;
}

static bool is_any_pinned(const struct sn_change *change)
{
	sn_futex_lock(&sn_extents->lock);

	bool is_pinned = has_pinned_pages(change->ranges[0]) || has_pinned_pages(change->ranges[1]);

	sn_futex_unlock(&sn_extents->lock);
	return is_pinned;
}

static void select_range(struct sn_change *change, struct sn_range range)
{
	sn_extents_split(range);
	sn_for_each_extent(extent, range) {
		sn_list_append(&change->selected, &extent->node);
		sn_extent_recount(extent);
	}
}

/*
 * Execute a memory barrier in every thread. An access stores its pin's @accessor and then loads
 * @altered_count with no barrier in between, because a barrier for each packet would be slow.
 */
static void fence_all_threads(void)
{
	if (!sn_syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED))
		return;
	if (!sn_syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) &&
	    !sn_syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED))
		return;
	/* If membarrier() is refused, wait far longer than a store takes to become visible. */
	sn_sleep_briefly();
}

/*
 * Whether another thread is accessing a selected extent. An access of the calling thread is not
 * counted, because it was interrupted by a signal handler and cannot end before we return.
 */
static bool is_any_accessed(struct sn_change *change)
{
	bool is_accessed = false;

	sn_futex_lock(&sn_extents->lock);
	sn_list_for_each(node, &change->selected) {
		const void *accessor = sn_container_of(node, struct sn_extent, node)->pin->accessor;

		is_accessed |= accessor && accessor != &sn_thread_tag;
	}
	sn_futex_unlock(&sn_extents->lock);
	return is_accessed;
}

bool sn_change_begin(struct sn_change *change, const char *call_name, struct sn_range first,
		     struct sn_range second)
{
	if (!sn_extents_exist() || (first.start >= first.end && second.start >= second.end))
		return false;
	change->call_name = call_name;
	change->ranges[0] = first;
	change->ranges[1] = second;
	change->signal_mask = sn_signals_block();
	if (!is_any_pinned(change)) {
		sn_signals_restore(change->signal_mask);
		return false;
	}
	sn_list_init(&change->selected);
	sn_list_init(&change->preserved);
	sn_futex_lock(&sn_extents->change_lock);
	sn_futex_lock(&sn_extents->lock);
	select_range(change, first);
	select_range(change, second);
	sn_futex_unlock(&sn_extents->lock);
	fence_all_threads();
	/*
	 * The wait is bounded, because a signal handler may have suspended the accessing thread
	 * until we return.
	 */
	for (int i = 0; i < SN_MAX_BRIEF_SLEEPS && is_any_accessed(change); i++)
		sn_sleep_briefly();
	return true;
}

static void deselect_extent(struct sn_extent *extent)
{
	sn_list_remove(&extent->node);
	if (extent->is_vacated)
		sn_extent_lose(extent, SN_DMA_FAULTED);
	sn_extent_recount(extent);
}

void sn_change_end(struct sn_change *change)
{
	sn_futex_lock(&sn_extents->lock);
	sn_list_for_each(node, &change->selected)
		deselect_extent(sn_container_of(node, struct sn_extent, node));
	sn_list_for_each(node, &change->preserved)
		sn_extent_remove(sn_container_of(node, struct sn_extent, node));
	sn_futex_unlock(&sn_extents->lock);
	sn_futex_unlock(&sn_extents->change_lock);
	sn_signals_restore(change->signal_mask);
}

bool sn_change_mark_vacated(struct sn_range range)
{
	uint64_t signal_mask = sn_signals_block();
	bool is_changing = false;

	sn_futex_lock(&sn_extents->lock);
	sn_for_each_extent(extent, range)
		is_changing |= sn_extent_is_selected(extent);
	if (is_changing) {
		sn_extents_split(range);
		sn_for_each_extent(extent, range)
			extent->is_vacated = sn_extent_is_selected(extent);
	}

	bool has_others = has_pinned_pages(range);

	sn_futex_unlock(&sn_extents->lock);
	sn_signals_restore(signal_mask);
	return has_others;
}

bool sn_change_find_run(struct sn_range range, struct sn_range *run)
{
	bool found = false;

	sn_futex_lock(&sn_extents->lock);
	sn_for_each_extent(extent, range) {
		struct sn_range pages = sn_range_common(extent->place.range, range);

		if (found && pages.start > run->end)
			break;
		if (!sn_extent_is_selected(extent))
			continue;
		*run = found ? (struct sn_range){ run->start, sn_max(run->end, pages.end) } : pages;
		found = true;
	}
	sn_futex_unlock(&sn_extents->lock);
	return found;
}

/* Lock the table, and split the extents so that each is wholly inside or outside @range. */
static void lock_and_split(struct sn_range range)
{
	sn_futex_lock(&sn_extents->lock);
	sn_extents_split(range);
}

void sn_change_skip(struct sn_range range)
{
	lock_and_split(range);
	sn_for_each_extent(extent, range)
		if (sn_extent_is_selected(extent))
			deselect_extent(extent);
	sn_futex_unlock(&sn_extents->lock);
}

void sn_change_relocate(struct sn_change *change, struct sn_range range, uint64_t new_start,
			uint32_t backing_page_bytes)
{
	lock_and_split(range);
	sn_for_each_extent(extent, range) {
		if (!sn_extent_is_selected(extent))
			continue;
		sn_extent_move(extent, new_start + (extent->place.range.start - range.start));
		if (!backing_page_bytes && extent->place.range.start == extent->origin.range.start)
			extent->unmapped_by = NULL;
		else if (!extent->unmapped_by)
			extent->unmapped_by = change->call_name;
		extent->backing_page_bytes = backing_page_bytes;
		deselect_extent(extent);
	}
	sn_futex_unlock(&sn_extents->lock);
}

void sn_change_lose(struct sn_change *change, struct sn_range range, enum sn_dma_result loss)
{
	lock_and_split(range);
	sn_for_each_extent(extent, range) {
		if (!sn_extent_is_selected(extent))
			continue;
		if (!extent->unmapped_by)
			extent->unmapped_by = change->call_name;
		sn_extent_lose(extent, loss);
	}
	sn_futex_unlock(&sn_extents->lock);
}

void sn_change_protect(struct sn_range range, int prot, int key)
{
	lock_and_split(range);
	sn_for_each_extent(extent, range) {
		if (!sn_extent_is_selected(extent))
			continue;
		extent->is_protected = ~prot & (PROT_READ | PROT_WRITE);
		if (key != -1)
			extent->has_protection_key = key;
		deselect_extent(extent);
	}
	sn_futex_unlock(&sn_extents->lock);
}
