/*
 * What each profile accepts and refuses, and with which code. The values come from rdma-core's mlx5
 * and efa providers, and from EFA's kernel driver. Each profile runs in a process of its own.
 */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/harness/verbs/buffer.h"
#include "tests/harness/verbs/work.h"

enum {
	ALLOW_CC_UNPROTECTED_ALLOC = 1 << 2,
	UNKNOWN_FLAG = 1 << 30
};

static enum profile {
	DEFAULT,
	MLX5,
	EFA,
	PROFILES
} profile;

static struct ibv_poll_cq_attr plain;

static int by_profile(int by_default, int on_mlx5, int on_efa)
{
	const int values[PROFILES] = { by_default, on_mlx5, on_efa };

	return values[profile];
}

/* Check that a call has returned @expected, and that an errno was explained with @words. */
static void expect_result(int result, int expected, const char *words)
{
	assert_int_equal(result, expected);
	if (expected)
		expect_explanation(words);
}

static int errno_of(const void *object)
{
	return object ? 0 : errno;
}

/* Open @end as a UD QP in RTS that every profile has. The fixture's ends need atomics. */
static void open_ud(struct fixture *fixture, struct end *end, struct ibv_cq *cq)
{
	struct qp_config config = {
		.type = IBV_QPT_UD, .depth = 8, .max_sge = 1, .inline_bytes = 16
	};

	end->buffer = map_pages(NULL, BUFFER_BYTES, ANONYMOUS, -1);
	end->mr = register_memory(fixture->pd, end->buffer, BUFFER_BYTES, IBV_ACCESS_LOCAL_WRITE);
	end->cq = config.send_cq = config.recv_cq =
		cq ? cq : ibv_create_cq(fixture->context, 16, NULL, NULL, 0);
	end->qp = must_exist("ibv_create_qp", qp_try_create(fixture->pd, &config));
	for (enum ibv_qp_state to = IBV_QPS_INIT; to <= IBV_QPS_RTS; to++)
		qp_move_to(end->qp, to, qp_default_attr());
}

/* Open both ends as UD QPs, and return a SEND from a to b whose AH is in @pd. */
static struct ibv_send_wr open_ud_pair(struct fixture *fixture, struct ibv_pd *pd)
{
	open_ud(fixture, &fixture->a, NULL);
	open_ud(fixture, &fixture->b, NULL);
	post_recv(&fixture->b, KIB);

	struct ibv_ah_attr route = end_route(&fixture->a, end_address(&fixture->b).gid);
	struct ibv_ah *ah = must_exist("ibv_create_ah", ibv_create_ah(pd, &route));

	return (struct ibv_send_wr){ .opcode = IBV_WR_SEND,
				     .send_flags = IBV_SEND_SIGNALED,
				     .wr.ud = { ah, fixture->b.qp->qp_num, QKEY } };
}

static struct ibv_cq_ex *create_cq_ex(struct fixture *fixture, uint64_t wc_flags)
{
	return ibv_create_cq_ex(fixture->context,
				&(struct ibv_cq_init_attr_ex){ .cqe = 16, .wc_flags = wc_flags });
}

static void set_state(struct end *end, enum ibv_qp_state to)
{
	assert_int_equal(
		ibv_modify_qp(end->qp, &(struct ibv_qp_attr){ .qp_state = to }, IBV_QP_STATE), 0);
}

/* Put @count completions in the CQ of @end, whose QP ends in ERR. */
static void flush_receives(struct end *end, int count)
{
	for (int i = 0; i < count; i++)
		post_recv(end, 8);
	set_state(end, IBV_QPS_ERR);
}

static void each_object_has_its_own_handle(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_ah *ah = open_ud_pair(fixture, fixture->pd).wr.ud.ah;
	struct end *a = &fixture->a, *b = &fixture->b;
	uint32_t handles[] = { fixture->pd->handle, ah->handle,	   a->mr->handle, a->cq->handle,
			       a->qp->handle,	    b->mr->handle, b->cq->handle, b->qp->handle };
	unsigned int seen = 0;

	for_each_row(handle, handles) {
		assert_in_range(*handle, 0, SN_ARRAY_SIZE(handles) - 1);
		seen |= 1U << *handle;
	}
	assert_int_equal(seen, 0xff);
	assert_int_equal(ibv_destroy_ah(ah), 0);
	assert_int_equal(ibv_alloc_pd(fixture->context)->handle, handles[1]);
}

