/* Pinned and real-time threads that spin on their memory. This program needs CAP_SYS_NICE. */
#include <glob.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/harness/seccomp.h"
#include "tests/harness/verbs/cm.h"

enum {
	WRITES = 10,
	SPIN_LIMIT_MS = 500, /* after 950, the kernel lets starved threads run */
	HOUSEKEEPING_MS = 1000
};

static const struct sched_param usual = { .sched_priority = 10 };
static struct fixture fixture;

static int64_t thread_cpu_ms(void)
{
	struct timespec used;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

/* The first thread or process that matches @pattern, a path to comm files, and is called @name. */
static pid_t find_task(const char *pattern, const char *name)
{
	pid_t found = 0;
	glob_t paths;

	must(glob(pattern, 0, NULL, &paths));
	for (size_t i = 0; !found && i < paths.gl_pathc; i++) {
		FILE *file = fopen(paths.gl_pathv[i], "r");
		char comm[32];

		if (file && fscanf(file, "%31s", comm) == 1 && !strcmp(comm, name))
			found = (pid_t)strtol(strpbrk(paths.gl_pathv[i], "123456789"), NULL, 10);
		if (file)
			fclose(file);
	}
	globfree(&paths);
	require(found, "no task is called %s", name);
	return found;
}

static int nic_policy(void)
{
	return sched_getscheduler(find_task("/proc/self/task/*/comm", "softnic"));
}

/* The limit is on the time spent spinning, so a loaded machine does not reach it. */
static void *spin_for_writes(void *arg)
{
	_Atomic uint8_t *target = (_Atomic uint8_t *)fixture.b.buffer;
	int64_t end_ms = thread_cpu_ms() + SPIN_LIMIT_MS;

	for (int value = 1; value <= WRITES; value++) {
		fixture.a.buffer[0] = value;
		post_remote(&fixture.a, IBV_WR_RDMA_WRITE, end_address(&fixture.b), 1);
		while (*target != value)
			require(thread_cpu_ms() < end_ms, "WRITE %d did not land", value);
	}

	struct sched_param own;

	/* An ordinary thread may have been lucky, and had its turn among the starved ones. */
	must(sched_getparam(0, &own));
	assert_int_equal(nic_policy(), own.sched_priority ? SCHED_FIFO : SCHED_OTHER);
	return arg;
}

static void open_and_connect(void)
{
	fixture_open(&fixture);
	fixture_connect_pair(&fixture, NULL, NULL);
}

static void pin_to_this_core(void)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	must(sched_setaffinity(0, sizeof(one), &one));
}

/* As in a cpuset of one core, no thread that starts from now on can leave it. */
static void confine_to_this_core(void)
{
	pin_to_this_core();
	must(seccomp_filter_call(SYS_sched_setaffinity, SECCOMP_RET_ERRNO | EINVAL, 0));
}

static void stay_ordinary(void *arg)
{
	confine_to_this_core();
	open_and_connect();
	must(sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 }));
	spin_for_writes(arg);
}

static void a_pinned_thread_sees_writes_from_an_ordinary_nic_thread(NO_STATE)
{
	child_run(stay_ordinary, NULL);
}

static void become_realtime_first(void *arg)
{
	confine_to_this_core();
	must(sched_setscheduler(0, SCHED_FIFO, &usual));
	open_and_connect();
	spin_for_writes(arg);
}

static void a_thread_that_was_realtime_first_sees_writes_on_one_core(NO_STATE)
{
	child_run(become_realtime_first, NULL);
}

static void call_sched_setscheduler(void)
{
	must(sched_setscheduler(gettid(), SCHED_RR | SCHED_RESET_ON_FORK, &usual));
	spin_for_writes(NULL);
}

static void call_pthread_setschedparam(void)
{
	must(pthread_setschedparam(pthread_self(), SCHED_FIFO, &usual));
	spin_for_writes(NULL);
}

static void call_syscall(void)
{
	must(syscall(SYS_sched_setscheduler, 0, SCHED_FIFO, &usual));
	spin_for_writes(NULL);
}

static pthread_t start_realtime_thread(void *(*body)(void *arg), void *arg)
{
	pthread_attr_t attr;
	pthread_t thread;

	must(pthread_attr_init(&attr) ||
	     pthread_attr_setinheritsched(&attr, PTHREAD_EXPLICIT_SCHED) ||
	     pthread_attr_setschedpolicy(&attr, SCHED_FIFO) ||
	     pthread_attr_setschedparam(&attr, &usual));
	must(pthread_create(&thread, &attr, body, arg));
	pthread_attr_destroy(&attr);
	return thread;
}

