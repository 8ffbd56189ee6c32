/* A program whose clock stands still, as under libfaketime. No spin may wait for it to advance. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/harness/verbs/work.h"

enum {
	THREADS = 4,
	EXCHANGES = 500
};

static struct timespec frozen_time;
static atomic_bool is_frozen;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved.
 */
__attribute__((visibility("default"))) int clock_gettime(clockid_t clock, struct timespec *now)
{
	if (!is_frozen || (clock != CLOCK_MONOTONIC && clock != CLOCK_MONOTONIC_COARSE))
		return (int)syscall(SYS_clock_gettime, clock, now);
	*now = frozen_time;
	return 0;
}

static void *exchange_many(void *arg)
{
	struct fixture *fixture = arg;

	for (int i = 0; i < EXCHANGES; i++)
		exchange(&fixture->a, &fixture->b, 64, 0);
	return NULL;
}

static void exchange_in_threads(void *arg)
{
	struct fixture fixtures[THREADS];
	pthread_t threads[THREADS];

	(void)arg;
	for_each_row(fixture, fixtures) {
		fixture_open(fixture);
		fixture_connect_pair(fixture, NULL, NULL);
	}
	clock_gettime(CLOCK_MONOTONIC, &frozen_time);
	is_frozen = true;
	for (int i = 0; i < THREADS; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, exchange_many, &fixtures[i]), 0);
	for_each_row(thread, threads)
		assert_int_equal(pthread_join(*thread, NULL), 0);
	is_frozen = false;
}

static void threads_still_get_the_lock_of_the_device(void **state)
{
	(void)state;
	child_run(exchange_in_threads, NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		NO_DEVICE_TEST(threads_still_get_the_lock_of_the_device),
	};

	setenv("SOFTNIC_LINK", "auto", true);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
