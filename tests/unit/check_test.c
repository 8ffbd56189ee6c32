/* What --check shares among the devices of a process. Nodes 0 and 2 play two such devices. */
#include <sys/resource.h>

#include "softnic/check/check.h"
#include "tests/harness/sim/expect.h"

#define CHECK_TEST(function) cmocka_unit_test_setup_teardown(function, setup, teardown)

enum {
	DEVICES = 2,
	MEMLOCK_BYTES = 48 * KIB
};

static struct sn_check checks[DEVICES];
static struct sim_end *ends[DEVICES];
static unsigned int first_findings;

static void count_first_finding(struct sn_nic *nic)
{
	assert_non_null(nic);
	first_findings++;
}

/* Give each device a QP that is connected to the next node. */
static int setup(void **state)
{
	struct sim *sim = *state = sim_new(1);

	/* With no process recorded, sn_check_init() starts afresh, as it does in a forked child. */
	sn_check_process.pid = 0;
	first_findings = 0;
	for (unsigned int i = 0; i < DEVICES; i++) {
		sn_check_init(&checks[i], &sim->nodes[2 * (size_t)i].nic, count_first_finding);
		ends[i] = sim_add_end(sim, .node = 2 * i, .type = IBV_QPT_RC, .depth = 4,
				      .cq_entries = 8, .memory_bytes = 64);
		sim_connect(ends[i], sim_add_end(sim, .node = 2 * i + 1, .type = IBV_QPT_RC));
	}
	return 0;
}

static int teardown(void **state)
{
	sim_teardown(state);
	assert_int_equal(sn_check_process.pinned_bytes, 0);
	return 0;
}

static void start_write(struct sim *sim, struct sim_end *end)
{
	post(end, IBV_WR_RDMA_WRITE, .len_bytes = 8);
	sim_run_until_idle(sim);
}

static void change_buffer_and_poll(struct sim_end *end)
{
	end->memory[0]++;
	assert_completed(end, IBV_WC_SUCCESS);
}

static void findings_on_two_devices_count_as_one_process(void **state)
{
	for (int i = 0; i < DEVICES; i++) {
		start_write(*state, ends[i]);
		change_buffer_and_poll(ends[i]);
		assert_logged(*state, "CHECK FAILED (buffer-changed)");
	}
	assert_int_equal(first_findings, 1);
}

static void a_reply_on_another_device_frees_a_send_buffer(void **state)
{
	start_write(*state, ends[0]);
	start_write(*state, ends[1]->peer);
	change_buffer_and_poll(ends[0]);
	assert_int_equal(first_findings, 0);
}

static void memlock_limits_the_sum_of_all_devices_and_warns_once(void **state)
{
	struct sim *sim = *state;
	struct rlimit before;

	assert_int_equal(getrlimit(RLIMIT_MEMLOCK, &before), 0);
	assert_int_equal(
		setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ MEMLOCK_BYTES, before.rlim_max }), 0);

	int64_t free_bytes = MEMLOCK_BYTES - (int64_t)sn_check_process.pinned_bytes;

	sn_check_count_pinned(&checks[0], free_bytes, "the first call");
	assert_silent(sim);
	sn_check_count_pinned(&checks[1], 1, "the second call");
	assert_logged(sim, "check warning (memlock)", "the second call");
	sn_check_count_pinned(&checks[0], 1, "the third call");
	assert_silent(sim);
	sn_check_count_pinned(&checks[0], -free_bytes - 2, "the last call");
	assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &before), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CHECK_TEST(findings_on_two_devices_count_as_one_process),
		CHECK_TEST(a_reply_on_another_device_frees_a_send_buffer),
		CHECK_TEST(memlock_limits_the_sum_of_all_devices_and_warns_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
