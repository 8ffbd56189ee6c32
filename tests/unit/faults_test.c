/* What each fault does to the packets of two simulated NICs, and that a seed repeats it. */
#include "softnic/netem/faults.h"
#include "tests/harness/sim/expect.h"

#define FAULT_TEST(function) cmocka_unit_test_setup_teardown(function, sim_setup, teardown)

enum {
	MTU = 1024,
	TAPPED = 4096
};

static struct sn_fault_rules rules;
static struct sn_faults faults[2];
static unsigned int port_events[IBV_EVENT_PORT_ERR + 1];
static unsigned int hits[SN_RULES_PER_LIST];
static size_t tapped_count;

static void tap(struct sn_nic *nic, const struct sn_tap_record *tap_record)
{
	assert_true(nic && tap_record->sent);
	tapped_count++;
}

static void port_event(struct sn_nic *nic, enum ibv_event_type type)
{
	port_events[type] += nic == faults[0].nic;
}

static void count_hit(struct sn_nic *nic, const struct sn_fault_rule *rule)
{
	hits[rule->origin.position] += nic == faults[0].nic;
}

static void remove_faults(void)
{
	for_each_row(one, faults)
		if (one->nic)
			sn_faults_free(one);
	memset(faults, 0, sizeof(faults));
	memset(port_events, 0, sizeof(port_events));
	memset(hits, 0, sizeof(hits));
	tapped_count = 0;
}

static int teardown(void **state)
{
	remove_faults();
	return sim_teardown(state);
}

/* Both nodes get the rules, and a new pair of QPs of @type. */
static void inject_into(struct sim *sim, enum ibv_qp_type type, const char *text)
{
	static const struct sn_faults_ops ops = { .tap = tap,
						  .port_event = port_event,
						  .count_hit = count_hit };

	remove_faults();
	assert_null(sn_fault_rules_parse(&rules, text));
	for (size_t i = 0; i < SN_ARRAY_SIZE(faults); i++) {
		struct sn_nic *nic = &sim->nodes[i].nic;

		nic->first_qpn = nic->next_qpn;
		sn_faults_init(&faults[i], nic, &ops, nic->now_ns);
		sn_faults_set_rules(&faults[i], &rules, 0);
	}
	sim_use_pair(sim, .type = type, .memory_bytes = (size_t)MIB);
	assert_int_equal(sim->a->qp.mtu_bytes, type == IBV_QPT_UD ? SN_MAX_MTU_BYTES : MTU);
}

/* Run for @duration_ns, as the owner of the faults would. */
static void run_for(struct sim *sim, uint64_t duration_ns)
{
	uint64_t until_ns = sim->now_ns + duration_ns;

	sim_run_for(sim, 0);
	while (sim->now_ns < until_ns) {
		uint64_t next_ns = sn_min(until_ns, sn_min(sn_faults_deadline_ns(&faults[0]),
							   sn_faults_deadline_ns(&faults[1])));

		if (sim_step(sim, next_ns))
			continue;
		sim_run_for(sim, next_ns - sn_min(next_ns, sim->now_ns));
		for (size_t i = 0; i < SN_ARRAY_SIZE(faults); i++) {
			sn_faults_run(&faults[i]);
			sim_transmit(&sim->nodes[i]);
		}
	}
}

static void write_and_compare(struct sim *sim, uint32_t len_bytes)
{
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = len_bytes);
	run_for(sim, 10 * SN_SECOND_NS);
	assert_all_completed(sim->a);
	assert_copied(sim->b, 0, sim->a, 0, len_bytes);
}

/* Return the order in which the packets reached the wire, as in "0 2 1". */
static const char *wire_order(const struct sim *sim)
{
	static char text[TAPPED];

	text[0] = '\0';
	for (size_t i = 0; i < sim->record_count; i++)
		snprintf(text + strlen(text), sizeof(text) - strlen(text), "%s%u", i ? " " : "",
			 sim->records[i].packet.psn - SIM_FIRST_PSN);
	return text;
}