static void a_wrong_handle_names_no_object(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_pd *pd = ibv_alloc_pd(fixture->context);
	struct ibv_cq *cq = ibv_create_cq(fixture->context, 1, NULL, NULL, 0);
	struct qp_config config = {
		.type = IBV_QPT_UD, .send_cq = cq, .recv_cq = cq, .depth = 1, .max_sge = 1
	};

	pd->handle = ~pd->handle;
	expect_result(errno_of(qp_try_create(pd, &config)), ENOENT, "handle is 0xfffffffe");
	expect_result(ibv_dealloc_pd(pd), ENOENT, "ibv_dealloc_pd");
	pd->handle = ~pd->handle;
	assert_int_equal(ibv_dealloc_pd(pd), 0);
}

static void domains_take_the_flags_of_their_library(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_context *context = fixture->context;
	struct ibv_parent_domain_init_attr attr = { .pd = fixture->pd,
						    .comp_mask = ALLOW_CC_UNPROTECTED_ALLOC };

	expect_result(errno_of(ibv_alloc_parent_domain(context, &attr)),
		      by_profile(0, 0, EOPNOTSUPP), "unknown flags");
	attr.comp_mask = UNKNOWN_FLAG;
	expect_result(errno_of(ibv_alloc_parent_domain(context, &attr)),
		      by_profile(EINVAL, EINVAL, EOPNOTSUPP), "unknown flags");
	attr.comp_mask = 0;
	attr.pd = ibv_alloc_parent_domain(context, &attr);
	assert_int_equal(attr.pd->handle, fixture->pd->handle);
	expect_result(errno_of(ibv_alloc_parent_domain(context, &attr)), by_profile(0, 0, EINVAL),
		      "itself a parent domain");
	expect_result(errno_of(ibv_alloc_td(context, &(struct ibv_td_init_attr){ 1 })),
		      by_profile(EINVAL, EINVAL, EOPNOTSUPP), "must be 0");
}

static void cqs_take_the_flags_of_their_library(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_cq_init_attr_ex attr = { .cqe = 1,
					    .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
					    .flags = UNKNOWN_FLAG };

	expect_result(errno_of(ibv_create_cq_ex(fixture->context, &attr)),
		      by_profile(EINVAL, EINVAL, EOPNOTSUPP), "unknown bits");
	attr.flags = IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN;
	assert_int_equal(errno_of(ibv_create_cq_ex(fixture->context, &attr)),
			 by_profile(0, 0, EOPNOTSUPP));
	assert_int_equal(errno_of(create_cq_ex(fixture, IBV_WC_EX_WITH_CVLAN)),
			 by_profile(EOPNOTSUPP, 0, EOPNOTSUPP));
	expect_result(ibv_req_notify_cq(ibv_cq_ex_to_cq(create_cq_ex(fixture, 0)), 1),
		      by_profile(0, 0, EOPNOTSUPP), "no solicited events");
}

static void reading_a_field_that_was_not_asked_for_is_explained(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_cq_ex *cq = create_cq_ex(fixture, IBV_WC_EX_WITH_BYTE_LEN);

	open_ud(fixture, &fixture->a, ibv_cq_ex_to_cq(cq));
	flush_receives(&fixture->a, 1);
	assert_int_equal(ibv_start_poll(cq, &plain), 0);
	ibv_wc_read_byte_len(cq);
	ibv_wc_read_wc_flags(cq);
	expect_silence();
	assert_int_equal(ibv_wc_read_qp_num(cq), fixture->a.qp->qp_num);
	expect_explanation("add IBV_WC_EX_WITH_QP_NUM to its wc_flags");
	assert_int_equal(ibv_wc_read_cvlan(cq), 0);
	expect_explanation("ibv_wc_read_cvlan would crash");
	ibv_end_poll(cq);
}

