/* The sizes that each profile grants, and what its objects refuse. */
#include "softnic/core/objects/sizes.h"
#include "tests/harness/sim/expect.h"

enum {
	RDMA_OPS = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE
};

/* Worked out from the vendors' libraries, by the rules in docs/profiles.md. */
static const struct sizing {
	const char *profile;
	enum ibv_qp_type type;
	struct ibv_qp_cap asked, granted;
	const char *refusal;
	uint64_t send_ops;
} sizings[] = {
	{ "default", IBV_QPT_RC, { 100, 100, 3, 3, 1 }, .granted = { 128, 128, 3, 3, 16 } },
	{ "connectx5", IBV_QPT_RC, { 100, 1, 1, 1, 0 }, .granted = { 128, 4, 1, 1, 60 } },
	{ "connectx5", IBV_QPT_RC, { 100, 100, 1, 3, 64 }, .granted = { 102, 128, 1, 4, 124 } },
	{ "connectx5", IBV_QPT_RC, { 2048, 0, 30, 30, 828 }, .granted = { 2048, 0, 30, 30, 828 } },
	{ "connectx5", IBV_QPT_UD, { 1, 1, 1, 1, 956 }, .granted = { 1, 4, 1, 1, 956 } },
	{ "connectx5",
	  IBV_QPT_RC,
	  { 32768, 1, 2, 1, 0 },
	  .granted = { 32768, 4, 2, 1, 28 },
	  .send_ops = RDMA_OPS },
	{ "connectx5",
	  IBV_QPT_RC,
	  { 1, 1, 1, 1, 989 },
	  .refusal = "limit is 988",
	  .send_ops = RDMA_OPS },
	{ "connectx5", IBV_QPT_RC, { 1, 1, 1, 1, 829 }, .refusal = "limit is 828" },
	{ "connectx5", IBV_QPT_RC, { 1, 1, 1, 1, UINT32_MAX }, .refusal = "limit is 828" },
	{ "connectx5", IBV_QPT_RC, { 8193, 1, 1, 1, 0 }, .refusal = "limit is 8192" },
	{ "efa", IBV_QPT_UD, { 100, 100, 2, 3, 20 }, .granted = { 128, 170, 2, 3, 20 } },
	{ "efa", IBV_QPT_UD, { 4096, 32768, 1, 1, 32 }, .granted = { 4096, 32768, 1, 1, 32 } },
	{ "efa", IBV_QPT_UD, { 4097, 1, 1, 1, 0 }, .refusal = "limit is 4096" },
	{ "efa", IBV_QPT_UD, { 1, 16385, 1, 2, 0 }, .refusal = "limit is 16384" },
	{ "efa", IBV_QPT_UD, { 1, 1, 3, 1, 0 }, .refusal = "limit is 2" },
	{ "efa", IBV_QPT_UD, { 1, 1, 1, 4, 0 }, .refusal = "limit is 3" },
	{ "efa", IBV_QPT_UD, { 1, 1, 1, 1, 33 }, .refusal = "limit is 32" },
};

static void queues_are_sized_as_the_vendors_library_does(NO_STATE)
{
	for_each_row(row, sizings) {
		struct sim *sim = sim_new(1);
		struct sn_qp_params params = { .type = row->type,
					       .cap = row->asked,
					       .send_ops = row->send_ops };
		struct ibv_qp_cap granted;

		sim_use_profile(sim, row->profile);
		assert_int_equal(sn_size_qp(&sim->nodes[0].nic, &params, &granted),
				 row->refusal ? EINVAL : 0);
		sn_log_release_held(&sim->nodes[0].log);
		if (row->refusal)
			assert_logged(sim, row->refusal);
		else
			assert_memory_equal(&granted, &row->granted, sizeof(granted));
		sim_free(sim);
	}
	assert_int_equal(sn_size_cq(sn_profile_find("connectx5"), 64), 127);
	assert_int_equal(sn_size_cq(sn_profile_find("efa"), 64), 64);
	assert_int_equal(sn_size_srq(sn_profile_find("connectx5"), 64), 127);
}

static void a_depth_that_is_no_power_of_two_is_exact(NO_STATE)
{
	struct sim *sim = sim_new(1);

	sim_use_profile(sim, "connectx5");
	sim_use_pair(sim, .depth = 100, .cq_entries = 200);

	uint32_t depth = sim->a->qp.attr.cap.max_send_wr;

	assert_int_equal(depth, 170);
	for (int round = 0; round < 3; round++) {
		for (uint32_t i = 0; i < depth; i++)
			post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 8, .local_at = i,
			     .remote_at = i);
		assert_int_equal(try_post(sim->a, IBV_WR_RDMA_WRITE), ENOMEM);
		sim_run_until_idle(sim);
		assert_all_completed(sim->a);
	}
	assert_copied(sim->b, 0, sim->a, 0, depth + 7);
	sim_free(sim);
}