static void each_rule_shapes_the_wire_as_it_says(void **state)
{
	static const char *const rows[][2] = {
		{ "drop,nth=2", "0 2 3 4" },
		{ "drop,after=1,for=3", "0 4" },
		{ "drop,after=3", "0 1 2" },
		{ "drop,opcode=write-middle,nth=2", "0 1 3 4" },
		{ "drop,opcode=send", "0 1 2 3 4" },
		{ "drop=0%", "0 1 2 3 4" },
		{ "drop,qp=2", "0 1 2 3 4" },
		{ "drop,qp=1,nth=1", "1 2 3 4" },
		{ "drop,peer=192.0.2.2,nth=2", "0 2 3 4" },
		{ "drop,peer=192.0.2.1+2001:db8::2", "0 1 2 3 4" },
		{ "drop,device=softnic1+softnic0,nth=2", "0 2 3 4" },
		{ "drop,device=softnic1", "0 1 2 3 4" },
		{ "duplicate,nth=2", "0 1 1 2 3 4" },
		{ "reorder,nth=2", "0 2 1 3 4" },
		{ "reorder", "1 0 3 2 4" },
		{ "reorder,nth=2;drop,nth=3", "0 3 1 4" },
		{ "reorder,nth=2;delay=5ms", "0 2 1 3 4" },
		{ "delay=1ms,nth=1;delay=2ms,nth=2", "2 3 4 0 1" },
		{ "duplicate;drop,after=1", "0 0" },
	};
	struct sim *sim = *state;

	for_each_row(row, rows) {
		inject_into(sim, IBV_QPT_UC, (*row)[0]);
		sim->record_count = 0;
		post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 5 * MTU);
		run_for(sim, SN_SECOND_NS);
		require(!strcmp(wire_order(sim), (*row)[1]), "%s gave %s", (*row)[0],
			wire_order(sim));
		assert_int_equal(tapped_count, sim->record_count);
		assert_int_equal(sim->b->counters->bad_icrc, 0);
	}
}

static void a_lost_ack_is_made_up_for(void **state)
{
	struct sim *sim = *state;

	inject_into(sim, IBV_QPT_RC, "drop,opcode=ack,nth=3");
	for (uint64_t nth = 1; nth <= 4; nth++) {
		write_and_compare(sim, 64);
		assert_int_equal(sim->b->counters->injected_drops, nth >= 3);
		assert_int_equal(sim->a->counters->timeouts, nth >= 3);
	}
}

static void a_delay_is_exact_and_keeps_the_order(void **state)
{
	struct sim *sim = *state;
	uint64_t start_ns = sim->now_ns;

	inject_into(sim, IBV_QPT_RC, "delay=2ms");
	write_and_compare(sim, 200 * MTU);
	assert_int_equal(sim->records[0].at_ns - start_ns, 2 * SN_MS_NS);
	assert_int_equal(sim->b->counters->out_of_sequence, 0);
	assert_int_equal(sim->a->counters->injected_delays, 200);
}

static void a_time_window_counts_from_the_opening(void **state)
{
	struct sim *sim = *state;

	inject_into(sim, IBV_QPT_UC, "drop,after=2s,for=1.5s");
	for (int second = 0; second < 5; second++) {
		post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 8);
		run_for(sim, SN_SECOND_NS);
	}
	assert_string_equal(wire_order(sim), "0 1 4");
}

/* One flip in 65,536 passes for another IPv4 ID, so try every bit of a long packet. */
static void no_corruption_passes_the_icrc(void **state)
{
	struct sim *sim = *state;
	struct sn_ip_udp_info ip_udp = sim_ip_udp_to(sim->b);
	struct sn_held held = { .packet = { .opcode = SN_OP_SEND_ONLY,
					    .payload_bytes = SN_MAX_MTU_BYTES } };
	uint8_t whole[SN_MAX_PACKET_BYTES], bytes[SN_MAX_PACKET_BYTES];
	size_t len_bytes = sim_forge(whole, &ip_udp, &held.packet);
	struct sn_icrc_cache cache = { 0 };

	for (; held.rand < 8 * len_bytes; held.rand++) {
		memcpy(bytes, whole, len_bytes);
		sn_held_corrupt(&held, &ip_udp, bytes);
		assert_false(sn_icrc_recover(&cache, &ip_udp, bytes, len_bytes));
		assert_memory_equal(bytes, whole, SN_BTH_BYTES);
	}
}

