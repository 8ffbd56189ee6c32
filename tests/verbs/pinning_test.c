/*
 * An MR keeps its pages, whichever call takes their address away. Each argument is a pattern of
 * tests to leave out: tests/interop/pinning_test.sh runs these beside other allocators and hooks.
 */
#include <fnmatch.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "tests/harness/verbs/memory.h"

enum {
	BYTES = 256 * KIB,
	HALF = BYTES / 2,
	HUGE_BYTES = 2 * MIB,
	LARGE_BYTES = 34 * MIB /* above glibc's highest threshold, and moved instead of copied */
};

static void by_munmap(uint8_t *pages, size_t len_bytes)
{
	assert_int_equal(munmap(pages, len_bytes), 0);
	map_pages(pages, len_bytes, ANONYMOUS | MAP_FIXED_NOREPLACE, -1);
}

static void by_syscall(uint8_t *pages, size_t len_bytes)
{
	assert_int_equal(syscall(SYS_munmap, pages, len_bytes), 0);
	map_pages(pages, len_bytes, ANONYMOUS | MAP_FIXED_NOREPLACE, -1);
}

static void by_mmap64(uint8_t *pages, size_t len_bytes)
{
	assert_ptr_equal(mmap64(pages, len_bytes, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0), pages);
}

/* This uses syscall(), because the mremap() of UCX 1.13 drops the last argument. */
static void move_onto(uint8_t *from, size_t old_bytes, uint8_t *to, size_t new_bytes)
{
	assert_int_equal(syscall(SYS_mremap, from, old_bytes, new_bytes,
				 (long)(MREMAP_MAYMOVE | MREMAP_FIXED), to),
			 (uintptr_t)to);
}

static void by_mremap_onto_it(uint8_t *pages, size_t len_bytes)
{
	move_onto(map_pages(NULL, len_bytes, ANONYMOUS, -1), len_bytes, pages, len_bytes);
}

static void by_madvise(uint8_t *pages, size_t len_bytes)
{
	assert_int_equal(madvise(pages, len_bytes, MADV_DONTNEED), 0);
	assert_int_equal(pages[0] | pages[len_bytes - 1], 0);
}

static void by_shmat(uint8_t *pages, size_t len_bytes)
{
	int id = shmget(IPC_PRIVATE, len_bytes, 0600);
	void *attached = shmat(id, pages, SHM_REMAP);

	shmctl(id, IPC_RMID, NULL);
	assert_ptr_equal(attached, pages);
}

/* Each of these calls leaves other pages at the address. */
static const struct replacement {
	void (*replace)(uint8_t *pages, size_t len_bytes);
	const char *call;
} replacements[] = {
	{ by_munmap, "by munmap" },	    { by_syscall, "by munmap" },
	{ by_mmap64, "by mmap with" },	    { by_madvise, "by madvise" },
	{ by_mremap_onto_it, "by mremap" }, { by_shmat, "by shmat" },
};

static void replace_and_probe(struct fixture *fixture, const struct replacement *row,
			      size_t len_bytes)
{
	uint8_t *pages = map_pages(NULL, len_bytes, ANONYMOUS, -1);

	madvise(pages, len_bytes, MADV_HUGEPAGE);

	struct ibv_mr *mr = register_filled(fixture, pages, len_bytes);
	uint8_t *last = pages + len_bytes - PROBE_BYTES;

	row->replace(pages, len_bytes);
	memset(pages, NEW_BYTE, PROBE_BYTES);
	memset(last, NEW_BYTE, PROBE_BYTES);
	expect_silence();
	expect_old_pages(fixture, address_in(mr, 0));
	expect_old_pages(fixture, address_in(mr, len_bytes - PROBE_BYTES));
	expect_stale(row->call);
	assert_int_equal(ibv_dereg_mr(mr), 0);
	expect_filled(pages, PROBE_BYTES, NEW_BYTE);
	expect_filled(last, PROBE_BYTES, NEW_BYTE);
	munmap(pages, len_bytes);
}

