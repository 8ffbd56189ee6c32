/* Work queues that fill and flush, and completion queues that notify and overrun. */
#include "softnic/core/objects/completion.h"
#include "tests/harness/sim/expect.h"

static void unsignaled_requests_fill_the_send_queue_for_good(void **state)
{
	struct sim *sim = *state;

	sim_use_pair(sim, .depth = 5);
	for (uint32_t i = 0; i < sim->a->qp.attr.cap.max_send_wr; i++)
		post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 64, .unsignaled = true);
	sim_run_until_idle(sim);

	assert_copied(sim->b, 0, sim->a, 0, 64);
	assert_no_completion(sim->a);
	assert_int_equal(try_post(sim->a, IBV_WR_RDMA_WRITE), ENOMEM);
	assert_logged(sim, "full of 8 unsignaled requests");
}

static void only_polling_frees_a_slot_and_those_before_it(void **state)
{
	struct sim *sim = *state;

	sim_use_pair(sim, .depth = 4);
	for (int i = 0; i < 4; i++)
		post(sim->a, IBV_WR_RDMA_WRITE, .unsignaled = i != 2);
	sim_run_until_idle(sim);
	assert_int_equal(try_post(sim->a, IBV_WR_RDMA_WRITE), ENOMEM);

	assert_int_equal(assert_completed(sim->a, IBV_WC_SUCCESS).wr_id, 3);
	for (int i = 0; i < 3; i++)
		post(sim->a, IBV_WR_RDMA_WRITE);
	assert_int_equal(try_post(sim->a, IBV_WR_RDMA_WRITE), ENOMEM);
	assert_int_equal(sim->a->counters->queue_full, 2);
}

static void sq_sig_all_signals_every_request(void **state)
{
	struct sim *sim = *state;

	sim_use_pair(sim, .signal_all = true);
	post(sim->a, IBV_WR_RDMA_WRITE, .unsignaled = true);
	sim_run_until_idle(sim);
	assert_completed(sim->a, IBV_WC_SUCCESS);
}

static void a_full_receive_queue_is_explained_unless_polling_would_help(void **state)
{
	struct sim *sim = *state;

	sim_use_pair(sim, .depth = 2);
	post_receive(sim->b, 0, 0);
	post_receive(sim->b, 0, 0);
	assert_int_equal(try_post_receive(sim->b, NULL, 0), ENOMEM);
	sn_log_release_held(&sim->b->node->log);
	assert_logged(sim, "max_recv_wr is 2");

	post(sim->a, IBV_WR_SEND);
	sim_run_until_idle(sim);
	assert_int_equal(try_post_receive(sim->b, NULL, 0), ENOMEM);
	assert_received(sim->b, IBV_WC_SUCCESS);
	post_receive(sim->b, 0, 0);
}

static void queues_go_round_many_times(void **state)
{
	struct sim *sim = *state;

	sim_use_pair(sim, .depth = 4, .cq_entries = 3);
	for (uint32_t i = 0; i < 50; i++) {
		post_receive(sim->b, 0, 64);
		post(sim->a, IBV_WR_SEND, .len_bytes = i);
		sim_run_until_idle(sim);
		if (i < 2)
			continue;
		assert_int_equal(assert_completed(sim->a, IBV_WC_SUCCESS).wr_id, i - 1);
		assert_int_equal(assert_received(sim->b, IBV_WC_SUCCESS).byte_len, i - 2);
	}
}

static void posting_in_err_flushes_in_order_and_in_silence(void **state)
{
	struct sim *sim = *state;

	for (int i = 0; i < 3; i++)
		post_receive(sim->a, 0, 64);
	sim_set_state(sim->a, IBV_QPS_ERR);
	post(sim->a, IBV_WR_SEND, .len_bytes = 64, .unsignaled = true);
	post_receive(sim->a, 0, 64);
	sim_run_until_idle(sim);

	assert_int_equal(assert_completed(sim->a, IBV_WC_WR_FLUSH_ERR).wr_id, 1);
	for (int i = 1; i <= 4; i++)
		assert_int_equal(assert_received(sim->a, IBV_WC_WR_FLUSH_ERR).wr_id, i);
	assert_no_completion(sim->a);
	assert_int_equal(sim->a->counters->flushed, 5);
	assert_int_equal(sim_count(sim, SIM_ANY), 0);
}