static void an_efa_cq_holds_a_power_of_two(void **state)
{
	struct sim_end *a = ((struct sim *)*state)->a;
	struct sn_cq cq;

	assert_int_equal(sn_cq_init(&cq, a->pd.nic, 3, &a->event_ops), 0);
	for (int i = 0; i < 4; i++)
		assert_true(sn_cq_push(&cq, &(struct sn_cqe){ 0 }, false));
	assert_false(sn_cq_push(&cq, &(struct sn_cqe){ 0 }, false));
	assert_int_equal(sn_cq_resize(&cq, 8), EOPNOTSUPP);
	assert_logged(*state, "a CQ of 4 entries", "cannot resize a CQ");
	sn_cq_free(&cq);
}

static void efa_counts_the_ahs_of_one_gid_once(void **state)
{
	static struct sn_ah ahs[2][1024];
	struct sim_end *a = ((struct sim *)*state)->a;
	struct ibv_ah_attr attr = a->attr.ah_attr;

	for (int i = 1; i < 1024; i++) {
		attr.grh.dgid.raw[13] = 100 + i / 256;
		attr.grh.dgid.raw[14] = i % 256;
		assert_int_equal(sn_ah_init(&ahs[0][i], &a->pd, &attr), 0);
		assert_int_equal(sn_ah_init(&ahs[1][i], &a->pd, &attr), 0);
		assert_int_equal(ahs[0][i].shared->ahn, i);
		assert_int_equal(ahs[1][i].shared->ahn, i);
	}
	attr.grh.dgid.raw[13] = 200;
	assert_int_equal(sn_ah_init(&ahs[0][0], &a->pd, &attr), ENOMEM);
	assert_logged(*state, "1024 AHs");
	for (int i = 1; i < 1024; i++) {
		sn_ah_free(&ahs[0][i]);
		assert_int_equal(sn_ah_number(&a->pd, &ahs[1][i].route.dst), i);
		sn_ah_free(&ahs[1][i]);
	}
}

static void efa_refuses_requests_that_its_library_does(void **state)
{
	struct sim *sim = *state;
	struct ibv_sge sges[3] = { sge_at(sim->a, 0, 1), sge_at(sim->a, 1, 1),
				   sge_at(sim->a, 2, 1) };
	const struct {
		struct sim_work work;
		const char *words;
	} rows[] = {
		{ { IBV_WR_SEND, .unsignaled = true }, "every request needs IBV_SEND_SIGNALED" },
		{ { IBV_WR_SEND, .flags = IBV_SEND_FENCE }, "neither IBV_SEND_FENCE" },
		{ { IBV_WR_SEND, .len_bytes = 33, .flags = IBV_SEND_INLINE }, "is 32" },
		{ { IBV_WR_SEND, .sges = sges, .sge_count = 3 }, "created for 2" },
		{ { IBV_WR_RDMA_READ, .sges = sges, .sge_count = 2 }, "limit for RDMA is 1" },
		{ { IBV_WR_RDMA_WRITE, .flags = IBV_SEND_INLINE }, "only a SEND can be inline" },
		{ { IBV_WR_ATOMIC_FETCH_AND_ADD, .len_bytes = 8 }, "which SRD QPs lack" },
	};
	struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_READ, .send_flags = IBV_SEND_SIGNALED };

	for_each_row(row, rows) {
		assert_int_equal(sim_post(sim->a, row->work), EINVAL);
		assert_logged(sim, row->words);
	}
	assert_int_equal(sn_qp_post_send(&sim->a->qp, &wr, NULL), EINVAL);
	assert_logged(sim, "needs the ibv_wr_* calls");
}

static void a_generation_without_rdma_registers_nothing_for_it(void **state)
{
	static const struct {
		const char *profile;
		unsigned int access;
		const char *lack;
	} rows[] = {
		{ "efa", IBV_ACCESS_REMOTE_ATOMIC, "IBV_ACCESS_REMOTE_ATOMIC" },
		{ "efa", IBV_ACCESS_ON_DEMAND, "IBV_ACCESS_ON_DEMAND" },
		{ "efa-no-write", IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
		  "REMOTE_WRITE" },
		{ "efa-no-rdma", IBV_ACCESS_REMOTE_READ, "IBV_ACCESS_REMOTE_READ" },
	};
	struct sim *sim = *state;

	for_each_row(row, rows) {
		struct sn_mr mr = sim->a->mr;

		sim->a->node->profile = *sn_profile_find(row->profile);
		mr.access = IBV_ACCESS_LOCAL_WRITE | row->access;
		assert_int_equal(sn_mr_init(&mr), EOPNOTSUPP);
		assert_logged(sim, row->lack);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		PLAIN_TEST(queues_are_sized_as_the_vendors_library_does),
		PLAIN_TEST(a_depth_that_is_no_power_of_two_is_exact),
		SRD_TEST(an_efa_cq_holds_a_power_of_two),
		SRD_TEST(efa_counts_the_ahs_of_one_gid_once),
		SRD_TEST(efa_refuses_requests_that_its_library_does),
		SRD_TEST(a_generation_without_rdma_registers_nothing_for_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
