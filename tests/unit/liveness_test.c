/* Peers that are stopped, slow or dead. */
#include "tests/harness/sim/expect.h"

#define STOP_NS (30 * SN_SECOND_NS)

static struct sim *on_one_host(void **state)
{
	struct sim *sim = *state;

	sim->is_one_host = true;
	sim->nodes[1].gids = sim->nodes[0].gids;
	sim_connect(sim->a, sim->b);
	return sim;
}

static void stop(struct sim_end *end, uint64_t duration_ns)
{
	end->node->busy_until_ns = end->node->sim->now_ns + duration_ns;
}

/* Return how long the request took to end with the expected status. */
static uint64_t time_write(struct sim *sim, enum ibv_wc_status status)
{
	uint64_t start_ns = sim->now_ns;

	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 8);
	sim_transmit(sim->a->node);
	while (!sn_cq_count(&sim->a->send_cq))
		require(sim_step(sim, start_ns + 2 * STOP_NS), "it never ended");
	assert_completed(sim->a, status);
	return sim->now_ns - start_ns;
}

static void a_stopped_local_peer_uses_up_no_retry(void **state)
{
	struct sim *sim = on_one_host(state);

	for (sim->a->attr.retry_cnt = 0; sim->a->attr.retry_cnt <= 7; sim->a->attr.retry_cnt += 7) {
		if (sim->a->qp.type != IBV_QPT_DRIVER)
			sim_connect(sim->a, sim->b);
		for (uint64_t stop_ns = SN_SECOND_NS; stop_ns <= STOP_NS; stop_ns *= 30) {
			stop(sim->b, stop_ns);
			assert_in_range(time_write(sim, IBV_WC_SUCCESS), stop_ns,
					stop_ns + SN_MS_NS);
			sim_run_until_idle(sim);
		}
	}
}

static void its_own_stop_does_not_count_against_the_peer(void **state)
{
	struct sim *sim = on_one_host(state);

	sim_drop(sim, SIM_ANY, SIM_ANY, 1);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 8);
	sim_run_for(sim, SN_MS_NS);
	sim->now_ns += STOP_NS;
	sim_run_until_idle(sim);
	assert_completed(sim->a, IBV_WC_SUCCESS);
}

static void what_was_lost_meanwhile_is_sent_again(void **state)
{
	struct sim *sim = on_one_host(state);

	stop(sim->b, STOP_NS);
	sim_drop(sim, SIM_ANY, SIM_ANY, 7);
	assert_in_range(time_write(sim, IBV_WC_SUCCESS), STOP_NS, STOP_NS + SN_SECOND_NS);
}

/* The peer spends a millisecond on each packet, and hundreds are queued before ours. */
static void a_local_peer_that_is_behind_uses_up_no_retry(void **state)
{
	struct sim *sim = on_one_host(state);
	struct sn_ip_udp_info ip_udp = { .src = sim->a->qp.route.src, .dst = sim->a->qp.route.dst };

	sim->a->attr.retry_cnt = 0;
	sim_connect(sim->a, sim->b);
	sim->service_ns = SN_MS_NS;
	sim->batch_packets = 1;
	for (int i = 0; i < 500; i++) {
		struct sn_packet stray = { .opcode = SN_OP_ACK, .dest_qpn = sim->b->qp.qpn ^ 1 };
		struct sn_link *link = &sim->nodes[2].link;

		sim_forge(link->reserve(link, &sim->a->qp.route, &stray, &ip_udp), &ip_udp, &stray);
		link->commit(link);
	}
	assert_in_range(time_write(sim, IBV_WC_SUCCESS), 499 * SN_MS_NS, 502 * SN_MS_NS);
	assert_int_equal(sim_count(sim, SN_OP_WRITE_ONLY), 1);
	assert_int_equal(sim->a->node->nic.counters.timeouts, 0);
}

static void an_answer_that_lies_unread_uses_up_no_retry(void **state)
{
	struct sim *sim = on_one_host(state);

	sim->a->attr.retry_cnt = 0;
	sim_connect(sim->a, sim->b);
	stop(sim->a, SN_SECOND_NS);
	assert_in_range(time_write(sim, IBV_WC_SUCCESS), SN_SECOND_NS, SN_SECOND_NS + SN_MS_NS);
	assert_int_equal(sim_count(sim, SN_OP_WRITE_ONLY), 1);
}

