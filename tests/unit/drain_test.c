/* The SQD state. */
#include "tests/harness/sim/expect.h"

static void drain(struct sim_end *end)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1 };

	assert_int_equal(sn_qp_modify(&end->qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY),
			 0);
}

static bool is_draining(const struct sim_end *end)
{
	struct ibv_qp_attr attr;

	sn_qp_query(&end->qp, &attr);
	return attr.sq_draining;
}

static void what_has_begun_finishes_and_the_rest_waits(void **state)
{
	struct sim *sim = *state;

	sim_drop_next(sim, SN_OP_WRITE_LAST);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 3 * KIB);
	sim_run_for(sim, SN_MS_NS);
	drain(sim->a);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 8, .remote_at = 4096);
	assert_true(is_draining(sim->a));
	assert_int_equal(sn_qp_modify(&sim->a->qp, &sim->a->attr, IBV_QP_TIMEOUT), EINVAL);
	assert_logged(sim, "still draining");
	assert_int_equal(sim->a->events[IBV_EVENT_SQ_DRAINED], 0);
	sim_run_until_idle(sim);
	assert_false(is_draining(sim->a));
	assert_int_equal(sim->a->events[IBV_EVENT_SQ_DRAINED], 1);
	assert_completed(sim->a, IBV_WC_SUCCESS);
	assert_untouched_from(sim->b, 3072);
	sim_set_state(sim->a, IBV_QPS_RTS);
	sim_run_until_idle(sim);
	assert_all_completed(sim->a);
}

static void an_idle_qp_drains_at_once_and_still_receives(void **state)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };
	struct sim *sim = *state;

	for_each_row(type, types) {
		sim_use_pair(sim, .type = *type);
		drain(sim->b);
		assert_int_equal(sim->b->events[IBV_EVENT_SQ_DRAINED], 1);
		post_receive(sim->b, 0, KIB);
		post(sim->a, IBV_WR_SEND, .len_bytes = 8);
		post(sim->b, IBV_WR_SEND, .len_bytes = 8);
		sim_run_until_idle(sim);
		assert_received(sim->b, IBV_WC_SUCCESS);
		assert_no_completion(sim->b);
		sim_set_state(sim->b, IBV_QPS_ERR);
		assert_completed(sim->b, IBV_WC_WR_FLUSH_ERR);
	}
}

static void drained_qps_move_to_another_path(void **state)
{
	struct sim *sim = *state;
	struct sim_end *ends[] = { sim->a, sim->b };

	for_each_row(end, ends) {
		sim_set_state(*end, IBV_QPS_SQD);
		(*end)->attr.ah_attr.grh.sgid_index = SIM_IPV6;
	}
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 8);
	for_each_row(end, ends) {
		sim_set_peer(*end, (*end)->peer);
		assert_int_equal(sn_qp_modify(&(*end)->qp, &(*end)->attr, IBV_QP_AV), 0);
		assert_false(sn_addr_is_ipv4(&(*end)->qp.route.dst));
		sim_set_state(*end, IBV_QPS_RTS);
	}
	sim_run_until_idle(sim);
	assert_all_completed(sim->a);
	assert_int_equal(sim->a->events[IBV_EVENT_SQ_DRAINED], 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TRANSPORT_TEST(what_has_begun_finishes_and_the_rest_waits),
		SIM_TEST(an_idle_qp_drains_at_once_and_still_receives),
		SIM_TEST(drained_qps_move_to_another_path),
	};

	return cmocka_run_group_tests_name("drain", tests, NULL, NULL);
}
