/* The ibv_wr_*() calls, and the creation of extended QPs. */
#include "tests/harness/verbs/work.h"

enum {
	DEPTH = 8
};

static struct ibv_qp_ex *open_pair(struct fixture *fixture, enum ibv_qp_type type)
{
	struct end_options extended = { .type = type,
					.depth = DEPTH,
					.send_ops = IBV_QP_EX_WITH_SEND };

	fixture_connect_pair(fixture, &extended, &(struct end_options){ .type = type });

	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(fixture->a.qp);

	require(qp, "the QP is not extended");
	assert_null(ibv_qp_to_qp_ex(fixture->b.qp));
	qp->wr_flags = IBV_SEND_SIGNALED;
	return qp;
}

static void set_word(struct ibv_qp_ex *qp, const struct end *end, size_t nth)
{
	ibv_wr_set_sge(qp, end->mr->lkey, (uintptr_t)end->buffer + nth * 8, 8);
}

static void a_batch_runs_in_order(void **state)
{
	static const enum ibv_wc_opcode opcodes[] = { IBV_WC_RDMA_WRITE, IBV_WC_FETCH_ADD,
						      IBV_WC_COMP_SWAP, IBV_WC_RDMA_READ };
	struct fixture *fixture = *state;
	struct ibv_qp_ex *qp = open_pair(fixture, IBV_QPT_RC);
	struct address to = end_address(&fixture->b);
	uint64_t value = 40;

	ibv_wr_start(qp);
	ibv_wr_rdma_write(qp, to.rkey, to.va);
	ibv_wr_set_inline_data(qp, &value, sizeof(value));
	memset(&value, 0, sizeof(value));
	ibv_wr_atomic_fetch_add(qp, to.rkey, to.va, 2);
	set_word(qp, &fixture->a, 0);
	ibv_wr_atomic_cmp_swp(qp, to.rkey, to.va, 42, 7);
	set_word(qp, &fixture->a, 1);
	ibv_wr_rdma_read(qp, to.rkey, to.va);
	set_word(qp, &fixture->a, 2);
	assert_int_equal(ibv_wr_complete(qp), 0);
	for_each_row(opcode, opcodes)
		assert_int_equal(expect_completion(&fixture->a, IBV_WC_SUCCESS).opcode, *opcode);
	assert_memory_equal(fixture->a.buffer, ((uint64_t[]){ 40, 42, 7 }), 24);
}

static void a_datagram_takes_its_address_and_pieces(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_qp_ex *qp = open_pair(fixture, IBV_QPT_UD);
	struct ibv_ah_attr route = end_route(&fixture->a, end_address(&fixture->b).gid);

	post_recv(&fixture->b, KIB);
	ibv_wr_start(qp);
	qp->wr_id = 9;
	ibv_wr_send_imm(qp, 0x1234);
	ibv_wr_set_ud_addr(qp, ibv_create_ah(fixture->pd, &route), fixture->b.qp->qp_num, QKEY);
	ibv_wr_set_inline_data_list(qp, 2, (struct ibv_data_buf[]){ { "soft", 4 }, { "nic", 4 } });
	assert_int_equal(ibv_wr_complete(qp), 0);
	assert_int_equal(expect_completion(&fixture->a, IBV_WC_SUCCESS).wr_id, 9);
	assert_int_equal(expect_completion(&fixture->b, IBV_WC_SUCCESS).imm_data, 0x1234);
	assert_string_equal((char *)fixture->b.buffer + sizeof(struct ibv_grh), "softnic");
}

static void start_with_sends(struct ibv_qp_ex *qp, int count)
{
	ibv_wr_start(qp);
	for (int i = 0; i < count; i++)
		ibv_wr_send(qp);
}

static void expect_refused(struct ibv_qp_ex *qp, int err, const char *words)
{
	assert_int_equal(ibv_wr_complete(qp), err);
	assert_contains(expect_explanation(words), "ibv_wr_complete");
}

static void a_batch_that_fails_or_is_aborted_posts_nothing(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_qp_ex *qp = open_pair(fixture, IBV_QPT_RC);

	start_with_sends(qp, 2);
	ibv_wr_abort(qp);
	start_with_sends(qp, 2);
	ibv_wr_set_inline_data(qp, fixture->a.buffer, 65);
	expect_refused(qp, ENOMEM, "65 inline bytes");
	start_with_sends(qp, 2);
	ibv_wr_set_sge_list(qp, 2, (struct ibv_sge[]){ { .length = 1 }, { .length = 1 } });
	expect_refused(qp, ENOMEM, "2 SGEs");
	start_with_sends(qp, DEPTH + 1);
	expect_refused(qp, ENOMEM, "more requests than max_send_wr");
	start_with_sends(qp, 0);
	set_word(qp, &fixture->a, 0);
	expect_refused(qp, EINVAL, "before any request");
	exchange(&fixture->a, &fixture->b, 100, 0);
}

static void a_batch_must_fit_the_room_that_is_left(void **state)
{
	struct ibv_qp_ex *qp = open_pair(*state, IBV_QPT_RC);

	start_with_sends(qp, DEPTH - 1);
	assert_int_equal(ibv_wr_complete(qp), 0);
	start_with_sends(qp, 2);
	assert_int_equal(ibv_wr_complete(qp), ENOMEM);
	start_with_sends(qp, 1);
	assert_int_equal(ibv_wr_complete(qp), 0);
}

static void expect_lacking(struct fixture *fixture, const void *made, const char *words)
{
	assert_null(made);
	assert_int_equal(errno, EOPNOTSUPP);
	expect_silence();
	fixture_close(fixture);
	expect_explanation(words);
	fixture_open(fixture);
}

static void what_the_device_lacks_is_logged_at_the_end(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = IBV_QPT_UC,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = fixture->pd,
		.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_READ,
	};

	expect_lacking(fixture, ibv_create_qp_ex(fixture->context, &attr),
		       "no UC QPs with the send_ops_flags 0x10");
	attr.comp_mask = IBV_QP_INIT_ATTR_XRCD;
	expect_lacking(fixture, ibv_create_qp_ex(fixture->context, &attr), "lacks XRC");
	expect_lacking(fixture, ibv_open_xrcd(fixture->context, &(struct ibv_xrcd_init_attr){ 0 }),
		       "no XRC");
	assert_null(ibv_import_device(fixture->context->cmd_fd));
	assert_int_equal(errno, EOPNOTSUPP);
}

static void a_uc_qp_drains_and_goes_on(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1 };

	open_pair(fixture, IBV_QPT_UC);
	assert_int_equal(
		ibv_modify_qp(fixture->a.qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY), 0);

	struct ibv_async_event event = expect_async_event(fixture->context, IBV_EVENT_SQ_DRAINED);

	assert_ptr_equal(event.element.qp, fixture->a.qp);
	ibv_ack_async_event(&event);
	attr.qp_state = IBV_QPS_RTS;
	assert_int_equal(ibv_modify_qp(fixture->a.qp, &attr, IBV_QP_STATE), 0);
	exchange(&fixture->a, &fixture->b, BUFFER_BYTES, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		DEVICE_TEST(a_batch_runs_in_order),
		DEVICE_TEST(a_datagram_takes_its_address_and_pieces),
		DEVICE_TEST(a_batch_that_fails_or_is_aborted_posts_nothing),
		DEVICE_TEST(a_batch_must_fit_the_room_that_is_left),
		DEVICE_TEST(what_the_device_lacks_is_logged_at_the_end),
		DEVICE_TEST(a_uc_qp_drains_and_goes_on),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
