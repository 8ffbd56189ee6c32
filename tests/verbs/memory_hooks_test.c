/*
 * The memory hooks among threads, signal handlers, children and monitors, and the calls that bypass
 * them.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/time.h>

#include "tests/harness/seccomp.h"
#include "tests/harness/verbs/memory.h"

enum {
	BYTES = 64 * KIB,
	MAX_PIECE_BYTES = 64 * MIB, /* the most that one step of an unmapping copies */
	ROUNDS = 300
};

static uint64_t mapped_bytes(void)
{
	FILE *file = fopen("/proc/self/statm", "r");
	char text[128] = "";

	require(file && fgets(text, sizeof(text), file), "cannot read statm");
	fclose(file);
	return strtoull(text, NULL, 10) * getpagesize();
}

/* A registration cache does this, so it must get no explanation. */
static void kept_pages_go_with_their_last_mr(void **state)
{
	const size_t len_bytes = 20 * MIB;
	static const int kinds[] = { MAP_PRIVATE, MAP_SHARED };
	struct fixture *fixture = *state;

	for_each_row(kind, kinds) {
		uint8_t *pages = map_pages(NULL, len_bytes, *kind | MAP_ANONYMOUS, -1);
		struct ibv_mr *all = register_filled(fixture, pages, len_bytes);
		struct ibv_mr *middle = register_filled(fixture, pages + 5 * MIB, 10 * MIB);
		uint64_t before_bytes = mapped_bytes();

		assert_int_equal(munmap(pages, len_bytes), 0);
		assert_in_range(mapped_bytes(), before_bytes, before_bytes + MIB);
		assert_int_equal(ibv_dereg_mr(all), 0);
		assert_in_range(before_bytes - mapped_bytes(), 9 * MIB, 10 * MIB);
		assert_int_equal(ibv_dereg_mr(middle), 0);
		assert_in_range(before_bytes - mapped_bytes(), 19 * MIB, 20 * MIB);
	}
}

static struct race {
	struct fixture *fixture;
	_Atomic uint32_t rkey;
	uint8_t *pages;
	_Atomic unsigned int writes;
	_Atomic bool is_over;
} race;

static void *write_until_over(void *arg)
{
	struct end *a = &race.fixture->a;

	memset(a->buffer, PEER_BYTE, BYTES);
	for (; !race.is_over; race.writes++) {
		post_remote(a, IBV_WR_RDMA_WRITE,
			    (struct address){ .rkey = race.rkey, .va = (uintptr_t)race.pages },
			    BYTES);
		expect_completion(a, IBV_WC_SUCCESS);
	}
	return arg;
}

static void a_write_in_progress_never_reaches_the_new_owner(void **state)
{
	pthread_t writer;

	abort_on_failure();
	race = (struct race){ .fixture = *state, .pages = map_pages(NULL, BYTES, ANONYMOUS, -1) };
	race.rkey = register_filled(race.fixture, race.pages, BYTES)->rkey;
	assert_int_equal(pthread_create(&writer, NULL, write_until_over, NULL), 0);
	for (int round = 0; round < ROUNDS / 3; round++) {
		unsigned int writes = race.writes;

		await(race.writes > writes + 1, "the writer has stopped");
		map_pages(race.pages, BYTES, ANONYMOUS | MAP_FIXED, -1);
		expect_filled(race.pages, BYTES, 0);
		race.rkey = register_filled(race.fixture, race.pages, BYTES)->rkey;
	}
	race.is_over = true;
	pthread_join(writer, NULL);
	claim_all_explanations("stale MR: ");
	munmap(race.pages, BYTES);
}

static uint8_t *handler_pages;
static volatile sig_atomic_t handler_runs;

static void protect_in_handler(int number)
{
	(void)number;
	mprotect(handler_pages, BYTES, handler_runs++ % 2 ? PROT_READ : READ_WRITE);
	munmap(mmap(NULL, BYTES, READ_WRITE, ANONYMOUS, -1, 0), BYTES);
}