static void queries_take_the_masks_of_their_driver(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_values_ex values = { .comp_mask = UNKNOWN_FLAG };
	struct ibv_device_attr device;
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	open_ud(fixture, &fixture->a, NULL);
	assert_int_equal(ibv_query_qp(fixture->a.qp, &attr, IBV_QP_CAP | IBV_QP_QKEY, &init), 0);
	expect_result(ibv_query_qp(fixture->a.qp, &attr, IBV_QP_AV, &init),
		      by_profile(0, 0, EOPNOTSUPP), "cannot report");
	expect_result(ibv_query_qp(fixture->a.qp, &attr, -1, &init),
		      by_profile(0, EOPNOTSUPP, EOPNOTSUPP), "cannot report");
	assert_int_equal(ibv_query_device(fixture->context, &device), 0);
	assert_int_equal(!!(device.device_cap_flags & IBV_DEVICE_MEM_MGT_EXTENSIONS),
			 by_profile(1, 1, 0));
	if (profile != EFA)
		expect_result(ibv_query_rt_values_ex(fixture->context, &values),
			      by_profile(0, EINVAL, 0), "unknown flags");
}

static void sge_counts_of_0_are_the_librarys(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_cq *cq = ibv_create_cq(fixture->context, 8, NULL, NULL, 0);
	struct ibv_qp_init_attr attr = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 0, 0 }, .qp_type = IBV_QPT_UD
	};

	expect_result(errno_of(ibv_create_qp(fixture->pd, &attr)), by_profile(0, 0, EINVAL),
		      "divides by it");
	attr.cap = (struct ibv_qp_cap){ 1, 1, 0, 1, 0 };
	assert_non_null(ibv_create_qp(fixture->pd, &attr));
	assert_int_equal(attr.cap.max_send_sge, by_profile(1, 0, 0));
	assert_int_equal(attr.cap.max_inline_data, 0);
}

static void a_send_before_rts_is_refused(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_send_wr wr = open_ud_pair(fixture, fixture->pd);

	set_state(&fixture->a, IBV_QPS_RESET);
	expect_result(try_post(&fixture->a, wr, 8), by_profile(EINVAL, ENOMEM, EINVAL),
		      "sending needs RTS");
}

static void rdma_on_ud_fails_in_the_post_or_in_its_completion(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_send_wr wr = open_ud_pair(fixture, fixture->pd);

	assert_int_equal(try_post(&fixture->a, wr, 8), 0);
	wr.opcode = IBV_WR_DRIVER1 + 1;
	expect_result(try_post(&fixture->a, wr, 8), EINVAL, "which UD QPs lack");
	wr.opcode = IBV_WR_RDMA_WRITE;
	wr.wr_id = 7;
	assert_int_equal(try_post(&fixture->a, wr, 8), by_profile(EINVAL, 0, EINVAL));
	expect_explanation("which UD QPs lack");
	expect_completion(&fixture->a, IBV_WC_SUCCESS);
	if (profile != MLX5)
		return;
	assert_int_equal(expect_completion(&fixture->a, IBV_WC_LOC_QP_OP_ERR).wr_id, 7);
	assert_int_equal(end_state(&fixture->a), IBV_QPS_SQE);
}

static void an_ah_of_another_pd_works_only_on_mlx5(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_send_wr wr = open_ud_pair(fixture, ibv_alloc_pd(fixture->context));

	assert_int_equal(try_post(&fixture->a, wr, 8), by_profile(EINVAL, 0, 0));
	if (profile != DEFAULT)
		expect_completion(&fixture->a,
				  profile == EFA ? IBV_WC_LOC_QP_OP_ERR : IBV_WC_SUCCESS);
	if (profile != MLX5)
		expect_explanation("its AH is in another PD");
}

static void odd_sends_pass_where_the_library_lets_them(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_send_wr wr = open_ud_pair(fixture, fixture->pd), *bad;
	struct ibv_sge sges[] = { { (uintptr_t) "a", 1, 0 },
				  { (uintptr_t) "b", 1, 0 },
				  { (uintptr_t) "c", 1, 0 } };

	wr.send_flags |= IBV_SEND_IP_CSUM;
	expect_result(try_post(&fixture->a, wr, 8), by_profile(EINVAL, 0, EINVAL), "send_flags");
	wr.send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE;
	wr.sg_list = sges;
	wr.num_sge = SN_ARRAY_SIZE(sges);
	expect_result(ibv_post_send(fixture->a.qp, &wr, &bad), by_profile(ENOMEM, ENOMEM, 0),
		      "has 3 SGEs");
	if (profile != DEFAULT)
		expect_completion(&fixture->b, IBV_WC_SUCCESS);
	if (profile == EFA)
		assert_memory_equal(fixture->b.buffer + sizeof(struct ibv_grh), "abc", 3);
}