static void a_peer_reaches_the_old_pages_and_not_the_new_owner(void **state)
{
	for_each_row(row, replacements)
		replace_and_probe(*state, row, BYTES);
}

static void so_it_does_in_a_large_mr(void **state)
{
	replace_and_probe(*state, &replacements[0], LARGE_BYTES);
	replace_and_probe(*state, &replacements[3], LARGE_BYTES);
}

static void local_requests_use_the_old_pages_too(void **state)
{
	struct fixture *fixture = *state;

	memset(fixture->a.buffer, OLD_BYTE, BUFFER_BYTES);
	by_munmap(fixture->a.buffer, BUFFER_BYTES);
	post_recv(&fixture->b, BUFFER_BYTES);
	post_send(&fixture->a, BUFFER_BYTES, 0);
	expect_completion(&fixture->a, IBV_WC_SUCCESS);
	expect_completion(&fixture->b, IBV_WC_SUCCESS);
	expect_filled(fixture->b.buffer, BUFFER_BYTES, OLD_BYTE);
	expect_stale("a work request used");
	post_recv(&fixture->a, BUFFER_BYTES);
	post_send(&fixture->b, BUFFER_BYTES, 0);
	expect_completion(&fixture->a, IBV_WC_SUCCESS);
	expect_filled(fixture->a.buffer, BUFFER_BYTES, 0);
}

static void the_part_that_stays_mapped_is_still_the_programs(void **state)
{
	struct fixture *fixture = *state;
	uint8_t *pages = map_pages(NULL, BYTES, ANONYMOUS, -1);
	struct ibv_mr *mr = register_filled(fixture, pages, BYTES);

	by_munmap(pages + HALF, HALF / 2);
	expect_old_pages(fixture, address_in(mr, 0));
	expect_old_pages(fixture, address_in(mr, BYTES - PROBE_BYTES));
	expect_filled(pages + BYTES - PROBE_BYTES, PROBE_BYTES, PEER_BYTE);
	expect_silence();
	expect_old_pages(fixture, address_in(mr, HALF - 200));
	expect_filled(pages + HALF - 200, 200, PEER_BYTE);
	expect_filled(pages + HALF, HALF / 2, 0);
	expect_stale("by munmap");
	munmap(pages, BYTES);
}

static void mrs_and_windows_that_shared_pages_still_do(void **state)
{
	struct fixture *fixture = *state;
	uint8_t *pages = map_pages(NULL, BYTES, ANONYMOUS, -1);
	struct ibv_mr *low = register_filled(fixture, pages, HALF + PROBE_BYTES);
	struct ibv_mr *high = register_filled(fixture, pages + HALF, HALF);
	struct ibv_mw *mw = ibv_alloc_mw(fixture->pd, IBV_MW_TYPE_1);
	struct ibv_mw_bind bind = { .send_flags = IBV_SEND_SIGNALED,
				    .bind_info = { high, (uintptr_t)high->addr, HALF,
						   IBV_ACCESS_REMOTE_READ } };

	assert_int_equal(ibv_bind_mw(fixture->b.qp, mw, &bind), 0);
	expect_completion(&fixture->b, IBV_WC_SUCCESS);
	by_munmap(pages, BYTES);

	struct ibv_mr *fresh = register_filled(fixture, pages, BYTES);

	expect_old_pages(fixture, address_in(low, HALF));
	expect_stale("by munmap");
	assert_int_equal(ibv_dereg_mr(low), 0);
	expect_peer_reads(fixture, (struct address){ .rkey = mw->rkey, .va = bind.bind_info.addr },
			  PEER_BYTE);
	expect_stale("by munmap");
	expect_old_pages(fixture, address_in(fresh, HALF));
	munmap(pages, BYTES);
}