/* The signal interrupts registrations, accesses and other hooks, and runs on a small stack. */
static void a_signal_handler_may_call_the_hooks(void **state)
{
	static char stack[24 * KIB];
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1 };
	struct itimerspec often = { { 0, 300000 }, { 0, 300000 } };
	struct fixture *fixture = *state;
	timer_t timer;

	handler_pages = map_pages(NULL, BYTES, ANONYMOUS, -1);

	struct ibv_mr *mr = register_filled(fixture, handler_pages, BYTES);

	assert_int_equal(sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL),
			 0);
	sigaction(SIGUSR1,
		  &(struct sigaction){ .sa_handler = protect_in_handler,
				       .sa_flags = SA_ONSTACK | SA_RESTART },
		  NULL);
	assert_int_equal(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
	timer_settime(timer, 0, &often, NULL);
	for (int round = 0; round < 100 * ROUNDS && handler_runs < ROUNDS; round++) {
		struct ibv_mr *other =
			register_filled(fixture, map_pages(NULL, BYTES, ANONYMOUS, -1), BYTES);

		peer_writes(fixture, address_in(mr, 0));
		assert_int_equal(munmap(other->addr, BYTES), 0);
		assert_int_equal(ibv_dereg_mr(other), 0);
	}
	timer_delete(timer);
	sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL);
	assert_true(handler_runs >= ROUNDS);
	expect_filled(handler_pages, PROBE_BYTES, PEER_BYTE);
	munmap(handler_pages, BYTES);
}

static void *register_and_unmap(void *fixture)
{
	while (!race.is_over) {
		struct ibv_mr *mr =
			register_filled(fixture, map_pages(NULL, BYTES, ANONYMOUS, -1), BYTES);

		assert_int_equal(munmap(mr->addr, BYTES), 0);
		assert_int_equal(ibv_dereg_mr(mr), 0);
	}
	return NULL;
}

/* _Fork() runs no handler, so another thread may hold any lock. One page is absent, too. */
static void a_child_unmaps_its_copy_freely(void **state)
{
	struct fixture *fixture = *state;
	uint8_t *pages = map_pages(NULL, BYTES, ANONYMOUS, -1);
	struct ibv_mr *mr = register_filled(fixture, pages, BYTES);
	pthread_t thread;

	abort_on_failure();
	race.is_over = false;
	assert_int_equal(madvise(pages, 1, MADV_DONTFORK), 0);
	assert_int_equal(pthread_create(&thread, NULL, register_and_unmap, fixture), 0);
	for (int round = 0; round < 20; round++) {
		pid_t child = _Fork();

		if (!child)
			syscall(SYS_exit_group,
				munmap(pages, BYTES) || is_mapped(pages + BYTES / 2));
		assert_int_equal(child_wait(child), 0);
	}
	race.is_over = true;
	pthread_join(thread, NULL);
	expect_old_pages(fixture, address_in(mr, 0));
	expect_filled(pages, PROBE_BYTES, PEER_BYTE);
	munmap(pages, BYTES);
}

static void pin_in_child(void *inherited)
{
	struct fixture fixture;

	fixture_open(&fixture);
	fixture_connect_pair(&fixture, NULL, NULL);

	struct ibv_mr *mr = register_filled(&fixture, map_pages(NULL, BYTES, ANONYMOUS, -1), BYTES);

	ibv_dereg_mr(inherited);
	claim_all_explanations("fork");
	assert_int_equal(munmap(mr->addr, BYTES), 0);
	expect_old_pages(&fixture, address_in(mr, 0));
	expect_stale("by munmap");
}

static void a_child_has_pins_of_its_own(void **state)
{
	struct ibv_mr *mr = register_filled(*state, map_pages(NULL, BYTES, ANONYMOUS, -1), BYTES);

	assert_int_equal(munmap(mr->addr, BYTES), 0);
	assert_int_equal(child_wait(child_start(pin_in_child, mr)), 0);
	expect_old_pages(*state, address_in(mr, 0));
	expect_stale("by munmap");
}

struct monitor {
	int fd;
	struct ibv_mr *mr;
	struct uffd_msg event;
};

