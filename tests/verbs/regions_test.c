/* Memory windows, re-registration, on-demand MRs and parent domains. */
#include <sys/mman.h>
#include <unistd.h>

#include "tests/harness/verbs/work.h"

enum {
	ON_DEMAND = FULL_ACCESS | IBV_ACCESS_ON_DEMAND
};

static void write_from_a(struct fixture *fixture, const void *to, uint32_t rkey,
			 enum ibv_wc_status status)
{
	memset(fixture->a.buffer, 0xab, 8);
	post_remote(&fixture->a, IBV_WR_RDMA_WRITE,
		    (struct address){ .rkey = rkey, .va = (uintptr_t)to }, 8);
	expect_completion(&fixture->a, status);
	if (status)
		expect_explanation("IBV_WC_REM_ACCESS_ERR");
	else
		expect_filled(to, 8, 0xab);
}

/* cmocka sets its own SIGSEGV handler around each test, so only the first test has ours. */
static void an_implicit_mr_reaches_whatever_is_mapped(void **state)
{
	/* The second address is not even canonical. */
	static const uintptr_t unmapped[] = { 8, UINT64_C(1) << 55 };
	struct fixture *fixture = *state;
	struct ibv_mr *mr = ibv_reg_mr(fixture->pd, NULL, SIZE_MAX, ON_DEMAND);
	uint8_t on_stack[8] = { 0 };

	require(mr, "ibv_reg_mr: %s", strerror(errno));
	for_each_row(addr, unmapped) {
		fixture_connect_pair(fixture, NULL, NULL);
		write_from_a(fixture, on_stack, mr->rkey, IBV_WC_SUCCESS);
		write_from_a(fixture, (void *)*addr, mr->rkey, IBV_WC_REM_ACCESS_ERR);
		expect_explanation("are not mapped");
		end_close(&fixture->a);
		end_close(&fixture->b);
	}
}

/* The MR is newer than the window, which closing the device must cope with. */
static struct ibv_mw_bind_info bindable(struct fixture *fixture)
{
	struct ibv_mr *mr = ibv_reg_mr(fixture->pd, fixture->b.buffer, KIB,
				       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);

	return (struct ibv_mw_bind_info){ mr, (uintptr_t)fixture->b.buffer, 8,
					  IBV_ACCESS_REMOTE_WRITE };
}

/* SPDK's target sends with invalidate only on a device that has IBV_DEVICE_MEM_MGT_EXTENSIONS. */
static void the_device_advertises_windows_and_invalidation(void **state)
{
	struct fixture *fixture = *state;
	unsigned int flags = IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B |
			     IBV_DEVICE_MEM_MGT_EXTENSIONS;
	struct ibv_device_attr attr;

	assert_int_equal(ibv_query_device(fixture->pd->context, &attr), 0);
	assert_int_equal(attr.device_cap_flags & flags, flags);
}

static void type_1_is_bound_by_its_verb_and_holds_its_mr(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_mw *mw = ibv_alloc_mw(fixture->pd, IBV_MW_TYPE_1);
	struct ibv_send_wr wr = { .opcode = IBV_WR_BIND_MW, .bind_mw.mw = mw };

	fixture_connect_pair(fixture, NULL, NULL);

	struct ibv_mw_bind bind = { .send_flags = IBV_SEND_SIGNALED,
				    .bind_info = bindable(fixture) };

	assert_int_equal(try_post(&fixture->b, wr, 1), EINVAL);
	expect_explanation("bound by ibv_bind_mw");
	assert_int_equal(ibv_bind_mw(fixture->b.qp, mw, &bind), 0);
	expect_completion(&fixture->b, IBV_WC_SUCCESS);
	write_from_a(fixture, fixture->b.buffer, mw->rkey, IBV_WC_SUCCESS);
	assert_int_equal(ibv_dereg_mr(bind.bind_info.mr), EBUSY);
	assert_int_equal(
		ibv_rereg_mr(bind.bind_info.mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0),
		IBV_REREG_MR_ERR_CMD);
	assert_int_equal(claim_all_explanations("still bound"), 2);
	assert_null(ibv_alloc_mw(fixture->pd, 3));
	expect_explanation("types 1 and 2");
}

static void type_2_is_bound_and_invalidated_by_requests(void **state)
{
	struct fixture *fixture = *state;
	struct end_options options = { .send_ops = IBV_QP_EX_WITH_BIND_MW |
						   IBV_QP_EX_WITH_LOCAL_INV |
						   IBV_QP_EX_WITH_SEND_WITH_INV };
	struct ibv_mw *mw = ibv_alloc_mw(fixture->pd, IBV_MW_TYPE_2);
	uint32_t rkey = ibv_inc_rkey(mw->rkey);

	fixture_connect_pair(fixture, &options, &options);

	struct ibv_qp_ex *a = ibv_qp_to_qp_ex(fixture->a.qp), *b = ibv_qp_to_qp_ex(fixture->b.qp);
	struct ibv_mw_bind_info info = bindable(fixture);

	ibv_wr_start(b);
	ibv_wr_bind_mw(b, mw, mw->rkey, &info);
	ibv_wr_local_inv(b, mw->rkey);
	b->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_bind_mw(b, mw, rkey, &info);
	assert_int_equal(ibv_wr_complete(b), 0);
	expect_completion(&fixture->b, IBV_WC_SUCCESS);
	write_from_a(fixture, fixture->b.buffer, rkey, IBV_WC_SUCCESS);
	post_recv(&fixture->b, 1);
	ibv_wr_start(a);
	ibv_wr_send_inv(a, rkey);
	assert_int_equal(ibv_wr_complete(a), 0);
	assert_int_equal(expect_completion(&fixture->b, IBV_WC_SUCCESS).invalidated_rkey, rkey);
	write_from_a(fixture, fixture->b.buffer, rkey, IBV_WC_REM_ACCESS_ERR);
	expect_explanation("was invalidated");
	assert_int_equal(ibv_dealloc_mw(mw), 0);
}

