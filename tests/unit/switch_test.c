/* The model of the switch and the parser of --network, in virtual time. */
#include "softnic/netem/switch.h"

#include "softnic/netem/lateness.h"
#include "softnic/netem/switch_table.h"
#include "tests/harness/test.h"

#define START_NS SN_SECOND_NS
/* At 100 Mb/s, a frame of FRAME_BYTES and its overhead take FRAME_NS. */
#define FRAME_NS (100 * SN_US_NS)

enum {
	WIRE_BYTES = 1250,
	FRAME_BYTES = WIRE_BYTES - SN_ETHERNET_OVERHEAD_BYTES,
	SENDERS = 4,
	TARGET = SENDERS,
	BYSTANDER,
	PORTS
};

static struct sn_network_spec spec;
static struct sn_switch_port ports[PORTS];
static struct sn_switch_sender senders[SENDERS];
static const struct sn_switch_packet data = { .frame_bytes = FRAME_BYTES, .is_ect = true };

static void set_up(const char *text)
{
	struct sn_why why;

	require(sn_network_spec_parse(&spec, text, &why), "%s: %s", text, why.text);
	memset(ports, 0, sizeof(ports));
	for (int i = 0; i < SENDERS; i++)
		senders[i] = (struct sn_switch_sender){ .port = &ports[i], .chances_ppm = i };
}

static struct sn_switch_verdict send_to(int from, int to, const struct sn_switch_packet *packet,
					uint64_t now_ns)
{
	return sn_switch_send(&spec, &senders[from], &ports[to], packet, now_ns);
}

/* Have the first @count senders send to TARGET whenever they may. Returns the last arrival. */
static uint64_t run_incast(int count, uint64_t duration_ns)
{
	uint64_t last_ns = 0;

	for (uint64_t now_ns = START_NS; now_ns < START_NS + duration_ns; now_ns += FRAME_NS) {
		for (int i = 0; i < count; i++) {
			if (sn_switch_ready_at_ns(&senders[i]) > now_ns)
				continue;

			struct sn_switch_verdict verdict = send_to(i, TARGET, &data, now_ns);

			if (!verdict.is_dropped)
				last_ns = sn_max(last_ns, verdict.arrival_ns);
		}
	}
	return last_ns;
}

static void fill_queue(uint64_t queue_bytes, uint64_t now_ns)
{
	ports[TARGET].busy_until_ns = now_ns + sn_network_time_ns(&spec, queue_bytes);
}

static void the_parts_that_are_left_out_get_defaults(NO_STATE)
{
	static const struct {
		const char *given, *whole;
	} rows[] = {
		{ "rate=100M", "rate=100M,delay=0ms,buffer=256K,cc=window" },
		{ "pfc", "rate=100M,delay=0ms,buffer=256K,pfc,cc=window" },
		{ "ecn", "rate=100M,delay=0ms,buffer=256K,ecn=32K:128K:20%,cc=dcqcn" },
		{ "cc=dcqcn,rate=1M", "rate=1M,delay=0ms,buffer=64K,ecn=8K:32K:20%,cc=dcqcn" },
		{ "RATE=2.5g,Delay=1.5ms,CC=None", "rate=2500M,delay=1500us,buffer=4M,cc=none" },
		{ "ecn=5K:200K:0.5%,delay=0,cc=window",
		  "rate=100M,delay=0ms,buffer=512K,ecn=5K:200K:0.5000%,cc=window" },
		{ "rate=400G,delay=1s,buffer=10000,ecn=0:1,pfc",
		  "rate=400G,delay=1000ms,buffer=10000,ecn=0:1:20%,pfc,cc=dcqcn" },
	};

	for_each_row(row, rows) {
		set_up(row->given);
		assert_string_equal(sn_network_spec_text(&spec).text, row->whole);
		set_up(row->whole);
		assert_string_equal(sn_network_spec_text(&spec).text, row->whole);
	}
}

