/* PDs and MRs, the device's limits, and how much the NIC logs. */
#include <sys/mman.h>
#include <unistd.h>

#include "tests/harness/sim/expect.h"

static void an_object_in_use_cannot_be_freed(void **state)
{
	struct sim *sim = *state;

	sim_use_pair(sim, .type = IBV_QPT_UD);
	assert_int_equal(sn_pd_free(&sim->a->pd), EBUSY);
	assert_logged(sim, "1 MR, 1 QP and 1 AH, besides 0 SRQs");
	assert_int_equal(sn_cq_free(&sim->a->recv_cq), EBUSY);
	assert_logged(sim, "1 work queue still completes", "destroy its QP first");
}

static void the_devices_limits_are_enforced(void **state)
{
	struct sim *sim = *state;
	struct sim_end *a = sim->a;
	struct sn_profile *profile = &a->node->profile;
	struct sn_qp_params params = { &a->pd, &a->send_cq, &a->recv_cq, .type = IBV_QPT_RC };
	struct sn_mr mr = a->mr;
	struct sn_pd pd;
	struct sn_cq cq;
	struct sn_ah ah;
	struct sn_qp qp;

	profile->max_pd = profile->max_mr = profile->max_qp = 1;
	profile->max_cq = 2;
	profile->max_ah = 1;
	assert_int_equal(sn_ah_init(&a->ah, &a->pd, &a->attr.ah_attr), 0);
	assert_int_equal(sn_pd_init(&pd, a->pd.nic), ENOMEM);
	assert_int_equal(sn_mr_init(&mr), ENOMEM);
	assert_int_equal(sn_cq_init(&cq, a->pd.nic, 1, NULL), ENOMEM);
	assert_int_equal(sn_ah_init(&ah, &a->pd, &a->attr.ah_attr), ENOMEM);
	assert_int_equal(sn_qp_init(&qp, &params), ENOMEM);
	assert_logged(sim, "1 PD,", "1 MR,", "2 CQs,", "1 AH,", "1 QP,", "which is its limit");
}

static void each_mr_has_one_key_and_keys_follow_no_order(void **state)
{
	static struct sn_mr mrs[500];
	struct sim *sim = *state;
	unsigned int rises = 0;

	for_each_row(mr, mrs) {
		*mr = sim->a->mr;
		assert_int_equal(sn_mr_init(mr), 0);
		assert_int_equal(mr->lkey, mr->rkey);
		for (const struct sn_mr *old = mrs; old < mr; old++)
			assert_int_not_equal(old->rkey, mr->rkey);
		rises += mr > mrs && mr->rkey > mr[-1].rkey;
	}
	assert_in_range(rises, 200, 300);
	for_each_row(mr, mrs)
		sn_mr_free(mr);
}

