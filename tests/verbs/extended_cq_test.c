/* Extended CQs, their clock, and resizing. */
#include "tests/harness/verbs/work.h"

static struct ibv_poll_cq_attr plain;

/* The end a is a UC QP, whose WRITEs complete as they leave. */
static struct ibv_cq_ex *open_pair(struct fixture *fixture, uint32_t entries, uint32_t flags)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = entries,
		.wc_flags = IBV_WC_STANDARD_FLAGS | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP |
			    IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK,
		.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
		.flags = flags,
	};
	struct ibv_cq_ex *cq = ibv_create_cq_ex(fixture->context, &attr);

	require(cq, "ibv_create_cq_ex: %s", strerror(errno));
	fixture_connect_pair(fixture, &(struct end_options){ .type = IBV_QPT_UC, .cq = cq },
			     &(struct end_options){ .type = IBV_QPT_UC });
	return cq;
}

/*
 * A stream of posts may be sent later, so b's receive shows when the last has left. Nobody polls a.
 */
static void complete_writes(struct fixture *fixture, uint64_t first_id, uint64_t last_id)
{
	struct address to = end_address(&fixture->b);
	struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE, .wr.rdma = { to.va, to.rkey } };

	post_recv(&fixture->b, 0);
	for (wr.wr_id = first_id; wr.wr_id <= last_id; wr.wr_id++) {
		if (wr.wr_id == last_id)
			wr.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
		assert_int_equal(try_post(&fixture->a, wr, 8), 0);
	}
	expect_completion(&fixture->b, IBV_WC_SUCCESS);
}

static void expect_exactly(struct ibv_cq_ex *cq, uint64_t first_id, uint64_t last_id)
{
	assert_int_equal(ibv_start_poll(cq, &plain), 0);
	for (uint64_t wr_id = first_id; wr_id <= last_id; wr_id++) {
		assert_int_equal(cq->wr_id, wr_id);
		assert_int_equal(cq->status, IBV_WC_SUCCESS);
		assert_int_equal(ibv_wc_read_opcode(cq), IBV_WC_RDMA_WRITE);
		assert_int_equal(ibv_next_poll(cq), wr_id == last_id ? ENOENT : 0);
	}
	ibv_end_poll(cq);
	assert_int_equal(ibv_start_poll(cq, &plain), ENOENT);
}

static uint64_t device_ticks(struct fixture *fixture)
{
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

	assert_int_equal(ibv_query_rt_values_ex(fixture->context, &values), 0);
	return values.raw_clock.tv_nsec;
}

static void a_timestamp_is_of_the_completion_and_not_of_the_poll(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_cq_ex *cq = open_pair(fixture, 8, 0);
	struct ibv_device_attr_ex device;
	uint64_t before = device_ticks(fixture);
	time_t start = time(NULL);

	complete_writes(fixture, 1, 1);

	uint64_t after = device_ticks(fixture);

	sleep_ms(20);
	assert_int_equal(ibv_start_poll(cq, &plain), 0);
	assert_in_range(ibv_wc_read_completion_ts(cq), before, after);
	assert_in_range(ibv_wc_read_completion_wallclock_ns(cq) / SN_SECOND_NS, start,
			time(NULL) + 1);
	assert_int_equal(ibv_wc_read_qp_num(cq), fixture->a.qp->qp_num);
	ibv_end_poll(cq);
	assert_int_equal(ibv_query_device_ex(fixture->context, NULL, &device), 0);
	assert_in_range((device_ticks(fixture) - after) / device.hca_core_clock, 20, TIMEOUT_MS);
}

static void resizing_keeps_the_completions(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_cq_ex *cq = open_pair(fixture, 3, 0);

	complete_writes(fixture, 1, 3);
	expect_completion(&fixture->a, IBV_WC_SUCCESS);
	expect_completion(&fixture->a, IBV_WC_SUCCESS);
	complete_writes(fixture, 4, 5);
	assert_int_equal(ibv_resize_cq(fixture->a.cq, 2), EINVAL);
	expect_explanation("holds 3 completions");
	assert_int_equal(ibv_resize_cq(fixture->a.cq, 10), 0);
	assert_int_equal(cq->cqe, 15);
	complete_writes(fixture, 6, 17);
	expect_exactly(cq, 3, 17);
}

static void ignoring_an_overrun_loses_the_oldest(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_cq_ex *cq = open_pair(fixture, 3, IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN);

	complete_writes(fixture, 1, 20);
	expect_exactly(cq, 18, 20);
}

static void mistakes_are_refused_in_words(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_cq_init_attr_ex attr = { .cqe = 1,
					    .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD,
					    .parent_domain = fixture->pd };

	assert_int_equal(ibv_start_poll(open_pair(fixture, 1, 0), &(struct ibv_poll_cq_attr){ 1 }),
			 EINVAL);
	expect_explanation("ibv_start_poll");
	assert_null(ibv_create_cq_ex(fixture->context, &attr));
	expect_explanation("not a parent domain");
	attr = (struct ibv_cq_init_attr_ex){ .cqe = 1, .wc_flags = IBV_WC_EX_WITH_CVLAN };
	assert_null(ibv_create_cq_ex(fixture->context, &attr));
	assert_int_equal(errno, EOPNOTSUPP);
	fixture_close(fixture);
	expect_explanation("asks for a VLAN");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		DEVICE_TEST(a_timestamp_is_of_the_completion_and_not_of_the_poll),
		DEVICE_TEST(resizing_keeps_the_completions),
		DEVICE_TEST(ignoring_an_overrun_loses_the_oldest),
		DEVICE_TEST(mistakes_are_refused_in_words),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
