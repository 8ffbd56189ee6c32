/* Fields that are left at 0, swapped or mixed up. Each gets a line that names the mistake. */
#include <byteswap.h>

#include "tests/harness/verbs/work.h"

#define OWN_NUMBER "dest_qp_num is its own number"
#define UNSET_OPCODE "An opcode that is left at 0 means IBV_WR_RDMA_WRITE"

/* Go to RTS with one short try, for a request that is meant to fail. */
static void start_with_one_short_try(struct end *end, uint32_t sq_psn)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTS, .sq_psn = sq_psn, .timeout = 14, .retry_cnt = 3
	};
	int mask = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
		   IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;

	assert_int_equal(ibv_modify_qp(end->qp, &attr, mask), 0);
}

static void a_gid_or_pkey_outside_its_table_is_explained(void **state)
{
	struct fixture *fixture = *state;
	union ibv_gid gid;
	__be16 pkey;

	assert_int_equal(ibv_query_gid(fixture->context, 1, 99, &gid), -1);
	expect_explanation("ibv_query_gid: index is 99; the port has GIDs 0 to");
	assert_int_equal(ibv_query_gid(fixture->context, 1, -1, &gid), -1);
	expect_explanation("ibv_query_gid: index is -1");
	assert_int_equal(ibv_query_gid(fixture->context, 0, 0, &gid), -1);
	expect_explanation("ibv_query_gid: port_num is 0");
	assert_int_equal(ibv_query_pkey(fixture->context, 1, 5, &pkey), -1);
	expect_explanation("ibv_query_pkey: index is 5");
}

static void an_unused_gid_is_explained_at_the_end_unless_the_program_finds_another(void **state)
{
	struct fixture *fixture = *state;
	union ibv_gid gid;

	assert_int_equal(ibv_query_gid(fixture->context, 1, 50, &gid), 0);
	assert_int_equal(ibv_query_gid(fixture->context, 1, 0, &gid), 0);
	fixture_close(fixture);
	expect_silence();

	fixture_open(fixture);
	assert_int_equal(ibv_query_gid(fixture->context, 1, 40, &gid), 0);
	assert_int_equal(gid.global.interface_id, 0);
	fixture_close(fixture);
	expect_explanation("ibv_query_gid: index 40 is not in use");
}

static void a_scan_of_the_tables_gets_no_line(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_port_attr port;
	union ibv_gid gid;
	int index = 0;

	assert_int_equal(ibv_query_port(fixture->context, 1, &port), 0);
	while (index <= port.gid_tbl_len && !ibv_query_gid(fixture->context, 1, index, &gid))
		index++;
	assert_int_equal(index, port.gid_tbl_len);
	assert_int_equal(ibv_get_pkey_index(fixture->context, 1, 0x1234), -1);
}

static void queue_sizes_that_are_left_at_0_are_named(void **state)
{
	struct fixture *fixture = *state;
	struct end *a = &fixture->a;

	end_open(a, fixture->pd, NULL);
	assert_int_equal(ibv_destroy_qp(a->qp), 0);

	struct ibv_qp_init_attr_ex init = { .qp_type = IBV_QPT_RC,
					    .send_cq = a->cq,
					    .recv_cq = a->cq,
					    .pd = fixture->pd,
					    .comp_mask = IBV_QP_INIT_ATTR_PD |
							 IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
					    .send_ops_flags = IBV_QP_EX_WITH_SEND };
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1 };
	struct ibv_recv_wr receive = { 0 }, *bad;

	a->qp = ibv_create_qp_ex(fixture->context, &init);
	require(a->qp, "ibv_create_qp_ex: %s", strerror(errno));
	assert_int_equal(
		ibv_modify_qp(a->qp, &attr,
			      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
		0);
	end_connect(a, end_address(a));
	assert_int_equal(ibv_post_recv(a->qp, &receive, &bad), ENOMEM);
	expect_explanation("created with cap.max_recv_wr 0");
	assert_int_equal(try_post(a, (struct ibv_send_wr){ .opcode = IBV_WR_SEND }, 8), ENOMEM);
	expect_explanation("created with cap.max_send_wr 0");

	struct ibv_qp_ex *ex = ibv_qp_to_qp_ex(a->qp);

	ibv_wr_start(ex);
	ibv_wr_send(ex);
	assert_int_equal(ibv_wr_complete(ex), ENOMEM);
	expect_explanation("ibv_wr_complete: the QP was created with cap.max_send_wr 0");
}