/* The unmapping thread waits in the kernel until its event is read. */
static void *deregister_and_read(void *arg)
{
	struct monitor *monitor = arg;

	assert_true(is_readable(monitor->fd, TIMEOUT_MS));
	assert_int_equal(ibv_dereg_mr(monitor->mr), 0);
	assert_int_equal(read(monitor->fd, &monitor->event, sizeof(monitor->event)),
			 sizeof(monitor->event));
	return NULL;
}

/* Make a userfaultfd by @make_call, which is some syscall(). */
static int open_userfaultfd(long (*make_call)(long number, ...))
{
	int fd = (int)make_call(SYS_userfaultfd, O_NONBLOCK | UFFD_USER_MODE_ONLY);

	if (fd < 0)
		skip();
	return fd;
}

/* Make the userfaultfd @fd report each change to the mapping of @pages. Returns @fd. */
static int watch_pages(int fd, void *pages, size_t len_bytes)
{
	struct uffdio_api api = { UFFD_API, .features = UFFD_FEATURE_EVENT_UNMAP |
							UFFD_FEATURE_EVENT_REMOVE |
							UFFD_FEATURE_EVENT_REMAP };
	struct uffdio_register range = { { (uintptr_t)pages, len_bytes },
					 .mode = UFFDIO_REGISTER_MODE_MISSING };

	assert_int_equal(ioctl(fd, UFFDIO_API, &api), 0);
	assert_int_equal(ioctl(fd, UFFDIO_REGISTER, &range), 0);
	return fd;
}

static void expect_only_the_programs_call(struct fixture *fixture, int userfault_fd)
{
	const size_t len_bytes = 20 * MIB;
	uint8_t *pages = map_pages(NULL, len_bytes, ANONYMOUS, -1);
	struct monitor monitor = { .mr = register_filled(fixture, pages, len_bytes) };
	pthread_t thread;

	monitor.fd = watch_pages(userfault_fd, pages, len_bytes);
	abort_on_failure();
	assert_int_equal(pthread_create(&thread, NULL, deregister_and_read, &monitor), 0);
	assert_int_equal(munmap(pages, len_bytes), 0);
	pthread_join(thread, NULL);
	assert_int_equal(monitor.event.event, UFFD_EVENT_UNMAP);
	assert_int_equal(monitor.event.arg.remove.start, (uintptr_t)pages);
	close(monitor.fd);
}

static void a_userfaultfd_monitor_sees_only_the_programs_call(void **state)
{
	expect_only_the_programs_call(*state, open_userfaultfd(syscall));
}

static void monitor_before_opening(void *arg)
{
	int fd = open_userfaultfd(unhooked_syscall());
	struct fixture fixture;

	(void)arg;
	fixture_open(&fixture);
	expect_only_the_programs_call(&fixture, fd);
}

/* This is the first test, so the child has not registered any memory yet. */
static void a_monitor_that_is_older_than_the_device_sees_only_that_call(NO_STATE)
{
	close(open_userfaultfd(unhooked_syscall()));
	assert_int_equal(child_wait(child_start(monitor_before_opening, NULL)), 0);
}

static void *read_each_unmapping(void *arg)
{
	struct monitor *monitor = arg;
	const struct uffd_msg *event = &monitor->event;
	uint64_t at = (uintptr_t)monitor->mr->addr, end = at + monitor->mr->length;

	for (; at < end; at = event->arg.remove.end) {
		assert_true(is_readable(monitor->fd, TIMEOUT_MS));
		assert_int_equal(read(monitor->fd, &monitor->event, sizeof(*event)),
				 sizeof(*event));
		assert_int_equal(event->event, UFFD_EVENT_UNMAP);
		assert_int_equal(event->arg.remove.start, at);
		assert_in_range(event->arg.remove.end - at, 1, MAX_PIECE_BYTES);
	}
	assert_int_equal(at, end);
	return NULL;
}

