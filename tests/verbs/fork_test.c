/* fork() with the device open: what the child needs of our memory, and whose handlers run when. */
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/harness/verbs/cm.h"

enum {
	SMALL_BYTES = 64,
	ENDS = 8,
	MAPPING_PAGES = 3,
	FORKS_IN_HANDLERS = 8
};

static const union ibv_gid group = { .raw = { [10] = 0xff, 0xff, 239, 1, 2, 4 } };

/* Each test opens the device in a child, as libibverbs decides about fork() once for a process. */
static struct fixture fixture;

/* The child calls only what POSIX allows after fork() in a process with threads. */
static void fork_and_exec(void)
{
	pid_t pid = fork();

	if (!pid) {
		(void)!write(STDOUT_FILENO, "", 0);
		closefrom(STDERR_FILENO + 1);
		execl("/bin/true", "true", NULL);
		_exit(1);
	}
	assert_int_equal(child_wait(pid), 0);
}

static void call_ibv_fork_init(void)
{
	assert_int_equal(ibv_fork_init(), 0);
}

static void set_rdmav_fork_safe(void)
{
	must(setenv("RDMAV_FORK_SAFE", "1", true));
}

static const struct way {
	void (*ask_for_safety)(void);
	bool rounds; /* to whole pages, as a registration cache does */
} ways[] = {
	{ call_ibv_fork_init, false },
	{ set_rdmav_fork_safe, false },
	{ call_ibv_fork_init, true },
};

static void open_with_fork_protection(const struct way *way)
{
	/* Without this, the newest releases of libibverbs mark no page. */
	must(setenv("RDMAV_USE_MADVISE", "1", true));
	way->ask_for_safety();
	fixture_open(&fixture);
}

static void register_range(const struct way *way, char *start, size_t len_bytes)
{
	char *page = start - (uintptr_t)start % getpagesize();
	size_t pages_bytes =
		(start + len_bytes - page + getpagesize() - 1) & -(size_t)getpagesize();

	assert_non_null(way->rounds ? ibv_reg_mr(fixture.pd, page, pages_bytes, FULL_ACCESS)
				    : ibv_reg_mr(fixture.pd, start, len_bytes, FULL_ACCESS));
}

static void destroy_ends(void *ends)
{
	for (int i = 0; i < ENDS; i++)
		end_close((struct end *)ends + i);
	fixture_close(&fixture);
}

static void register_beside_objects(void *way)
{
	struct end ends[ENDS];

	must(setenv("SOFTNIC_PCAP", "fork.pcap", true));

	char *before_the_device = must_alloc(SMALL_BYTES);

	open_with_fork_protection(way);
	fixture_connect_pair(&fixture, NULL, NULL);
	register_range(way, before_the_device, SMALL_BYTES);
	register_range(way, (char *)fixture.pd, SMALL_BYTES);
	register_range(way, (char *)fopen("/dev/null", "r"), SMALL_BYTES);
	for (int i = 0; i < ENDS; i++) {
		end_open(&ends[i], fixture.pd, NULL);
		register_range(way, must_alloc(SMALL_BYTES), SMALL_BYTES);
	}
	fork_and_exec();
	child_run(destroy_ends, ends);
	exchange(&fixture.a, &fixture.b, BUFFER_BYTES, 0);
	must(unlink("fork.pcap"));
}

static void a_child_has_what_shares_a_page_with_a_registered_buffer(NO_STATE)
{
	for_each_row(way, ways)
		child_run(register_beside_objects, way);
}

static void *register_in_own_arena(void *way)
{
	register_range(way, must_alloc(SMALL_BYTES), SMALL_BYTES);
	register_range(way, (char *)fopen("/dev/null", "r"), SMALL_BYTES);
	return NULL;
}

static void register_from_a_thread(void *way)
{
	pthread_t thread;

	open_with_fork_protection(way);
	must(pthread_create(&thread, NULL, register_in_own_arena, way));
	must(pthread_join(thread, NULL));
	fork_and_exec();
}