static void reregistration_pins_anew_only_for_a_new_range(void **state)
{
	struct fixture *fixture = *state;
	uint8_t *pages = map_pages(NULL, BYTES, ANONYMOUS, -1);
	struct ibv_mr *mr = register_filled(fixture, pages, BYTES);

	assert_int_equal(munmap(pages, BYTES), 0);
	assert_int_equal(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, FULL_ACCESS),
			 0);
	expect_old_pages(fixture, address_in(mr, 0));
	expect_stale("by munmap");
	pages = map_pages(pages, BYTES, ANONYMOUS, -1);
	assert_int_equal(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, pages, BYTES, 0),
			 0);
	peer_writes(fixture, address_in(mr, 0));
	expect_filled(pages, PROBE_BYTES, PEER_BYTE);
	expect_silence();
	assert_int_equal(munmap(pages, BYTES), 0);
	expect_peer_reads(fixture, address_in(mr, 0), PEER_BYTE);
	expect_stale("by munmap");
}

static void an_on_demand_mr_follows_the_address(void **state)
{
	struct fixture *fixture = *state;
	uint8_t *pages = map_pages(NULL, BYTES, ANONYMOUS, -1);
	struct ibv_mr *pinned = register_filled(fixture, pages, BYTES);
	struct ibv_mr *mr =
		ibv_reg_mr(fixture->pd, pages, BYTES, FULL_ACCESS | IBV_ACCESS_ON_DEMAND);

	by_munmap(pages, BYTES);
	peer_writes(fixture, address_in(mr, 0));
	expect_filled(pages, PROBE_BYTES, PEER_BYTE);
	assert_int_equal(ibv_dereg_mr(pinned), 0);
	munmap(pages, BYTES);
}

static void mremap_takes_the_pages_along_or_cuts_them_off(void **state)
{
	struct fixture *fixture = *state;
	uint8_t *pages = map_pages(NULL, BYTES, ANONYMOUS, -1);
	uint8_t *moved = map_pages(NULL, HALF, ANONYMOUS, -1);
	struct ibv_mr *mr = register_filled(fixture, pages, BYTES);

	move_onto(pages, BYTES, moved, HALF);
	map_pages(pages, BYTES, ANONYMOUS | MAP_FIXED_NOREPLACE, -1);
	expect_old_pages(fixture, address_in(mr, 0));
	expect_old_pages(fixture, address_in(mr, HALF));
	expect_filled(moved, PROBE_BYTES, PEER_BYTE);
	expect_filled(pages, BYTES, 0);
	assert_int_equal(munmap(moved, HALF), 0);
	expect_peer_reads(fixture, address_in(mr, 0), PEER_BYTE);
	expect_stale("by mremap");
	munmap(pages, BYTES);
}

/* Returns a second view of the memory at @pages, which is @len_bytes of a new file. */
static uint8_t *map_file_twice(uint8_t **pages, size_t len_bytes, unsigned int memfd_flags)
{
	int fd = memfd_create("pinned", memfd_flags);

	assert_int_equal(ftruncate(fd, len_bytes), 0);
	*pages = map_pages(NULL, len_bytes, MAP_SHARED, fd);

	uint8_t *view = map_pages(NULL, len_bytes, MAP_SHARED, fd);

	close(fd);
	return view;
}

static void shared_pages_still_reach_their_file(void **state)
{
	struct fixture *fixture = *state;
	uint8_t *pages, *view = map_file_twice(&pages, BYTES, 0);
	struct ibv_mr *mr = register_filled(fixture, pages, BYTES);

	assert_int_equal(madvise(pages, BYTES, MADV_DONTNEED), 0);
	expect_old_pages(fixture, address_in(mr, 0));
	expect_filled(pages, PROBE_BYTES, PEER_BYTE);
	expect_silence();
	/* One call then unmaps private pages, a hole and shared pages. */
	map_pages(pages, HALF / 2, ANONYMOUS | MAP_FIXED, -1);
	assert_int_equal(munmap(pages + HALF / 2, HALF / 2), 0);
	by_munmap(pages, BYTES);
	expect_old_pages(fixture, address_in(mr, HALF - 200));
	expect_filled(view + HALF - 200, PROBE_BYTES, PEER_BYTE);
	expect_filled(pages, BYTES, 0);
	expect_stale("by munmap");
	munmap(pages, BYTES);
	munmap(view, BYTES);
}

