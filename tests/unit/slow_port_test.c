/* A correct program must not fail because a port of --network is slow. */
#include "softnic/core/port/pacing.h"
#include "tests/harness/sim/expect.h"
#include "tests/harness/sim/stream.h"

static void connect_pair(struct sim *sim, size_t memory_bytes)
{
	sim_use_pair(sim, .memory_bytes = memory_bytes);
	sim->a->attr.path_mtu = sim->b->attr.path_mtu = IBV_MTU_4096;
	sim_connect(sim->a, sim->b);
}

static void a_write_after_a_long_read_starves_no_other_qp(NO_STATE)
{
	static const char *const networks[] = { "rate=10M,cc=none", "rate=10M,cc=dcqcn",
						"rate=10M,pfc,cc=none" };

	for_each_row(network, networks) {
		struct sim *sim = sim_new(1);
		/* One shares the responder's link, and one the requester's port. */
		struct sim_stream others[] = { { .from = 2, .to = 1, .len_bytes = 8, .depth = 1 },
					       { .from = 3, .to = 0, .len_bytes = 8, .depth = 1 } };

		sim_use_network(sim, *network);
		connect_pair(sim, (size_t)2 * MIB);
		post(sim->a, IBV_WR_RDMA_READ, .len_bytes = 2 * MIB);
		post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 8);
		sim_transmit(sim->a->node);
		sim_run_streams(sim, others, SN_ARRAY_SIZE(others), 2 * SN_SECOND_NS);
		sim_run_until_idle(sim);
		assert_all_completed(sim->a);
		assert_copied(sim->a, 0, sim->b, 0, (size_t)2 * MIB);
		assert_int_equal(others[0].end->counters->timeouts, 0);
		assert_in_range(others[1].end->counters->timeouts, 0, 1);
		sim_free(sim);
	}
}

static void a_write_follows_a_read_at_once_while_the_path_has_room(NO_STATE)
{
	struct sim *sim = sim_new(1);

	sim_use_network(sim, "rate=100M,delay=50ms,cc=none");
	connect_pair(sim, MIB);
	post(sim->a, IBV_WR_RDMA_READ, .len_bytes = MIB);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 8);
	sim_run_for(sim, SN_MS_NS);
	assert_int_equal(sim_count(sim, SN_OP_WRITE_ONLY), 1);
	sim_free(sim);
}

static void a_write_before_a_paced_read_does_not_time_out(NO_STATE)
{
	struct sim *sim = sim_new(1);

	sim_use_network(sim, "rate=10M,cc=dcqcn");
	connect_pair(sim, 64 * KIB);

	struct sn_dcqcn *dcqcn = &sim->b->qp.ecn.dcqcn;

	/* The responder has just sent a packet at DCQCN's lowest rate. */
	for (int i = 0; i < 400; i++) {
		sim_run_for(sim, i % 8 ? sn_dcqcn_cnp_interval_ns(sim->network.rate_bps)
				       : 220 * SN_MS_NS);
		sn_pacing_on_cnp(&sim->b->qp);
	}
	dcqcn->credit_bytes = -SN_MAX_MTU_BYTES;
	/* Its link is busy while both requests arrive. */
	sim->b->node->sender.sending_until_ns = sim->now_ns + 3 * SN_MS_NS;
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 8);
	post(sim->a, IBV_WR_RDMA_READ, .len_bytes = 8);
	sim_run_until_idle(sim);
	assert_all_completed(sim->a);
	assert_int_equal(sim->a->counters->timeouts, 0);
	sim_free(sim);
}

/* The first requests of these QPs ask for ten times what the link carries before they resend. */
static void srd_sends_no_second_response_while_the_first_waits(NO_STATE)
{
	struct sim *sim = sim_new(1);
	struct sim_stream streams[40];
	uint64_t completed = 0;

	sim_use_profile(sim, "efa");
	sim_use_network(sim, "rate=100M");
	for_each_row(stream, streams)
		*stream = (struct sim_stream){ .to = 1,
					       .type = IBV_QPT_DRIVER,
					       .opcode = IBV_WR_RDMA_READ };
	sim_run_streams(sim, streams, SN_ARRAY_SIZE(streams), 1500 * SN_MS_NS);
	for_each_row(stream, streams)
		completed += stream->completed;
	/* The link carries 280 of them in that time. */
	assert_in_range(completed, 220, 280);
	sim_free(sim);
}

static void a_lossy_incast_uses_up_no_qps_retries(NO_STATE)
{
	static const struct {
		const char *network;
		enum ibv_wr_opcode opcode;
	} rows[] = { { "ecn", IBV_WR_RDMA_WRITE },
		     { "cc=none", IBV_WR_RDMA_READ },
		     { "rate=10M,buffer=8K", IBV_WR_RDMA_WRITE } };

	for_each_row(row, rows) {
		struct sim *sim = sim_new(1);
		struct sim_stream streams[40] = { 0 };

		sim_use_network(sim, row->network);
		for (unsigned int i = 0; i < SN_ARRAY_SIZE(streams); i++) {
			streams[i].opcode = row->opcode;
			*(row->opcode == IBV_WR_RDMA_READ ? &streams[i].to : &streams[i].from) =
				1 + i % 4;
		}
		sim_run_streams(sim, streams, SN_ARRAY_SIZE(streams), 3 * SN_SECOND_NS);
		assert_true(sim->ports[0].drops > 0);
		sim_free(sim);
	}
}

static void a_loss_in_the_switch_still_ends_a_qp_that_has_no_retries(NO_STATE)
{
	struct sim *sim = sim_new(1);
	struct sim_stream others[] = { { .from = 2, .to = 1 }, { .from = 3, .to = 1 } };

	sim_use_network(sim, "buffer=8K,cc=none");
	sim_use_pair(sim, .memory_bytes = MIB);
	sim->a->attr.retry_cnt = 0;
	sim->a->attr.path_mtu = sim->b->attr.path_mtu = IBV_MTU_4096;
	sim_connect(sim->a, sim->b);
	sim_run_streams(sim, others, SN_ARRAY_SIZE(others), 10 * SN_MS_NS);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = MIB);
	sim_transmit(sim->a->node);
	sim_run_streams(sim, others, SN_ARRAY_SIZE(others), 500 * SN_MS_NS);
	assert_int_equal(sim->a->qp.attr.qp_state, IBV_QPS_ERR);
	assert_contains(sim->log_text, "so congestion may be the cause");
	sim_free(sim);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_lossy_incast_uses_up_no_qps_retries),
		cmocka_unit_test(a_loss_in_the_switch_still_ends_a_qp_that_has_no_retries),
		cmocka_unit_test(a_write_after_a_long_read_starves_no_other_qp),
		cmocka_unit_test(a_write_follows_a_read_at_once_while_the_path_has_room),
		cmocka_unit_test(a_write_before_a_paced_read_does_not_time_out),
		cmocka_unit_test(srd_sends_no_second_response_while_the_first_waits),
	};

	return cmocka_run_group_tests_name("slow_port", tests, NULL, NULL);
}
