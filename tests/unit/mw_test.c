/* Memory windows. In each test the end b has a window, and the end a accesses it. */
#include "softnic/core/objects/mw.h"
#include "tests/harness/sim/expect.h"

enum {
	WINDOW_AT = 4096,
	WINDOW_BYTES = 2048,
	BINDABLE = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND,
	READ_WRITE = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE
};

static struct sn_mw mw;

static void open_window(struct sim *sim, enum ibv_mw_type type, unsigned int mr_access)
{
	sim_use_pair(sim, .type = IBV_QPT_RC);
	sim_reregister(sim->b, mr_access);
	assert_int_equal(sn_mw_init(&mw, &sim->b->pd, type), 0);
}

/* Returns the new key. */
static uint32_t post_bind(struct sim_end *end, uint64_t len_bytes, unsigned int access)
{
	struct ibv_send_wr wr = {
		.wr_id = ++end->sends_posted,
		.opcode = IBV_WR_BIND_MW,
		.send_flags = IBV_SEND_SIGNALED,
		.bind_mw = { &(struct ibv_mw){ .rkey = mw.view.rkey },
			     ibv_inc_rkey(mw.view.rkey),
			     { &(struct ibv_mr){ .lkey = end->mr.lkey }, end->mr.iova + WINDOW_AT,
			       len_bytes, access } },
	};

	assert_int_equal(sn_qp_post_send(&end->qp, &wr, NULL), 0);
	return wr.bind_mw.rkey;
}

static uint32_t bind_window(struct sim *sim, uint64_t len_bytes, unsigned int access)
{
	uint32_t key = post_bind(sim->b, len_bytes, access);

	sim_run_until_idle(sim);
	assert_int_equal(assert_completed(sim->b, IBV_WC_SUCCESS).opcode, IBV_WC_BIND_MW);
	return key;
}

static void assert_write_refused(struct sim *sim, uint32_t key, uint64_t at, const char *words)
{
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 8, .remote_at = at, .rkey = key);
	sim_run_until_idle(sim);
	assert_completed(sim->a, IBV_WC_REM_ACCESS_ERR);
	assert_logged(sim, words);
	assert_untouched(sim->b);
	sim_connect(sim->a, sim->b);
}

static void a_window_opens_what_its_mr_does_not(void **state)
{
	struct sim *sim = *state;

	for (enum ibv_mw_type type = IBV_MW_TYPE_1; type <= IBV_MW_TYPE_2; type++) {
		open_window(sim, type, BINDABLE);

		uint32_t key =
			bind_window(sim, WINDOW_BYTES, READ_WRITE | IBV_ACCESS_REMOTE_ATOMIC);

		assert_write_refused(sim, key, WINDOW_AT - 1, "not within the MW");
		assert_write_refused(sim, key, WINDOW_AT + WINDOW_BYTES - 7, "not within the MW");
		post(sim->a, IBV_WR_RDMA_WRITE, WINDOW_BYTES, 0, WINDOW_AT, .rkey = key);
		post(sim->a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8, 4096, WINDOW_AT, .rkey = key);
		post(sim->a, IBV_WR_RDMA_READ, WINDOW_BYTES, 8192, WINDOW_AT, .rkey = key);
		sim_run_until_idle(sim);
		assert_all_completed(sim->a);
		assert_copied(sim->a, 8192, sim->a, 0, WINDOW_BYTES);
		assert_int_equal(sn_mr_free(&sim->b->mr), EBUSY);
		assert_logged(sim, "1 memory window is still bound");
		sn_mw_free(&mw);
	}
}

static void binding_type_1_again_ends_the_old_key(void **state)
{
	struct sim *sim = *state;

	open_window(sim, IBV_MW_TYPE_1, BINDABLE);

	uint32_t old_key = bind_window(sim, WINDOW_BYTES, READ_WRITE);
	uint32_t key = bind_window(sim, WINDOW_BYTES, IBV_ACCESS_REMOTE_READ);

	assert_write_refused(sim, old_key, WINDOW_AT, "wrong or stale: its MW now has");
	assert_write_refused(sim, key, WINDOW_AT, "bound without IBV_ACCESS_REMOTE_WRITE");
	assert_write_refused(sim, bind_window(sim, 0, READ_WRITE), WINDOW_AT, "is not bound");
	post(sim->b, IBV_WR_LOCAL_INV, .rkey = mw.view.rkey);
	sim_run_until_idle(sim);
	assert_completed(sim->b, IBV_WC_MW_BIND_ERR);
	assert_logged(sim, "does not belong to an MW of type 2");
	sn_mw_free(&mw);
}