static void a_wrong_spec_is_explained(NO_STATE)
{
	static const struct {
		const char *given, *cause;
	} rows[] = {
		{ "speed=1G", "'speed=1G' is unknown; the parts are" },
		{ "pfc,", "'' is unknown" },
		{ "rate", "from 1M to 400G" },
		{ "rate=100", "from 1M to 400G" },
		{ "rate=401G", "from 1M to 400G" },
		{ "rate=1G,rate=2G", "'rate=2G' repeats" },
		{ "delay=5", "with its unit" },
		{ "delay=2s", "up to 1s" },
		{ "buffer=4K", "from 8K to 32M" },
		{ "buffer=1G", "from 8K to 32M" },
		{ "ecn=30K", "a lower and an upper threshold" },
		{ "ecn=120K:30K", "a lower and an upper threshold" },
		{ "ecn=1K:2K:101%", "the chance of a mark" },
		{ "pfc=1", "takes no value" },
		{ "cc=reno", "cc=dcqcn, cc=window and cc=none" },
		{ "buffer=64K,ecn=30K:120K", "120K, is above the buffer, 64K" },
		{ "buffer=64K,ecn=50K:60K,pfc", "pauses the senders at 48K" },
		{ "rate=1M,buffer=1M", "more than 4 s to drain" },
	};
	struct sn_why why;

	for_each_row(row, rows) {
		require(!sn_network_spec_parse(&spec, row->given, &why), "%s passed", row->given);
		assert_contains(why.text, row->cause);
	}
}

static void one_sender_gets_the_rate_and_finds_no_queue(NO_STATE)
{
	set_up("delay=5ms,ecn=0:1,pfc");
	assert_int_equal(run_incast(1, SN_SECOND_NS), START_NS + SN_SECOND_NS + 5 * SN_MS_NS);
	assert_int_equal(8 * ports[TARGET].bytes, spec.rate_bps);
	assert_int_equal(ports[TARGET].max_queue_bytes, WIRE_BYTES);
	assert_int_equal(ports[TARGET].marks + ports[TARGET].pauses, 0);
}

static void the_processes_of_a_device_take_turns_on_its_link(NO_STATE)
{
	set_up("buffer=8K");
	for (int i = 0; i < SENDERS; i++)
		senders[i].port = &ports[0];
	for (int i = 0; i < SENDERS; i++)
		assert_int_equal(send_to(i, TARGET + i % 2, &data, START_NS).arrival_ns,
				 START_NS + (i + 1) * FRAME_NS);
	run_incast(SENDERS, SN_SECOND_NS);
	assert_in_range(8 * ports[0].link_bytes, spec.rate_bps, spec.rate_bps / 1000 * 1001);
	assert_int_equal(ports[TARGET].drops, 0);
}

static void a_full_queue_drops_at_its_tail(NO_STATE)
{
	set_up("buffer=12500");
	assert_int_equal(run_incast(SENDERS, 100 * FRAME_NS), START_NS + 109 * FRAME_NS);
	assert_int_equal(ports[TARGET].max_queue_bytes, 12500);
	assert_int_equal(ports[TARGET].packets, 109);
	assert_int_equal(ports[TARGET].drops, 400 - 109);
}

static uint64_t count_marks(uint64_t queue_bytes, const struct sn_switch_packet *packet)
{
	set_up("ecn=20000:120000:40%");
	for (uint64_t i = 0; i < 10000; i++) {
		fill_queue(queue_bytes, START_NS + i * FRAME_NS);
		send_to(0, TARGET, packet, START_NS + i * FRAME_NS);
	}
	return ports[TARGET].marks;
}

static void marks_become_likelier_between_the_thresholds(NO_STATE)
{
	assert_int_equal(count_marks(20000, &data), 0);
	assert_int_equal(count_marks(45000, &data), 1000);
	assert_int_equal(count_marks(120000, &data), 4000);
	assert_int_equal(count_marks(120001, &data), 10000);
	assert_int_equal(count_marks(120001, &(struct sn_switch_packet){ .frame_bytes = 100 }), 0);
}

