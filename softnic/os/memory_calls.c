#include "softnic/os/memory_calls.h"

#include <limits.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/uio.h>

#include "softnic/os/preserve.h"
#include "softnic/os/procfs.h"
#include "softnic/os/valgrind.h"

/* Linux's numbers, which older headers lack. */
enum {
	ADVICE_DONTNEED_LOCKED = 24,
	ADVICE_GUARD_INSTALL = 102
};

static const struct sn_range no_pages;

struct call {
	long number;
	const long *args;
};

static long forward_call(struct call call)
{
	const long *args = call.args;

	return sn_syscall6(call.number, args[0], args[1], args[2], args[3], args[4], args[5]);
}

/* Return the pages that a call's arguments cover. There are none if @addr is misaligned. */
static struct sn_range named_pages(uint64_t addr, uint64_t len_bytes)
{
	return addr % sn_page_bytes ? no_pages : sn_pages_of(addr, len_bytes);
}

/*
 * Handle a new mapping at @range. The kernel found that range free, so any pinned pages there are
 * being unmapped by another thread, or were unmapped without a hook seeing it.
 */
static void on_new_mapping(struct sn_range range)
{
	struct sn_change change;

	if (range.start >= range.end || !sn_change_mark_vacated(range) ||
	    !sn_change_begin(&change, NULL, range, no_pages))
		return;
	sn_change_lose(&change, range, SN_DMA_FAULTED);
	sn_change_end(&change);
}

static long map_anywhere(struct call call)
{
	sn_preserve_before_mapping();

	long result = forward_call(call);

	sn_preserve_after_mapping();
	return result;
}

static bool is_advice(struct call call)
{
	return call.number == SYS_madvise || call.number == SYS_process_madvise;
}

static bool took_effect(struct call call, long result)
{
	/* madvise() acts on what is mapped, and then reports the holes. */
	if (is_advice(call))
		return result >= 0 || result == -ENOMEM;
	return call.number == SYS_brk ? result == call.args[0] : result >= 0;
}

/* Repeat the advice of @call for @range only. Returns whether the kernel accepted it. */
static bool repeat_advice(struct call call, struct sn_range range)
{
	const long *args = call.args;
	struct iovec vector = { (void *)range.start, sn_range_bytes(range) };
	long result = call.number == SYS_madvise
			      ? sn_syscall(call.number, range.start, vector.iov_len, args[2])
			      : sn_syscall(call.number, args[0], &vector, 1, args[3], args[4]);

	return took_effect(call, result);
}

/*
 * The end of the part of @range that the failed @call has acted on. The kernel applies advice to
 * one mapping after another, and stops at the first that refuses it. The same advice for a shorter
 * range therefore succeeds only if the call has already acted on all of that range.
 */
static uint64_t partial_effect_end(struct call call, struct sn_range range)
{
	uint64_t taken_end = range.start, refused_end = range.end;

	/* process_madvise() may refuse a long vector for its length, before it does anything. */
	if (!is_advice(call) ||
	    (call.number == SYS_process_madvise && sn_range_bytes(range) > SSIZE_MAX))
		return range.start;
	/* One page comes first, because most calls that fail have done nothing. */
	for (uint64_t end = range.start + sn_page_bytes; taken_end < end && end < refused_end;
	     end = sn_page_floor(taken_end + (refused_end - taken_end) / 2)) {
		if (repeat_advice(call, (struct sn_range){ range.start, end }))
			taken_end = end;
		else
			refused_end = end;
	}
	return taken_end;
}

/* Make @call, which has the effect @removal on @range, and preserve the pinned pages there. */
static long remove_pages(struct call call, const char *name, struct sn_range range,
			 enum sn_removal removal)
{
	struct sn_change change;

	if (!sn_change_begin(&change, name, range, no_pages))
		return forward_call(call);
	sn_preserve_pages(&change, range, removal);

	long result = forward_call(call);
	uint64_t end = took_effect(call, result) ? range.end : partial_effect_end(call, range);

	if (range.start < end)
		sn_preserve_finish(&change, (struct sn_range){ range.start, end }, true);
	if (end < range.end)
		sn_preserve_finish(&change, (struct sn_range){ end, range.end }, false);
	sn_change_end(&change);
	return result;
}

/*
 * Make @call, whose first two arguments are @range, in pieces, and preserve the pinned pages. Each
 * piece frees its pages before the next one is copied, and NICs may access memory in between.
 */
