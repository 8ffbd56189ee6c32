/*
 * NICs behind the switch of --network, in virtual time. docs/congestion.md compares the results at
 * 40 Gb/s with those of the DCQCN paper, and INCAST_FIGURES=1 prints them.
 */
#include <inttypes.h>

#include "tests/harness/sim/expect.h"
#include "tests/harness/sim/stream.h"

/* The marking is that of the paper's Figure 14. */
#define PAPER "rate=40G,delay=2us,buffer=1M,pfc"
#define WITH_DCQCN PAPER ",ecn=5K:200K:1%,cc=dcqcn"
#define PFC_ALONE PAPER ",cc=none"

enum {
	SENDERS = 4,
	/* The payload that 40 Gb/s carry in packets of 1024 and of 4096 bytes. */
	FULL_1024_MBPS = 37020,
	FULL_4096_MBPS = 39200,
};

static void print_figure(const char *name, uint64_t value)
{
	if (getenv("INCAST_FIGURES"))
		fprintf(stderr, "%s: %" PRIu64 "\n", name, value);
}

static uint64_t total_mbps(const struct sim_stream *streams, size_t count)
{
	uint64_t mbps = 0;

	for (size_t i = 0; i < count; i++)
		mbps += streams[i].mbps;
	return mbps;
}

static void assert_equal_shares(const struct sim_stream *streams, size_t count, uint64_t percent)
{
	uint64_t share_mbps = total_mbps(streams, count) / count;

	for (size_t i = 0; i < count; i++) {
		print_figure("share, Mb/s", streams[i].mbps);
		assert_in_range(streams[i].mbps, share_mbps * (100 - percent) / 100,
				share_mbps * (100 + percent) / 100);
	}
}

static void assert_nothing_resent(struct sim *sim)
{
	for_each_row(node, sim->nodes) {
		assert_int_equal(node->nic.counters.resent_packets + node->nic.counters.timeouts,
				 0);
		sn_log_release_held(&node->log);
	}
	assert_silent(sim);
}

/* The streams lead from the nodes 1 to SENDERS into node 0. */
static void fill_incast(struct sim_stream *streams, size_t count, enum ibv_mtu mtu)
{
	for (size_t i = 0; i < count; i++)
		streams[i] =
			(struct sim_stream){ .from = 1 + i % SENDERS, .mtu = mtu, .depth = 32 };
}

/* The first stream has the port to itself for 1 ms. The figures are those of the last 20 ms. */
static void converge_four(struct sim *sim)
{
	struct sim_stream streams[SENDERS];

	sim_use_network(sim, WITH_DCQCN);
	fill_incast(streams, SENDERS, IBV_MTU_1024);
	sim_run_streams(sim, streams, 1, SN_MS_NS);
	sim_run_streams(sim, streams, SENDERS, 8 * SN_MS_NS);
	sim->ports[0].max_queue_bytes = sim->ports[0].pauses = 0;
	sim_run_streams(sim, streams, SENDERS, 20 * SN_MS_NS);

	print_figure("total, Mb/s", total_mbps(streams, SENDERS));
	print_figure("longest queue, bytes", sim->ports[0].max_queue_bytes);
	assert_equal_shares(streams, SENDERS, 20);
	assert_in_range(total_mbps(streams, SENDERS), FULL_1024_MBPS * 95 / 100,
			FULL_1024_MBPS * 101 / 100);
	assert_in_range(sim->ports[0].max_queue_bytes, 5 * KIB, 200 * KIB);
	assert_int_equal(sim->ports[0].pauses, 0);
	assert_nothing_resent(sim);
}

static void four_senders_get_equal_shares_and_a_short_queue(void **state)
{
	(void)state;
	sim_for_seeds(1, converge_four);
}

/* The victim leaves node 1, as one of the incast's streams does, but for an idle port. */
static uint64_t victim_mbps(uint64_t seed, const char *network, size_t senders)
{
	struct sim *sim = sim_new(seed);
	struct sim_stream streams[1 + SENDERS] = { { .from = 1, .to = 5 } };

	sim_use_network(sim, network);
	fill_incast(streams + 1, senders, IBV_MTU_4096);
	sim_run_streams(sim, streams, 1 + senders, 10 * SN_MS_NS);
	sim_run_streams(sim, streams, 1 + senders, 10 * SN_MS_NS);
	print_figure("victim, Mb/s", streams[0].mbps);
	assert_int_equal(sim->ports[0].drops, 0);
	assert_nothing_resent(sim);
	sim_free(sim);
	return streams[0].mbps;
}

static void compare_victims(struct sim *sim)
{
	assert_in_range(victim_mbps(sim->seed, PFC_ALONE, SENDERS), 4500, 6500);
	assert_in_range(victim_mbps(sim->seed, WITH_DCQCN, SENDERS), 26000, 34000);
}

static void pfc_slows_a_victim_and_dcqcn_frees_it(void **state)
{
	(void)state;
	sim_for_seeds(1, compare_victims);
}

static void a_port_serves_its_qps_equally_and_is_never_idle(void **state)
{
	/* Node 0 sends the data of every stream. Three of them share a peer. */
	struct sim_stream streams[] = { { .to = 1 },
					{ .to = 1 },
					{ .to = 1, .type = IBV_QPT_UC },
					{ .to = 2 },
					{ .from = 3, .opcode = IBV_WR_RDMA_READ } };
	struct sim *sim = sim_new(1);

	(void)state;
	sim_use_network(sim, "rate=40G,delay=1us,cc=none");
	sim_run_streams(sim, streams, SN_ARRAY_SIZE(streams), 4 * SN_MS_NS);
	assert_equal_shares(streams, SN_ARRAY_SIZE(streams), 3);
	assert_in_range(total_mbps(streams, SN_ARRAY_SIZE(streams)), FULL_4096_MBPS * 98 / 100,
			FULL_4096_MBPS);
	assert_nothing_resent(sim);
	sim_free(sim);
}