static void mapping_the_same_pages_again_leaves_the_mr_fresh(void **state)
{
	struct fixture *fixture = *state;
	int fd = memfd_create("pinned", 0), other_fd = memfd_create("other", 0);

	assert_int_equal(ftruncate(fd, BYTES) || ftruncate(other_fd, BYTES), 0);

	uint8_t *pages = map_pages(NULL, BYTES, ANONYMOUS, -1);
	struct ibv_mr *low =
		register_filled(fixture, map_pages(pages, HALF, MAP_SHARED | MAP_FIXED, fd), HALF);

	map_pages(pages, BYTES, MAP_SHARED | MAP_FIXED, fd);
	expect_old_pages(fixture, address_in(low, 0));
	expect_filled(pages, PROBE_BYTES, PEER_BYTE);
	expect_silence();

	struct ibv_mr *high = register_filled(fixture, pages + HALF, HALF);

	/* Another offset has other pages, and so has another file. */
	map_pages(pages + HALF, HALF, MAP_SHARED | MAP_FIXED, fd);
	expect_old_pages(fixture, address_in(high, 0));
	expect_stale("by mmap with");
	map_pages(pages, HALF, MAP_SHARED | MAP_FIXED, other_fd);
	expect_peer_reads(fixture, address_in(low, 0), PEER_BYTE);
	expect_stale("by mmap with");
	munmap(pages, BYTES);
	close(fd);
	close(other_fd);
}

static void pages_that_leave_their_file_stay_with_the_mr(void **state)
{
	struct fixture *fixture = *state;
	uint8_t *pages, *view = map_file_twice(&pages, BYTES, 0);
	struct ibv_mr *mr = register_filled(fixture, pages, BYTES);

	assert_int_equal(madvise(pages, BYTES, MADV_REMOVE), 0);
	expect_old_pages(fixture, address_in(mr, 0));
	expect_filled(view, BYTES, 0);
	expect_stale("by madvise");
	munmap(pages, BYTES);
	munmap(view, BYTES);
}

static void detach_and_probe(struct fixture *fixture, size_t len_bytes, int flags)
{
	int id = shmget(IPC_PRIVATE, len_bytes, 0600 | flags);
	uint8_t *pages = shmat(id, NULL, 0), *view = shmat(id, NULL, 0);

	assert_int_equal(shmctl(id, IPC_RMID, NULL), 0);

	struct ibv_mr *mr = register_filled(fixture, pages, BYTES);

	/* This splits the attachment into two mappings, unless its pages are huge. */
	madvise(pages, HALF, MADV_DONTDUMP);
	assert_int_equal(shmdt(pages), 0);
	assert_false(is_mapped(pages) || is_mapped(pages + len_bytes - 1));
	expect_old_pages(fixture, address_in(mr, HALF - 200));
	expect_filled(view + HALF - 200, PROBE_BYTES, PEER_BYTE);
	expect_stale("by shmdt");
	assert_int_equal(ibv_dereg_mr(mr), 0);
	assert_int_equal(shmdt(view), 0);
}

static void a_detached_segment_is_still_reached(void **state)
{
	detach_and_probe(*state, BYTES, 0);
	detach_and_probe(*state, 2 * (size_t)BYTES, 0);
}