static void only_mlx5_marks_a_send_with_immediate_data(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_send_wr wr = open_ud_pair(fixture, fixture->pd);

	wr.opcode = IBV_WR_SEND_WITH_IMM;
	assert_int_equal(try_post(&fixture->a, wr, 8), 0);
	assert_int_equal(expect_completion(&fixture->a, IBV_WC_SUCCESS).wc_flags,
			 by_profile(0, IBV_WC_WITH_IMM, 0));
}

static void only_efa_leaves_the_completions_of_a_destroyed_qp(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_cq *cq = ibv_create_cq(fixture->context, 16, NULL, NULL, 0);
	struct ibv_wc wcs[8];

	open_ud(fixture, &fixture->a, cq);
	open_ud(fixture, &fixture->b, cq);
	flush_receives(&fixture->b, 1);
	flush_receives(&fixture->a, 2);
	assert_int_equal(ibv_destroy_qp(fixture->a.qp), 0);
	assert_int_equal(ibv_poll_cq(cq, SN_ARRAY_SIZE(wcs), wcs), 1);
	assert_int_equal(wcs[0].qp_num, fixture->b.qp->qp_num);
	assert_int_equal(ibv_poll_cq(cq, SN_ARRAY_SIZE(wcs), wcs), by_profile(0, 0, -EINVAL));
	assert_int_equal(ibv_poll_cq(cq, SN_ARRAY_SIZE(wcs), wcs), 0);
}

static void a_wallclock_time_stays_and_follows_the_timestamp(void **state)
{
	struct fixture *fixture = *state;
	struct end *ends[] = { &fixture->a, &fixture->b };
	uint64_t offset_ns = 0;

	for_each_row(end, ends) {
		struct ibv_cq_ex *cq = create_cq_ex(
			fixture, IBV_WC_EX_WITH_COMPLETION_TIMESTAMP |
					 IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK);

		open_ud(fixture, *end, ibv_cq_ex_to_cq(cq));
		flush_receives(*end, 1);
		assert_int_equal(ibv_start_poll(cq, &plain), 0);
		if (!offset_ns)
			offset_ns = ibv_wc_read_completion_wallclock_ns(cq) -
				    ibv_wc_read_completion_ts(cq);
		for (int i = 0; i < 100; i++)
			assert_int_equal(ibv_wc_read_completion_wallclock_ns(cq),
					 ibv_wc_read_completion_ts(cq) + offset_ns);
		ibv_end_poll(cq);
	}
}

static void an_srq_has_the_sges_of_its_library(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = 8, .max_sge = 4 } };
	struct ibv_recv_wr wr = { 0 }, *bad;

	end_open(&fixture->a, fixture->pd,
		 &(struct end_options){ .srq = ibv_create_srq(fixture->pd, &attr) });
	assert_int_equal(attr.attr.max_sge, by_profile(4, 7, 0));
	expect_result(ibv_post_recv(fixture->a.qp, &wr, &bad), by_profile(EINVAL, ENOMEM, 0),
		      "has an SRQ");
}

static void an_atomic_of_another_length_takes_8_bytes(void **state)
{
	struct fixture *fixture = *state;

	fixture_connect_pair(fixture, NULL, NULL);
	post_remote(&fixture->a, IBV_WR_ATOMIC_FETCH_AND_ADD, end_address(&fixture->b), 64);
	assert_int_equal(expect_completion(&fixture->a, IBV_WC_SUCCESS).byte_len, 8);
}

static void an_inline_read_fails_the_qp(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_READ, .send_flags = IBV_SEND_INLINE };

	fixture_connect_pair(fixture, NULL, NULL);
	assert_int_equal(try_post(&fixture->a, wr, 8), 0);
	expect_completion(&fixture->a, IBV_WC_LOC_QP_OP_ERR);
	expect_explanation("RDMA READ cannot be inline");
	assert_int_equal(end_state(&fixture->a), IBV_QPS_ERR);
}

