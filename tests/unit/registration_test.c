/* What each profile's driver does with a registration, and what it counts against --memlock. */
#include <sys/mman.h>
#include <unistd.h>

#include "softnic/core/objects/memlock.h"
#include "softnic/core/objects/sizes.h"
#include "tests/harness/sim/expect.h"

enum {
	WRITABLE = IBV_ACCESS_LOCAL_WRITE,
	ON_DEMAND = IBV_ACCESS_ON_DEMAND,
	PAGES = 16
};

static uint8_t *pages;
static size_t page_bytes;

static struct sim *start(const char *profile, enum ibv_qp_type type)
{
	struct sim *sim = sim_new(1);

	sim_use_profile(sim, profile);
	sim_use_pair(sim, .type = type);
	return sim;
}

static void finish(struct sim *sim)
{
	assert_silent(sim);
	sim_free(sim);
}

static struct sn_mr region_of(struct sim *sim, void *addr, uint64_t len_bytes, unsigned int access)
{
	return (struct sn_mr){ .pd = &sim->a->pd,
			       .addr = addr,
			       .len_bytes = len_bytes,
			       .iova = (uintptr_t)addr,
			       .access = access };
}

static void odd_registrations_get_the_kernels_codes(NO_STATE)
{
	uint8_t *read_only = mmap(NULL, page_bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const struct {
		const char *profile;
		void *addr;
		uint64_t len_bytes;
		unsigned int access;
		int err;
		const char *words;
	} rows[] = {
		{ "default", NULL, SIZE_MAX, 0, EINVAL, "past the last address" },
		{ "default", pages, SIZE_MAX, ON_DEMAND, EINVAL, "past the last address" },
		{ "default", pages, (uint64_t)page_bytes << 32, 0, EINVAL, "2^32 pages" },
		{ "default", NULL, SIZE_MAX, ON_DEMAND | IBV_ACCESS_HUGETLB, EINVAL, "implicit" },
		{ "default", read_only, 8, IBV_ACCESS_MW_BIND, EFAULT, "mapped and writable" },
		{ "efa", pages, 8, IBV_ACCESS_HUGETLB, EOPNOTSUPP, "lacks IBV_ACCESS_HUGETLB" },
	};

	for_each_row(row, rows) {
		struct sim *sim = start(row->profile, IBV_QPT_UD);
		struct sn_mr mr = region_of(sim, row->addr, row->len_bytes, row->access);

		assert_int_equal(sn_mr_init(&mr), row->err);
		assert_logged(sim, row->words);
		finish(sim);
	}
	munmap(read_only, page_bytes);
}

static void mlx5_ignores_zero_based_for_ordinary_memory(NO_STATE)
{
	struct sim *sim = start("connectx5", IBV_QPT_RC);
	struct sn_mr mr = region_of(sim, pages, 8, IBV_ACCESS_ZERO_BASED);

	assert_int_equal(sn_mr_init(&mr), 0);
	assert_int_equal(mr.iova, (uintptr_t)pages);
	sn_mr_free(&mr);
	finish(sim);
}

static void mlx5_refuses_some_changes_and_makes_others_with_new_keys(NO_STATE)
{
	static const struct {
		unsigned int from, to;
		unsigned int new_pages; /* 0 without a new range; the MR has had 5 */
		int err;
		bool keeps_keys;
	} rows[] = {
		{ WRITABLE, SIM_ALL_ACCESS, 0, 0, true },
		{ WRITABLE, WRITABLE, 8, 0, true },
		{ WRITABLE, WRITABLE, 9, 0, false },
		{ WRITABLE, WRITABLE | IBV_ACCESS_MW_BIND, 0, 0, false },
		{ 0, WRITABLE, 0, EACCES, true },
		{ 0, WRITABLE, 5, 0, true },
		{ ON_DEMAND, 0, 0, EOPNOTSUPP, true },
		{ ON_DEMAND, ON_DEMAND, 1, 0, false },
	};

	for_each_row(row, rows) {
		for (int is_mlx5 = 0; is_mlx5 <= 1; is_mlx5++) {
			struct sim *sim = start(is_mlx5 ? "connectx5" : "default", IBV_QPT_RC);
			struct sn_mr mr = region_of(sim, pages, 5 * page_bytes, row->from);
			struct sn_mr changed =
				region_of(sim, pages, (row->new_pages ?: 5) * page_bytes, row->to);

			assert_int_equal(sn_mr_init(&mr), 0);

			uint32_t key = mr.lkey;

			assert_int_equal(sn_mr_change(&mr, &changed, row->new_pages),
					 is_mlx5 ? row->err : 0);
			assert_int_equal(mr.lkey == key, !is_mlx5 || row->keeps_keys);
			assert_int_equal(sn_key_holder(mr.pd->nic, key) == &mr, mr.lkey == key);
			assert_ptr_equal(sn_key_holder(mr.pd->nic, mr.lkey), &mr);
			if (is_mlx5 && row->err)
				assert_logged(sim, "IBV_REREG_MR_CHANGE_TRANSLATION");
			sn_mr_free(&mr);
			finish(sim);
		}
	}
}

static void mlx5_pages_on_demand_only_for_rc_and_for_uds_sends(NO_STATE)
{
	static const struct {
		const char *profile;
		enum ibv_qp_type type;
		enum ibv_wc_status sent, received;
	} rows[] = {
		{ "default", IBV_QPT_UC, IBV_WC_SUCCESS, IBV_WC_SUCCESS },
		{ "default", IBV_QPT_UD, IBV_WC_SUCCESS, IBV_WC_SUCCESS },
		{ "connectx5", IBV_QPT_RC, IBV_WC_SUCCESS, IBV_WC_SUCCESS },
		{ "connectx5", IBV_QPT_UC, IBV_WC_LOC_PROT_ERR, IBV_WC_LOC_PROT_ERR },
		{ "connectx5", IBV_QPT_UD, IBV_WC_SUCCESS, IBV_WC_LOC_PROT_ERR },
	};

	for_each_row(row, rows) {
		struct sim *sim = start(row->profile, row->type);

		sim_reregister(sim->b, SIM_ALL_ACCESS | ON_DEMAND);
		post_receive(sim->a, 0, 100);
		post_receive(sim->b, 0, 100);
		post(sim->b, IBV_WR_SEND, .len_bytes = 8);
		sim_run_until_idle(sim);
		assert_completed(sim->b, row->sent);
		post(sim->a, IBV_WR_SEND, .len_bytes = 8);
		sim_run_until_idle(sim);
		assert_received(sim->b, row->received);
		if (row->received)
			assert_logged(sim, "has no on-demand paging for U");
		finish(sim);
	}
}

static void each_mr_counts_its_whole_pages(NO_STATE)
{
	struct sim *sim = start("efa", IBV_QPT_UD);
	struct sn_memlock memlock = { .limit_bytes = 5 * page_bytes };
	struct sn_mr first = region_of(sim, pages + page_bytes - 1, 2, 0), second = first,
		     third = first;
	char sum[100];

	sim->nodes[0].nic.memlock = &memlock;
	assert_int_equal(sn_mr_init(&first), 0);
	assert_int_equal(sn_mr_init(&second), 0);
	assert_int_equal(sn_mr_init(&third), ENOMEM);
	snprintf(sum, sizeof(sum), "The sum, %zu KiB, is above --memlock, %zu KiB",
		 6 * page_bytes / KIB, 5 * page_bytes / KIB);
	assert_logged(sim, "ibv_reg_mr: ", sum);

	struct sn_mr unmapped = region_of(sim, NULL, 1, 0);

	assert_int_equal(sn_mr_init(&unmapped), EFAULT);
	assert_logged(sim, "the 1 byte at", "is not mapped");
	sn_mr_free(&second);
	assert_int_equal(sn_mr_init(&third), 0);
	sn_mr_free(&first);
	sn_mr_free(&third);
	assert_int_equal(memlock.pinned_bytes, 0);
	memlock.limit_bytes = 0;
	assert_int_equal(sn_mr_init(&first), EPERM);
	assert_logged(sim, "--memlock is 0");
	finish(sim);
}

static void a_moved_mr_counts_twice_for_a_moment_and_on_demand_is_free(NO_STATE)
{
	struct sim *sim = start("default", IBV_QPT_RC);
	struct sn_memlock memlock = { .limit_bytes = 5 * page_bytes };
	struct sn_mr mr = region_of(sim, pages, 3 * page_bytes, 0), changed = mr;

	sim->nodes[0].nic.memlock = &memlock;
	assert_int_equal(sn_mr_init(&mr), 0);
	assert_int_equal(sn_mr_change(&mr, &changed, true), ENOMEM);
	assert_logged(sim, "ibv_rereg_mr: ");
	changed = region_of(sim, pages, PAGES * page_bytes, ON_DEMAND);
	assert_int_equal(sn_mr_change(&mr, &changed, true), 0);
	assert_int_equal(memlock.pinned_bytes, 0);
	sn_mr_free(&mr);
	sim->nodes[0].nic.memlock = NULL;
	finish(sim);
}

static void queues_have_the_sizes_of_libmlx5s_buffers(NO_STATE)
{
	struct sn_qp_params params = { .type = IBV_QPT_RC, .cap = { 100, 100, 1, 3, 0 } };
	const struct sn_profile *profile = sn_profile_find("connectx5");

	assert_int_equal(sn_mlx5_qp_bytes(&params), 128 * 256 + 128 * 64);
	assert_int_equal(sn_mlx5_cq_bytes(sn_size_cq(profile, 512)), 1024 * 64);
	assert_int_equal(sn_mlx5_srq_bytes(profile, 500, 1), 1024 * 32);
	assert_int_equal(sn_mlx5_srq_bytes(profile, 20000, 2), 32768 * 64);
}

static void queues_count_where_the_driver_pins_them(NO_STATE)
{
	static const char *const profiles[] = { "default", "connectx5", "efa" };

	for_each_row(profile, profiles) {
		struct sim *sim = sim_new(1);
		struct sn_memlock memlock = { .limit_bytes = MIB };
		struct sn_nic *nic = &sim->nodes[0].nic;
		bool counts = strcmp(*profile, "efa") != 0;
		struct sn_cq cq;

		sim_use_profile(sim, *profile);
		nic->memlock = &memlock;
		assert_int_equal(sn_cq_init(&cq, nic, 1023, NULL), 0);
		/* The page beyond the CQ's buffer holds its doorbell record. */
		assert_int_equal(memlock.pinned_bytes, counts ? (size_t)64 * KIB + page_bytes : 0);
		if (counts) {
			struct sn_cq large;

			assert_int_equal(sn_cq_resize(&cq, 16383), ENOMEM);
			assert_int_equal(sn_cq_init(&large, nic, 16383, NULL), ENOMEM);
			assert_logged(sim, "ibv_resize_cq: it pins 1024 KiB",
				      "ibv_create_cq: it pins");
			assert_int_equal(sn_cq_resize(&cq, 2047), 0);
			sim_use_srq(sim_add_end(sim, .type = IBV_QPT_RC), 100);
		}
		sn_cq_free(&cq);
		finish(sim);
		assert_int_equal(memlock.pinned_bytes, 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(odd_registrations_get_the_kernels_codes),
		cmocka_unit_test(mlx5_ignores_zero_based_for_ordinary_memory),
		cmocka_unit_test(mlx5_refuses_some_changes_and_makes_others_with_new_keys),
		cmocka_unit_test(mlx5_pages_on_demand_only_for_rc_and_for_uds_sends),
		cmocka_unit_test(each_mr_counts_its_whole_pages),
		cmocka_unit_test(a_moved_mr_counts_twice_for_a_moment_and_on_demand_is_free),
		cmocka_unit_test(queues_have_the_sizes_of_libmlx5s_buffers),
		cmocka_unit_test(queues_count_where_the_driver_pins_them),
	};

	page_bytes = getpagesize();
	pages = mmap(NULL, PAGES * page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
		     -1, 0);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