static void what_arrives_is_touched_only_by_rules_for_it(void **state)
{
	static const struct {
		const char *text;
		uint64_t received, bad;
	} rows[] = { { "drop", 1, 0 },
		     { "drop,dir=in", 0, 0 },
		     { "duplicate,dir=in", 2, 0 },
		     { "corrupt,dir=in", 1, 1 },
		     { "delay=1ms,dir=in", 1, 0 },
		     { "reorder,dir=in", 1, 0 } };
	struct sim *sim = *state;

	for_each_row(row, rows) {
		uint8_t bytes[SN_MAX_PACKET_BYTES];

		inject_into(sim, IBV_QPT_UC, row->text);
		*sim->b->counters = (struct sn_counters){ 0 };

		struct sn_ip_udp_info ip_udp = sim_ip_udp_to(sim->b);
		struct sn_packet packet = { .opcode = SN_UC | SN_OP_WRITE_ONLY,
					    .pkey = SN_DEFAULT_PKEY,
					    .dest_qpn = sim->b->qp.qpn };

		faults[1].link.intercept(&faults[1].link, &ip_udp, bytes,
					 sim_forge(bytes, &ip_udp, &packet));
		run_for(sim, SN_SECOND_NS);
		assert_int_equal(sim->b->counters->received_packets, row->received);
		assert_int_equal(sim->b->counters->bad_icrc, row->bad);
	}
}

static void a_qp_fails_after_its_packets(void **state)
{
	struct sim *sim = *state;

	inject_into(sim, IBV_QPT_RC, "qp-error,after=3,opcode=request");
	post_receive(sim->a, 0, 64);
	write_and_compare(sim, 2 * MTU);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 4 * MTU);
	run_for(sim, SN_SECOND_NS);

	assert_completed(sim->a, IBV_WC_WR_FLUSH_ERR);
	assert_received(sim->a, IBV_WC_WR_FLUSH_ERR);
	assert_state(sim->a, IBV_QPS_ERR);
	assert_state(sim->b, IBV_QPS_RTS);
	assert_int_equal(sim->a->events[IBV_EVENT_QP_FATAL], 1);
	assert_int_equal(sim->b->counters->received_packets, 3);
	assert_logged(sim, "--fault: IBV_EVENT_QP_FATAL");

	sim_connect(sim->a, sim->b);
	write_and_compare(sim, 3 * MTU);
}

static void an_idle_qp_fails_at_its_time_and_only_once(void **state)
{
	struct sim *sim = *state;

	inject_into(sim, IBV_QPT_RC, "qp-error,after=2s,qp=1");
	run_for(sim, 2 * SN_SECOND_NS - 1);
	assert_state(sim->a, IBV_QPS_RTS);
	run_for(sim, 1);
	assert_state(sim->a, IBV_QPS_ERR);
	assert_int_equal(sim->a->counters->injected_qp_errors, 1);
	assert_logged(sim, "IBV_EVENT_QP_FATAL");
	sim_connect(sim->a, sim->b);
	write_and_compare(sim, 64);
}

static void rc_outlasts_a_short_outage_but_not_a_long_one(void **state)
{
	struct sim *sim = *state;

	inject_into(sim, IBV_QPT_RC, "port-down,after=3,for=200ms;port-down,after=15s");
	write_and_compare(sim, 10 * MTU);
	assert_int_equal(port_events[IBV_EVENT_PORT_ERR], 1);
	assert_int_equal(port_events[IBV_EVENT_PORT_ACTIVE], 1);
	assert_true(sim->a->counters->port_down_drops >= 7);

	run_for(sim, 5 * SN_SECOND_NS);
	assert_int_equal(port_events[IBV_EVENT_PORT_ERR], 2);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 64);
	run_for(sim, 10 * SN_SECOND_NS);
	assert_completed(sim->a, IBV_WC_RETRY_EXC_ERR);
	assert_logged(sim, "the port goes down", "the port is active again", "RETRY_EXC_ERR");
}

static void replace_rules(const char *text)
{
	assert_null(sn_fault_rules_parse(&rules, text));
	sn_faults_set_rules(&faults[0], &rules, 0);
}

static void new_rules_count_from_the_start(void **state)
{
	struct sim *sim = *state;

	inject_into(sim, IBV_QPT_RC, "none");
	write_and_compare(sim, 4 * MTU);
	for (int round = 1; round <= 2; round++) {
		replace_rules("delay=1us,nth=99;duplicate,nth=3");
		write_and_compare(sim, 4 * MTU);
		assert_int_equal(hits[0], 0);
		assert_int_equal(hits[1], round);
	}
	replace_rules("none");
	assert_true(sn_faults_are_idle(&faults[0]));
}

