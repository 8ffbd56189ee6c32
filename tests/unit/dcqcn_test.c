/* DCQCN's arithmetic, and how a NIC sets ECT, answers marks and obeys CNPs. */
#include "softnic/core/port/pacing.h"
#include "softnic/core/port/schedule.h"
#include "tests/harness/sim/expect.h"
#include "tests/harness/sim/stream.h"

#define GBPS UINT64_C(1000000000)
#define LINE_BPS (40 * GBPS)
#define START_NS SN_SECOND_NS
#define PERIOD_NS (55 * SN_US_NS)
#define CNP_INTERVAL_NS (20 * SN_US_NS) /* at the profile's 100 Gb/s */

enum {
	DSCP_26 = 26 << 2
};

/* Return a state that was cut three times, so that its target is below @line_bps. */
static struct sn_dcqcn after_cuts(uint64_t line_bps, uint64_t *now_ns)
{
	struct sn_dcqcn dcqcn = { 0 };

	*now_ns = START_NS;
	sn_dcqcn_on_cnp(&dcqcn, line_bps, *now_ns);
	*now_ns += sn_dcqcn_cnp_interval_ns(line_bps);
	sn_dcqcn_on_cnp(&dcqcn, line_bps, *now_ns);
	*now_ns = dcqcn.timer_at_ns;
	sn_dcqcn_on_cnp(&dcqcn, line_bps, *now_ns);
	return dcqcn;
}

static void cnps_halve_the_rate_and_keep_the_target(void **state)
{
	struct sn_dcqcn dcqcn = { 0 };

	(void)state;
	sn_dcqcn_on_cnp(&dcqcn, LINE_BPS, START_NS);
	assert_int_equal(dcqcn.rate_bps, 20 * GBPS);
	sn_dcqcn_on_cnp(&dcqcn, LINE_BPS, START_NS + 4 * SN_US_NS);
	assert_int_equal(dcqcn.rate_bps, 20 * GBPS);
	sn_dcqcn_on_cnp(&dcqcn, LINE_BPS, START_NS + 50 * SN_US_NS);
	assert_int_equal(dcqcn.rate_bps, 10 * GBPS);
	assert_int_equal(dcqcn.target_bps, LINE_BPS);

	/* One period takes the rate to 25 Gb/s and alpha to 255/256. */
	sn_dcqcn_on_cnp(&dcqcn, LINE_BPS, START_NS + 105 * SN_US_NS);
	assert_int_equal(dcqcn.target_bps, 25 * GBPS);
	assert_int_equal(dcqcn.rate_bps, 25 * GBPS * 257 / 512);
}

static void the_rate_recovers_fast_then_additively_then_hyper(void **state)
{
	uint64_t now_ns;
	struct sn_dcqcn dcqcn = after_cuts(LINE_BPS, &now_ns);
	uint64_t target_bps = dcqcn.target_bps, gap_bps = target_bps - dcqcn.rate_bps;

	(void)state;
	sn_dcqcn_update(&dcqcn, now_ns + 4 * PERIOD_NS, 0);
	assert_int_equal(dcqcn.target_bps, target_bps);
	assert_int_equal(target_bps - dcqcn.rate_bps, gap_bps / 16);
	sn_dcqcn_update(&dcqcn, now_ns + 14 * PERIOD_NS, 0);
	assert_int_equal(dcqcn.target_bps, target_bps + 10 * 40000000);
	sn_dcqcn_on_send(&dcqcn, 5 * 10000000);
	assert_int_equal(dcqcn.target_bps, target_bps + 15 * 40000000);
	sn_dcqcn_on_send(&dcqcn, 2 * 10000000);
	assert_int_equal(dcqcn.target_bps, target_bps + 15 * 40000000 + 3 * 200000000);
	sn_dcqcn_update(&dcqcn, now_ns + SN_SECOND_NS, 0);
	assert_false(sn_dcqcn_is_limiting(&dcqcn));
}