static long remove_in_pieces(struct call call, const char *name, struct sn_range range,
			     enum sn_removal removal)
{
	long args[6] = { call.args[0], call.args[1], call.args[2] }, result = 0;

	for (uint64_t end; (end = sn_preserve_piece_end(range)) < range.end; range.start = end) {
		const long piece_args[6] = { args[0], (long)(end - range.start), args[2] };
		struct call piece = { call.number, piece_args };
		long piece_result =
			remove_pages(piece, name, (struct sn_range){ range.start, end }, removal);

		/* The piece may end inside a huge page, so the rest gets one call. */
		if (!took_effect(piece, piece_result))
			break;
		result = result ? result : piece_result;
		args[0] += piece_args[1];
		args[1] -= piece_args[1];
	}

	long last_result = remove_pages((struct call){ call.number, args }, name, range, removal);

	return last_result ? last_result : result;
}

/*
 * Make @call, which replaces @range with a shared mapping that has the protection @prot. The pinned
 * pages are preserved, unless the new mapping has the same pages.
 */
static long map_shared_over(struct call call, const char *name, struct sn_range range, int prot)
{
	struct sn_change change;

	if (!sn_change_begin(&change, name, range, no_pages))
		return forward_call(call);
	sn_preserve_pages(&change, range, SN_UNMAPS);

	long result = forward_call(call);

	if (result >= 0)
		sn_preserve_skip_mapped_again(&change, prot);
	sn_preserve_finish(&change, range, result >= 0);
	sn_change_end(&change);
	return result;
}

static long call_munmap(struct call call)
{
	return remove_in_pieces(call, "munmap", named_pages(call.args[0], call.args[1]), SN_UNMAPS);
}

static long call_remap_file_pages(struct call call)
{
	uint64_t start = sn_page_floor(call.args[0]);

	return remove_pages(call, "remap_file_pages",
			    named_pages(start, sn_page_floor(call.args[1])), SN_MAY_UNMAP);
}

static long call_mmap(struct call call)
{
	long len_bytes = call.args[1], flags = call.args[3];

	if (flags & MAP_FIXED && !(flags & MAP_FIXED_NOREPLACE)) {
		const char *name = "mmap with MAP_FIXED";
		struct sn_range range = named_pages(call.args[0], len_bytes);

		return flags & MAP_SHARED ? map_shared_over(call, name, range, (int)call.args[2])
					  : remove_pages(call, name, range, SN_UNMAPS);
	}

	long addr = map_anywhere(call);

	if (addr >= 0)
		on_new_mapping(named_pages(addr, len_bytes));
	return addr;
}

static long call_brk(struct call call)
{
	uint64_t old_end = sn_page_ceiling(sn_syscall(SYS_brk, 0));
	uint64_t new_end = sn_page_ceiling(call.args[0]);

	if (new_end && new_end < old_end)
		return remove_pages(call, "brk", (struct sn_range){ new_end, old_end }, SN_UNMAPS);

	long end = forward_call(call);

	on_new_mapping((struct sn_range){ old_end, sn_page_ceiling(end) });
	return end;
}

static long call_mremap(struct call call)
{
	const long *args = call.args;
	struct sn_range source = named_pages(args[0], args[1]);
	struct sn_range target = args[3] & MREMAP_FIXED ? named_pages(args[4], args[2]) : no_pages;
	struct sn_range staying = sn_range_common(source, named_pages(args[0], args[2]));
	struct sn_range cut_off = { staying.end, source.end };
	struct sn_change change;
	long addr;

	if (sn_change_begin(&change, "mremap", source, target)) {
		sn_preserve_pages(&change, target, SN_UNMAPS);
		/* Unlike the kernel, valgrind shrinks only a range that is still one mapping. */
		sn_preserve_pages(&change, cut_off, RUNNING_ON_VALGRIND ? SN_MAY_UNMAP : SN_UNMAPS);
		addr = forward_call(call);
		sn_preserve_finish(&change, target, addr >= 0);
		sn_preserve_finish(&change, cut_off, addr >= 0);
		if (addr >= 0 && addr != args[0])
			sn_change_relocate(&change, staying, addr, 0);
		sn_change_end(&change);
	} else {
		addr = map_anywhere(call);
		if (addr >= 0 && addr != args[0])
			on_new_mapping(named_pages(addr, sn_range_bytes(staying)));
	}
	if (addr >= 0)
		on_new_mapping((struct sn_range){ addr + sn_range_bytes(staying),
						  sn_page_ceiling(addr + args[2]) });
	return addr;
}

