#include "softnic/os/pin.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "softnic/os/extents.h"
#include "softnic/os/guard.h"
#include "softnic/os/protected.h"

bool sn_pages_populate(uintptr_t addr, size_t len_bytes, bool for_writing)
{
	uintptr_t start = sn_page_floor(addr);
	int advice = for_writing ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;

	len_bytes += addr - start;
	/* Kernels before 5.14 lack the advice, and can only tell whether the pages are mapped. */
	if (sn_syscall(SYS_madvise, start, 0, advice))
		return !sn_syscall(SYS_msync, start, len_bytes, MS_ASYNC);
	return !sn_syscall(SYS_madvise, start, len_bytes, advice);
}

static bool add_first_extent(struct sn_pin *pin, struct sn_range pages)
{
	static uint64_t latest_epoch; /* a child inherits this, but not the table's epoch */
	uint64_t signal_mask = sn_signals_block();

	sn_futex_lock(&sn_extents->lock);
	if (!sn_extents->epoch)
		sn_extents->epoch = ++latest_epoch;
	pin->epoch = sn_extents->epoch;

	bool is_added = sn_extent_add(pin, pages, pages.start);

	sn_extents->pin_count += is_added;
	sn_futex_unlock(&sn_extents->lock);
	sn_signals_restore(signal_mask);
	return is_added;
}

struct sn_pin *sn_pin_create(uintptr_t addr, size_t len_bytes)
{
	struct sn_pin *pin = sn_extents_start() ? calloc(1, sizeof(*pin)) : NULL;

	if (pin && add_first_extent(pin, sn_pages_of(addr, len_bytes)))
		return pin;
	free(pin);
	return NULL;
}

static struct sn_extent *extent_of_origin(struct sn_interval *origin)
{
	return sn_container_of(origin, struct sn_extent, origin);
}

void sn_pin_destroy(struct sn_pin *pin)
{
	uint64_t signal_mask = sn_signals_block();

	sn_futex_lock(&sn_extents->lock);
	if (pin->epoch == sn_extents->epoch) {
		while (pin->extents.root)
			sn_extent_remove(extent_of_origin(pin->extents.root));
		sn_extents->pin_count--;
	}
	sn_futex_unlock(&sn_extents->lock);
	sn_signals_restore(signal_mask);
	free(pin);
}

/* Record the unmapped ones of @pages as lost, so that no pin reaches what is mapped there next. */
static void lose_unmapped(struct sn_range pages)
{
	sn_futex_lock(&sn_extents->lock);
	for (; pages.start < pages.end; pages.start += sn_page_bytes) {
		struct sn_range page = { pages.start, pages.start + sn_page_bytes };

		if (sn_syscall(SYS_msync, page.start, sn_page_bytes, MS_ASYNC) != -ENOMEM)
			continue;
		sn_extents_split(page);
		sn_for_each_extent(extent, page)
			sn_extent_lose(extent, SN_DMA_FAULTED);
	}
	sn_futex_unlock(&sn_extents->lock);
}

/* Transfer the @part of @dma that lies in @extent. @part is in registered addresses. */
static enum sn_dma_result access_extent(const struct sn_extent *extent, struct sn_dma *dma,
					struct sn_range part)
{
	uintptr_t addr = extent->place.range.start + (part.start - extent->origin.range.start);
	size_t offset_bytes = part.start - dma->addr, len_bytes = sn_range_bytes(part);

	if (extent->unmapped_by)
		dma->unmapped_by = extent->unmapped_by;
	if (extent->loss)
		return extent->loss;
	if (extent->is_protected || extent->has_protection_key)
		return sn_protected_transfer(dma, addr, offset_bytes, len_bytes) ? SN_DMA_DONE
										 : SN_DMA_PROTECTED;
	if (sn_guard_transfer(dma, addr, offset_bytes, len_bytes))
		return SN_DMA_DONE;
	lose_unmapped(sn_pages_of(addr, len_bytes));
	return SN_DMA_FAULTED;
}

/*
 * The slow path of an access. Only a holder of the change lock splits or moves an extent, so the
 * pin's own tree can be read without the table's lock.
 */
static SN_COLD enum sn_dma_result access_by_extents(struct sn_pin *pin, struct sn_dma *dma)
{
	struct sn_range rest = { dma->addr, dma->addr + dma->len_bytes };
	uint64_t signal_mask = sn_signals_block();
	enum sn_dma_result result = SN_DMA_BUSY;

	if (sn_mask_blocks_faults(signal_mask))
		sn_signals_allow_faults();
	if (sn_futex_timedlock(&sn_extents->change_lock)) {
		for (result = SN_DMA_DONE; !result && rest.start < rest.end;) {
			const struct sn_extent *extent =
				extent_of_origin(sn_intervals_first(&pin->extents, rest));
			struct sn_range part = sn_range_common(rest, extent->origin.range);

			result = access_extent(extent, dma, part);
			rest.start = part.end;
		}
		sn_futex_unlock(&sn_extents->change_lock);
	}
	sn_signals_restore(signal_mask);
	return result;
}

enum sn_dma_result sn_pin_access(struct sn_pin *pin, struct sn_dma *dma)
{
	if (!pin)
		return sn_guard_transfer_unpinned(dma) ? SN_DMA_DONE : SN_DMA_FAULTED;

	/*
	 * Either a change sees @accessor and waits, or this thread sees @altered_count.
	 * fence_all_threads() in change.c provides the barrier.
	 */
	atomic_store_explicit(&pin->accessor, &sn_thread_tag, memory_order_relaxed);
	atomic_signal_fence(memory_order_seq_cst);

	bool is_done = !atomic_load_explicit(&pin->altered_count, memory_order_acquire) &&
		       sn_guard_transfer(dma, dma->addr, 0, dma->len_bytes);

	atomic_store_explicit(&pin->accessor, NULL, memory_order_release);
	return is_done ? SN_DMA_DONE : access_by_extents(pin, dma);
}
