/* The NIC inside a process: the background thread, and fork(). */
#include <stdatomic.h>
#include <sys/mman.h>

#include "tests/harness/verbs/work.h"

enum {
	IDLE_MS = 300,
	/* A thread that ticks each millisecond would switch hundreds of times. */
	IDLE_SWITCHES = 10
};

struct shared_state {
	struct address parent, child;
	atomic_bool child_is_ready, parent_is_done;
};

static void be_a_target_that_makes_no_calls(void *arg)
{
	struct shared_state *shared_state = arg;
	struct fixture fixture;
	struct end end;

	/*
	 * The program polls busily first, so the background thread must notice that the polling has
	 * stopped.
	 */
	fixture_open(&fixture);
	fixture_connect_pair(&fixture, NULL, NULL);
	end_open(&end, fixture.pd, NULL);
	end_connect(&end, shared_state->parent);
	shared_state->child = end_address(&end);
	for (int i = 0; i < 1000; i++)
		exchange(&fixture.a, &fixture.b, 64, 0);
	shared_state->child_is_ready = true;

	await(shared_state->parent_is_done, "the parent did not finish");
	assert_int_equal(*(uint64_t *)end.buffer, UINT64_C(0xabababababababac));
	expect_filled(end.buffer + sizeof(uint64_t), BUFFER_BYTES - sizeof(uint64_t), 0xab);
}

static void one_sided_operations_complete_against_a_child_that_makes_no_calls(void **state)
{
	struct shared_state *shared_state = map_shared(sizeof(*shared_state));
	struct fixture *fixture = *state;
	struct end *end = &fixture->a;

	end_open(end, fixture->pd, NULL);
	shared_state->parent = end_address(end);

	pid_t child = child_start(be_a_target_that_makes_no_calls, shared_state);

	await(shared_state->child_is_ready, "the child did not connect");
	end_connect(end, shared_state->child);
	memset(end->buffer, 0xab, BUFFER_BYTES);
	post_remote(end, IBV_WR_RDMA_WRITE, shared_state->child, BUFFER_BYTES);
	expect_completion(end, IBV_WC_SUCCESS);
	memset(end->buffer, 0, BUFFER_BYTES);
	post_remote(end, IBV_WR_RDMA_READ, shared_state->child, BUFFER_BYTES);
	expect_completion(end, IBV_WC_SUCCESS);
	expect_filled(end->buffer, BUFFER_BYTES, 0xab);
	memset(end->buffer, 0, BUFFER_BYTES);
	post_remote(end, IBV_WR_ATOMIC_FETCH_AND_ADD, shared_state->child, sizeof(uint64_t));
	expect_completion(end, IBV_WC_SUCCESS);
	expect_filled(end->buffer, sizeof(uint64_t), 0xab);
	shared_state->parent_is_done = true;
	assert_int_equal(child_wait(child), 0);
	munmap(shared_state, sizeof(*shared_state));
}

static void a_write_lands_while_the_only_thread_watches_memory(void **state)
{
	struct fixture *fixture = *state;

	fixture_connect_pair(fixture, NULL, NULL);
	for (uint8_t round = 1; round <= 20; round++) {
		_Atomic uint8_t *last = (_Atomic uint8_t *)&fixture->b.buffer[BUFFER_BYTES - 1];
		int64_t end_ms = now_ms() + TIMEOUT_MS;

		memset(fixture->a.buffer, round, BUFFER_BYTES);
		post_remote(&fixture->a, IBV_WR_RDMA_WRITE, end_address(&fixture->b), BUFFER_BYTES);
		while (*last != round)
			require(now_ms() < end_ms, "the WRITE did not land");
		expect_filled(fixture->b.buffer, BUFFER_BYTES, round);
		expect_completion(&fixture->a, IBV_WC_SUCCESS);
	}
}

static int64_t cpu_ms(void)
{
	return clock() / (CLOCKS_PER_SEC / 1000);
}