/*
 * Make a call with MADV_FREE. The kernel never reclaims a page that hardware has pinned, so the
 * pinned pages are dirtied again afterwards, which cancels the advice.
 */
static long free_lazily(struct call call, struct sn_range range)
{
	struct sn_change change;
	struct sn_range run;

	if (!sn_change_begin(&change, "madvise", range, no_pages))
		return forward_call(call);

	long result = forward_call(call);

	if (!took_effect(call, result))
		range.end = partial_effect_end(call, range);
	for (; range.start < range.end && sn_change_find_run(range, &run); range.start = run.end)
		sn_syscall(SYS_madvise, run.start, sn_range_bytes(run), MADV_POPULATE_WRITE);
	sn_change_end(&change);
	return result;
}

static bool is_destructive(int advice)
{
	return advice == MADV_DONTNEED || advice == ADVICE_DONTNEED_LOCKED || advice == MADV_FREE ||
	       advice == MADV_REMOVE || advice == ADVICE_GUARD_INSTALL;
}

static long apply_advice(struct call call, struct sn_range range, int advice)
{
	if (!is_destructive(advice))
		return forward_call(call);
	if (advice == MADV_FREE)
		return free_lazily(call, range);
	if (call.number == SYS_madvise &&
	    (advice == MADV_DONTNEED || advice == ADVICE_DONTNEED_LOCKED))
		return remove_in_pieces(call, "madvise", range, SN_DROPS_PRIVATE);
	return remove_pages(call, "madvise", range,
			    advice == MADV_REMOVE	     ? SN_DROPS_FROM_FILE
			    : advice == ADVICE_GUARD_INSTALL ? SN_MAY_UNMAP
							     : SN_DROPS_PRIVATE);
}

static long call_madvise(struct call call)
{
	return apply_advice(call, named_pages(call.args[0], call.args[1]), (int)call.args[2]);
}

/* The kernel accepts destructive advice only for the caller's process, one vector at a time. */
static long call_process_madvise(struct call call)
{
	const long *args = call.args;
	const struct iovec *vectors = (const struct iovec *)args[1];
	long done_bytes = 0;

	if (!is_destructive((int)args[3]) || args[2] <= 0 || args[2] > IOV_MAX)
		return forward_call(call);
	for (long i = 0; i < args[2]; i++) {
		const long one[6] = { args[0], (long)&vectors[i], 1, args[3], args[4] };
		struct iovec vector = { 0 };

		sn_read_own_memory(&vector, (uintptr_t)&vectors[i], sizeof(vector));

		long result = apply_advice((struct call){ call.number, one },
					   named_pages((uintptr_t)vector.iov_base, vector.iov_len),
					   (int)args[3]);

		if (result < 0)
			return done_bytes ? done_bytes : result;
		done_bytes += result;
	}
	return done_bytes;
}

static long call_mprotect(struct call call)
{
	struct sn_range range = named_pages(call.args[0], call.args[1]);
	int prot = (int)call.args[2], key = call.number == SYS_mprotect ? -1 : (int)call.args[3];
	struct sn_change change;

	if (!sn_change_begin(&change, "mprotect", range, no_pages))
		return forward_call(call);

	long result = forward_call(call);

	/* A call that failed may have changed some of the pages. */
	if (!result || ~prot & (PROT_READ | PROT_WRITE) || key > 0)
		sn_change_protect(range, result ? PROT_NONE : prot, result ? -1 : key);
	sn_change_end(&change);
	return result;
}

/*
 * Return the pages of the System V segment that is attached at @addr. mprotect() may have split it
 * into several mappings.
 */
static __attribute__((noinline)) struct sn_range attached_pages(uint64_t addr)
{
	struct sn_range pages = { addr, addr };
	struct sn_mapping mapping;
	struct sn_maps maps;
	struct shmid_ds segment;
	uint64_t inode = 0;

	sn_maps_open(&maps);
	while (sn_maps_find(&maps, pages.end, &mapping) && mapping.is_shared &&
	       mapping.range.start - addr == mapping.offset_bytes &&
	       (pages.end == addr || mapping.inode == inode)) {
		inode = mapping.inode;
		pages.end = mapping.range.end;
	}
	sn_maps_close(&maps);
	/* A segment's inode number is its id. */
	return sn_syscall(SYS_shmctl, inode, IPC_STAT, &segment) ? no_pages : pages;
}