/* Reclaim skips a pinned page, so the program and the peer go on sharing it. */
static void lazily_freed_pages_stay_in_place(void **state)
{
	struct fixture *fixture = *state;
	uint8_t *pages = map_pages(NULL, BYTES, ANONYMOUS, -1);
	struct ibv_mr *mr = register_filled(fixture, pages, BYTES);

	assert_int_equal(madvise(pages, BYTES, MADV_FREE), 0);
	madvise(pages, BYTES, MADV_PAGEOUT);
	expect_old_pages(fixture, address_in(mr, 0));
	expect_filled(pages, PROBE_BYTES, PEER_BYTE);
	munmap(pages, BYTES);
}

/* Each of these may be newer than the kernel, and must then leave the MR as it was. */
static void newer_advice_keeps_the_pages(void **state)
{
	const int dontneed_locked = 24, guard_install = 102;
	struct fixture *fixture = *state;
	int self = syscall(SYS_pidfd_open, getpid(), 0);

	for (int way = 0; way < 3; way++) {
		uint8_t *pages = map_pages(NULL, BYTES, ANONYMOUS, -1);
		struct ibv_mr *mr = register_filled(fixture, pages, BYTES);
		struct iovec halves[] = { { pages, HALF }, { pages + HALF, HALF } };
		bool worked =
			way < 2 ? !madvise(pages, BYTES, way ? guard_install : dontneed_locked)
				: syscall(SYS_process_madvise, self, halves, 2L, MADV_DONTNEED,
					  0) == BYTES;

		expect_old_pages(fixture, address_in(mr, HALF - 200));
		if (worked)
			expect_stale("by madvise");
		else
			expect_filled(pages + HALF - 200, PROBE_BYTES, PEER_BYTE);
		munmap(pages, BYTES);
	}
	close(self);
}

