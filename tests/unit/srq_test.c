/* Shared receive queues. */
#include "tests/harness/sim/expect.h"

enum {
	DEPTH = 4
};

/* Make the end b take its receives from an SRQ of its own. */
static struct sn_srq *use_srq(struct sim *sim, enum ibv_qp_type type)
{
	sim_use_pair(sim, .type = type);
	sim_use_srq(sim->b, DEPTH);
	sim_connect(sim->a, sim->b);
	return &sim->b->srq;
}

/* Add a second connection that receives from b's SRQ, in another PD. Returns its receiving end. */
static struct sim_end *add_sharer(struct sim *sim)
{
	struct sim_end *end = sim_add_end(sim, .node = 1, .srq = &sim->b->srq);

	sim_connect(sim_add_end(sim, .node = 2), end);
	return end;
}

static void fill_srq(struct sim_end *end)
{
	for (uint64_t i = 0; i < DEPTH; i++)
		post_receive(end, i * 4 * KIB, 4 * KIB);
}

static void send_one(struct sim *sim)
{
	post(sim->a, IBV_WR_SEND, .len_bytes = 100);
	sim_run_until_idle(sim);
}

static void each_type_of_qp_receives_through_it(void **state)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };
	struct sim *sim = *state;

	for_each_row(type, types) {
		uint32_t grh_bytes = *type == IBV_QPT_UD ? SN_GRH_BYTES : 0;

		use_srq(sim, *type);
		fill_srq(sim->b);
		send_one(sim);
		assert_int_equal(assert_received(sim->b, IBV_WC_SUCCESS).byte_len, grh_bytes + 100);
		assert_copied(sim->b, grh_bytes, sim->a, 0, 100);
	}
}

static void interleaved_messages_keep_their_own_receives(void **state)
{
	struct sim *sim = *state;

	use_srq(sim, IBV_QPT_RC);

	struct sim_end *other = add_sharer(sim);

	fill_srq(sim->b);
	sim_drop_next(sim, SN_OP_SEND_LAST);
	post(sim->a, IBV_WR_SEND, .len_bytes = 3 * KIB);
	sim_run_for(sim, SN_MS_NS);
	post(other->peer, IBV_WR_SEND, .len_bytes = 3 * KIB);
	sim_run_for(sim, SN_MS_NS);
	assert_int_equal(assert_received(other, IBV_WC_SUCCESS).wr_id, 2);
	sim_run_until_idle(sim);
	assert_int_equal(assert_received(sim->b, IBV_WC_SUCCESS).wr_id, 1);
	assert_copied(sim->b, 0, sim->a, 0, 3 * KIB);
	assert_copied(sim->b, 4 * KIB, other->peer, 0, 3 * KIB);
}

static void an_empty_one_makes_the_sender_wait(void **state)
{
	struct sim *sim = *state;

	use_srq(sim, IBV_QPT_RC);
	post(sim->a, IBV_WR_SEND, .len_bytes = 100);
	sim_run_for(sim, SN_MS_NS);
	assert_true(sim->b->counters->rnr_naks_sent);
	fill_srq(sim->b);
	sim_run_until_idle(sim);
	assert_completed(sim->a, IBV_WC_SUCCESS);
}

static void a_slot_is_freed_by_polling_or_by_resetting_its_qp(void **state)
{
	struct sim *sim = *state;

	use_srq(sim, IBV_QPT_RC);
	fill_srq(sim->b);
	assert_int_equal(try_post_receive(sim->b, NULL, 0), ENOMEM);
	sn_log_release_held(&sim->b->node->log);
	assert_logged(sim, "the SRQ is full: max_wr is 4");
	send_one(sim);
	send_one(sim);
	assert_int_equal(try_post_receive(sim->b, NULL, 0), ENOMEM);
	assert_received(sim->b, IBV_WC_SUCCESS);
	post_receive(sim->b, 0, 0);
	assert_int_equal(try_post_receive(sim->b, NULL, 0), ENOMEM);
	sim_set_state(sim->b, IBV_QPS_RESET);
	post_receive(sim->b, 0, 0);
}