static void reregistration_moves_an_mr_or_changes_nothing(void **state)
{
	struct fixture *fixture = *state;
	static uint8_t elsewhere[8];

	fixture_connect_pair(fixture, NULL, NULL);

	struct ibv_mr *mr = fixture->b.mr;

	assert_int_equal(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, elsewhere, 8, 0),
			 0);
	assert_int_equal(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0,
				      IBV_ACCESS_REMOTE_WRITE),
			 IBV_REREG_MR_ERR_CMD);
	expect_explanation("ibv_rereg_mr: remote write");
	assert_int_equal(ibv_rereg_mr(mr, 0, NULL, NULL, 0, 0), IBV_REREG_MR_ERR_CMD);
	expect_explanation("flags is 0");
	write_from_a(fixture, elsewhere, mr->rkey, IBV_WC_SUCCESS);
	assert_int_equal(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, ibv_alloc_pd(fixture->context),
				      NULL, 0, 0),
			 0);
	write_from_a(fixture, elsewhere, mr->rkey, IBV_WC_REM_ACCESS_ERR);
	expect_explanation("in another PD");
}

static int prefetch(struct ibv_mr *mr, size_t at)
{
	struct ibv_sge sge = { (uintptr_t)mr->addr + at, 1, mr->lkey };

	return ibv_advise_mr(mr->pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, IBV_ADVISE_MR_FLAG_FLUSH,
			     &sge, 1);
}

static void only_a_prefetch_faults_on_demand_pages_in(void **state)
{
	struct fixture *fixture = *state;
	size_t page = getpagesize();
	uint8_t *pages = map_shared(3 * page), present[2];
	struct ibv_mr *mr = ibv_reg_mr(fixture->pd, pages, 3 * page, ON_DEMAND);

	assert_int_equal(prefetch(mr, page), 0);
	assert_int_equal(mincore(pages, 2 * page, present), 0);
	assert_memory_equal(present, ((uint8_t[]){ 0, 1 }), 2);
	munmap(pages + 2 * page, page);
	assert_int_equal(prefetch(mr, 2 * page), EFAULT);
	expect_explanation("is not mapped");
	assert_int_equal(prefetch(mr, 3 * page), EFAULT);
	expect_explanation("does not cover");
	assert_int_equal(prefetch(ibv_reg_mr(fixture->pd, pages, 1, FULL_ACCESS), 0), EINVAL);
	expect_explanation("lacks IBV_ACCESS_ON_DEMAND");
	assert_int_equal(prefetch(ibv_reg_mr(fixture->pd, pages, 1, IBV_ACCESS_ON_DEMAND), 0),
			 EPERM);
	expect_explanation("lacks IBV_ACCESS_LOCAL_WRITE");
	munmap(pages, 2 * page);
}

static void an_mr_outlives_its_parent_domain(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_pd *parent = ibv_alloc_parent_domain(
		fixture->context, &(struct ibv_parent_domain_init_attr){ .pd = fixture->pd });
	static uint8_t bytes[64];

	assert_non_null(parent);

	struct ibv_mr *mr = ibv_reg_mr(parent, bytes, sizeof(bytes), 0);

	assert_int_equal(ibv_dealloc_pd(parent), 0);
	mr->pd = NULL; /* it dangles now, so any use of it must show */
	assert_int_equal(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, FULL_ACCESS),
			 0);
}

static void a_parent_domain_stands_for_its_pd(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_td *td = ibv_alloc_td(fixture->context, &(struct ibv_td_init_attr){ 0 });
	struct ibv_parent_domain_init_attr attr = { .pd = fixture->pd, .td = td };
	struct ibv_pd *parent = ibv_alloc_parent_domain(fixture->context, &attr);

	require(parent, "ibv_alloc_parent_domain: %s", strerror(errno));
	end_open(&fixture->a, fixture->pd, NULL);
	end_open(&fixture->b, parent, NULL);
	end_connect(&fixture->a, end_address(&fixture->b));
	end_connect(&fixture->b, end_address(&fixture->a));
	write_from_a(fixture, fixture->a.buffer + KIB, fixture->a.mr->rkey, IBV_WC_SUCCESS);
	assert_int_equal(ibv_dealloc_pd(parent), EBUSY);
	expect_explanation("has 1 queue");
	end_close(&fixture->a);
	end_close(&fixture->b);
	assert_int_equal(ibv_dealloc_pd(fixture->pd), EBUSY);
	assert_int_equal(ibv_dealloc_td(td), EBUSY);
	assert_int_equal(claim_all_explanations("has 1 parent domain"), 2);
	assert_int_equal(ibv_dealloc_pd(parent), 0);
	assert_int_equal(ibv_dealloc_td(td), 0);
	assert_int_equal(ibv_dealloc_pd(fixture->pd), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		DEVICE_TEST(an_implicit_mr_reaches_whatever_is_mapped),
		DEVICE_TEST(the_device_advertises_windows_and_invalidation),
		DEVICE_TEST(type_1_is_bound_by_its_verb_and_holds_its_mr),
		DEVICE_TEST(type_2_is_bound_and_invalidated_by_requests),
		DEVICE_TEST(reregistration_moves_an_mr_or_changes_nothing),
		DEVICE_TEST(only_a_prefetch_faults_on_demand_pages_in),
		DEVICE_TEST(an_mr_outlives_its_parent_domain),
		DEVICE_TEST(a_parent_domain_stands_for_its_pd),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
