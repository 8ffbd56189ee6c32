/* Shared receive queues, and their events. */
#include "tests/harness/verbs/work.h"

static struct ibv_srq *open_with_srq(struct fixture *fixture)
{
	struct ibv_srq_init_attr attr = { .srq_context = fixture, .attr = { .max_wr = 3 } };
	struct ibv_srq *srq = ibv_create_srq(fixture->pd, &attr);

	require(srq, "ibv_create_srq: %s", strerror(errno));
	assert_int_equal(attr.attr.max_wr, 4);
	fixture_connect_pair(fixture, &(struct end_options){ .srq = srq },
			     &(struct end_options){ .srq = srq });
	return srq;
}

static void two_qps_share_one(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_srq *srq = open_with_srq(fixture);
	struct ibv_qp_init_attr init_attr;
	struct ibv_qp_attr attr;

	for (int i = 0; i < 5; i++) {
		exchange(&fixture->a, &fixture->b, BUFFER_BYTES, 0);
		exchange(&fixture->b, &fixture->a, 1, 0);
	}
	assert_int_equal(ibv_query_qp(fixture->a.qp, &attr, IBV_QP_CAP, &init_attr), 0);
	assert_ptr_equal(init_attr.srq, srq);
	assert_int_equal(ibv_destroy_srq(srq), EBUSY);
	expect_explanation("2 QPs still use this SRQ");
	end_close(&fixture->a);
	end_close(&fixture->b);
	assert_int_equal(ibv_destroy_srq(srq), 0);
}

static void its_events_name_their_objects(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_srq *srq = open_with_srq(fixture);
	struct ibv_srq_attr attr = { .srq_limit = 1 };
	struct ibv_qp_attr failed = { .qp_state = IBV_QPS_ERR };

	assert_int_equal(ibv_modify_srq(srq, &attr, IBV_SRQ_LIMIT), 0);
	exchange(&fixture->a, &fixture->b, 1, 0);

	struct ibv_async_event event =
		expect_async_event(fixture->context, IBV_EVENT_SRQ_LIMIT_REACHED);

	assert_ptr_equal(event.element.srq, srq);
	ibv_ack_async_event(&event);
	assert_int_equal(ibv_query_srq(srq, &attr), 0);
	assert_int_equal(attr.srq_limit, 0);
	assert_int_equal(ibv_modify_qp(fixture->b.qp, &failed, IBV_QP_STATE), 0);
	event = expect_async_event(fixture->context, IBV_EVENT_QP_LAST_WQE_REACHED);
	assert_ptr_equal(event.element.qp, fixture->b.qp);
	ibv_ack_async_event(&event);
}

static void the_extended_verb_makes_only_the_basic_type(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_srq_init_attr_ex attr = {
		.srq_context = fixture,
		.attr.max_wr = 1,
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_CQ,
		.pd = fixture->pd,
	};
	struct ibv_srq *srq = ibv_create_srq_ex(fixture->context, &attr);

	require(srq, "ibv_create_srq_ex: %s", strerror(errno));
	assert_ptr_equal(srq->srq_context, fixture);
	attr.srq_type = IBV_SRQT_XRC;
	assert_null(ibv_create_srq_ex(fixture->context, &attr));
	assert_int_equal(errno, EOPNOTSUPP);
	fixture_close(fixture);
	expect_explanation("only IBV_SRQT_BASIC");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		DEVICE_TEST(two_qps_share_one),
		DEVICE_TEST(its_events_name_their_objects),
		DEVICE_TEST(the_extended_verb_makes_only_the_basic_type),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