static void the_limit_event_comes_once_below_the_limit(void **state)
{
	static const unsigned int events_after[DEPTH] = { 0, 1, 1, 1 };
	struct sim *sim = *state;
	struct sn_srq *srq = use_srq(sim, IBV_QPT_RC);

	fill_srq(sim->b);
	assert_int_equal(
		sn_srq_modify(srq, &(struct ibv_srq_attr){ .srq_limit = 3 }, IBV_SRQ_LIMIT), 0);
	for_each_row(events, events_after) {
		send_one(sim);
		assert_int_equal(sim->b->events[IBV_EVENT_SRQ_LIMIT_REACHED], *events);
		assert_int_equal(sn_srq_query(srq).srq_limit, *events ? 0 : 3);
	}
}

static void a_failed_qp_flushes_only_the_receive_that_it_took(void **state)
{
	struct sim *sim = *state;

	use_srq(sim, IBV_QPT_RC);

	struct sim_end *other = add_sharer(sim);

	fill_srq(sim->b);
	inject(sim->b, SN_OP_SEND_FIRST, .psn = SIM_FIRST_PSN, .payload_bytes = KIB);
	sim_set_state(sim->b, IBV_QPS_ERR);
	sim_set_state(sim->b, IBV_QPS_ERR);
	assert_received(sim->b, IBV_WC_WR_FLUSH_ERR);
	assert_no_completion(sim->b);
	assert_int_equal(sim->b->events[IBV_EVENT_QP_LAST_WQE_REACHED], 1);
	post(other->peer, IBV_WR_SEND, .len_bytes = 1);
	sim_run_until_idle(sim);
	assert_int_equal(assert_received(other, IBV_WC_SUCCESS).wr_id, 2);
}

static void resizing_keeps_the_receives_in_order(void **state)
{
	struct sim *sim = *state;
	struct sn_srq *srq = use_srq(sim, IBV_QPT_RC);

	fill_srq(sim->b);
	send_one(sim);
	assert_received(sim->b, IBV_WC_SUCCESS);
	post_receive(sim->b, 0, KIB);
	assert_int_equal(sn_srq_modify(srq, &(struct ibv_srq_attr){ .max_wr = 7 }, IBV_SRQ_MAX_WR),
			 0);
	fill_srq(sim->b);
	for (uint64_t wr_id = 2; wr_id <= sim->b->receives_posted; wr_id++) {
		send_one(sim);
		assert_int_equal(assert_received(sim->b, IBV_WC_SUCCESS).wr_id, wr_id);
	}
}

static void mistakes_are_refused_in_words(void **state)
{
	static const struct {
		struct ibv_srq_attr attr;
		unsigned int mask;
		const char *words;
	} rows[] = {
		{ { .srq_limit = DEPTH + 1 }, IBV_SRQ_LIMIT, "srq_limit, 5, is above max_wr, 4" },
		{ { .max_wr = DEPTH - 1 }, IBV_SRQ_MAX_WR, "4 receives are outstanding" },
		{ { .max_wr = 1 << 16 }, IBV_SRQ_MAX_WR, "allows 1 to 32768" },
		{ { 0 }, 4, "unknown flags" },
	};
	struct sim *sim = *state;
	struct sn_srq *srq = use_srq(sim, IBV_QPT_RC), other;

	fill_srq(sim->b);
	for_each_row(row, rows) {
		assert_int_equal(sn_srq_modify(srq, &row->attr, row->mask), EINVAL);
		assert_logged(sim, row->words);
	}
	assert_int_equal(sn_srq_init(&other, srq->pd, &(struct ibv_srq_attr){ 1, 31, 0 }, NULL),
			 EINVAL);
	assert_int_equal(try_post_receive(sim->b, NULL, SN_MAX_SGE + 1), EINVAL);
	assert_int_equal(sn_qp_post_recv(&sim->b->qp, &(struct ibv_recv_wr){ 0 }), EINVAL);
	assert_int_equal(sn_srq_free(srq), EBUSY);
	assert_logged(sim, "max_sge is 31", "has 31 SGEs", "use ibv_post_srq_recv",
		      "1 QP still uses this SRQ; destroy it first");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SIM_TEST(each_type_of_qp_receives_through_it),
		SIM_TEST(interleaved_messages_keep_their_own_receives),
		SIM_TEST(an_empty_one_makes_the_sender_wait),
		SIM_TEST(a_slot_is_freed_by_polling_or_by_resetting_its_qp),
		SIM_TEST(the_limit_event_comes_once_below_the_limit),
		SIM_TEST(a_failed_qp_flushes_only_the_receive_that_it_took),
		SIM_TEST(resizing_keeps_the_receives_in_order),
		SIM_TEST(mistakes_are_refused_in_words),
	};

	return cmocka_run_group_tests_name("srq", tests, NULL, NULL);
}
