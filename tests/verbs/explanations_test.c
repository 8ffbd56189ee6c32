/*
 * A refused call returns hardware's code, in the way that its verb returns codes, and logs one
 * explanation.
 */
#include "tests/harness/verbs/work.h"

static void expect_null(const void *object, int code, const char *words)
{
	assert_int_equal(errno, code);
	assert_null(object);
	expect_explanation(words);
	expect_silence();
}

static void expect_code(int result, int code, const char *words)
{
	assert_int_equal(result, code);
	expect_explanation(words);
	expect_silence();
}

static void a_refused_creation_sets_errno(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_ah_attr by_lid = { .dlid = 1, .port_num = 1 };
	static uint8_t bytes[64];

	expect_null(ibv_create_cq(fixture->context, 0, NULL, NULL, 0), EINVAL, "cqe is 0");
	expect_null(ibv_create_cq(fixture->context, 1, NULL, NULL, 99), EINVAL,
		    "comp_vector is 99");
	expect_null(ibv_reg_mr(fixture->pd, bytes, sizeof(bytes), IBV_ACCESS_REMOTE_WRITE), EINVAL,
		    "also need IBV_ACCESS_LOCAL_WRITE");
	expect_null(ibv_create_ah(fixture->pd, &by_lid), EINVAL, "is_global is 0");
}

static void objects_of_two_contexts_do_not_mix(void **state)
{
	struct fixture *fixture = *state, other;

	fixture_open(&other);
	end_open(&other.a, other.pd, NULL);

	struct ibv_comp_channel *channel = ibv_create_comp_channel(other.context);
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC,
					 .send_cq = other.a.cq,
					 .recv_cq = other.a.cq };

	expect_null(ibv_create_cq(fixture->context, 1, NULL, channel, 0), EINVAL,
		    "belongs to another context");
	expect_null(ibv_create_qp(fixture->pd, &attr), EINVAL, "belong to the same context");
	assert_int_equal(ibv_destroy_comp_channel(channel), 0);
	fixture_close(&other);
}

static void a_refused_call_returns_its_code_and_changes_nothing(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_qp_attr backwards = { .qp_state = IBV_QPS_RTR };
	struct ibv_port_attr port;

	fixture_connect_pair(fixture, NULL, NULL);
	expect_code(ibv_query_port(fixture->context, 2, &port), EINVAL, "port_num is 2");
	expect_code(ibv_modify_qp(fixture->a.qp, &backwards, IBV_QP_STATE), EINVAL,
		    "from RTS to RTR");
	expect_code(ibv_destroy_cq(fixture->a.cq), EBUSY, "destroy their QPs first");
	expect_code(ibv_dealloc_pd(fixture->pd), EBUSY, "still has 2 MRs, 2 QPs and 0 AHs");
	exchange(&fixture->a, &fixture->b, 64, 0);
}

static void a_list_is_posted_up_to_its_bad_request(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_sge sges[8] = { 0 };
	struct ibv_recv_wr recvs[] = {
		{ .wr_id = 1, .next = &recvs[1] },
		{ .wr_id = 2, .sg_list = sges, .num_sge = 8 },
	}, *bad_recv = NULL;
	struct ibv_send_wr sends[] = {
		{ .wr_id = 3, .next = &sends[1], .send_flags = IBV_SEND_SIGNALED },
		{ .wr_id = 4, .sg_list = sges, .num_sge = 8 },
	}, *bad_send = NULL;

	sends[0].opcode = sends[1].opcode = IBV_WR_SEND;
	fixture_connect_pair(fixture, NULL, NULL);
	expect_code(ibv_post_recv(fixture->b.qp, recvs, &bad_recv), EINVAL, "wr_id 2 has 8 SGEs");
	assert_ptr_equal(bad_recv, &recvs[1]);
	expect_code(ibv_post_send(fixture->a.qp, sends, &bad_send), ENOMEM, "wr_id 4 has 8 SGEs");
	assert_ptr_equal(bad_send, &sends[1]);
	assert_int_equal(expect_completion(&fixture->b, IBV_WC_SUCCESS).wr_id, 1);
	assert_int_equal(expect_completion(&fixture->a, IBV_WC_SUCCESS).wr_id, 3);
}

static void a_thousand_mistakes_take_twelve_lines(void **state)
{
	struct fixture *fixture = *state;

	for (int i = 0; i < 1000; i++)
		assert_null(ibv_create_cq(fixture->context, 0, NULL, NULL, 0));
	expect_explanation("[1000 of this kind");
	assert_int_equal(claim_all_explanations("cqe is 0"), 11);
	expect_null(ibv_create_cq(fixture->context, 1, NULL, NULL, 99), EINVAL,
		    "comp_vector is 99");
}

static void what_a_correct_program_causes_is_not_logged(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_qp_attr error = { .qp_state = IBV_QPS_ERR };

	fixture_connect_pair(fixture, &(struct end_options){ .depth = 1 }, NULL);

	/* A receive that is posted late, and a send queue that is full until it is polled. */
	post_send(&fixture->a, 64, 0);
	sleep_ms(5);
	assert_int_equal(try_post(&fixture->a, (struct ibv_send_wr){ .opcode = IBV_WR_SEND }, 64),
			 ENOMEM);
	post_recv(&fixture->b, 64);
	expect_completion(&fixture->a, IBV_WC_SUCCESS);
	expect_completion(&fixture->b, IBV_WC_SUCCESS);

	/* Draining a QP before it is destroyed. */
	post_recv(&fixture->b, 64);
	assert_int_equal(ibv_modify_qp(fixture->b.qp, &error, IBV_QP_STATE), 0);
	expect_completion(&fixture->b, IBV_WC_WR_FLUSH_ERR);
	end_close(&fixture->a);
	end_close(&fixture->b);
	assert_int_equal(ibv_dealloc_pd(fixture->pd), 0);
	fixture_close(fixture);
	expect_silence();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		DEVICE_TEST(a_refused_creation_sets_errno),
		DEVICE_TEST(objects_of_two_contexts_do_not_mix),
		DEVICE_TEST(a_refused_call_returns_its_code_and_changes_nothing),
		DEVICE_TEST(a_list_is_posted_up_to_its_bad_request),
		DEVICE_TEST(a_thousand_mistakes_take_twelve_lines),
		DEVICE_TEST(what_a_correct_program_causes_is_not_logged),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
