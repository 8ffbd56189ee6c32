#include "tests/harness/sim/expect.h"

int sim_setup(void **state)
{
	struct sim *sim = sim_new(1);

	*state = sim;
	sim_use_pair(sim, .type = IBV_QPT_RC);
	return 0;
}

int sim_setup_srd(void **state)
{
	struct sim *sim = sim_new(1);

	*state = sim;
	sim_use_profile(sim, "efa");
	sim_use_pair(sim, .type = IBV_QPT_DRIVER, .memory_bytes = MIB);
	return 0;
}

int sim_setup_holding(void **state)
{
	sim_setup(state);
	((struct sim *)*state)->hold_acks = true;
	return 0;
}

int sim_teardown(void **state)
{
	struct sim *sim = *state;

	for_each_row(node, sim->nodes)
		sn_log_release_held(&node->log);
	assert_silent(sim);
	sim_free(sim);
	return 0;
}

static uint64_t number_from(const char *variable, uint64_t fallback)
{
	const char *text = getenv(variable);

	return text ? strtoull(text, NULL, 0) : fallback;
}

static struct {
	bool running;
	uint64_t seed;
} current;

void sim_for_seeds(uint64_t default_count, void (*scenario)(struct sim *sim))
{
	uint64_t first = number_from("SIM_SEED", 1);
	uint64_t count = number_from("SIM_SEEDS", default_count);

	current.running = true;
	for (current.seed = first; current.seed - first < count; current.seed++) {
		struct sim *sim = sim_new(current.seed);

		scenario(sim);
		sim_free(sim);
	}
	current.running = false;
}

/* ASan calls this too, because it ends the process without cmocka's teardown. */
static void name_seed(void)
{
	if (current.running)
		fprintf(stderr, "To repeat this failure: SIM_SEED=%" PRIu64 " SIM_SEEDS=1\n",
			current.seed);
	current.running = false;
}

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>

__attribute__((constructor)) static void name_seed_on_death(void)
{
	__sanitizer_set_death_callback(name_seed);
}
#endif

int sim_name_failed_seed(NO_STATE)
{
	name_seed();
	return 0;
}

struct ibv_wc sim_expect_wc(struct sim_end *end, bool receive, enum ibv_wc_status status,
			    const char *file, int line)
{
	uint64_t *last_polled = receive ? &end->last_receive_polled : &end->last_send_polled;
	struct ibv_wc wc;

	require(sn_cq_poll(receive ? &end->recv_cq : &end->send_cq, 1, &wc) == 1,
		"%s:%d: no completion\n%s", file, line, end->node->sim->log_text);
	require(wc.status == status, "%s:%d: wr_id %" PRIu64 " has status %d, not %d\n%s", file,
		line, wc.wr_id, wc.status, status, end->node->sim->log_text);
	require(wc.wr_id > *last_polled, "%s:%d: wr_id %" PRIu64 " completed after %" PRIu64, file,
		line, wc.wr_id, *last_polled);
	assert_int_equal(wc.qp_num, end->qp.qpn);
	*last_polled = wc.wr_id;
	return wc;
}

void assert_all_completed(struct sim_end *end)
{
	while (end->last_send_polled < end->sends_posted)
		assert_completed(end, IBV_WC_SUCCESS);
}

void sim_clear_log(struct sim *sim)
{
	sim->log_text[0] = '\0';
	sim->log_lines = 0;
	/* This keeps the rows of one table from reaching the rate limit. */
	for_each_row(node, sim->nodes)
		memset(node->log.sites, 0, sizeof(node->log.sites));
}

void sim_expect_logged(struct sim *sim, const char *const *phrases)
{
	for (; *phrases; phrases++)
		assert_contains(sim->log_text, *phrases);
	sim_clear_log(sim);
}