static void a_slower_line_has_the_same_dynamics(void **state)
{
	uint64_t fast_ns, slow_ns;
	struct sn_dcqcn fast = after_cuts(LINE_BPS, &fast_ns);
	struct sn_dcqcn slow = after_cuts(LINE_BPS / 400, &slow_ns);

	(void)state;
	assert_int_equal(sn_dcqcn_cnp_interval_ns(LINE_BPS / 400), 20 * SN_MS_NS);
	for (uint64_t periods = 1; periods < 200; periods++) {
		sn_dcqcn_update(&fast, fast_ns + periods * PERIOD_NS, 0);
		sn_dcqcn_update(&slow, slow_ns + 400 * periods * PERIOD_NS, 0);
		assert_in_range(slow.rate_bps, fast.rate_bps / 400 - 2, fast.rate_bps / 400 + 2);
	}
}

static void the_lowest_rate_leaves_no_long_gap(void **state)
{
	struct sn_dcqcn dcqcn = { 0 };
	uint64_t now_ns = START_NS;

	(void)state;
	for (int i = 0; i < 400; i++)
		sn_dcqcn_on_cnp(&dcqcn, LINE_BPS, now_ns += i % 8 ? 50 * SN_US_NS : PERIOD_NS);
	assert_int_equal(dcqcn.rate_bps, 1000000);
	dcqcn.credit_bytes = 0;
	sn_dcqcn_on_send(&dcqcn, SN_MAX_MTU_BYTES + SN_WIRE_OVERHEAD_BYTES);
	assert_true(sn_dcqcn_wait_until_ns(&dcqcn) > now_ns);
	sn_dcqcn_update(&dcqcn, now_ns + sn_dcqcn_max_gap_ns(LINE_BPS), 0);
	assert_int_equal(sn_dcqcn_wait_until_ns(&dcqcn), 0);
}

static void reconnect(struct sim *sim, uint8_t traffic_class)
{
	sim->a->attr.ah_attr.grh.traffic_class = traffic_class;
	sim->b->attr.ah_attr.grh.traffic_class = traffic_class;
	sim_connect(sim->a, sim->b);
}

static void a_qp_sends_ect_on_request_and_never_ce(void **state)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };
	struct sim *sim = *state;

	for_each_row(type, types) {
		sim_use_pair(sim, .type = *type);
		for (int bits = 0; bits < 8; bits++) {
			sim->a->node->nic.network.wants_ect = bits & 4;
			reconnect(sim, DSCP_26 | (bits & SN_ECN_MASK));
			post_receive(sim->b, 0, KIB);
			post(sim->a, IBV_WR_SEND, .len_bytes = 8);
			sim_transmit(sim->a->node);
			assert_int_equal(sim_sent(sim, SIM_ANY, -1)->tos,
					 DSCP_26 | (bits ? SN_ECN_ECT0 : 0));
			sim_run_until_idle(sim);
			assert_all_completed(sim->a);
			assert_received(sim->b, IBV_WC_SUCCESS);
		}
	}
}

static uint8_t tapped[SN_MAX_PACKET_BYTES];
static size_t tapped_bytes;

static void keep_sent_cnp(struct sn_nic *nic, const struct sn_tap_record *record)
{
	(void)nic;
	if (record->sent && record->bytes[0] == SN_OP_CNP)
		memcpy(tapped, record->bytes, tapped_bytes = record->len_bytes);
}

/* The values are those of a CNP that was captured from a ConnectX-4 Lx. */
static void a_cnp_has_the_format_of_connectx(void **state)
{
	struct sim *sim = *state;
	uint32_t qpn = sim->a->qp.qpn;
	const uint8_t expected[28] = { 0x81, 0, 0xff, 0xff, 0x40, qpn >> 16, qpn >> 8, qpn };
	static struct sn_nic_ops ops;

	ops = *sim->b->node->nic.ops;
	ops.tap = keep_sent_cnp;
	sim->b->node->nic.ops = &ops;
	sim->mark_percent = 100;
	reconnect(sim, DSCP_26 | SN_ECN_ECT0);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 8);
	sim_run_until_idle(sim);

	assert_int_equal(tapped_bytes, sizeof(expected) + SN_ICRC_BYTES);
	assert_memory_equal(tapped, expected, sizeof(expected));
	assert_int_equal(sim_sent(sim, SN_OP_CNP, 0)->tos, 0xc2);
	/* The ACK was marked too, and gets no CNP. */
	assert_int_equal(sim->a->counters->np_ecn_marked_roce_packets, 1);
	assert_int_equal(sim_count(sim, SN_OP_CNP), 1);
	assert_int_equal(sim->a->counters->rp_cnp_handled, 1);
	assert_int_equal(sim->a->counters->stray, 0);
}