static void a_socket_that_overflowed_uses_up_no_retry(void **state)
{
	struct sim *sim = on_one_host(state);

	sim->a->attr.retry_cnt = 0;
	sim_connect(sim->a, sim->b);
	sim->b->node->link.buffer_bytes = 0;
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 8);
	sim_run_for(sim, SN_SECOND_NS);
	sim->b->node->link.buffer_bytes = MIB;
	sim_run_until_idle(sim);
	assert_completed(sim->a, IBV_WC_SUCCESS);
	assert_true(sim->overflows > 8);
}

static void a_running_local_peer_gets_just_the_retries(void **state)
{
	struct sim *sim = on_one_host(state);

	sim_set_state(sim->b, IBV_QPS_ERR);
	assert_in_range(time_write(sim, IBV_WC_RETRY_EXC_ERR), 536 * SN_MS_NS, 538 * SN_MS_NS);
	assert_logged(sim, "8 tries of 67 ms");

	/* A peer that receives no packet still gives its heartbeat. */
	sim_connect(sim->a, sim->b);
	sim->faults.drop = 100;
	assert_in_range(time_write(sim, IBV_WC_RETRY_EXC_ERR), 536 * SN_MS_NS, 538 * SN_MS_NS);
	assert_logged(sim, "8 tries of 67 ms");
	assert_int_equal(sim_count(sim, SN_OP_WRITE_ONLY), 16);
}

static void a_peer_that_has_ended_fails_at_once(void **state)
{
	struct sim *sim = on_one_host(state);

	sim->a->attr.timeout = 20;
	sim_connect(sim->a, sim->b);
	time_write(sim, IBV_WC_SUCCESS);
	stop(sim->b, STOP_NS);
	sim->b->node->has_ended = true;
	assert_in_range(time_write(sim, sim->a->qp.type == IBV_QPT_DRIVER
						? IBV_WC_REM_INV_RD_REQ_ERR
						: IBV_WC_RETRY_EXC_ERR),
			0, 50 * SN_MS_NS);
	assert_logged(sim, "ts process has ended");
}

static void a_remote_peer_gets_the_minimum_timeout(void **state)
{
	struct sim *sim = *state;

	sim->a->node->nic.min_timeout_ns = 20 * SN_SECOND_NS;
	stop(sim->b, 19 * SN_SECOND_NS);
	time_write(sim, IBV_WC_SUCCESS);
	sim_run_until_idle(sim);
	sim->faults.drop = 100;
	assert_in_range(time_write(sim, sim->a->qp.type == IBV_QPT_DRIVER ? IBV_WC_RESP_TIMEOUT_ERR
									  : IBV_WC_RETRY_EXC_ERR),
			20 * SN_SECOND_NS, 21 * SN_SECOND_NS);
	assert_logged(sim, sim->a->qp.type == IBV_QPT_DRIVER ? "in 20 s" : "299 tries");
}

#define BOTH_TESTS(function)                                                                   \
	SIM_TEST(function), ((struct CMUnitTest){ #function " (SRD)", function, sim_setup_srd, \
						  sim_teardown, NULL })

int main(void)
{
	const struct CMUnitTest tests[] = {
		BOTH_TESTS(a_stopped_local_peer_uses_up_no_retry),
		BOTH_TESTS(its_own_stop_does_not_count_against_the_peer),
		SIM_TEST(what_was_lost_meanwhile_is_sent_again),
		SIM_TEST(a_local_peer_that_is_behind_uses_up_no_retry),
		SIM_TEST(an_answer_that_lies_unread_uses_up_no_retry),
		SIM_TEST(a_socket_that_overflowed_uses_up_no_retry),
		SIM_TEST(a_running_local_peer_gets_just_the_retries),
		BOTH_TESTS(a_peer_that_has_ended_fails_at_once),
		BOTH_TESTS(a_remote_peer_gets_the_minimum_timeout),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