static void the_port_is_down_while_any_cause_lasts(void **state)
{
	struct sim *sim = *state;

	inject_into(sim, IBV_QPT_RC, "none");
	sn_faults_set_link(&faults[0], SN_LINK_PULLED);
	replace_rules("port-down");
	sn_faults_set_link(&faults[0], SN_LINK_NO_CARRIER);
	replace_rules("none");
	assert_int_equal(port_events[IBV_EVENT_PORT_ACTIVE], 0);
	sn_faults_set_link(&faults[0], SN_LINK_UP);
	assert_int_equal(port_events[IBV_EVENT_PORT_ERR], 1);
	assert_int_equal(port_events[IBV_EVENT_PORT_ACTIVE], 1);
	assert_logged(sim, "softnic link: the port goes down", "softnic link: the port is active");
}

static void a_port_that_is_down_gets_no_minimum_timeout(void **state)
{
	struct sim *sim = *state;

	inject_into(sim, IBV_QPT_RC, "none");
	sim->nodes[0].nic.min_timeout_ns = 60 * SN_SECOND_NS;
	sn_faults_set_link(&faults[0], SN_LINK_NO_CARRIER);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 64);
	run_for(sim, 10 * SN_SECOND_NS);
	assert_completed(sim->a, IBV_WC_RETRY_EXC_ERR);
	assert_logged(sim, "RETRY_EXC_ERR", "has no carrier");
}

static void exceeded_retries_point_to_the_faults(void **state)
{
	static const char *const rows[][2] = {
		{ "drop", "--fault has cost this device 8 packets" },
		{ "corrupt", "--fault has cost this device 8 packets" },
		{ "drop,opcode=ack", "--fault is on" },
	};
	struct sim *sim = *state;

	for_each_row(row, rows) {
		inject_into(sim, IBV_QPT_RC, (*row)[0]);
		post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 64);
		run_for(sim, 10 * SN_SECOND_NS);
		assert_completed(sim->a, IBV_WC_RETRY_EXC_ERR);
		assert_logged(sim, "RETRY_EXC_ERR", (*row)[1]);
		replace_rules("none");
		assert_string_equal(sn_nic_fault_hint(faults[0].nic, &sim->a->qp.route).text, "");
	}
}

static void a_late_run_skips_no_event(void **state)
{
	struct sim *sim = *state;

	inject_into(sim, IBV_QPT_RC, "port-down,after=1ms,for=1us");
	sim_run_for(sim, SN_SECOND_NS);
	sn_faults_run(&faults[0]);
	assert_int_equal(port_events[IBV_EVENT_PORT_ERR], 1);
	assert_int_equal(port_events[IBV_EVENT_PORT_ACTIVE], 1);
	assert_logged(sim, "the port goes down");
}

static void what_is_on_the_wire_outlives_its_sender(void **state)
{
	struct sim *sim = *state;

	inject_into(sim, IBV_QPT_UC, "delay=1s");
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 2 * MTU);
	run_for(sim, SN_MS_NS);
	assert_string_equal(wire_order(sim), "");
	sn_faults_stop_holding(&faults[0]);
	sn_faults_flush(&faults[0]);
	assert_string_equal(wire_order(sim), "0 1");
}

/*
 * The whole WRITE fits in the first cwnd, so the first gaps on the wire are not of resent
 * packets.
 */
static uint64_t first_losses(struct sim *sim, uint64_t seed, uint32_t psn, const char *text)
{
	uint64_t lost = UINT64_MAX;

	sim->nodes[0].nic.seed = seed;
	inject_into(sim, IBV_QPT_RC, text);
	sim->a->attr.sq_psn = psn;
	sim_connect(sim->a, sim->b);
	/* Whatever was resent before must not matter. */
	write_and_compare(sim, 20 * MTU);
	sim->record_count = 0;
	sim->a->qp.peer->congestion.cwnd = sim->a->qp.peer->congestion.max_cwnd;
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 64 * MTU);
	sim_transmit(sim->a->node);
	for (size_t i = 0; i < sim->record_count; i++)
		lost &= ~(UINT64_C(1) << (sn_psn_diff(sim->records[i].packet.psn, psn) - 20));
	run_for(sim, 10 * SN_SECOND_NS);
	assert_all_completed(sim->a);
	return lost;
}

static void a_seed_picks_the_same_packets_whatever_the_numbers_and_timing(void **state)
{
	struct sim *sim = *state;
	uint64_t lost = first_losses(sim, 7, 0x100, "drop=10%,opcode=write");

	assert_in_range(__builtin_popcountll(lost), 2, 14);
	sim->latency_ns *= 10;
	sim->batch_packets = 1;
	assert_int_equal(first_losses(sim, 7, 0xfffff0, "drop=10%,opcode=write"), lost);
	assert_int_equal(first_losses(sim, 7, 5, "duplicate=30%;drop=10%"), lost);
	assert_int_not_equal(first_losses(sim, 8, 0x100, "drop=10%,opcode=write"), lost);
}