static void marks_slow_down_whoever_sends_the_data(void **state)
{
	static const struct sim_stream rows[] = { { .opcode = IBV_WR_RDMA_WRITE },
						  { .opcode = IBV_WR_RDMA_READ },
						  { .type = IBV_QPT_UC } };

	(void)state;
	for_each_row(row, rows) {
		struct sim *sim = sim_new(1);
		struct sim_stream stream = *row;
		uint64_t last_ns = 0;

		stream.to = 1;
		stream.traffic_class = SN_ECN_ECT0;
		sim->mark_percent = 100;
		sim_run_streams(sim, &stream, 1, 5 * SN_MS_NS);
		sim_run_streams(sim, &stream, 1, 5 * SN_MS_NS);

		struct sim_end *sender =
			row->opcode == IBV_WR_RDMA_READ ? stream.end->peer : stream.end;

		assert_in_range(sn_pacing_rate_bps(&sender->qp), 1, 3 * GBPS);
		assert_in_range(stream.mbps, 1, 3000);
		for (size_t i = 0; i < sim->record_count; i++) {
			const struct sim_record *record = &sim->records[i];

			if (record->packet.opcode != SN_OP_CNP || record->from == sender->node)
				continue;
			assert_true(record->at_ns - last_ns >= CNP_INTERVAL_NS);
			last_ns = record->at_ns;
		}

		/* Back at line rate, the QP sends bursts again. */
		sim->mark_percent = 0;
		sim_run_for(sim, 50 * SN_MS_NS);
		assert_all_completed(stream.end);
		assert_int_equal(sn_pacing_rate_bps(&sender->qp), 0);
		sim->sent_bursts = 0;
		post(stream.end, row->opcode, .len_bytes = 64 * KIB);
		sim_run_until_idle(sim);
		assert_in_range(sim->sent_bursts, 1, 2);
		assert_int_equal(stream.end->counters->resent_packets, 0);
		assert_silent(sim);
		sim_free(sim);
	}
}

static void inject_cnp_from(struct sim_end *to, unsigned int node)
{
	struct sn_packet cnp = { .opcode = SN_OP_CNP,
				 .pkey = SN_DEFAULT_PKEY,
				 .dest_qpn = to->qp.qpn,
				 .payload_bytes = 16 };
	struct sn_ip_udp_info ip_udp = sim_ip_udp_to(to);
	uint8_t bytes[SN_MAX_PACKET_BYTES];

	ip_udp.src = to->node->sim->nodes[node].gids.gids[SIM_IPV4].addr;
	sim_inject_bytes(to->node, ip_udp, bytes, sim_forge(bytes, &ip_udp, &cnp));
}

static void only_the_peer_can_slow_a_qp_down(void **state)
{
	struct sim *sim = *state;

	inject_cnp_from(sim->a, 2);
	assert_int_equal(sn_pacing_rate_bps(&sim->a->qp), 0);
	assert_int_equal(sim->a->counters->rp_cnp_ignored, 1);
	inject_cnp_from(sim->a, 1);
	assert_int_equal(sn_pacing_rate_bps(&sim->a->qp), 50 * GBPS);
	assert_int_equal(sn_nic_deadline_ns(&sim->a->node->nic), SN_NEVER);
	sim_connect(sim->a, sim->b);
	assert_int_equal(sn_pacing_rate_bps(&sim->a->qp), 0);
}

static void a_ud_qp_obeys_only_its_destinations(void **state)
{
	struct sim *sim = *state;

	sim_use_pair(sim, .type = IBV_QPT_UD);
	reconnect(sim, SN_ECN_ECT0);
	sim->mark_percent = 100;
	for (int i = 0; i < 3; i++) {
		post_receive(sim->b, 0, KIB);
		post(sim->a, IBV_WR_SEND, .len_bytes = 8);
	}
	sim_run_until_idle(sim);
	assert_int_equal(sim->b->counters->np_ecn_marked_roce_packets, 3);
	assert_int_equal(sim->b->counters->np_cnp_sent, 1);
	assert_int_equal(sn_pacing_rate_bps(&sim->a->qp), 50 * GBPS);
	inject_cnp_from(sim->a, 2);
	assert_int_equal(sim->a->counters->rp_cnp_ignored, 1);
}

