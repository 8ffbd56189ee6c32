/* Many threads in the verbs at once. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/harness/verbs/work.h"

enum {
	THREADS = 8,
	ROUNDS = 20,
	ADDS_EACH = 200
};

static void run_in_threads(void *(*body)(void *arg), void *arg)
{
	pthread_t threads[THREADS];

	for_each_row(thread, threads)
		assert_int_equal(pthread_create(thread, NULL, body, arg), 0);
	for_each_row(thread, threads)
		assert_int_equal(pthread_join(*thread, NULL), 0);
}

static void *churn_objects(void *arg)
{
	const struct fixture *shared = arg;
	struct fixture fixture = { .context = shared->context, .pd = shared->pd };

	for (int round = 0; round < ROUNDS; round++) {
		struct end_options options = { .channel =
						       ibv_create_comp_channel(fixture.context) };

		require(options.channel, "ibv_create_comp_channel: %s", strerror(errno));
		fixture_connect_pair(&fixture, NULL, &options);
		assert_int_equal(ibv_req_notify_cq(fixture.b.cq, false), 0);
		exchange(&fixture.a, &fixture.b, 1 + round * 1000, 0);
		expect_cq_event(&fixture.b);
		ibv_ack_cq_events(fixture.b.cq, 1);
		exchange(&fixture.b, &fixture.a, 64, 0);
		end_close(&fixture.a);
		end_close(&fixture.b);
		assert_int_equal(ibv_destroy_comp_channel(options.channel), 0);
	}
	return NULL;
}

static void threads_create_use_and_destroy_objects_of_one_pd(void **state)
{
	struct fixture *fixture = *state;

	run_in_threads(churn_objects, fixture);
	assert_int_equal(ibv_dealloc_pd(fixture->pd), 0);
}

static void *churn_contexts(void *arg)
{
	for (int round = 0; round < ROUNDS / 2; round++) {
		struct fixture fixture;

		fixture_open(&fixture);
		fixture_connect_pair(&fixture, NULL, NULL);
		exchange(&fixture.a, &fixture.b, 4 * KIB, 0);
		fixture_close(&fixture);
	}
	return arg;
}

static void threads_open_and_close_the_device(NO_STATE)
{
	unsigned int descriptors = count_descriptors();

	run_in_threads(churn_contexts, NULL);
	assert_int_equal(count_descriptors(), descriptors);
}

static atomic_uint next_wr_id, times_completed[THREADS * ADDS_EACH];

/* A thread takes one completion for each request, though seldom its own. */
static void *add_and_poll(void *arg)
{
	struct fixture *fixture = arg;
	struct address counter = end_address(&fixture->b);

	for (int i = 0; i < ADDS_EACH; i++) {
		struct ibv_send_wr wr = {
			.wr_id = next_wr_id++,
			.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
			.wr.atomic = { .remote_addr = counter.va,
				       .compare_add = 1,
				       .rkey = counter.rkey },
		};

		assert_int_equal(try_post(&fixture->a, wr, sizeof(uint64_t)), 0);

		uint64_t wr_id = expect_completion(&fixture->a, IBV_WC_SUCCESS).wr_id;

		require(wr_id < next_wr_id, "wr_id %" PRIu64 " was never posted", wr_id);
		times_completed[wr_id]++;
	}
	return NULL;
}

static void threads_share_one_qp_and_one_cq(void **state)
{
	struct fixture *fixture = *state;

	fixture_connect_pair(fixture, NULL, NULL);
	run_in_threads(add_and_poll, fixture);
	assert_int_equal(*(uint64_t *)fixture->b.buffer, THREADS * ADDS_EACH);
	for_each_row(times, times_completed)
		assert_int_equal(*times, 1);
}

/* This thread's next yield lasts until the fixture's end b has received a message. */
static _Thread_local struct fixture *yields_for;

__attribute__((visibility("default"))) int sched_yield(void)
{
	struct fixture *fixture = yields_for;

	yields_for = NULL;
	if (fixture) {
		post_send(&fixture->a, 8, 0);
		expect_completion(&fixture->a, IBV_WC_SUCCESS);
	}
	return (int)syscall(SYS_sched_yield);
}

static void a_poll_returns_what_came_while_it_yielded(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_wc wc;
	int taken = 0;

	fixture_connect_pair(fixture, NULL, NULL);
	post_recv(&fixture->b, 8);
	yields_for = fixture;
	/* A program that sleeps between its polls is not made to yield. */
	for (int64_t end_ms = now_ms() + TIMEOUT_MS; yields_for && !taken;) {
		require(now_ms() < end_ms, "no poll yielded");
		taken = ibv_poll_cq(fixture->b.cq, 1, &wc);
	}
	assert_int_equal(taken, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		DEVICE_TEST(a_poll_returns_what_came_while_it_yielded),
		DEVICE_TEST(threads_create_use_and_destroy_objects_of_one_pd),
		NO_DEVICE_TEST(threads_open_and_close_the_device),
		DEVICE_TEST(threads_share_one_qp_and_one_cq),
	};

	abort_on_failure();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