/* Workers often block every signal, and a fault in such a thread would end the process. */
static void protect_and_probe(struct fixture *fixture, int sharing)
{
	static const int protections[] = { PROT_READ, PROT_NONE };
	sigset_t all, before;

	sigfillset(&all);
	sigdelset(&all, SIGALRM);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	for_each_row(prot, protections) {
		uint8_t *pages = map_pages(NULL, BYTES, sharing | MAP_ANONYMOUS, -1);
		struct ibv_mr *mr = register_filled(fixture, pages, BYTES);

		assert_int_equal(*prot ? mprotect(pages, HALF, *prot)
				       : pkey_mprotect(pages, HALF, *prot, -1),
				 0);
		expect_old_pages(fixture, address_in(mr, HALF - 5000));
		assert_int_equal(madvise(pages, 1, MADV_POPULATE_WRITE), -1);
		assert_int_equal(mprotect(pages, HALF, READ_WRITE), 0);
		expect_filled(pages + HALF - 5000, PROBE_BYTES, PEER_BYTE);
		expect_silence();
		assert_int_equal(mprotect(pages, HALF, *prot), 0);
		assert_int_equal(munmap(pages, BYTES), 0);
		expect_old_pages(fixture, address_in(mr, 0));
		expect_stale("by munmap");
	}
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void protecting_private_pages_does_not_stop_the_nic(void **state)
{
	protect_and_probe(*state, MAP_PRIVATE);
}

static void protecting_shared_pages_does_not_stop_the_nic(void **state)
{
	protect_and_probe(*state, MAP_SHARED);
}

static void a_call_that_fails_changes_nothing(void **state)
{
	static const size_t lengths[] = { BYTES, LARGE_BYTES };
	struct fixture *fixture = *state;

	for_each_row(len_bytes, lengths) {
		uint8_t *pages = map_pages(NULL, *len_bytes, ANONYMOUS, -1);
		struct ibv_mr *mr = register_filled(fixture, pages, *len_bytes);

		assert_ptr_equal(mmap(pages, *len_bytes, READ_WRITE, MAP_SHARED | MAP_FIXED, -1, 0),
				 MAP_FAILED);
		assert_int_equal(errno, EBADF);
		assert_int_equal(syscall(SYS_munmap, pages + 1, *len_bytes), -1);
		assert_int_equal(errno, EINVAL);
		assert_int_equal(syscall(SYS_mlock, pages, (size_t)1), 0);
		assert_int_equal(madvise(pages, *len_bytes, MADV_DONTNEED), -1);
		assert_int_equal(errno, EINVAL);
		expect_filled(pages + *len_bytes - PROBE_BYTES, PROBE_BYTES, OLD_BYTE);
		expect_old_pages(fixture, address_in(mr, 0));
		expect_filled(pages, PROBE_BYTES, PEER_BYTE);
		errno = EXDEV;
		assert_int_equal(munmap(pages, *len_bytes), 0);
		assert_int_equal(errno, EXDEV);
		assert_int_equal(ibv_dereg_mr(mr), 0);
	}
}

static void a_call_that_fails_halfway_keeps_the_pages(void **state)
{
	struct fixture *fixture = *state;
	uint8_t *pages = map_pages(NULL, BYTES, ANONYMOUS, -1);
	struct ibv_mr *mr = register_filled(fixture, pages, BYTES);
	int fd = socket(AF_UNIX, SOCK_DGRAM, 0);

	/* The kernel discards the pages below the locked one, and no others. */
	assert_int_equal(syscall(SYS_mlock, pages + HALF, (size_t)1), 0);
	assert_int_equal(madvise(pages, BYTES, MADV_DONTNEED), -1);
	assert_int_equal(errno, EINVAL);
	expect_old_pages(fixture, address_in(mr, HALF - 200));
	expect_filled(pages, HALF, 0);
	expect_filled(pages + HALF, PROBE_BYTES - 200, PEER_BYTE);
	expect_stale("by madvise");
	/* The kernel unmaps the range before it learns that a socket cannot be mapped. */
	mr = register_filled(fixture, pages, BYTES);
	assert_ptr_equal(mmap(pages, BYTES, PROT_READ, MAP_SHARED | MAP_FIXED, fd, 0), MAP_FAILED);
	expect_old_pages(fixture, address_in(mr, 0));
	claim_all_explanations("by mmap with");
	if (is_mapped(pages))
		munmap(pages, BYTES);
	close(fd);
}

static void free_of_a_large_block_keeps_its_pages(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_mr *mr = register_filled(fixture, malloc(LARGE_BYTES), LARGE_BYTES);

	free(mr->addr);

	uint8_t *next = malloc(LARGE_BYTES);

	require(next, "no memory");
	memset(next, NEW_BYTE, LARGE_BYTES);
	expect_old_pages(fixture, address_in(mr, LARGE_BYTES - MIB));
	expect_stale("unmapped by");
	assert_null(memchr(next, PEER_BYTE, LARGE_BYTES));
	free(next);
}

static void glibc_realloc_takes_the_pages_along(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_mr *mr = register_filled(fixture, malloc(LARGE_BYTES), LARGE_BYTES);
	uintptr_t old = (uintptr_t)mr->addr;
	uint8_t *grown = realloc(mr->addr, 16 * (size_t)LARGE_BYTES);

	require(grown, "no memory");
	expect_old_pages(fixture, address_in(mr, 0));
	expect_filled(grown, PROBE_BYTES, PEER_BYTE);
	if ((uintptr_t)grown != old)
		expect_stale("by mremap");
	free(grown);
}

/* Blocks this small come from a heap, whose top is given back once they are all free. */
static void *trim_the_heap(void *fixture)
{
	const size_t block_bytes = 100 * KIB;
	void *blocks[32]; /* The main heap must stay within the 8 MB that valgrind gives it. */

	/* Registration allocates too, and must not come to lie above the blocks. */
	struct ibv_mr *mr = register_filled(fixture, blocks, sizeof(blocks));

	mallopt(M_TRIM_THRESHOLD, 128 * KIB);
	for_each_row(block, blocks)
		*block = malloc(block_bytes);
	memset(blocks[28], OLD_BYTE, block_bytes);
	assert_int_equal(
		ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, blocks[28], block_bytes, 0),
		0);
	for_each_row(block, blocks)
		free(*block);
	malloc_trim(0);
	for_each_row(block, blocks)
		*block = calloc(1, block_bytes);
	expect_old_pages(fixture, address_in(mr, block_bytes / 2));
	for_each_row(block, blocks) {
		expect_filled(*block, block_bytes, 0);
		free(*block);
	}
	return NULL;
}