static void each_choice_of_cc_has_its_answer_to_a_cnp(void **state)
{
	static const struct {
		enum sn_cc cc;
		bool cuts_rate, cuts_cwnd;
	} rows[] = { { SN_CC_DEFAULT, true, false },
		     { SN_CC_DCQCN, true, false },
		     { SN_CC_WINDOW, false, true },
		     { SN_CC_NONE, false, false } };

	(void)state;
	for_each_row(row, rows) {
		struct sim *sim = sim_new(1);

		sim->nodes[0].nic.network.cc = row->cc;
		sim_use_pair(sim, .type = IBV_QPT_RC);

		uint32_t cwnd = sim->a->qp.peer->congestion.cwnd;

		inject_cnp_from(sim->a, 1);
		assert_int_equal(sn_pacing_rate_bps(&sim->a->qp) != 0, row->cuts_rate);
		assert_int_equal(sim->a->qp.peer->congestion.cwnd,
				 row->cuts_cwnd ? cwnd / 2 : cwnd);
		assert_int_equal(sim->a->counters->rp_cnp_ignored, row->cc == SN_CC_NONE);
		sim_free(sim);
	}
}

/* Return what a QP at half of 100 Mb/s sends in 20 ms, if its process runs only every @step_ns. */
static uint64_t paced_bytes(uint64_t step_ns)
{
	struct sim *sim = sim_new(1);
	struct sn_nic *nic = &sim->nodes[0].nic;

	nic->network = (struct sn_network_traits){ .cc = SN_CC_DCQCN, .rate_bps = GBPS / 10 };
	sim_use_pair(sim, .type = IBV_QPT_UC, .memory_bytes = 256 * KIB);
	inject_cnp_from(sim->a, 1);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 256 * KIB);
	for (uint64_t at_ns = 0; at_ns <= 20 * SN_MS_NS; at_ns += step_ns) {
		nic->now_ns = sim->now_ns + at_ns;
		sn_nic_run_timers(nic);
		sim_transmit(sim->a->node);
	}

	uint64_t sent_bytes = nic->counters.sent_packets * (KIB + SN_WIRE_OVERHEAD_BYTES);

	sim_free(sim);
	return sent_bytes;
}

static void a_process_that_runs_late_keeps_its_rate(void **state)
{
	(void)state;
	assert_in_range(paced_bytes(10 * SN_US_NS), 125000, 126200);
	assert_in_range(paced_bytes(5 * SN_MS_NS), 125000, 126200);
}

static void requests_and_read_responses_share_a_rate(void **state)
{
	struct sim *sim = *state;

	sim_use_pair(sim, .memory_bytes = MIB);
	sim->a->node->nic.network.rate_bps = GBPS / 10;
	inject_cnp_from(sim->a, 1);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = MIB);
	sim_run_for(sim, 1);
	post(sim->b, IBV_WR_RDMA_READ, .len_bytes = 64 * KIB);
	sim_run_for(sim, 20 * SN_MS_NS);

	assert_in_range(sim_count(sim, SN_OP_WRITE_MIDDLE), 50, 60);
	assert_in_range(sim_count(sim, SN_OP_READ_RESPONSE_MIDDLE), 50, 60);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cnps_halve_the_rate_and_keep_the_target),
		cmocka_unit_test(the_rate_recovers_fast_then_additively_then_hyper),
		cmocka_unit_test(a_slower_line_has_the_same_dynamics),
		cmocka_unit_test(the_lowest_rate_leaves_no_long_gap),
		SIM_TEST(a_qp_sends_ect_on_request_and_never_ce),
		SIM_TEST(a_cnp_has_the_format_of_connectx),
		cmocka_unit_test(marks_slow_down_whoever_sends_the_data),
		SIM_TEST(only_the_peer_can_slow_a_qp_down),
		SIM_TEST(a_ud_qp_obeys_only_its_destinations),
		cmocka_unit_test(each_choice_of_cc_has_its_answer_to_a_cnp),
		cmocka_unit_test(a_process_that_runs_late_keeps_its_rate),
		SIM_TEST(requests_and_read_responses_share_a_rate),
	};

	return cmocka_run_group_tests_name("dcqcn", tests, NULL, NULL);
}