/* There is room for a copy of a piece of @mr, but not for one of all of it. */
static void unmap_with_little_room(struct fixture *fixture, struct ibv_mr *mr)
{
	struct rlimit limit;

	getrlimit(RLIMIT_AS, &limit);
	setrlimit(RLIMIT_AS,
		  &(struct rlimit){ mapped_bytes() + MAX_PIECE_BYTES + MIB, limit.rlim_max });
	assert_int_equal(munmap(mr->addr, mr->length), 0);
	setrlimit(RLIMIT_AS, &limit);
	for (size_t at = 0; at < mr->length; at += 8 * MIB) {
		assert_false(is_mapped((uint8_t *)mr->addr + at));
		expect_old_pages(fixture, address_in(mr, at));
	}
	expect_stale("by munmap");
}

static struct ibv_mr *register_several_pieces(struct fixture *fixture)
{
	const size_t len_bytes = MAX_PIECE_BYTES + 8 * MIB;

	return register_filled(fixture, map_pages(NULL, len_bytes, ANONYMOUS, -1), len_bytes);
}

/* This comes before the process has a userfaultfd, which would have the same effect. */
static void large_locked_memory_is_not_needed_twice(void **state)
{
	struct ibv_mr *mr = register_several_pieces(*state);

	/* An ordinary user may lock only a little. */
	assert_true(!mlock(mr->addr, mr->length) || !mlock(mr->addr, 1));
	unmap_with_little_room(*state, mr);
}

static void large_monitored_memory_is_not_needed_twice(void **state)
{
	struct monitor monitor = { open_userfaultfd(syscall),
				   .mr = register_several_pieces(*state) };
	pthread_t thread;

	watch_pages(monitor.fd, monitor.mr->addr, monitor.mr->length);
	abort_on_failure();
	assert_int_equal(pthread_create(&thread, NULL, read_each_unmapping, &monitor), 0);
	unmap_with_little_room(*state, monitor.mr);
	pthread_join(thread, NULL);
	close(monitor.fd);
}

static void *reuse_range_and_read(void *arg)
{
	struct monitor *monitor = arg;
	void *pages = monitor->mr->addr;

	assert_true(is_readable(monitor->fd, TIMEOUT_MS));
	memset(map_pages(pages, BYTES, ANONYMOUS | MAP_FIXED_NOREPLACE, -1), NEW_BYTE, BYTES);
	assert_int_equal(munmap(pages, BYTES / 2), 0);
	assert_int_equal(read(monitor->fd, &monitor->event, sizeof(monitor->event)),
			 sizeof(monitor->event));
	return NULL;
}

static void a_monitor_may_reuse_the_range_before_it_reads_the_event(void **state)
{
	uint8_t *pages = map_pages(NULL, BYTES, ANONYMOUS, -1);
	struct monitor monitor = { .mr = register_filled(*state, pages, BYTES) };
	pthread_t thread;

	monitor.fd = watch_pages(open_userfaultfd(syscall), pages, BYTES);
	abort_on_failure();
	assert_int_equal(pthread_create(&thread, NULL, reuse_range_and_read, &monitor), 0);
	assert_int_equal(munmap(pages, BYTES), 0);
	pthread_join(thread, NULL);
	close(monitor.fd);
	expect_old_pages(*state, address_in(monitor.mr, BYTES / 2 - 200));
	expect_stale("by munmap");
	expect_filled(pages + BYTES / 2, BYTES / 2, NEW_BYTE);
	munmap(pages + BYTES / 2, BYTES / 2);
}

static void expect_write_refused(struct fixture *fixture, const struct ibv_mr *mr,
				 const char *cause)
{
	post_remote(&fixture->a, IBV_WR_RDMA_WRITE, address_in(mr, 0), 8);
	expect_completion(&fixture->a, IBV_WC_REM_ACCESS_ERR);
	assert_int_equal(claim_all_explanations(cause), 2);
}

static void an_unseen_unmapping_fails_the_request_once_the_address_is_reused(void **state)
{
	struct fixture *fixture = *state;
	uint8_t *pages = map_pages(NULL, BYTES, ANONYMOUS, -1);
	struct ibv_mr *mr = register_filled(fixture, pages, BYTES);

	memset(fixture->a.buffer, PEER_BYTE, BYTES);
	assert_int_equal(unhooked_syscall()(SYS_munmap, pages, BYTES), 0);
	map_pages(pages, BYTES, ANONYMOUS | MAP_FIXED_NOREPLACE, -1);
	expect_write_refused(fixture, mr, "in a way that softnic cannot see");
	expect_filled(pages, BYTES, 0);
	munmap(pages, BYTES);
}