static void the_library_refuses_some_binds(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_mw *mw = ibv_alloc_mw(fixture->pd, IBV_MW_TYPE_1);

	fixture_connect_pair(fixture, NULL, NULL);

	struct ibv_mw_bind bind = { .bind_info = { fixture->a.mr, (uintptr_t)fixture->a.buffer, 8,
						   IBV_ACCESS_ZERO_BASED } };

	expect_result(ibv_bind_mw(fixture->a.qp, mw, &bind), EINVAL, "zero-based");
	bind.bind_info.mw_access_flags = IBV_ACCESS_REMOTE_READ;
	bind.bind_info.length = (UINT64_C(1) << 31) + 1;
	expect_result(ibv_bind_mw(fixture->a.qp, mw, &bind), EOPNOTSUPP, "limit is 2 GiB");
}

static void a_stale_completion_that_ends_the_polling_is_explained(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_cq_ex *cq = create_cq_ex(fixture, 0);

	open_ud(fixture, &fixture->a, ibv_cq_ex_to_cq(cq));
	flush_receives(&fixture->a, 1);
	assert_int_equal(ibv_destroy_qp(fixture->a.qp), 0);
	assert_int_equal(ibv_start_poll(cq, &plain), EINVAL);
	fixture_close(fixture);
	expect_explanation("which is destroyed");
}

static void a_qp_takes_no_create_flags(void **state)
{
	struct fixture *fixture = *state;
	struct qp_config config = { .type = IBV_QPT_UD,
				    .create_flags = IBV_QP_CREATE_BLOCK_SELF_MCAST_LB };

	assert_int_equal(errno_of(qp_try_create(fixture->pd, &config)), EOPNOTSUPP);
	fixture_close(fixture);
	expect_explanation("IBV_QP_INIT_ATTR_CREATE_FLAGS");
}

static int run_profile(void)
{
	const struct CMUnitTest on_all[] = {
		DEVICE_TEST(each_object_has_its_own_handle),
		DEVICE_TEST(a_wrong_handle_names_no_object),
		DEVICE_TEST(domains_take_the_flags_of_their_library),
		DEVICE_TEST(cqs_take_the_flags_of_their_library),
		DEVICE_TEST(reading_a_field_that_was_not_asked_for_is_explained),
		DEVICE_TEST(queries_take_the_masks_of_their_driver),
		DEVICE_TEST(sge_counts_of_0_are_the_librarys),
		DEVICE_TEST(a_send_before_rts_is_refused),
		DEVICE_TEST(rdma_on_ud_fails_in_the_post_or_in_its_completion),
		DEVICE_TEST(an_ah_of_another_pd_works_only_on_mlx5),
		DEVICE_TEST(odd_sends_pass_where_the_library_lets_them),
		DEVICE_TEST(only_mlx5_marks_a_send_with_immediate_data),
		DEVICE_TEST(only_efa_leaves_the_completions_of_a_destroyed_qp),
	};
	const struct CMUnitTest on_roce[] = {
		DEVICE_TEST(a_wallclock_time_stays_and_follows_the_timestamp),
		DEVICE_TEST(an_srq_has_the_sges_of_its_library),
	};
	const struct CMUnitTest on_mlx5[] = {
		DEVICE_TEST(an_atomic_of_another_length_takes_8_bytes),
		DEVICE_TEST(an_inline_read_fails_the_qp),
		DEVICE_TEST(the_library_refuses_some_binds),
	};
	const struct CMUnitTest on_efa[] = {
		DEVICE_TEST(a_stale_completion_that_ends_the_polling_is_explained),
		DEVICE_TEST(a_qp_takes_no_create_flags),
	};
	int failed = cmocka_run_group_tests(on_all, NULL, NULL);

	if (profile == EFA)
		return failed + cmocka_run_group_tests(on_efa, NULL, NULL);
	if (profile == MLX5)
		failed += cmocka_run_group_tests(on_mlx5, NULL, NULL);
	return failed + cmocka_run_group_tests(on_roce, NULL, NULL);
}

int main(void)
{
	static const char *const names[PROFILES] = { "default", "connectx5", "efa" };
	int failed = 0;

	for (profile = DEFAULT; profile < PROFILES; profile++) {
		pid_t pid = fork();
		int status;

		if (!pid)
			return setenv("SOFTNIC_PROFILE", names[profile], true) || run_profile();
		failed |= pid < 0 || waitpid(pid, &status, 0) != pid || status;
	}
	return failed;
}