static void err_flushes_requests_in_flight_and_ignores_their_answers(void **state)
{
	struct sim *sim = *state;

	post(sim->a, IBV_WR_RDMA_READ, .len_bytes = 3000);
	sim_transmit(sim->a->node);
	sim_set_state(sim->a, IBV_QPS_ERR);
	sim_run_until_idle(sim);

	assert_completed(sim->a, IBV_WC_WR_FLUSH_ERR);
	assert_no_completion(sim->a);
	assert_untouched(sim->a);
}

static void reset_removes_only_that_qps_completions(void **state)
{
	struct sim *sim = *state;
	struct sim_end *a = sim->a;
	struct sn_qp_params params = { .pd = &a->pd,
				       .send_cq = &a->recv_cq,
				       .recv_cq = &a->recv_cq,
				       .event_ops = &a->event_ops,
				       .type = IBV_QPT_RC,
				       .cap.max_recv_wr = 4 };
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1 };
	struct sn_qp other;

	assert_int_equal(sn_qp_init(&other, &params), 0);
	assert_int_equal(sn_qp_modify(&other, &attr, sim_mask(IBV_QPT_RC, IBV_QPS_INIT)), 0);
	sn_qp_enter_error(&other);
	sim_set_state(a, IBV_QPS_ERR);
	for (int i = 0; i < 3; i++) {
		assert_int_equal(sn_qp_post_recv(&other, &(struct ibv_recv_wr){ 0 }), 0);
		post_receive(a, 0, 0);
	}
	sn_qp_free(&other);

	assert_received(a, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(sn_cq_count(&a->recv_cq), 2);
	sim_set_state(a, IBV_QPS_RESET);
	assert_no_completion(a);
}

static void a_cq_is_rounded_up_within_its_limits(void **state)
{
	static const int sizes[][2] = { { 1, 1 }, { 2, 3 }, { 255, 255 }, { 256, 511 } };
	static const int refused[] = { 0, -1, 1 << 22 };
	struct sim *sim = *state;
	struct sn_cq cq;

	for_each_row(size, sizes) {
		assert_int_equal(sn_cq_init(&cq, sim->a->pd.nic, (*size)[0], NULL), 0);
		assert_int_equal(cq.capacity, (*size)[1]);
		assert_int_equal(sn_cq_free(&cq), 0);
	}
	for_each_row(size, refused) {
		assert_int_equal(sn_cq_init(&cq, sim->a->pd.nic, *size, NULL), EINVAL);
		assert_logged(sim, "ibv_create_cq", "1 to 4194303");
	}
}

static void an_overrun_ends_the_cq_and_its_qp(void **state)
{
	struct sim *sim = *state;
	struct ibv_wc wcs[8];

	sim_use_pair(sim, .cq_entries = 3);
	for (int i = 0; i < 3; i++)
		post(sim->a, IBV_WR_RDMA_WRITE);
	sim_run_until_idle(sim);
	assert_int_equal(sim->a->events[IBV_EVENT_CQ_ERR], 0);
	for (int i = 0; i < 3; i++)
		post(sim->a, IBV_WR_RDMA_WRITE);
	sim_run_until_idle(sim);

	assert_int_equal(sim->a->events[IBV_EVENT_CQ_ERR], 1);
	assert_int_equal(sim->a->events[IBV_EVENT_QP_FATAL], 1);
	assert_state(sim->a, IBV_QPS_ERR);
	assert_int_equal(sn_cq_poll(&sim->a->send_cq, 8, wcs), 3);
	assert_int_equal(sn_cq_poll(&sim->a->send_cq, 8, wcs), -EOVERFLOW);
	assert_logged(sim, "IBV_EVENT_CQ_ERR", "3 entries", "wr_id 4");
}