static void an_opcode_that_is_left_at_0_is_named_on_each_type(void **state)
{
	static const struct {
		enum ibv_qp_type type;
		int code;
		enum ibv_wc_status status;
		const char *line;
	} rows[] = {
		{ IBV_QPT_RC, 0, IBV_WC_REM_ACCESS_ERR, "fails with IBV_WC_REM_ACCESS_ERR" },
		{ IBV_QPT_UC, 0, IBV_WC_SUCCESS, "dropped the message of UC_WRITE_ONLY" },
		{ IBV_QPT_UD, EINVAL, .line = "which UD QPs lack" },
	};
	struct fixture *fixture = *state;

	for_each_row(row, rows) {
		struct end_options options = { .type = row->type };

		fixture_connect_pair(fixture, &options, &options);
		assert_int_equal(try_post(&fixture->a, (struct ibv_send_wr){ 0 }, 8), row->code);
		if (!row->code)
			expect_completion(&fixture->a, row->status);
		assert_contains(expect_explanation(row->line), UNSET_OPCODE);
		end_close(&fixture->a);
		end_close(&fixture->b);
	}
	expect_explanation("refused RC_WRITE_ONLY");
}

static void only_the_read_of_a_strong_fence_names_the_variable_of_ucx(void **state)
{
	static const struct {
		enum ibv_wr_opcode opcode;
		struct address to;
		bool is_fence;
	} rows[] = {
		{ IBV_WR_RDMA_READ, { .va = 0, .rkey = 0xff }, true },
		{ IBV_WR_RDMA_READ, { .va = 4096, .rkey = 0xff }, false },
		{ IBV_WR_RDMA_READ, { .va = 0, .rkey = 0xfe }, false },
		{ IBV_WR_RDMA_WRITE, { .va = 0, .rkey = 0xff }, false },
	};
	struct fixture *fixture = *state;
	struct end_options options = { .type = IBV_QPT_RC };

	for_each_row(row, rows) {
		fixture_connect_pair(fixture, &options, &options);
		post_remote(&fixture->a, row->opcode, row->to, 8);
		expect_completion(&fixture->a, IBV_WC_REM_ACCESS_ERR);
		assert_int_equal(!!strstr(expect_explanation("fails with IBV_WC_REM_ACCESS_ERR"),
					  "set UCX_FENCE_MODE=weak"),
				 row->is_fence);
		expect_explanation("refused RC_");
		end_close(&fixture->a);
		end_close(&fixture->b);
	}
}

static void a_qp_that_is_connected_to_itself_is_told_so_when_it_fails(void **state)
{
	struct fixture *fixture = *state;

	end_open(&fixture->a, fixture->pd, NULL);
	end_to_rtr(&fixture->a, end_address(&fixture->a));
	start_with_one_short_try(&fixture->a, FIRST_PSN);
	post_recv(&fixture->a, 8);
	post_send(&fixture->a, 8, 0);
	expect_completion(&fixture->a, IBV_WC_SUCCESS);
	expect_completion(&fixture->a, IBV_WC_SUCCESS);
	expect_silence();
	post_send(&fixture->a, 8, 0);
	expect_completion(&fixture->a, IBV_WC_RNR_RETRY_EXC_ERR);
	assert_contains(expect_explanation("no receive was posted"), OWN_NUMBER);

	/* This QP's own rq_psn is the peer's sq_psn. */
	end_open(&fixture->b, fixture->pd, NULL);
	end_to_rtr(&fixture->b, end_address(&fixture->b));
	start_with_one_short_try(&fixture->b, FIRST_PSN + 0x100);
	post_send(&fixture->b, 8, 0);
	expect_completion(&fixture->b, IBV_WC_RETRY_EXC_ERR);
	assert_contains(expect_explanation("IBV_WC_RETRY_EXC_ERR"), OWN_NUMBER);
}