static void a_chance_holds_over_many_packets(void **state)
{
	struct sim *sim = *state;

	inject_into(sim, IBV_QPT_UC, "drop=2%");
	for (int i = 0; i < 20; i++) {
		post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 1000 * MTU);
		run_for(sim, SN_SECOND_NS);
	}
	/* The expected count is 400, with a standard deviation of 20. */
	assert_in_range(sim->a->counters->injected_drops, 340, 460);
}

static void survive_every_fault(struct sim *sim)
{
	const size_t len_bytes = 100 * (size_t)KIB;

	sim->nodes[0].nic.seed = random_next(&sim->seed);
	sim->nodes[1].nic.seed = random_next(&sim->seed);
	sim->faults.no_room = 5;
	inject_into(sim, IBV_QPT_RC,
		    "drop=2%;duplicate=2%;reorder=2%;corrupt=2%;delay=300us,chance=2%");

	uint64_t before = *word_at(sim->b, 2 * len_bytes);

	post_receive(sim->b, 0, len_bytes);
	post(sim->a, IBV_WR_SEND, .len_bytes = len_bytes, .local_at = 3 * len_bytes);
	post(sim->a, IBV_WR_RDMA_READ, .len_bytes = len_bytes, .local_at = len_bytes,
	     .remote_at = len_bytes);
	for (int i = 0; i < 20; i++)
		post_fetch_add(sim->a, 2 * len_bytes, 1);
	run_for(sim, 10 * SN_SECOND_NS);

	assert_all_completed(sim->a);
	assert_received(sim->b, IBV_WC_SUCCESS);
	assert_copied(sim->b, 0, sim->a, 3 * len_bytes, len_bytes);
	assert_copied(sim->a, len_bytes, sim->b, len_bytes, len_bytes);
	assert_int_equal(*word_at(sim->b, 2 * len_bytes), before + 20);
	assert_true(sim->b->counters->bad_icrc >= sim->a->counters->injected_corruptions);
	remove_faults();
}

static void rc_gives_right_data_under_every_fault(NO_STATE)
{
	sim_for_seeds(50, survive_every_fault);
}

/* The WRITE takes 905 ms on the link, and the ACK for the other direction must not wait for it. */
static void a_delayed_sender_keeps_to_the_rate_of_its_port(void **state)
{
	struct sim *sim = *state;

	sim_use_network(sim, "rate=10M,cc=none");
	inject_into(sim, IBV_QPT_RC, "delay=30ms");
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = MIB);
	run_for(sim, 100 * SN_MS_NS);
	post(sim->b, IBV_WR_RDMA_WRITE, .len_bytes = 0);
	run_for(sim, 80 * SN_MS_NS);
	assert_all_completed(sim->b);
	run_for(sim, 800 * SN_MS_NS);
	assert_all_completed(sim->a);
	assert_int_equal(sim->a->counters->resent_packets + sim->b->counters->resent_packets, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FAULT_TEST(each_rule_shapes_the_wire_as_it_says),
		FAULT_TEST(a_lost_ack_is_made_up_for),
		FAULT_TEST(a_delay_is_exact_and_keeps_the_order),
		FAULT_TEST(a_time_window_counts_from_the_opening),
		FAULT_TEST(no_corruption_passes_the_icrc),
		FAULT_TEST(what_arrives_is_touched_only_by_rules_for_it),
		FAULT_TEST(a_qp_fails_after_its_packets),
		FAULT_TEST(an_idle_qp_fails_at_its_time_and_only_once),
		FAULT_TEST(rc_outlasts_a_short_outage_but_not_a_long_one),
		FAULT_TEST(new_rules_count_from_the_start),
		FAULT_TEST(the_port_is_down_while_any_cause_lasts),
		FAULT_TEST(a_port_that_is_down_gets_no_minimum_timeout),
		FAULT_TEST(exceeded_retries_point_to_the_faults),
		FAULT_TEST(a_late_run_skips_no_event),
		FAULT_TEST(what_is_on_the_wire_outlives_its_sender),
		FAULT_TEST(a_seed_picks_the_same_packets_whatever_the_numbers_and_timing),
		FAULT_TEST(a_chance_holds_over_many_packets),
		SEEDED_TEST(rc_gives_right_data_under_every_fault),
		FAULT_TEST(a_delayed_sender_keeps_to_the_rate_of_its_port),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