static void pfc_loses_nothing_and_keeps_the_port_busy(NO_STATE)
{
	set_up("pfc,buffer=64K");

	uint64_t last_ns = run_incast(SENDERS, SN_SECOND_NS);

	assert_int_equal(ports[TARGET].drops, 0);
	assert_int_equal(last_ns, START_NS + ports[TARGET].packets * FRAME_NS);
	assert_in_range(ports[TARGET].max_queue_bytes, spec.xoff_bytes, spec.buffer_bytes);
	for (int i = 0; i < SENDERS; i++) {
		assert_in_range(8 * ports[i].link_bytes, 20000000, 30000000);
		assert_in_range(ports[i].link_paused_ns, 700 * SN_MS_NS, 900 * SN_MS_NS);
	}
}

static void a_pause_holds_back_all_traffic_but_cnps(NO_STATE)
{
	const struct sn_switch_packet cnp = { .frame_bytes = 101, .is_cnp = true };
	const uint64_t xon_ns = START_NS + 21 * FRAME_NS;

	set_up("pfc,buffer=100000");
	fill_queue(spec.xoff_bytes, START_NS);
	assert_true(send_to(0, TARGET, &data, START_NS).starts_pause);
	assert_int_equal(sn_switch_ready_at_ns(&senders[0]), xon_ns);
	assert_int_equal(sn_switch_queue_bytes(&spec, &ports[TARGET], xon_ns), spec.xon_bytes);
	assert_int_equal(send_to(0, TARGET, &cnp, START_NS).arrival_ns, START_NS + FRAME_NS / 10);
	assert_int_equal(send_to(0, BYSTANDER, &data, START_NS).arrival_ns, xon_ns + FRAME_NS);
	/* The packet that waits for the paused link does not hold up the other senders. */
	assert_int_equal(send_to(1, BYSTANDER, &data, START_NS).arrival_ns,
			 START_NS + 2 * FRAME_NS);
}

static void a_late_sender_catches_up_without_a_queue(NO_STATE)
{
	struct sn_switch_packet late = data;
	const uint64_t now_ns = START_NS + 100 * FRAME_NS;

	set_up("buffer=8K");
	late.late_ns = now_ns - START_NS;
	while (sn_switch_ready_at_ns(&senders[0]) <= now_ns)
		assert_int_equal(send_to(0, TARGET, &late, now_ns).queue_bytes, 0);
	assert_int_equal(ports[TARGET].packets, 101);
	/* This sender read the clock long ago, and must not take the time since for a queue. */
	assert_int_equal(send_to(1, TARGET, &data, START_NS).queue_bytes, WIRE_BYTES);
}

static void only_a_sender_that_waited_makes_up_for_lateness(NO_STATE)
{
	const uint64_t now_ns = START_NS + 3 * SN_MS_NS;
	struct sn_lateness lateness = { 0 };

	assert_int_equal(sn_lateness_of_packet(&lateness, START_NS, START_NS, now_ns), 0);
	sn_lateness_on_refusal(&lateness);
	/* A packet that does not wait for the link, and a transmit before the timer, change
	 * nothing. */
	assert_int_equal(sn_lateness_of_packet(&lateness, START_NS, START_NS, START_NS - 1), 0);
	sn_lateness_end_transmit(&lateness, START_NS, START_NS, true, now_ns);
	assert_int_equal(sn_lateness_of_packet(&lateness, START_NS, START_NS, now_ns),
			 3 * SN_MS_NS);
	assert_int_equal(sn_lateness_of_packet(&lateness, 0, 0, now_ns), SN_MAX_LATE_NS);
	sn_lateness_end_transmit(&lateness, START_NS, START_NS, false, now_ns);
	assert_int_equal(sn_lateness_of_packet(&lateness, START_NS, START_NS, now_ns), 0);
}