static void *run_thread(void *(*body)(void *arg), void *arg)
{
	pthread_t thread;
	void *result;

	assert_int_equal(pthread_create(&thread, NULL, body, arg), 0);
	assert_int_equal(pthread_join(thread, &result), 0);
	return result;
}

static void glibc_heap_trimming_keeps_the_pages(void **state)
{
	trim_the_heap(*state);
	expect_stale("unmapped by");
	run_thread(trim_the_heap, *state);
	expect_stale("by madvise");
}

static void glibc_sbrk_keeps_the_pages(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_mr *mr = register_filled(fixture, fixture->b.buffer, BUFFER_BYTES);
	uint8_t *top = sbrk(BYTES);

	memset(top, OLD_BYTE, BYTES);
	assert_int_equal(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, top, BYTES, 0), 0);
	assert_ptr_equal(sbrk(-BYTES), top + BYTES);
	assert_ptr_equal(sbrk(BYTES), top);
	expect_old_pages(fixture, address_in(mr, HALF));
	expect_filled(top + HALF, HALF, 0);
	expect_stale("by brk");
}

static void *register_own_stack(void *fixture)
{
	_Alignas(8) uint8_t on_stack[BYTES];

	return register_filled(fixture, on_stack, sizeof(on_stack));
}

static void thread_exit_keeps_the_pages_of_its_stack(void **state)
{
	struct ibv_mr *mr = run_thread(register_own_stack, *state);

	expect_old_pages(*state, address_in(mr, 0));
	expect_stale("by madvise");
}

static void shrink_and_probe(struct fixture *fixture, uint8_t *pages, size_t half_bytes)
{
	struct ibv_mr *mr = register_filled(fixture, pages, 2 * half_bytes);

	assert_int_equal(syscall(SYS_mremap, pages, 2 * half_bytes, half_bytes, 0L, NULL),
			 (uintptr_t)pages);
	assert_false(is_mapped(pages + half_bytes));
	expect_old_pages(fixture, address_in(mr, half_bytes - 200));
	expect_filled(pages + half_bytes - 200, 200, PEER_BYTE);
	expect_stale("by mremap");
	assert_int_equal(ibv_dereg_mr(mr), 0);
	munmap(pages, half_bytes);
}

static void mremap_cuts_off_a_large_part(void **state)
{
	shrink_and_probe(*state, map_pages(NULL, LARGE_BYTES, ANONYMOUS, -1), LARGE_BYTES / 2);
}

static void reserved_huge_pages_are_kept(void **state)
{
	struct fixture *fixture = *state;
	uint8_t *pages, *view = map_file_twice(&pages, HUGE_BYTES, MFD_HUGETLB);
	uint8_t *private = map_pages(NULL, HUGE_BYTES, ANONYMOUS | MAP_HUGETLB, -1);
	struct ibv_mr *mrs[] = { register_filled(fixture, pages + BYTES, BYTES),
				 register_filled(fixture, pages + MIB, BYTES),
				 register_filled(fixture, private + BYTES, BYTES) };

	by_munmap(pages, HUGE_BYTES);
	by_munmap(private, HUGE_BYTES);
	for_each_row(mr, mrs) {
		expect_old_pages(fixture, address_in(*mr, 0));
		expect_stale("by munmap");
		assert_int_equal(ibv_dereg_mr(*mr), 0);
	}
	expect_filled(view + MIB, PROBE_BYTES, PEER_BYTE);
	expect_filled(pages, HUGE_BYTES, 0);
	munmap(pages, HUGE_BYTES);
	munmap(private, HUGE_BYTES);
	munmap(view, HUGE_BYTES);
	view = map_file_twice(&pages, 2 * (size_t)HUGE_BYTES, MFD_HUGETLB);
	shrink_and_probe(fixture, pages, HUGE_BYTES);
	expect_filled(view + HUGE_BYTES - 200, PROBE_BYTES, PEER_BYTE);
	munmap(view, 2 * (size_t)HUGE_BYTES);
}