/*
 * The dynamic linker bypasses every hook, both to map and to unmap. The library is one of glibc's
 * that nothing else uses.
 */
static void so_does_dlclose(void **state)
{
	struct fixture *fixture = *state;
	void *library = dlopen(LIBBROKENLOCALE_SO, RTLD_NOW);
	struct link_map *map;

	require(library, "%s", dlerror());
	assert_int_equal(dlinfo(library, RTLD_DI_LINKMAP, &map), 0);

	uint8_t *page = (uint8_t *)map->l_ld - (uintptr_t)map->l_ld % getpagesize();
	struct ibv_mr *mr = ibv_reg_mr(fixture->pd, page, 8, IBV_ACCESS_REMOTE_READ);

	assert_int_equal(dlclose(library), 0);
	assert_int_equal(unhooked_syscall()(SYS_mmap, page, 8L, READ_WRITE,
					    ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0L),
			 (uintptr_t)page);
	post_remote(&fixture->a, IBV_WR_RDMA_READ, address_in(mr, 0), 8);
	expect_completion(&fixture->a, IBV_WC_REM_ACCESS_ERR);
	assert_int_equal(claim_all_explanations("such as dlclose"), 2);
	munmap(page, 8);
}

/* The posting thread reads the buffer itself, so the fault is its own. */
static void an_on_demand_fault_spares_a_thread_that_blocks_signals(void **state)
{
	struct fixture *fixture = *state;
	sigset_t faults, mask;

	assert_int_equal(ibv_rereg_mr(fixture->a.mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0,
				      FULL_ACCESS | IBV_ACCESS_ON_DEMAND),
			 0);
	exchange(&fixture->a, &fixture->b, 64, 0);
	sigemptyset(&faults);
	sigaddset(&faults, SIGSEGV);
	pthread_sigmask(SIG_BLOCK, &faults, NULL);
	assert_int_equal(mprotect(fixture->a.buffer, BUFFER_BYTES, PROT_NONE), 0);
	post_send(&fixture->a, 64, 0);
	expect_completion(&fixture->a, IBV_WC_LOC_PROT_ERR);
	expect_explanation("in the on-demand MR");
	pthread_sigmask(SIG_UNBLOCK, &faults, &mask);
	assert_true(sigismember(&mask, SIGSEGV));
}

static void pages_that_cannot_be_kept_fail_the_request(void **state)
{
	struct fixture *fixture = *state;
	uint8_t *pages = map_pages(NULL, BYTES, ANONYMOUS, -1);
	struct ibv_mr *mr = register_filled(fixture, pages, BYTES);
	struct rlimit limit;

	memset(fixture->a.buffer, PEER_BYTE, BYTES);
	getrlimit(RLIMIT_AS, &limit);
	setrlimit(RLIMIT_AS, &(struct rlimit){ mapped_bytes() + BYTES / 2, limit.rlim_max });
	map_pages(pages, BYTES, ANONYMOUS | MAP_FIXED, -1);
	setrlimit(RLIMIT_AS, &limit);
	expect_write_refused(fixture, mr, "softnic lacked");
	expect_filled(pages, BYTES, 0);
	munmap(pages, BYTES);
}

/* From now on, each system call @number of this thread ends in the seccomp @action. */
static void filter_call(uint32_t number, uint32_t action)
{
	assert_int_equal(seccomp_filter_call(number, action, 0), 0);
}

static void run_thread(void *(*body)(void *arg), void *arg)
{
	pthread_t thread;

	abort_on_failure();
	assert_int_equal(pthread_create(&thread, NULL, body, arg), 0);
	assert_int_equal(pthread_join(thread, NULL), 0);
}

/* Linux before 6.11 has no PROCMAP_QUERY. */
static void *unmap_without_queries(void *pages)
{
	filter_call(SYS_ioctl, SECCOMP_RET_ERRNO | ENOTTY);
	assert_int_equal(munmap(pages, BYTES), 0);
	return NULL;
}