/* Returns the number of events that one more message brings. */
static unsigned int events_from(struct sim *sim, enum ibv_wr_opcode opcode, unsigned int flags)
{
	unsigned int before = sim->b->completion_events;

	post_receive(sim->b, 0, 4 * KIB);
	post(sim->a, opcode, .len_bytes = 2000, .flags = flags);
	sim_run_until_idle(sim);
	return sim->b->completion_events - before;
}

static void arming_gives_one_event_for_a_new_completion(void **state)
{
	struct sim *sim = *state;

	assert_int_equal(events_from(sim, IBV_WR_SEND, IBV_SEND_SOLICITED), 0);
	sn_cq_arm(&sim->b->recv_cq, false);
	assert_int_equal(sim->b->completion_events, 0);
	assert_int_equal(events_from(sim, IBV_WR_SEND, 0), 1);
	assert_int_equal(events_from(sim, IBV_WR_SEND, 0), 0);

	sn_cq_arm(&sim->b->recv_cq, false);
	sn_cq_arm(&sim->b->recv_cq, true);
	assert_int_equal(events_from(sim, IBV_WR_SEND, 0), 1);
}

/* Gloo acknowledges its events before ibv_destroy_qp(), and deadlocks if another one follows. */
static void a_qp_that_is_being_destroyed_raises_no_event(void **state)
{
	struct sim *sim = *state;

	sn_cq_arm(&sim->b->recv_cq, false);
	sn_qp_begin_destroy(&sim->b->qp);
	assert_int_equal(events_from(sim, IBV_WR_SEND, IBV_SEND_SOLICITED), 0);
	assert_int_equal(sn_cq_count(&sim->b->recv_cq), 1);

	/* A destroy that fails loses no event, and adds none if nothing has completed. */
	sn_qp_cancel_destroy(&sim->b->qp);
	assert_int_equal(sim->b->completion_events, 1);
	sn_cq_arm(&sim->b->recv_cq, false);
	sn_qp_begin_destroy(&sim->b->qp);
	sn_qp_cancel_destroy(&sim->b->qp);
	assert_int_equal(sim->b->completion_events, 1);
	assert_int_equal(events_from(sim, IBV_WR_SEND, 0), 1);
}

static void solicited_arming_waits_for_the_flag_or_a_failure(void **state)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM };
	struct sim *sim = *state;

	for_each_row(opcode, opcodes) {
		sn_cq_arm(&sim->b->recv_cq, true);
		assert_int_equal(events_from(sim, *opcode, 0), 0);
		assert_int_equal(events_from(sim, *opcode, IBV_SEND_SOLICITED), 1);
	}
	sn_cq_arm(&sim->b->recv_cq, true);
	assert_int_equal(events_from(sim, IBV_WR_RDMA_WRITE, IBV_SEND_SOLICITED), 0);
	sim_set_state(sim->b, IBV_QPS_ERR);
	assert_int_equal(sim->b->completion_events, 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SIM_TEST(unsignaled_requests_fill_the_send_queue_for_good),
		SIM_TEST(only_polling_frees_a_slot_and_those_before_it),
		SIM_TEST(sq_sig_all_signals_every_request),
		SIM_TEST(a_full_receive_queue_is_explained_unless_polling_would_help),
		SIM_TEST(queues_go_round_many_times),
		SIM_TEST(posting_in_err_flushes_in_order_and_in_silence),
		SIM_TEST(err_flushes_requests_in_flight_and_ignores_their_answers),
		SIM_TEST(reset_removes_only_that_qps_completions),
		SIM_TEST(a_cq_is_rounded_up_within_its_limits),
		SIM_TEST(an_overrun_ends_the_cq_and_its_qp),
		SIM_TEST(arming_gives_one_event_for_a_new_completion),
		SIM_TEST(a_qp_that_is_being_destroyed_raises_no_event),
		SIM_TEST(solicited_arming_waits_for_the_flag_or_a_failure),
	};

	return cmocka_run_group_tests_name("queues", tests, NULL, NULL);
}