static void registration_fails_where_hardwares_does(void **state)
{
	const size_t page = getpagesize();
	/* The three pages are writable, readable and unmapped. */
	const struct {
		size_t at, len_bytes, iova;
		unsigned int access;
		int err;
		const char *words;
	} rows[] = {
		{ 0, 8, 0, IBV_ACCESS_REMOTE_WRITE, EINVAL, "also need IBV_ACCESS_LOCAL_WRITE" },
		{ 0, 8, 0, IBV_ACCESS_REMOTE_ATOMIC, EINVAL, "also need IBV_ACCESS_LOCAL_WRITE" },
		{ 0, 8, 0, 1 << 15, EINVAL, "unknown flags 0x8000" },
		{ 0, 3 * page, 0, IBV_ACCESS_ON_DEMAND | IBV_ACCESS_LOCAL_WRITE, 0, NULL },
		{ 0, 0, 0, 0, EINVAL, "length is 0" },
		{ 0, SIZE_MAX, 0, 0, EINVAL, "past the last address" },
		{ 0, 2 * page, -page, 0, EINVAL, "past the last address" },
		{ 0, 8, 1, 0, EINVAL, "same offset" },
		{ 0, 2 * page + 1, 0, 0, EFAULT, "not all mapped" },
		{ 0, page + 1, 0, IBV_ACCESS_LOCAL_WRITE, EFAULT, "writable" },
		{ 5, 2 * page - 5, 5, IBV_ACCESS_REMOTE_READ, 0, NULL },
		{ 0, page, 0, SIM_ALL_ACCESS | IBV_ACCESS_RELAXED_ORDERING, 0, NULL },
	};
	struct sim *sim = *state;
	uint8_t *pages = mmap(NULL, 3 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	assert_int_equal(mprotect(pages, page, PROT_READ | PROT_WRITE), 0);
	assert_int_equal(munmap(pages + 2 * page, page), 0);
	for_each_row(row, rows) {
		struct sn_mr mr = { &sim->a->pd, pages + row->at, row->len_bytes, row->iova,
				    .access = row->access };

		/* Before Linux 5.14 the NIC can tell only whether pages are mapped. */
		if (row->err == EFAULT && row->access && madvise(pages, 0, MADV_POPULATE_WRITE))
			continue;
		assert_int_equal(sn_mr_init(&mr), row->err);
		assert_int_equal(sim->log_lines, row->words != NULL);
		assert_logged(sim, row->words);
		if (!row->err)
			sn_mr_free(&mr);
	}
	munmap(pages, 2 * page);
}

static void move_iova(struct sim_end *end, uint64_t base, unsigned int access)
{
	sn_mr_free(&end->mr);
	end->mr.iova = base + (uintptr_t)end->memory % getpagesize();
	end->mr.access |= access;
	assert_int_equal(sn_mr_init(&end->mr), 0);
}

static void requests_address_an_mr_by_its_iova(void **state)
{
	struct sim *sim = *state;

	move_iova(sim->a, UINT64_C(0xffff) << 48, 0);
	move_iova(sim->b, MIB, IBV_ACCESS_ZERO_BASED);
	assert_int_equal(sim->b->mr.iova, 0);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 3000, .local_at = 5,
	     .remote_at = 64 * KIB - 3000);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 8, .remote_at = (uintptr_t)sim->b->memory);
	sim_run_until_idle(sim);

	assert_completed(sim->a, IBV_WC_SUCCESS);
	assert_copied(sim->b, 64 * KIB - 3000, sim->a, 5, 3000);
	assert_completed(sim->a, IBV_WC_REM_ACCESS_ERR);
	assert_logged(sim, "not within the MR");
}

static void sending_needs_no_access_flag_but_reading_needs_local_write(void **state)
{
	struct sim *sim = *state;

	sim_reregister(sim->a, 0);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 8);
	post(sim->a, IBV_WR_RDMA_READ, .len_bytes = 64);
	sim_run_until_idle(sim);

	assert_completed(sim->a, IBV_WC_SUCCESS);
	assert_completed(sim->a, IBV_WC_LOC_PROT_ERR);
	assert_untouched(sim->a);
	assert_logged(sim, "without IBV_ACCESS_LOCAL_WRITE");
}

static void a_repeated_mistake_is_rate_limited_and_hides_no_other(void **state)
{
	struct sim *sim = *state;

	for (int i = 0; i < 5000; i++)
		assert_int_equal(sn_pd_free(&sim->a->pd), EBUSY);
	assert_int_equal(sim->log_lines, 12);
	assert_int_equal(sn_cq_free(&sim->a->send_cq), EBUSY);
	assert_logged(sim, "[10 of this kind", "[1000 of this kind", "ibv_destroy_cq");
}

static void quiet_says_nothing_and_verbose_says_all(void **state)
{
	struct sim *sim = *state;
	char subject[16];

	sim->a->node->log.verbosity = SN_QUIET;
	assert_int_equal(sn_pd_free(&sim->a->pd), EBUSY);
	assert_silent(sim);

	sim->a->node->log.verbosity = SN_VERBOSE;
	post_receive(sim->a, 0, 0);
	sim_set_state(sim->a, IBV_QPS_ERR);
	snprintf(subject, sizeof(subject), "QP 0x%06x: ", sim->a->qp.qpn);
	assert_logged(sim, subject, "1 receive ends in IBV_WC_WR_FLUSH_ERR");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SIM_TEST(an_object_in_use_cannot_be_freed),
		SIM_TEST(the_devices_limits_are_enforced),
		SIM_TEST(each_mr_has_one_key_and_keys_follow_no_order),
		SIM_TEST(registration_fails_where_hardwares_does),
		SIM_TEST(requests_address_an_mr_by_its_iova),
		SIM_TEST(sending_needs_no_access_flag_but_reading_needs_local_write),
		SIM_TEST(a_repeated_mistake_is_rate_limited_and_hides_no_other),
		SIM_TEST(quiet_says_nothing_and_verbose_says_all),
	};

	return cmocka_run_group_tests_name("resources", tests, NULL, NULL);
}
