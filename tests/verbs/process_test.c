/* The NIC inside a process: the background thread, and fork(). */
#include <stdatomic.h>
#include <sys/mman.h>

#include "tests/verbs/fixture/work.h"

enum {
	IDLE_MS = 300,
	/* A thread that ticks each millisecond would switch hundreds of times. */
	IDLE_SWITCHES = 10
};

struct meeting {
	struct address parent, child;
	atomic_bool child_is_ready, parent_is_done;
};

static void be_a_target_that_makes_no_calls(void *arg)
{
	struct meeting *meeting = arg;
	struct rig rig;
	struct end end;

	/* It polls busily first, so the background thread must notice that this has stopped. */
	rig_open(&rig);
	rig_pair(&rig, NULL, NULL);
	end_open(&end, rig.pd, NULL);
	end_connect(&end, meeting->parent);
	meeting->child = end_address(&end);
	for (int i = 0; i < 1000; i++)
		exchange(&rig.a, &rig.b, 64, 0);
	meeting->child_is_ready = true;

	await(meeting->parent_is_done, "the parent did not finish");
	assert_int_equal(*(uint64_t *)end.buffer, UINT64_C(0xabababababababac));
	expect_filled(end.buffer + sizeof(uint64_t), BUFFER_BYTES - sizeof(uint64_t), 0xab);
}

static void one_sided_operations_complete_against_a_child_that_makes_no_calls(void **state)
{
	struct meeting *meeting = map_shared(sizeof(*meeting));
	struct rig *rig = *state;
	struct end *end = &rig->a;

	end_open(end, rig->pd, NULL);
	meeting->parent = end_address(end);

	pid_t child = child_start(be_a_target_that_makes_no_calls, meeting);

	await(meeting->child_is_ready, "the child did not connect");
	end_connect(end, meeting->child);
	memset(end->buffer, 0xab, BUFFER_BYTES);
	post_remote(end, IBV_WR_RDMA_WRITE, meeting->child, BUFFER_BYTES);
	expect_completion(end, IBV_WC_SUCCESS);
	memset(end->buffer, 0, BUFFER_BYTES);
	post_remote(end, IBV_WR_RDMA_READ, meeting->child, BUFFER_BYTES);
	expect_completion(end, IBV_WC_SUCCESS);
	expect_filled(end->buffer, BUFFER_BYTES, 0xab);
	memset(end->buffer, 0, BUFFER_BYTES);
	post_remote(end, IBV_WR_ATOMIC_FETCH_AND_ADD, meeting->child, sizeof(uint64_t));
	expect_completion(end, IBV_WC_SUCCESS);
	expect_filled(end->buffer, sizeof(uint64_t), 0xab);
	meeting->parent_is_done = true;
	assert_int_equal(child_wait(child), 0);
	munmap(meeting, sizeof(*meeting));
}

static void a_write_lands_while_the_only_thread_watches_memory(void **state)
{
	struct rig *rig = *state;

	rig_pair(rig, NULL, NULL);
	for (uint8_t round = 1; round <= 20; round++) {
		_Atomic uint8_t *last = (_Atomic uint8_t *)&rig->b.buffer[BUFFER_BYTES - 1];
		int64_t end_ms = now_ms() + TIMEOUT_MS;

		memset(rig->a.buffer, round, BUFFER_BYTES);
		post_remote(&rig->a, IBV_WR_RDMA_WRITE, end_address(&rig->b), BUFFER_BYTES);
		while (*last != round)
			require(now_ms() < end_ms, "the WRITE did not land");
		expect_filled(rig->b.buffer, BUFFER_BYTES, round);
		expect_completion(&rig->a, IBV_WC_SUCCESS);
	}
}

static int64_t cpu_ms(void)
{
	return clock() / (CLOCKS_PER_SEC / 1000);
}

static void an_idle_process_sleeps(void **state)
{
	struct rig *rig = *state;

	rig_pair(rig, NULL, NULL);
	for (int i = 0; i < 1000; i++)
		exchange(&rig->a, &rig->b, 64, 0);
	post_recv(&rig->b, 64);
	sleep_ms(50);

	int64_t switches = (int64_t)background_switches(), used_ms = cpu_ms();

	sleep_ms(IDLE_MS);
	switches = (int64_t)background_switches() - switches;
	require(switches <= IDLE_SWITCHES, "the NIC's thread ran %" PRId64 " times", switches);
	/* A thread that spins on a free core never switches at all. */
	assert_in_range(cpu_ms() - used_ms, 0, IDLE_MS / 2);
}

static void use_own_device(void *arg)
{
	const struct rig *parent = arg;
	struct rig rig;

	rig_open(&rig);
	rig_pair(&rig, NULL, NULL);
	assert_int_not_equal(rig.a.qp->qp_num, parent->a.qp->qp_num);
	for (int i = 0; i < 10; i++)
		exchange(&rig.a, &rig.b, BUFFER_BYTES, 0);
	rig_close(&rig);
}

static void children_open_their_own_device_while_the_parents_traffic_flows(void **state)
{
	struct rig *rig = *state;

	rig_pair(rig, NULL, NULL);
	for (uint8_t round = 1; round <= 5; round++) {
		memset(rig->a.buffer, round, BUFFER_BYTES);
		post_recv(&rig->b, BUFFER_BYTES);
		post_send(&rig->a, BUFFER_BYTES, 0);

		pid_t child = child_start(use_own_device, rig);

		expect_completion(&rig->b, IBV_WC_SUCCESS);
		expect_completion(&rig->a, IBV_WC_SUCCESS);
		expect_filled(rig->b.buffer, BUFFER_BYTES, round);
		for (int i = 0; i < 10; i++)
			exchange(&rig->b, &rig->a, BUFFER_BYTES, 0);
		assert_int_equal(child_wait(child), 0);
	}
}

static void misuse_and_destroy_what_was_inherited(void *arg)
{
	struct rig *rig = arg;

	assert_int_equal(try_post(&rig->a, (struct ibv_send_wr){ .opcode = IBV_WR_SEND }, 64), EIO);
	expect_said("open the device after fork()");
	assert_int_equal(ibv_post_recv(rig->a.qp, &(struct ibv_recv_wr){ 0 },
				       &(struct ibv_recv_wr *){ NULL }),
			 EIO);
	expect_said("ibv_post_recv: the QP belongs to the parent");
	end_close(&rig->a);
	end_close(&rig->b);
	rig_close(rig);
}

static void a_child_cannot_use_or_harm_its_parents_objects(void **state)
{
	struct rig *rig = *state;
	struct end_options options = { .channel = ibv_create_comp_channel(rig->context) };

	rig_pair(rig, NULL, &options);
	assert_int_equal(ibv_req_notify_cq(rig->b.cq, false), 0);
	exchange(&rig->a, &rig->b, 64, 0);
	assert_int_equal(child_wait(child_start(misuse_and_destroy_what_was_inherited, rig)), 0);
	expect_cq_event(&rig->b);
	ibv_ack_cq_events(rig->b.cq, 1);
	exchange(&rig->a, &rig->b, BUFFER_BYTES, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(one_sided_operations_complete_against_a_child_that_makes_no_calls),
		RIG_TEST(a_write_lands_while_the_only_thread_watches_memory),
		RIG_TEST(an_idle_process_sleeps),
		RIG_TEST(children_open_their_own_device_while_the_parents_traffic_flows),
		RIG_TEST(a_child_cannot_use_or_harm_its_parents_objects),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