static void an_idle_process_sleeps(void **state)
{
	struct fixture *fixture = *state;

	fixture_connect_pair(fixture, NULL, NULL);
	for (int i = 0; i < 1000; i++)
		exchange(&fixture->a, &fixture->b, 64, 0);
	post_recv(&fixture->b, 64);
	sleep_ms(50);

	int64_t switches = (int64_t)background_switches(), used_ms = cpu_ms();

	sleep_ms(IDLE_MS);
	switches = (int64_t)background_switches() - switches;
	require(switches <= IDLE_SWITCHES, "the background thread ran %" PRId64 " times", switches);
	/* A thread that spins on a free core never switches at all. */
	assert_in_range(cpu_ms() - used_ms, 0, IDLE_MS / 2);
}

static void use_own_device(void *arg)
{
	const struct fixture *parent = arg;
	struct fixture fixture;

	fixture_open(&fixture);
	fixture_connect_pair(&fixture, NULL, NULL);
	assert_int_not_equal(fixture.a.qp->qp_num, parent->a.qp->qp_num);
	for (int i = 0; i < 10; i++)
		exchange(&fixture.a, &fixture.b, BUFFER_BYTES, 0);
	fixture_close(&fixture);
}

static void children_open_their_own_device_while_the_parents_traffic_flows(void **state)
{
	struct fixture *fixture = *state;

	fixture_connect_pair(fixture, NULL, NULL);
	for (uint8_t round = 1; round <= 5; round++) {
		memset(fixture->a.buffer, round, BUFFER_BYTES);
		post_recv(&fixture->b, BUFFER_BYTES);
		post_send(&fixture->a, BUFFER_BYTES, 0);

		pid_t child = child_start(use_own_device, fixture);

		expect_completion(&fixture->b, IBV_WC_SUCCESS);
		expect_completion(&fixture->a, IBV_WC_SUCCESS);
		expect_filled(fixture->b.buffer, BUFFER_BYTES, round);
		for (int i = 0; i < 10; i++)
			exchange(&fixture->b, &fixture->a, BUFFER_BYTES, 0);
		assert_int_equal(child_wait(child), 0);
	}
}

static void misuse_and_destroy_what_was_inherited(void *arg)
{
	struct fixture *fixture = arg;

	assert_int_equal(try_post(&fixture->a, (struct ibv_send_wr){ .opcode = IBV_WR_SEND }, 64),
			 EIO);
	expect_explanation("open the device after fork()");
	assert_int_equal(ibv_post_recv(fixture->a.qp, &(struct ibv_recv_wr){ 0 },
				       &(struct ibv_recv_wr *){ NULL }),
			 EIO);
	expect_explanation("ibv_post_recv: the QP belongs to the parent");
	end_close(&fixture->a);
	end_close(&fixture->b);
	fixture_close(fixture);
}

static void a_child_cannot_use_or_harm_its_parents_objects(void **state)
{
	struct fixture *fixture = *state;
	struct end_options options = { .channel = ibv_create_comp_channel(fixture->context) };

	fixture_connect_pair(fixture, NULL, &options);
	assert_int_equal(ibv_req_notify_cq(fixture->b.cq, false), 0);
	exchange(&fixture->a, &fixture->b, 64, 0);
	assert_int_equal(child_wait(child_start(misuse_and_destroy_what_was_inherited, fixture)),
			 0);
	expect_cq_event(&fixture->b);
	ibv_ack_cq_events(fixture->b.cq, 1);
	exchange(&fixture->a, &fixture->b, BUFFER_BYTES, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		DEVICE_TEST(one_sided_operations_complete_against_a_child_that_makes_no_calls),
		DEVICE_TEST(a_write_lands_while_the_only_thread_watches_memory),
		DEVICE_TEST(an_idle_process_sleeps),
		DEVICE_TEST(children_open_their_own_device_while_the_parents_traffic_flows),
		DEVICE_TEST(a_child_cannot_use_or_harm_its_parents_objects),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