static long call_shmdt(struct call call)
{
	struct sn_range range = attached_pages(call.args[0]);
	struct sn_change change;

	if (!sn_change_begin(&change, "shmdt", range, no_pages))
		return forward_call(call);
	sn_preserve_pages(&change, range, SN_UNMAPS);

	/* valgrind aborts if shmdt() succeeds after the segment's first page was moved. */
	long result = RUNNING_ON_VALGRIND
			      ? sn_syscall(SYS_munmap, range.start, sn_range_bytes(range))
			      : forward_call(call);

	/* shmdt() ignores the placeholders of moved pages, and fails if it finds nothing else. */
	if (sn_preserve_unmap_moved(&change))
		result = 0;
	sn_preserve_finish(&change, range, !result);
	sn_change_end(&change);
	return result;
}

static long call_shmat(struct call call)
{
	uint64_t addr =
		call.args[2] & SHM_RND ? sn_page_floor(call.args[1]) : (uint64_t)call.args[1];
	struct shmid_ds segment;

	if (sn_syscall(SYS_shmctl, call.args[0], IPC_STAT, &segment))
		segment.shm_segsz = 0;
	if (call.args[2] & SHM_REMAP)
		return map_shared_over(call, "shmat with SHM_REMAP",
				       named_pages(addr, segment.shm_segsz),
				       PROT_READ | (call.args[2] & SHM_RDONLY ? 0 : PROT_WRITE));

	long attached = map_anywhere(call);

	if (attached >= 0)
		on_new_mapping(named_pages(attached, segment.shm_segsz));
	return attached;
}

typedef long call_handler(struct call call);

static call_handler *handler_of(long number)
{
	switch (number) {
	case SYS_brk:
		return call_brk;
	case SYS_madvise:
		return call_madvise;
	case SYS_mmap:
		return call_mmap;
	case SYS_mprotect:
	case SYS_pkey_mprotect:
		return call_mprotect;
	case SYS_mremap:
		return call_mremap;
	case SYS_munmap:
		return call_munmap;
	case SYS_process_madvise:
		return call_process_madvise;
	case SYS_remap_file_pages:
		return call_remap_file_pages;
	case SYS_shmat:
		return call_shmat;
	case SYS_shmdt:
		return call_shmdt;
	default:
		return NULL;
	}
}

bool sn_memory_call_is_needed(long number)
{
	if (number == SYS_userfaultfd)
		sn_preserve_disable_moves();
	return handler_of(number) && sn_extents_exist();
}

long sn_memory_call(long number, const long args[6])
{
	call_handler *handler = sn_extents_exist() ? handler_of(number) : NULL;
	long result = (handler ? handler : forward_call)((struct call){ number, args });

	if (result >= 0)
		return result;
	errno = (int)-result;
	return -1;
}

void sn_memory_will_unmap(struct sn_range range, const char *call_name)
{
	struct sn_change change;

	if (!sn_change_begin(&change, call_name, range, no_pages))
		return;
	sn_preserve_pages(&change, range, SN_MAY_UNMAP);
	sn_preserve_finish(&change, range, true);
	sn_change_end(&change);
}

/* Another thread may have mapped and pinned part of @hole since it was found, so look again. */
static void lose_hole(struct sn_range hole)
{
	struct sn_mapping next;
	struct sn_change change;
	struct sn_maps maps;

	if (!sn_change_begin(&change, NULL, hole, no_pages))
		return;
	sn_maps_open(&maps);
	if (sn_maps_find(&maps, hole.start, &next)) {
		hole.end = sn_min(hole.end, next.range.start);
		sn_change_lose(&change, hole, SN_DMA_FAULTED);
	}
	sn_maps_close(&maps);
	sn_change_end(&change);
}

void sn_memory_find_unmapped(void)
{
	struct sn_mapping next;
	struct sn_maps maps;

	if (!sn_extents_exist())
		return;
	sn_maps_open(&maps);
	for (uint64_t addr = 0; sn_maps_find(&maps, addr, &next); addr = next.range.end)
		lose_hole((struct sn_range){ addr, next.range.start });
	sn_maps_close(&maps);
}