static void a_child_has_the_arena_of_a_thread_that_registered_a_buffer(NO_STATE)
{
	for_each_row(way, ways)
		child_run(register_from_a_thread, way);
}

static char *map_test_pages(size_t count)
{
	char *start = mmap(NULL, count * getpagesize(), PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	assert_ptr_not_equal(start, MAP_FAILED);
	return start;
}

/* Return how many of the MAPPING_PAGES pages at @start a forked child has. */
static int count_pages_in_child(char *start)
{
	pid_t pid = fork();

	if (!pid) {
		unsigned char resident;
		int count = 0;

		for (size_t page = 0; page < MAPPING_PAGES; page++)
			count += !mincore(start + page * getpagesize(), 1, &resident);
		_exit(count);
	}

	int status = child_wait(pid);

	assert_true(WIFEXITED(status));
	return WEXITSTATUS(status);
}

/* mremap() fails on a range that has been split into mappings with different flags. */
static void register_and_expect_in_child(const struct way *way, char *start, int pages_in_child)
{
	size_t len_bytes = MAPPING_PAGES * (size_t)getpagesize();

	register_range(way, start + 1, len_bytes - 2);
	assert_int_equal(count_pages_in_child(start), pages_in_child);
	assert_ptr_not_equal(mremap(start, len_bytes, 2 * len_bytes, MREMAP_MAYMOVE), MAP_FAILED);
}

static void register_with_fork_protection(void *way)
{
	open_with_fork_protection(way);
	register_and_expect_in_child(way, map_test_pages(MAPPING_PAGES), MAPPING_PAGES);
}

static void a_child_has_every_page_of_a_region_after_ibv_fork_init(NO_STATE)
{
	for_each_row(way, ways)
		child_run(register_with_fork_protection, way);
}

static void register_what_the_program_marked(void *way)
{
	char *start = map_test_pages(MAPPING_PAGES);

	must(madvise(start, MAPPING_PAGES * (size_t)getpagesize(), MADV_DONTFORK));
	fixture_open(&fixture);
	register_and_expect_in_child(way, start, 0);
}

static void registration_keeps_the_programs_own_madv_dontfork(NO_STATE)
{
	child_run(register_what_the_program_marked, &(struct way){ .rounds = false });
}

static void leave_the_heap_out(void *arg)
{
	/* The heap below this block belongs to glibc and cmocka. */
	char *padding = must_alloc((size_t)2 * getpagesize());
	char *start = padding + getpagesize() - (uintptr_t)padding % getpagesize();

	(void)arg;
	mallopt(M_ARENA_MAX, 1);
	fixture_open(&fixture);
	fixture_connect_pair(
		&fixture, &(struct end_options){ .type = IBV_QPT_UD },
		&(struct end_options){ .type = IBV_QPT_UD,
				       .channel = ibv_create_comp_channel(fixture.context) });
	must(ibv_attach_mcast(fixture.a.qp, &group, 0));
	listen_at(new_channel(), "127.0.0.1", 0);
	must(madvise(start, (char *)sbrk(0) - start, MADV_DONTFORK));
	fork_and_exec();
	free(padding);
}

static void a_child_that_execs_needs_nothing_of_ours_on_the_heap(NO_STATE)
{
	child_run(leave_the_heap_out, NULL);
}

static struct ibv_context *closed_before_fork;
static struct ibv_mr *dropped_before_fork;

static void close_a_device(void)
{
	must(ibv_close_device(closed_before_fork));
}

static void close_the_fixture(void)
{
	assert_int_equal(try_post(&fixture.a, (struct ibv_send_wr){ .opcode = IBV_WR_SEND }, 1),
			 EIO);
	end_close(&fixture.a);
	fixture_close(&fixture);
}

static void do_nothing(void *arg)
{
	(void)arg;
}

static void fork_with_handlers(void *arg)
{
	must(pthread_atfork(close_a_device, NULL, close_the_fixture));
	fixture_open(&fixture);
	fixture_connect_pair(&fixture, NULL, NULL);
	closed_before_fork = open_softnic();
	dropped_before_fork = ibv_reg_mr(fixture.pd, fixture.a.buffer, SMALL_BYTES, 0);
	assert_non_null(dropped_before_fork);
	child_run(do_nothing, arg);
	expect_explanation("ibv_post_send: the QP belongs to the parent");
	assert_null(dropped_before_fork);
	exchange(&fixture.a, &fixture.b, BUFFER_BYTES, 0);
}

static void drop_a_region(void)
{
	if (dropped_before_fork && !ibv_dereg_mr(dropped_before_fork))
		dropped_before_fork = NULL;
}

static bool library_uses_the_device;

static void open_another_device(void)
{
	if (library_uses_the_device)
		must(ibv_close_device(open_softnic()));
}

static void close_the_fixture_if_used(void)
{
	if (library_uses_the_device)
		close_the_fixture();
}

static void register_like_a_library(void)
{
	pthread_atfork(drop_a_region, NULL, NULL);
	pthread_atfork(open_another_device, open_another_device, close_the_fixture_if_used);
}

/* A library's constructor runs before the preload's, and so does this function. */
__attribute__((section(".preinit_array"),
	       used)) static void (*const earliest)(void) = register_like_a_library;

static void handlers_that_were_registered_before_the_device_opened_may_call_verbs(NO_STATE)
{
	child_run(fork_with_handlers, NULL);
}

static void fork_with_a_librarys_handlers(void *arg)
{
	fixture_open(&fixture);
	fixture_connect_pair(&fixture, NULL, NULL);
	library_uses_the_device = true;
	child_run(do_nothing, arg);
	expect_explanation("ibv_post_send: the QP belongs to the parent");
	exchange(&fixture.a, &fixture.b, BUFFER_BYTES, 0);
}

static void handlers_from_a_librarys_constructor_run_outside_ours(NO_STATE)
{
	child_run(fork_with_a_librarys_handlers, NULL);
}

static atomic_int handler_forks;

static void fork_in_handler(int number)
{
	int saved_errno = errno, status = -1;
	pid_t pid = fork();

	(void)number;
	if (!pid)
		_exit(0);
	if (waitpid(pid, &status, 0) == pid && !status)
		handler_forks++;
	errno = saved_errno;
}

static void poll_under_a_timer(void *arg)
{
	const struct itimerval soon = { .it_value.tv_usec = 1000 };
	struct ibv_wc wc;

	(void)arg;
	fixture_open(&fixture);
	fixture_connect_pair(&fixture, NULL, NULL);
	must(sigaction(SIGVTALRM, &(struct sigaction){ .sa_handler = fork_in_handler }, NULL));
	for (int forks = 0; forks < FORKS_IN_HANDLERS; forks++) {
		int64_t end_ms = now_ms() + TIMEOUT_MS;

		must(setitimer(ITIMER_VIRTUAL, &soon, NULL));
		while (handler_forks == forks)
			require(!ibv_poll_cq(fixture.a.cq, 1, &wc) && now_ms() < end_ms,
				"no fork succeeded");
	}
	exchange(&fixture.a, &fixture.b, BUFFER_BYTES, 0);
}

static void a_signal_handler_may_fork_in_the_middle_of_a_poll(NO_STATE)
{
	child_run(poll_under_a_timer, NULL);
}

static void query_a_bad_gid(void)
{
	assert_int_not_equal(ibv_query_gid(fixture.context, 1, 1000, &(union ibv_gid){ 0 }), 0);
}

static void query_a_bad_port(void)
{
	assert_int_equal(ibv_query_port(fixture.context, 2, &(struct ibv_port_attr){ 0 }), EINVAL);
}

static struct rdma_cm_id *cm_id;

static void bind_to_a_foreign_address(void)
{
	must_fail(rdma_bind_addr(cm_id, address_of("192.0.2.1", 0)), EADDRNOTAVAIL);
}

/* An explanation is written under every lock of its call, so its SIGIO arrives under them too. */
static void interrupt_explanation(void (*call)(void), void (*handler)(int number))
{
	int ends[2];

	must(pipe(ends) || dup2(ends[1], STDERR_FILENO) < 0);
	must(sigaction(SIGIO, &(struct sigaction){ .sa_handler = handler }, NULL));
	must(fcntl(ends[0], F_SETOWN_EX, &(struct f_owner_ex){ F_OWNER_TID, gettid() }));
	must(fcntl(ends[0], F_SETFL, O_ASYNC));
	call();
	must(fcntl(ends[0], F_SETFL, 0));
	capture_stderr();
	assert_int_equal(handler_forks, 1);
}

static void open_with_a_cm_id(void)
{
	fixture_open(&fixture);
	fixture_connect_pair(&fixture, NULL, NULL);
	cm_id = new_id(new_channel(), RDMA_PS_TCP);
	/* librdmacm opens its devices at its first bind. */
	listen_at(cm_id->channel, "127.0.0.1", 0);
}

static void fork_inside(void *call)
{
	open_with_a_cm_id();
	interrupt_explanation(*(void (**)(void))call, fork_in_handler);
	exchange(&fixture.a, &fixture.b, BUFFER_BYTES, 0);
	fork_and_exec();
}

static void a_signal_handler_may_fork_inside_rdma_cm_or_ibv_query_gid(NO_STATE)
{
	static void (*const calls[])(void) = { bind_to_a_foreign_address, query_a_bad_gid };

	for_each_row(call, calls)
		child_run(fork_inside, call);
}

static sem_t waiter_may_start;
static _Atomic pid_t waiter_tid;

static void *bind_when_told(void *arg)
{
	must(sem_wait(&waiter_may_start));
	waiter_tid = gettid();
	must(rdma_bind_addr(cm_id, address_of("127.0.0.1", 0)));
	return arg;
}

static bool is_asleep(pid_t tid)
{
	char path[64], status[128] = "";

	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", tid);

	int fd = open(path, O_RDONLY);

	must(fd < 0 || read(fd, status, sizeof(status) - 1) < 0 || close(fd));
	return strstr(status, ") S ");
}

static void fork_once_the_other_thread_waits(int number)
{
	sem_post(&waiter_may_start);
	await(waiter_tid && is_asleep(waiter_tid), "the other thread did not wait for the NIC");
	fork_in_handler(number);
}

static void fork_beside_a_waiter(void *arg)
{
	pthread_t thread;

	open_with_a_cm_id();
	must(sem_init(&waiter_may_start, 0, 0));
	must(pthread_create(&thread, NULL, bind_when_told, arg));
	interrupt_explanation(query_a_bad_port, fork_once_the_other_thread_waits);
	must(pthread_join(thread, NULL));
	exchange(&fixture.a, &fixture.b, BUFFER_BYTES, 0);
}

static void a_signal_handler_may_fork_in_a_verb_that_an_rdma_cm_call_waits_for(NO_STATE)
{
	child_run(fork_beside_a_waiter, NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		NO_DEVICE_TEST(a_child_has_what_shares_a_page_with_a_registered_buffer),
		NO_DEVICE_TEST(a_child_has_the_arena_of_a_thread_that_registered_a_buffer),
		NO_DEVICE_TEST(a_child_has_every_page_of_a_region_after_ibv_fork_init),
		NO_DEVICE_TEST(registration_keeps_the_programs_own_madv_dontfork),
		NO_DEVICE_TEST(a_child_that_execs_needs_nothing_of_ours_on_the_heap),
		NO_DEVICE_TEST(
			handlers_that_were_registered_before_the_device_opened_may_call_verbs),
		NO_DEVICE_TEST(handlers_from_a_librarys_constructor_run_outside_ours),
		NO_DEVICE_TEST(a_signal_handler_may_fork_in_the_middle_of_a_poll),
		NO_DEVICE_TEST(a_signal_handler_may_fork_inside_rdma_cm_or_ibv_query_gid),
		NO_DEVICE_TEST(a_signal_handler_may_fork_in_a_verb_that_an_rdma_cm_call_waits_for),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
