/* The UC transport. */
#include "tests/harness/sim/expect.h"

static struct sim *use_uc(void **state)
{
	sim_use_pair(*state, .type = IBV_QPT_UC);
	return *state;
}

static void sends_and_writes_arrive_unacknowledged(void **state)
{
	struct sim *sim = use_uc(state);

	post_receive(sim->b, 0, 3 * KIB);
	post_receive(sim->b, 0, 0);
	post(sim->a, IBV_WR_SEND, .len_bytes = 3 * KIB);
	post(sim->a, IBV_WR_RDMA_WRITE_WITH_IMM, .len_bytes = 2500, .remote_at = 4096);
	sim_run_until_idle(sim);
	assert_all_completed(sim->a);
	assert_int_equal(assert_received(sim->b, IBV_WC_SUCCESS).opcode, IBV_WC_RECV);
	assert_int_equal(assert_received(sim->b, IBV_WC_SUCCESS).byte_len, 2500);
	assert_copied(sim->b, 0, sim->a, 0, 3072);
	assert_copied(sim->b, 4096, sim->a, 0, 2500);
	assert_int_equal(sim_count(sim, SN_UC | SN_OP_WRITE_LAST_IMM), 1);
	assert_int_equal(sim->b->counters->sent_packets, 0);
}

static void any_lost_packet_loses_its_message_and_no_other(void **state)
{
	static const int places[] = { SN_OP_SEND_FIRST, SN_OP_SEND_MIDDLE, SN_OP_SEND_LAST };

	for_each_row(place, places) {
		struct sim *sim = use_uc(state);

		sim_drop_next(sim, SN_UC | *place);
		post_receive(sim->b, 0, 4 * KIB);
		post_receive(sim->b, 8192, 4 * KIB);
		post(sim->a, IBV_WR_SEND, .len_bytes = 4 * KIB);
		post(sim->a, IBV_WR_SEND, .local_at = 5000, .len_bytes = 3000);
		sim_run_until_idle(sim);
		assert_all_completed(sim->a);
		assert_int_equal(assert_received(sim->b, IBV_WC_SUCCESS).wr_id, 1);
		assert_copied(sim->b, 0, sim->a, 5000, 3000);
		assert_no_completion(sim->b);
	}
}

static void a_refused_message_is_dropped_and_the_qps_go_on(void **state)
{
	struct sim *sim = use_uc(state);

	post(sim->a, IBV_WR_SEND, .len_bytes = 3 * KIB);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 3 * KIB, .rkey = sim->b->mr.rkey ^ 1);
	sim_run_until_idle(sim);
	assert_int_equal(sim->log_lines, 2);
	assert_int_equal(sim->b->counters->no_receive, 1);
	assert_int_equal(sim->b->counters->refused_messages, 1);
	assert_logged(sim, "no receive is posted", "is wrong or was deregistered");
	assert_untouched(sim->b);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 8);
	sim_run_until_idle(sim);
	assert_all_completed(sim->a);
	assert_copied(sim->b, 0, sim->a, 0, 8);
	assert_int_equal(sim->b->counters->sent_packets, 0);
}

static void a_short_receive_fails_only_the_receiver(void **state)
{
	struct sim *sim = use_uc(state);

	post_receive(sim->b, 0, 10);
	post(sim->a, IBV_WR_SEND, .len_bytes = 11);
	sim_run_until_idle(sim);
	assert_all_completed(sim->a);
	assert_received(sim->b, IBV_WC_LOC_LEN_ERR);
	assert_logged(sim, "it holds 10 bytes");
	assert_int_equal(sim->b->counters->sent_packets, 0);
}

static void a_send_that_fails_halfway_stops_only_the_send_queue(void **state)
{
	struct sim *sim = use_uc(state);

	post_receive(sim->b, 0, 4 * KIB);
	post(sim->a, IBV_WR_SEND, .local_at = sim->a->memory_bytes - KIB, .len_bytes = 2 * KIB);
	sim_run_until_idle(sim);
	assert_completed(sim->a, IBV_WC_LOC_PROT_ERR);
	assert_logged(sim, "not within the MR");
	assert_state(sim->a, IBV_QPS_SQE);
	sim_set_state(sim->a, IBV_QPS_RTS);
	post(sim->a, IBV_WR_SEND, .len_bytes = 5);
	sim_run_until_idle(sim);
	assert_int_equal(assert_received(sim->b, IBV_WC_SUCCESS).byte_len, 5);
}

static void what_needs_a_response_is_refused(void **state)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD,
						      IBV_WR_SEND_WITH_INV };
	struct sim *sim = use_uc(state);

	for_each_row(opcode, opcodes) {
		assert_int_equal(try_post(sim->a, *opcode, .len_bytes = 8), EINVAL);
		assert_logged(sim, "UC QPs lack");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SIM_TEST(sends_and_writes_arrive_unacknowledged),
		SIM_TEST(any_lost_packet_loses_its_message_and_no_other),
		SIM_TEST(a_refused_message_is_dropped_and_the_qps_go_on),
		SIM_TEST(a_short_receive_fails_only_the_receiver),
		SIM_TEST(a_send_that_fails_halfway_stops_only_the_send_queue),
		SIM_TEST(what_needs_a_response_is_refused),
	};

	return cmocka_run_group_tests_name("unreliable", tests, NULL, NULL);
}
