/* What a program must not notice of a NIC that lives in its process. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/harness/verbs/work.h"

static void in_a_child(void (*body)(void *arg))
{
	assert_int_equal(child_wait(child_start(body, NULL)), 0);
}

static void verbs_that_succeed_leave_errno_alone(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_wc wc;

	fixture_connect_pair(fixture, NULL, NULL);
	for (int i = 0; i < 2000; i++) {
		errno = EXDEV;
		assert_int_equal(ibv_poll_cq(fixture->a.cq, 1, &wc), 0);
		assert_int_equal(errno, EXDEV);
	}
}

static void *poll_until_cancelled(void *cq)
{
	struct ibv_wc wc;

	for (int64_t end_ms = now_ms() + TIMEOUT_MS; now_ms() < end_ms; pthread_testcancel())
		ibv_poll_cq(cq, 1, &wc);
	return NULL;
}

static void a_thread_is_not_cancelled_inside_a_verb(void **state)
{
	struct fixture *fixture = *state;

	fixture_connect_pair(fixture, NULL, NULL);
	for (int i = 0; i < 40; i++) {
		pthread_t poller;
		void *result;

		assert_int_equal(pthread_create(&poller, NULL, poll_until_cancelled, fixture->a.cq),
				 0);
		sleep_ms(2);
		pthread_cancel(poller);
		pthread_join(poller, &result);
		assert_ptr_equal(result, PTHREAD_CANCELED);
		exchange(&fixture->a, &fixture->b, 64, 0);
	}
}

static void end_the_main_thread(void *arg)
{
	static struct fixture fixture;

	(void)arg;
	fixture_open(&fixture);
	pthread_exit(NULL);
}

static void a_process_ends_with_its_last_thread(void **state)
{
	(void)state;
	in_a_child(end_the_main_thread);
}

static struct ibv_mr *dropped_at_fork;

static void drop_region(void)
{
	if (dropped_at_fork && !ibv_dereg_mr(dropped_at_fork))
		dropped_at_fork = NULL;
}

static void do_nothing(void *arg)
{
	(void)arg;
}

static void an_earlier_fork_handler_may_call_verbs(void **state)
{
	struct fixture *fixture = *state;

	fixture_connect_pair(fixture, NULL, NULL);
	dropped_at_fork = ibv_reg_mr(fixture->pd, fixture->a.buffer, 64, 0);
	assert_non_null(dropped_at_fork);
	in_a_child(do_nothing);
	assert_null(dropped_at_fork);
	exchange(&fixture->a, &fixture->b, 64, 0);
}

static void start_a_daemon_as_a_reaper(void *arg)
{
	struct fixture fixture;

	(void)arg;
	assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
	fixture_open(&fixture);
	assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
	assert_int_equal(errno, ECHILD);
}

/* This test comes first, while no daemon runs. */
static void the_daemon_is_no_child_of_a_program_that_adopts_orphans(void **state)
{
	(void)state;
	in_a_child(start_a_daemon_as_a_reaper);
}

static void open_without_stdio(void *arg)
{
	struct fixture fixture;

	(void)arg;
	close(STDIN_FILENO);
	close(STDOUT_FILENO);
	fixture_open(&fixture);
	for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; fd++)
		(void)!write(fd, "output\n", strlen("output\n"));
	sleep_ms(20);
	fixture_connect_pair(&fixture, NULL, NULL);
	exchange(&fixture.a, &fixture.b, 64, 0);
}

static void output_to_a_closed_stdout_does_not_reach_the_nic(void **state)
{
	(void)state;
	in_a_child(open_without_stdio);
}

/* Opening a file each second would take the number that the program's next open() is due to get. */
static void an_idle_nic_opens_no_file_to_count_the_threads(void **state)
{
	int watcher = inotify_init1(IN_CLOEXEC);

	(void)state;
	assert_true(inotify_add_watch(watcher, "/proc/self/status", IN_OPEN) >= 0);
	assert_false(is_readable(watcher, 1300));
	close(open("/proc/self/status", O_RDONLY));
	assert_true(is_readable(watcher, 0));
	close(watcher);
}

static void closing_the_device_interrupts_no_call(void **state)
{
	int waiter = epoll_create1(EPOLL_CLOEXEC);
	struct fixture fixture;

	(void)state;
	fixture_open(&fixture);
	fixture_connect_pair(&fixture, NULL, NULL);
	exchange(&fixture.a, &fixture.b, BUFFER_BYTES, 0);
	fixture_close(&fixture);
	assert_int_equal(epoll_wait(waiter, &(struct epoll_event){ 0 }, 1, 100), 0);
	close(waiter);
}

static void a_hooks_first_call_keeps_the_pending_dlerror(void **state)
{
	(void)state;
	assert_null(dlopen("/no/such/library.so", RTLD_NOW));
	assert_int_equal(openat64(AT_FDCWD, "/no/such/file", O_RDONLY), -1);
	assert_non_null(dlerror());
}

struct registration {
	struct ibv_pd *pd;
	uint8_t *start;
	size_t len_bytes;
};

static void *register_region(void *arg)
{
	const struct registration *job = arg;

	return ibv_reg_mr(job->pd, job->start, job->len_bytes, IBV_ACCESS_LOCAL_WRITE);
}

static bool is_resident(uint8_t *page)
{
	unsigned char resident = 0;

	assert_int_equal(mincore(page, 1, &resident), 0);
	return resident & 1;
}

/* Pages come in from the front, so the last one tells whether the registration was still going. */
static void traffic_flows_while_a_large_region_is_registered(void **state)
{
	struct fixture *fixture = *state;
	struct registration job = { .pd = fixture->pd, .len_bytes = 256 * MIB };
	bool overlapped = false;

	fixture_connect_pair(fixture, NULL, NULL);
	for (int tries = 0; tries < 5 && !overlapped; tries++) {
		pthread_t thread;
		void *mr;

		job.start = map_shared(job.len_bytes);
		assert_int_equal(pthread_create(&thread, NULL, register_region, &job), 0);
		await(is_resident(job.start), "the registration did not begin");
		exchange(&fixture->a, &fixture->b, 64, 0);
		overlapped = !is_resident(job.start + job.len_bytes - getpagesize());
		pthread_join(thread, &mr);
		assert_int_equal(ibv_dereg_mr(mr), 0);
		munmap(job.start, job.len_bytes);
	}
	assert_true(overlapped);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		NO_DEVICE_TEST(the_daemon_is_no_child_of_a_program_that_adopts_orphans),
		NO_DEVICE_TEST(a_hooks_first_call_keeps_the_pending_dlerror),
		NO_DEVICE_TEST(a_process_ends_with_its_last_thread),
		NO_DEVICE_TEST(output_to_a_closed_stdout_does_not_reach_the_nic),
		NO_DEVICE_TEST(closing_the_device_interrupts_no_call),
		DEVICE_TEST(verbs_that_succeed_leave_errno_alone),
		DEVICE_TEST(an_idle_nic_opens_no_file_to_count_the_threads),
		DEVICE_TEST(a_thread_is_not_cancelled_inside_a_verb),
		DEVICE_TEST(an_earlier_fork_handler_may_call_verbs),
		DEVICE_TEST(traffic_flows_while_a_large_region_is_registered),
	};

	pthread_atfork(drop_region, NULL, NULL);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
