/* The totals of --summary: every byte counts once, for a command that has either end or both. */
#include "tests/harness/sim/expect.h"

enum {
	REQUESTS = 32,
	MAX_BYTES = 8000
};

static struct sn_totals of_both, of_requester, of_responder;

static void make_pair_with_totals(struct sim *sim, enum ibv_qp_type type)
{
	static const struct sn_totals_list requester = { 2, { &of_requester, &of_both } };
	static const struct sn_totals_list responder = { 2, { &of_responder, &of_both } };

	memset(&of_both, 0, sizeof(of_both));
	memset(&of_requester, 0, sizeof(of_requester));
	memset(&of_responder, 0, sizeof(of_responder));
	if (type == IBV_QPT_DRIVER)
		sim_use_profile(sim, "efa");
	sim->nodes[0].nic.totals = &requester;
	sim->nodes[1].nic.totals = &responder;
	sim_use_pair(sim, .type = type, .memory_bytes = (size_t)2 * MIB);
}

static uint64_t total_of(const struct sn_totals *totals, unsigned int index)
{
	uint64_t sum = 0;

	for (int row = 0; row < SN_TOTALS_ROWS; row++)
		sum += totals->rows[row].values[index];
	return sum;
}

/* A long READ or WRITE is cut into several requests or chunks. */
static void count_under_faults(struct sim *sim, enum ibv_qp_type type)
{
	static const enum ibv_wr_opcode opcodes[] = { [SN_TOTAL_SEND] = IBV_WR_SEND,
						      [SN_TOTAL_WRITE] = IBV_WR_RDMA_WRITE,
						      [SN_TOTAL_READ] = IBV_WR_RDMA_READ };
	uint64_t operations[SN_TOTAL_VERBS] = { 0 }, bytes[SN_TOTAL_VERBS] = { 0 };

	make_pair_with_totals(sim, type);
	sim->faults = (struct sim_faults){ .drop = 3, .duplicate = 10, .reorder = 10 };
	for (int i = 0; i < REQUESTS; i++) {
		unsigned int verb = i % SN_ARRAY_SIZE(opcodes);
		uint32_t len_bytes = random_below(&sim->seed, i == 1 || i == 2 ? MIB : MAX_BYTES);

		post_receive(sim->b, MIB, MAX_BYTES);
		post(sim->a, opcodes[verb], .len_bytes = len_bytes);
		operations[verb]++;
		bytes[verb] += len_bytes;
	}
	sim_run_until_idle(sim);
	for (int verb = 0; verb < SN_TOTAL_VERBS; verb++) {
		assert_int_equal(total_of(&of_both, SN_TOTAL_OPERATIONS + verb), operations[verb]);
		assert_int_equal(total_of(&of_both, SN_TOTAL_BYTES + verb), bytes[verb]);
		assert_int_equal(total_of(&of_requester, SN_TOTAL_BYTES + verb), bytes[verb]);
		assert_int_equal(total_of(&of_responder, SN_TOTAL_BYTES + verb), bytes[verb]);
	}
	assert_int_equal(total_of(&of_both, SN_TOTAL_RESENT_PACKETS),
			 sim->a->counters->resent_packets);
}

static void count_rc(struct sim *sim)
{
	count_under_faults(sim, IBV_QPT_RC);
}

static void count_srd(struct sim *sim)
{
	count_under_faults(sim, IBV_QPT_DRIVER);
}

static void rc_counts_each_byte_once_under_faults(NO_STATE)
{
	sim_for_seeds(10, count_rc);
}

static void srd_counts_each_byte_once_under_faults(NO_STATE)
{
	sim_for_seeds(10, count_srd);
}

static void lose_a_datagram(struct sim *sim)
{
	make_pair_with_totals(sim, IBV_QPT_UD);
	post_receive(sim->b, 0, MAX_BYTES);
	post(sim->a, IBV_WR_SEND, .len_bytes = 100);
	post(sim->a, IBV_WR_SEND, .len_bytes = 7);
	sim_run_until_idle(sim);
	assert_int_equal(total_of(&of_both, SN_TOTAL_BYTES + SN_TOTAL_SEND), 100);
	assert_int_equal(total_of(&of_requester, SN_TOTAL_BYTES + SN_TOTAL_SEND), 107);
	sim_clear_log(sim);
}

static void a_lost_datagram_counts_only_if_its_receiver_is_outside(NO_STATE)
{
	sim_for_seeds(1, lose_a_datagram);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SEEDED_TEST(rc_counts_each_byte_once_under_faults),
		SEEDED_TEST(srd_counts_each_byte_once_under_faults),
		SEEDED_TEST(a_lost_datagram_counts_only_if_its_receiver_is_outside),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
