/* Removing the completions of one QP from a CQ that many share. */
#include "tests/harness/sim/expect.h"

enum {
	MODEL_QPS = 12,
	MODEL_STEPS = 20000,
	MAX_MODEL_ENTRIES = 256,
	/* A scan for each QP would take 30 billion steps. */
	MANY_QPS = 60000,
	ENTRIES_PER_QP = 16
};

/* A model of the CQ, as a plain array. */
struct model {
	struct sn_cq cq;
	struct sn_wq wqs[MODEL_QPS];
	uint32_t pushed[MODEL_QPS];
	struct ibv_wc wcs[MAX_MODEL_ENTRIES];
	uint32_t count;
};

static void push(struct sn_cq *cq, struct sn_wq *wq, uint32_t qpn, uint64_t wr_id)
{
	struct sn_cqe cqe = { .wc = { .wr_id = wr_id, .qp_num = qpn }, .wq = wq, .slots = 1 };

	assert_true(sn_cq_push(cq, &cqe, false));
}

static void poll_model(struct model *model, uint32_t max)
{
	struct ibv_wc wcs[MAX_MODEL_ENTRIES];
	uint32_t taken = sn_min(max, model->count);

	assert_int_equal(sn_cq_poll(&model->cq, (int)max, wcs), taken);
	for (uint32_t i = 0; i < taken; i++)
		assert_int_equal(wcs[i].wr_id, model->wcs[i].wr_id);
	model->count -= taken;
	memmove(model->wcs, model->wcs + taken, model->count * sizeof(*wcs));
}

static void purge_model(struct model *model, uint32_t qpn)
{
	uint32_t kept = 0;

	sn_cq_purge(&model->cq, qpn);
	for (uint32_t i = 0; i < model->count; i++)
		if (model->wcs[i].qp_num != qpn)
			model->wcs[kept++] = model->wcs[i];
	model->count = kept;
	assert_int_equal(model->wqs[qpn].freed, model->pushed[qpn]);
}

static void mix_calls(struct sim *sim)
{
	struct model model = { 0 };

	assert_int_equal(sn_cq_init(&model.cq, &sim->nodes[0].nic,
				    1 + (int)random_below(&sim->seed, 100), NULL),
			 0);
	for (uint64_t step = 1; step <= MODEL_STEPS; step++) {
		uint32_t qpn = random_below(&sim->seed, MODEL_QPS),
			 choice = random_below(&sim->seed, 1000);

		if (choice < 800 && model.count < model.cq.capacity) {
			push(&model.cq, &model.wqs[qpn], qpn, step);
			model.wcs[model.count++] = (struct ibv_wc){ .wr_id = step, .qp_num = qpn };
			model.pushed[qpn]++;
		} else if (choice % 2) {
			poll_model(&model, random_below(&sim->seed, 6));
		} else if (choice) {
			purge_model(&model, qpn);
		} else {
			assert_int_equal(
				sn_cq_resize(&model.cq, (int)sn_max(model.count, 1 + step % 100)),
				0);
		}
		assert_int_equal(sn_cq_count(&model.cq), model.count);
	}
	poll_model(&model, MAX_MODEL_ENTRIES);
	for (int qpn = 0; qpn < MODEL_QPS; qpn++)
		assert_int_equal(model.wqs[qpn].freed, model.pushed[qpn]);
	assert_int_equal(sn_cq_free(&model.cq), 0);
}

static void any_mix_of_calls_keeps_the_order_and_frees_each_slot_once(NO_STATE)
{
	sim_for_seeds(30, mix_calls);
}

static void many_qps_leave_one_full_cq(void **state)
{
	struct sim *sim = *state;
	const uint32_t entries = MANY_QPS * ENTRIES_PER_QP;
	struct sn_wq wq = { 0 };
	struct sn_cq cq;
	struct ibv_wc wc;

	assert_int_equal(sn_cq_init(&cq, &sim->nodes[0].nic, (int)entries, NULL), 0);
	for (uint32_t i = 0; i < entries; i++)
		push(&cq, &wq, i % MANY_QPS, i);
	/* The newest QP goes first, and the program polls a little between two of them. */
	for (uint32_t qpn = MANY_QPS - 1; qpn; qpn--) {
		sn_cq_purge(&cq, qpn);
		if (qpn < MANY_QPS / 2)
			continue;
		assert_int_equal(sn_cq_poll(&cq, 1, &wc), 1);
		assert_int_equal(wc.wr_id, MANY_QPS - 1 - qpn);
	}
	assert_int_equal(sn_cq_count(&cq), ENTRIES_PER_QP - 1);
	assert_int_equal(wq.freed, entries - sn_cq_count(&cq));
	assert_int_equal(sn_cq_free(&cq), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SEEDED_TEST(any_mix_of_calls_keeps_the_order_and_frees_each_slot_once),
		SIM_TEST(many_qps_leave_one_full_cq),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