static void call_pthread_create(void)
{
	must(pthread_join(start_realtime_thread(spin_for_writes, NULL), NULL));
}

static const struct way {
	void (*spin_in_real_time)(void);
} ways[] = { { call_sched_setscheduler },
	     { call_pthread_setschedparam },
	     { call_syscall },
	     { call_pthread_create } };

static void become_realtime_later(void *way)
{
	confine_to_this_core();
	open_and_connect();
	((const struct way *)way)->spin_in_real_time();
}

static void a_thread_that_becomes_realtime_later_sees_writes_on_one_core(NO_STATE)
{
	for_each_row(way, ways)
		child_run(become_realtime_later, way);
}

static atomic_bool is_connected;

static void *spin_once_connected(void *arg)
{
	await(is_connected, "the device was not opened");
	return spin_for_writes(arg);
}

static void open_beside_a_realtime_thread(void *arg)
{
	confine_to_this_core();

	pthread_t thread = start_realtime_thread(spin_once_connected, arg);

	open_and_connect();
	is_connected = true;
	must(pthread_join(thread, NULL));
}

static void a_realtime_thread_sees_writes_if_another_thread_opens_the_device(NO_STATE)
{
	child_run(open_beside_a_realtime_thread, NULL);
}

static int count_cores(pid_t pid)
{
	cpu_set_t cores;

	must(sched_getaffinity(pid, sizeof(cores), &cores));
	return CPU_COUNT(&cores);
}

static void take_the_highest_priority(void *arg)
{
	pin_to_this_core();
	must(sched_setscheduler(0, SCHED_FIFO,
				&(struct sched_param){ sched_get_priority_max(SCHED_FIFO) }));
	open_and_connect();
	spin_for_writes(arg);
	assert_int_equal(count_cores(0), 1);
	assert_true(count_cores(find_task("/proc/[0-9]*/comm", "softnic-daemon")) > 1);
}

/* This test comes first, so that the pinned process starts the daemon. */
static void the_highest_priority_drives_the_nic_and_the_daemon_to_another_core(NO_STATE)
{
	if (count_cores(0) < 2)
		skip();
	child_run(take_the_highest_priority, NULL);
}

/* Set the policy from outside the thread, as chrt --pid does. */
static void set_policy_of(void *tid)
{
	must(sched_setscheduler(*(pid_t *)tid, SCHED_FIFO, &usual));
}

static void *become_realtime_unseen(void *stops_first)
{
	child_run(set_policy_of, &(pid_t){ gettid() });
	if (*(bool *)stops_first)
		raise(SIGSTOP);
	await(nic_policy() == SCHED_FIFO, "the background thread did not notice");
	return spin_for_writes(NULL);
}

static void change_the_main_thread(void *arg)
{
	(void)arg;
	confine_to_this_core();
	open_and_connect();
	become_realtime_unseen(&(bool){ false });
}

/* The stop keeps the background thread from running, as spinning would, but burns no core. */
static void change_another_thread(void *arg)
{
	pthread_t thread;

	(void)arg;
	confine_to_this_core();
	open_and_connect();
	must(pthread_create(&thread, NULL, become_realtime_unseen, &(bool){ true }));
	must(pthread_join(thread, NULL));
}

static void a_policy_that_another_process_sets_is_noticed(NO_STATE)
{
	pid_t of_main = child_start(change_the_main_thread, NULL);
	pid_t of_another = child_start(change_another_thread, NULL);

	assert_true(WIFSTOPPED(child_wait(of_another)));
	sleep_ms(HOUSEKEEPING_MS + 100);
	must(kill(of_another, SIGCONT));
	assert_int_equal(child_wait(of_another), 0);
	assert_int_equal(child_wait(of_main), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		NO_DEVICE_TEST(the_highest_priority_drives_the_nic_and_the_daemon_to_another_core),
		NO_DEVICE_TEST(a_pinned_thread_sees_writes_from_an_ordinary_nic_thread),
		NO_DEVICE_TEST(a_thread_that_was_realtime_first_sees_writes_on_one_core),
		NO_DEVICE_TEST(a_thread_that_becomes_realtime_later_sees_writes_on_one_core),
		NO_DEVICE_TEST(a_realtime_thread_sees_writes_if_another_thread_opens_the_device),
		NO_DEVICE_TEST(a_policy_that_another_process_sets_is_noticed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