static void type_2_is_invalidated_from_either_side(void **state)
{
	struct sim *sim = *state;

	open_window(sim, IBV_MW_TYPE_2, BINDABLE);

	uint32_t key = bind_window(sim, WINDOW_BYTES, READ_WRITE);

	post(sim->b, IBV_WR_LOCAL_INV, .rkey = key);
	sim_run_until_idle(sim);
	assert_int_equal(assert_completed(sim->b, IBV_WC_SUCCESS).opcode, IBV_WC_LOCAL_INV);
	assert_write_refused(sim, key, WINDOW_AT, "was invalidated");

	key = bind_window(sim, WINDOW_BYTES, READ_WRITE);
	sim_drop_next(sim, SN_OP_ACK);
	post_receive(sim->b, 0, 0);
	post(sim->a, IBV_WR_SEND_WITH_INV, .rkey = key);
	sim_run_until_idle(sim);
	assert_all_completed(sim->a);

	struct ibv_wc wc = assert_received(sim->b, IBV_WC_SUCCESS);

	assert_int_equal(wc.wc_flags, IBV_WC_WITH_INV);
	assert_int_equal(wc.invalidated_rkey, key);
	assert_write_refused(sim, key, WINDOW_AT, "was invalidated");
	sn_mw_free(&mw);
}

static void type_2_serves_one_qp_and_may_count_from_zero(void **state)
{
	struct sim *sim = *state;
	struct sn_why why;

	open_window(sim, IBV_MW_TYPE_2, BINDABLE);

	uint32_t key = bind_window(sim, WINDOW_BYTES, READ_WRITE | IBV_ACCESS_ZERO_BASED);

	assert_false(sn_mw_admits(&mw.view, sim->b->qp.qpn + 1, key, &why));
	assert_false(sn_mw_may_invalidate(&sim->b->pd, sim->b->qp.qpn + 1, key, &why));
	assert_contains(why.text, "serves only QP");
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 8, .remote_at = -sim->b->mr.iova, .rkey = key);
	sim_run_until_idle(sim);
	assert_copied(sim->b, WINDOW_AT, sim->a, 0, 8);
	post_bind(sim->b, WINDOW_BYTES, READ_WRITE);
	sim_run_until_idle(sim);
	assert_completed(sim->b, IBV_WC_MW_BIND_ERR);
	assert_logged(sim, "invalidate it first");
	sn_mw_free(&mw);
}

static void a_bind_happens_once_and_in_order_despite_loss(void **state)
{
	struct sim *sim = *state;

	open_window(sim, IBV_MW_TYPE_2, BINDABLE);
	sim_drop(sim, SN_OP_WRITE_ONLY, SIM_FIRST_PSN, 1);
	sim_drop(sim, SN_OP_WRITE_ONLY, SIM_FIRST_PSN + 1, 1);
	post(sim->b, IBV_WR_RDMA_WRITE, .len_bytes = 8);
	post_bind(sim->b, WINDOW_BYTES, READ_WRITE);
	post(sim->b, IBV_WR_RDMA_WRITE, .len_bytes = 8);
	sim_run_until_idle(sim);
	assert_all_completed(sim->b);
	assert_int_equal(sim->b->mr.mw_count, 1);
	sn_mw_free(&mw);
}

static void a_bad_bind_fails_in_words(void **state)
{
	static const struct {
		enum ibv_mw_type type;
		unsigned int mr_access, len_bytes, access;
		const char *words;
	} rows[] = {
		{ IBV_MW_TYPE_1, IBV_ACCESS_LOCAL_WRITE, 8, 0, "without IBV_ACCESS_MW_BIND" },
		{ IBV_MW_TYPE_1, IBV_ACCESS_MW_BIND, 8, READ_WRITE, "IBV_ACCESS_LOCAL_WRITE" },
		{ IBV_MW_TYPE_1, BINDABLE, 8, IBV_ACCESS_ZERO_BASED, "only an MW of type 2" },
		{ IBV_MW_TYPE_2, BINDABLE, 64 * KIB, 0, "not within the MR" },
		{ IBV_MW_TYPE_2, BINDABLE, 0, 0, "the length is 0" },
	};
	struct sim *sim = *state;

	for_each_row(row, rows) {
		open_window(sim, row->type, row->mr_access);
		post_bind(sim->b, row->len_bytes, row->access);
		sim_run_until_idle(sim);
		assert_completed(sim->b, IBV_WC_MW_BIND_ERR);
		assert_logged(sim, row->words);
		assert_state(sim->b, IBV_QPS_ERR);
		sn_mw_free(&mw);
	}
}

static void a_queued_bind_outlives_its_window(void **state)
{
	struct sim *sim = *state;

	open_window(sim, IBV_MW_TYPE_2, BINDABLE);
	post_bind(sim->b, WINDOW_BYTES, READ_WRITE);
	sn_mw_free(&mw);
	sim_run_until_idle(sim);
	assert_completed(sim->b, IBV_WC_MW_BIND_ERR);
	assert_logged(sim, "was deallocated");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SIM_TEST(a_window_opens_what_its_mr_does_not),
		SIM_TEST(binding_type_1_again_ends_the_old_key),
		SIM_TEST(type_2_is_invalidated_from_either_side),
		SIM_TEST(type_2_serves_one_qp_and_may_count_from_zero),
		TRANSPORT_TEST(a_bind_happens_once_and_in_order_despite_loss),
		SIM_TEST(a_bad_bind_fails_in_words),
		SIM_TEST(a_queued_bind_outlives_its_window),
	};

	return cmocka_run_group_tests_name("mw", tests, NULL, NULL);
}