static void *unmap_without_queries_or_text(void *pages)
{
	filter_call(SYS_read, SECCOMP_RET_ERRNO | EIO);
	return unmap_without_queries(pages);
}

/* The first @private_bytes of the MR are private, and the rest is shared. */
static void unmap_in_thread_and_probe(struct fixture *fixture, size_t private_bytes,
				      void *(*unmap)(void *pages))
{
	int fd = memfd_create("pinned", 0);

	assert_int_equal(ftruncate(fd, BYTES), 0);

	uint8_t *pages = map_pages(NULL, BYTES, MAP_SHARED, fd);
	uint8_t *view = map_pages(NULL, BYTES, MAP_SHARED, fd);

	if (private_bytes)
		map_pages(pages, private_bytes, ANONYMOUS | MAP_FIXED, -1);

	struct ibv_mr *mr = register_filled(fixture, pages, BYTES);

	run_thread(unmap, pages);
	expect_old_pages(fixture, address_in(mr, 0));
	expect_old_pages(fixture, address_in(mr, BYTES / 2));
	expect_stale("by munmap");
	expect_filled(view, PROBE_BYTES, private_bytes ? 0 : PEER_BYTE);
	expect_filled(view + BYTES / 2, PROBE_BYTES, private_bytes == BYTES ? 0 : PEER_BYTE);
	munmap(view, BYTES);
	close(fd);
}

static void an_old_kernel_lists_its_mappings_only_for_an_mr_that_spans_several(void **state)
{
	unmap_in_thread_and_probe(*state, BYTES, unmap_without_queries_or_text);
	unmap_in_thread_and_probe(*state, 0, unmap_without_queries_or_text);
	unmap_in_thread_and_probe(*state, BYTES / 2, unmap_without_queries);
}

static void *unmap_without_procfs(void *pages)
{
	filter_call(SYS_openat, SECCOMP_RET_ERRNO | ENOENT);
	assert_int_equal(madvise((uint8_t *)pages + BYTES / 2, BYTES / 2, MADV_DONTNEED), 0);
	assert_int_equal(munmap(pages, BYTES), 0);
	return NULL;
}

static void pages_are_kept_without_procfs(void **state)
{
	unmap_in_thread_and_probe(*state, 0, unmap_without_procfs);
	unmap_in_thread_and_probe(*state, BYTES / 2, unmap_without_procfs);
}

/* This comes before the process has a userfaultfd, which forbids moving the pages. */
static void protected_pages_are_kept_without_a_free_descriptor(void **state)
{
	static const int protections[] = { PROT_READ, PROT_NONE };
	struct fixture *fixture = *state;
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	for_each_row(prot, protections) {
		uint8_t *pages = map_pages(NULL, BYTES, ANONYMOUS, -1);
		struct ibv_mr *mr = register_filled(fixture, pages, BYTES);
		int lowest_free_fd = open("/dev/null", O_RDONLY);

		close(lowest_free_fd);
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ lowest_free_fd, limit.rlim_max });
		assert_int_equal(mprotect(pages, BYTES, *prot), 0);
		assert_int_equal(munmap(pages, BYTES), 0);
		expect_old_pages(fixture, address_in(mr, 0));
		setrlimit(RLIMIT_NOFILE, &limit);
		expect_stale("by munmap");
	}
}

static struct {
	long (*bare_syscall)(long number, ...);
	void *addrs[8];
	size_t lens_bytes[8];
	size_t count;
} reused;

/* mremap() fails after it has unmapped its target, which another thread then maps. */
static void fail_and_reuse_target(int number, siginfo_t *info, void *context)
{
	mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;

	(void)number;
	(void)info;
#ifdef __x86_64__
	long len_bytes = machine->gregs[REG_RDX], flags = machine->gregs[REG_R10];
	long target = machine->gregs[REG_R8];

	machine->gregs[REG_RAX] = -EINVAL;
#else
	long len_bytes = machine->regs[2], flags = machine->regs[3], target = machine->regs[4];

	machine->regs[0] = -EINVAL;
#endif
	if (!(flags & MREMAP_FIXED) || reused.count == SN_ARRAY_SIZE(reused.addrs))
		return;
	reused.addrs[reused.count] = (void *)reused.bare_syscall(
		SYS_mmap, target, len_bytes, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0L);
	reused.lens_bytes[reused.count++] = len_bytes;
}