/* Return the verdict on a sender that always has packets, and gets a core once in @step_ns. */
static unsigned int judge_sender(uint64_t step_ns)
{
	struct sn_lateness lateness = { .period_start_ns = START_NS };
	unsigned int lost_percent = 0;

	for (uint64_t now_ns = START_NS; now_ns < 3 * START_NS && !lost_percent;
	     now_ns += step_ns) {
		sn_lateness_of_packet(&lateness, now_ns - step_ns, now_ns - step_ns, now_ns);
		sn_lateness_on_refusal(&lateness);
		lost_percent =
			sn_lateness_end_transmit(&lateness, now_ns + 1, now_ns + 1, false, now_ns);
	}
	return lost_percent;
}

static void lost_time_is_reported_but_a_stop_is_not(NO_STATE)
{
	assert_int_equal(judge_sender(SN_MAX_LATE_NS), 0);
	assert_int_equal(judge_sender(50 * SN_MS_NS), 60);
	assert_int_equal(judge_sender(SN_SECOND_NS), 0);
}

static struct in6_addr address(uint8_t first, uint8_t last)
{
	return sn_addr_from_ipv4((uint8_t[]){ first, 0, 0, last });
}

static void all_addresses_of_a_device_lead_to_its_port(NO_STATE)
{
	static _Alignas(64) uint8_t memory[16 * KIB];
	static struct sn_gid_table gids = { .count = 3, .netdev_index = 2 };
	struct sn_switch_table table = sn_switch_table_at(memory, sizeof(memory));

	gids.gids[0].addr = address(10, 1);
	gids.gids[1].addr = address(10, 2);
	gids.gids[2].addr = address(127, 1);

	struct sn_switch_entry *device = sn_switch_table_join(&table, &gids);

	assert_ptr_equal(sn_switch_table_port(&table, &gids.gids[0].addr), &device->port);
	assert_ptr_equal(sn_switch_table_port(&table, &gids.gids[1].addr), &device->port);
	assert_ptr_not_equal(sn_switch_table_port(&table, &gids.gids[2].addr), &device->port);
	assert_ptr_not_equal(sn_switch_table_return_path(&table, device), &device->port);
	assert_true(sn_switch_table_sends_first(&table, device, 9, 5));
	assert_false(sn_switch_table_sends_first(&table, device, 5, 9));
	assert_true(sn_switch_table_sends_first(&table, device, 9, 5));
	/* A full table still gives each address one port. */
	for (uint32_t last = 0; last < 2 * table.capacity; last++) {
		struct in6_addr addr = address(11, last);

		assert_ptr_equal(sn_switch_table_port(&table, &addr),
				 sn_switch_table_port(&table, &addr));
	}
	assert_ptr_equal(sn_switch_table_port(&table, &gids.gids[1].addr), &device->port);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_parts_that_are_left_out_get_defaults),
		cmocka_unit_test(a_wrong_spec_is_explained),
		cmocka_unit_test(one_sender_gets_the_rate_and_finds_no_queue),
		cmocka_unit_test(the_processes_of_a_device_take_turns_on_its_link),
		cmocka_unit_test(a_full_queue_drops_at_its_tail),
		cmocka_unit_test(marks_become_likelier_between_the_thresholds),
		cmocka_unit_test(pfc_loses_nothing_and_keeps_the_port_busy),
		cmocka_unit_test(a_pause_holds_back_all_traffic_but_cnps),
		cmocka_unit_test(a_late_sender_catches_up_without_a_queue),
		cmocka_unit_test(only_a_sender_that_waited_makes_up_for_lateness),
		cmocka_unit_test(lost_time_is_reported_but_a_stop_is_not),
		cmocka_unit_test(all_addresses_of_a_device_lead_to_its_port),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