static void srd_takes_turns_at_the_ports_rate(void **state)
{
	struct sim_stream streams[] = { { .to = 1, .type = IBV_QPT_DRIVER },
					{ .to = 2, .type = IBV_QPT_DRIVER } };
	struct sim *sim = sim_new(1);

	(void)state;
	sim_use_profile(sim, "efa");
	sim_use_network(sim, "rate=100M,delay=5ms");
	sim_run_streams(sim, streams, 2, SN_SECOND_NS);
	assert_equal_shares(streams, 2, 5);
	assert_in_range(total_mbps(streams, 2), 88, 98);
	assert_nothing_resent(sim);
	sim_free(sim);
}

/* At 10 Mb/s a full queue takes three times the ACK timeout. */
static void queues_and_pauses_cause_no_timeout(void **state)
{
	static const char *const networks[] = { "rate=10M,buffer=256K,pfc,cc=none",
						"rate=10M,buffer=256K,pfc,cc=window",
						"rate=10M,buffer=256K,pfc,cc=dcqcn" };

	(void)state;
	for_each_row(network, networks) {
		for (int reads = 0; reads < 2; reads++) {
			struct sim *sim = sim_new(1);
			struct sim_stream streams[SENDERS];

			sim_use_network(sim, *network);
			for (unsigned int i = 0; i < SENDERS; i++)
				streams[i] =
					reads ? (struct sim_stream){ .to = 1 + i,
								     .opcode = IBV_WR_RDMA_READ }
					      : (struct sim_stream){ .from = 1 + i };
			sim_run_streams(sim, streams, SENDERS, 10 * SN_SECOND_NS);
			assert_in_range(total_mbps(streams, SENDERS), 6, 10);
			assert_nothing_resent(sim);
			sim_free(sim);
		}
	}
}

/* Return how many packets an incast loses in 400 ms, and set *@probes to its loss probes. */
static uint64_t count_drops(const char *network, uint64_t *probes)
{
	struct sim *sim = sim_new(1);
	struct sim_stream streams[SENDERS];

	sim_use_network(sim, network);
	fill_incast(streams, SENDERS, IBV_MTU_4096);
	sim_run_streams(sim, streams, SENDERS, 400 * SN_MS_NS);
	*probes = 0;
	for_each_row(node, sim->nodes)
		*probes += node->nic.counters.loss_probes;

	uint64_t drops = sim->ports[0].drops;

	sim_free(sim);
	return drops;
}

static void go_back_n_alone_does_not_back_off(void **state)
{
	uint64_t probes;
	uint64_t window_drops = count_drops("rate=100M,buffer=128K,cc=window", &probes);

	(void)state;
	assert_in_range(window_drops, 1, count_drops("rate=100M,buffer=128K,cc=none", &probes) / 5);
	assert_int_equal(probes, 0);
}

/* In a round trip of 10 ms, a stream can complete its queue depth and no more. */
static void queue_depth_decides_throughput_on_a_long_path(void **state)
{
	static const struct sim_stream rows[] = {
		{ .depth = 16 },
		{ .depth = 64 },
		{ .depth = 8, .opcode = IBV_WR_RDMA_READ, .len_bytes = 512 * KIB },
	};

	(void)state;
	for_each_row(row, rows) {
		struct sim *sim = sim_new(1);
		struct sim_stream stream = *row;

		stream.to = 1;
		sim->latency_ns = 5 * SN_MS_NS;
		sim->service_ns = 0;
		sim_run_streams(sim, &stream, 1, 155 * SN_MS_NS);
		sim_run_streams(sim, &stream, 1, 20 * SN_MS_NS);
		assert_int_equal(stream.completed, 2 * stream.depth);
		assert_nothing_resent(sim);
		sim_free(sim);
	}
}

static void srd_learns_the_length_of_a_long_path(void **state)
{
	struct sim *sim = sim_new(1);
	struct sim_stream stream = { .to = 1, .type = IBV_QPT_DRIVER, .depth = 4 };

	(void)state;
	sim_use_profile(sim, "efa");
	sim->latency_ns = 5 * SN_MS_NS;
	sim->service_ns = 0;
	sim_run_streams(sim, &stream, 1, 605 * SN_MS_NS);
	stream.end->counters->resent_packets = 0;
	sim_run_streams(sim, &stream, 1, 100 * SN_MS_NS);
	assert_int_equal(stream.completed, 10 * stream.depth);
	assert_int_equal(stream.end->counters->resent_packets, 0);
	sim_free(sim);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SEEDED_TEST(four_senders_get_equal_shares_and_a_short_queue),
		SEEDED_TEST(pfc_slows_a_victim_and_dcqcn_frees_it),
		cmocka_unit_test(a_port_serves_its_qps_equally_and_is_never_idle),
		cmocka_unit_test(srd_takes_turns_at_the_ports_rate),
		cmocka_unit_test(queues_and_pauses_cause_no_timeout),
		cmocka_unit_test(go_back_n_alone_does_not_back_off),
		cmocka_unit_test(queue_depth_decides_throughput_on_a_long_path),
		cmocka_unit_test(srd_learns_the_length_of_a_long_path),
	};

	return cmocka_run_group_tests_name("incast", tests, NULL, NULL);
}