/* Open @end again and again, until the lowest byte of its QP number is 0 or is not. */
static void open_with_low_byte(struct end *end, struct ibv_pd *pd, enum ibv_qp_type type,
			       bool is_zero)
{
	for (int tries = 0; tries < 1024; tries++) {
		end_open(end, pd, &(struct end_options){ .type = type, .depth = 1 });

		uint32_t qpn = end->qp->qp_num, swapped = bswap_32(qpn);

		/* The swapped number must not happen to be of this process too. */
		if (!(qpn & 0xff) == is_zero && swapped >> 14 != qpn >> 14)
			return;
		end_close(end);
	}
	fail_msg("no QP had such a number");
}

static void a_swapped_qp_number_is_named_with_the_right_one(void **state)
{
	struct fixture *fixture = *state;
	char right[32];

	open_with_low_byte(&fixture->a, fixture->pd, IBV_QPT_UD, false);
	snprintf(right, sizeof(right), "looks like %#08x", fixture->a.qp->qp_num);

	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTR,
				    .path_mtu = IBV_MTU_1024,
				    .dest_qp_num = bswap_32(fixture->a.qp->qp_num),
				    .ah_attr =
					    end_route(&fixture->a, end_address(&fixture->a).gid) };

	end_open(&fixture->b, fixture->pd, &(struct end_options){ .type = IBV_QPT_UC });
	assert_int_equal(ibv_modify_qp(fixture->b.qp, &attr,
				       IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
					       IBV_QP_DEST_QPN | IBV_QP_RQ_PSN),
			 EINVAL);
	assert_contains(expect_explanation("ibv_modify_qp: dest_qp_num is"), right);

	end_connect(&fixture->a, end_address(&fixture->a));
	post_datagram(&fixture->a, ibv_create_ah(fixture->pd, &attr.ah_attr), attr.dest_qp_num, 8);
	expect_completion(&fixture->a, IBV_WC_SUCCESS);
	assert_contains(expect_explanation("will not reach its QP: remote_qpn is"), right);
	/* The link explains this too, unless the low 24 bits happen to name a process. */
	fixture_close(fixture);
	claim_all_explanations("are lost");
}

static void a_swapped_qp_number_that_fits_is_named_when_nobody_answers(void **state)
{
	struct fixture *fixture = *state;
	char right[64];

	open_with_low_byte(&fixture->b, fixture->pd, IBV_QPT_RC, true);
	end_open(&fixture->a, fixture->pd, NULL);

	struct address to = end_address(&fixture->b);

	snprintf(right, sizeof(right), "QP %#08x, which is dest_qp_num in the other", to.qpn);
	to.qpn = bswap_32(to.qpn);
	end_to_rtr(&fixture->a, to);
	start_with_one_short_try(&fixture->a, FIRST_PSN);
	post_send(&fixture->a, 8, 0);
	expect_completion(&fixture->a, IBV_WC_RETRY_EXC_ERR);
	assert_contains(expect_explanation("IBV_WC_RETRY_EXC_ERR"), right);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		DEVICE_TEST(a_gid_or_pkey_outside_its_table_is_explained),
		DEVICE_TEST(an_unused_gid_is_explained_at_the_end_unless_the_program_finds_another),
		DEVICE_TEST(a_scan_of_the_tables_gets_no_line),
		DEVICE_TEST(queue_sizes_that_are_left_at_0_are_named),
		DEVICE_TEST(an_opcode_that_is_left_at_0_is_named_on_each_type),
		DEVICE_TEST(only_the_read_of_a_strong_fence_names_the_variable_of_ucx),
		DEVICE_TEST(a_qp_that_is_connected_to_itself_is_told_so_when_it_fails),
		DEVICE_TEST(a_swapped_qp_number_is_named_with_the_right_one),
		DEVICE_TEST(a_swapped_qp_number_that_fits_is_named_when_nobody_answers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