static void *unmap_while_mremap_fails(void *pages)
{
	filter_call(SYS_mremap, SECCOMP_RET_TRAP);
	assert_int_equal(munmap(pages, BYTES), 0);
	return NULL;
}

static void a_failed_move_spares_the_next_owner_of_its_target(void **state)
{
	uint8_t *pages = map_pages(NULL, BYTES, MAP_SHARED | MAP_ANONYMOUS, -1);
	struct sigaction action = { .sa_sigaction = fail_and_reuse_target, .sa_flags = SA_SIGINFO };

	register_filled(*state, pages, BYTES);
	reused.bare_syscall = unhooked_syscall();
	sigaction(SIGSYS, &action, NULL);
	run_thread(unmap_while_mremap_fails, pages);
	signal(SIGSYS, SIG_DFL);
	assert_true(reused.count);
	for (size_t i = 0; i < reused.count; i++) {
		assert_true(is_mapped(reused.addrs[i]));
		munmap(reused.addrs[i], reused.lens_bytes[i]);
	}
}

static void *store_whole_words(void *words)
{
	for (uint64_t value = 0; !race.is_over; value = ~value)
		for (size_t i = 0; i < KIB / sizeof(value); i++)
			((_Atomic uint64_t *)words)[i] = value;
	return NULL;
}

/* tests/unit/dma_copy_test.c tries each alignment, an instruction at a time. */
static void a_read_returns_only_words_that_were_stored(void **state)
{
	struct fixture *fixture = *state;
	const uint64_t *words = (const uint64_t *)fixture->a.buffer;
	pthread_t thread;

	race.is_over = false;
	abort_on_failure();
	assert_int_equal(pthread_create(&thread, NULL, store_whole_words, fixture->b.buffer), 0);
	for (int round = 0; round < 30 * ROUNDS; round++) {
		post_remote(&fixture->a, IBV_WR_RDMA_READ, end_address(&fixture->b), KIB);
		expect_completion(&fixture->a, IBV_WC_SUCCESS);
		for (size_t i = 0; i < KIB / sizeof(*words); i++)
			require(!words[i] || !~words[i], "%#" PRIx64 " was never stored", words[i]);
	}
	race.is_over = true;
	pthread_join(thread, NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		PLAIN_TEST(a_monitor_that_is_older_than_the_device_sees_only_that_call),
		PAIR_TEST(kept_pages_go_with_their_last_mr),
		PAIR_TEST(large_locked_memory_is_not_needed_twice),
		PAIR_TEST(an_unseen_unmapping_fails_the_request_once_the_address_is_reused),
		PAIR_TEST(so_does_dlclose),
		PAIR_TEST(an_on_demand_fault_spares_a_thread_that_blocks_signals),
		PAIR_TEST(pages_that_cannot_be_kept_fail_the_request),
		PAIR_TEST(a_child_has_pins_of_its_own),
		PAIR_TEST(a_signal_handler_may_call_the_hooks),
		PAIR_TEST(a_write_in_progress_never_reaches_the_new_owner),
		PAIR_TEST(a_child_unmaps_its_copy_freely),
		PAIR_TEST(protected_pages_are_kept_without_a_free_descriptor),
		PAIR_TEST(a_userfaultfd_monitor_sees_only_the_programs_call),
		PAIR_TEST(large_monitored_memory_is_not_needed_twice),
		PAIR_TEST(a_monitor_may_reuse_the_range_before_it_reads_the_event),
		PAIR_TEST(an_old_kernel_lists_its_mappings_only_for_an_mr_that_spans_several),
		PAIR_TEST(pages_are_kept_without_procfs),
		PAIR_TEST(a_failed_move_spares_the_next_owner_of_its_target),
		PAIR_TEST(a_read_returns_only_words_that_were_stored),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