static void reserved_huge_segments_are_kept(void **state)
{
	detach_and_probe(*state, HUGE_BYTES, SHM_HUGETLB);
}

/* Only an administrator can reserve huge pages. */
static bool has_huge_pages(void)
{
	const size_t len_bytes = 2 * (size_t)HUGE_BYTES;
	void *pages = mmap(NULL, len_bytes, READ_WRITE, ANONYMOUS | MAP_HUGETLB, -1, 0);

	return pages != MAP_FAILED && !munmap(pages, len_bytes);
}

/* A segment of huge pages needs CAP_IPC_LOCK, or the group in vm.hugetlb_shm_group. */
static bool has_huge_segments(void)
{
	int id = has_huge_pages() ? shmget(IPC_PRIVATE, HUGE_BYTES, 0600 | SHM_HUGETLB) : -1;

	return id >= 0 && !shmctl(id, IPC_RMID, NULL);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		PAIR_TEST(a_peer_reaches_the_old_pages_and_not_the_new_owner),
		PAIR_TEST(so_it_does_in_a_large_mr),
		PAIR_TEST(local_requests_use_the_old_pages_too),
		PAIR_TEST(the_part_that_stays_mapped_is_still_the_programs),
		PAIR_TEST(mrs_and_windows_that_shared_pages_still_do),
		PAIR_TEST(reregistration_pins_anew_only_for_a_new_range),
		PAIR_TEST(an_on_demand_mr_follows_the_address),
		PAIR_TEST(mremap_takes_the_pages_along_or_cuts_them_off),
		PAIR_TEST(mremap_cuts_off_a_large_part),
		PAIR_TEST(shared_pages_still_reach_their_file),
		PAIR_TEST(mapping_the_same_pages_again_leaves_the_mr_fresh),
		PAIR_TEST(pages_that_leave_their_file_stay_with_the_mr),
		PAIR_TEST(a_detached_segment_is_still_reached),
		PAIR_TEST(lazily_freed_pages_stay_in_place),
		PAIR_TEST(newer_advice_keeps_the_pages),
		PAIR_TEST(protecting_private_pages_does_not_stop_the_nic),
		PAIR_TEST(protecting_shared_pages_does_not_stop_the_nic),
		PAIR_TEST(a_call_that_fails_changes_nothing),
		PAIR_TEST(a_call_that_fails_halfway_keeps_the_pages),
		PAIR_TEST(free_of_a_large_block_keeps_its_pages),
		PAIR_TEST(glibc_realloc_takes_the_pages_along),
		PAIR_TEST(glibc_heap_trimming_keeps_the_pages),
		PAIR_TEST(glibc_sbrk_keeps_the_pages),
		PAIR_TEST(thread_exit_keeps_the_pages_of_its_stack),
		PAIR_TEST(reserved_huge_pages_are_kept),
		PAIR_TEST(reserved_huge_segments_are_kept),
	};
	struct CMUnitTest chosen[SN_ARRAY_SIZE(tests)];
	size_t count = 0;

	for_each_row(test, tests) {
		bool is_chosen =
			test->test_func != reserved_huge_pages_are_kept || has_huge_pages();

		is_chosen &=
			test->test_func != reserved_huge_segments_are_kept || has_huge_segments();
		for (int i = 1; i < argc; i++)
			is_chosen &= fnmatch(argv[i], test->name, 0) != 0;
		if (is_chosen)
			chosen[count++] = *test;
	}
	return _cmocka_run_group_tests("pinning", chosen, count, NULL, NULL);
}
