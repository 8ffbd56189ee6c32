/* The congestion window and the smoothed round-trip time, which RC and SRD share. */
#include "softnic/core/port/congestion.h"
#include "tests/harness/test.h"

enum {
	PACKET_BYTES = 1000,
	MIN_CWND = 4000,
	FIRST_CWND = 64000,
	MAX_CWND = 1000000
};

/* Acknowledge one whole cwnd, packet by packet. */
static void acknowledge_round_trip(struct sn_congestion *path)
{
	for (uint32_t packets = path->cwnd / PACKET_BYTES; packets; packets--)
		sn_congestion_grow(path, PACKET_BYTES, PACKET_BYTES);
}

static void a_path_starts_within_its_limits(NO_STATE)
{
	assert_int_equal(sn_congestion_start(MIN_CWND, FIRST_CWND, MAX_CWND).cwnd, FIRST_CWND);
	assert_int_equal(sn_congestion_start(MIN_CWND, FIRST_CWND, 20000).cwnd, 20000);
	assert_int_equal(sn_congestion_start(MIN_CWND, FIRST_CWND, 1).cwnd, MIN_CWND);
	assert_int_equal(sn_congestion_start(MIN_CWND, FIRST_CWND, 1).max_cwnd, MIN_CWND);
}

static void cwnd_doubles_in_each_round_trip_up_to_its_maximum(NO_STATE)
{
	struct sn_congestion path = sn_congestion_start(MIN_CWND, FIRST_CWND, MAX_CWND);

	acknowledge_round_trip(&path);
	assert_int_equal(path.cwnd, 2 * FIRST_CWND);
	for (int i = 0; i < 10; i++)
		acknowledge_round_trip(&path);
	assert_int_equal(path.cwnd, MAX_CWND);
}

static void after_a_loss_cwnd_grows_by_one_packet_in_each_round_trip(NO_STATE)
{
	struct sn_congestion path = sn_congestion_start(MIN_CWND, FIRST_CWND, MAX_CWND);

	sn_congestion_cut(&path, 0, 0);
	assert_int_equal(path.cwnd, FIRST_CWND / 2);
	acknowledge_round_trip(&path);
	assert_in_range(path.cwnd - FIRST_CWND / 2, PACKET_BYTES * 9 / 10, PACKET_BYTES);
}

static void losses_within_one_round_trip_cut_cwnd_once(NO_STATE)
{
	struct sn_congestion path = sn_congestion_start(MIN_CWND, FIRST_CWND, MAX_CWND);

	sn_congestion_sample_rtt(&path, 100);
	sn_congestion_cut(&path, 1000, 5);
	sn_congestion_cut(&path, 1104, 5);
	assert_int_equal(path.cwnd, FIRST_CWND / 2);
	sn_congestion_cut(&path, 1105, 5);
	assert_int_equal(path.cwnd, FIRST_CWND / 4);
}

static void losses_never_cut_cwnd_below_its_minimum(NO_STATE)
{
	struct sn_congestion path = sn_congestion_start(MIN_CWND, FIRST_CWND, MAX_CWND);

	for (uint64_t now_ns = 0; now_ns < 40; now_ns++)
		sn_congestion_cut(&path, now_ns, 0);
	assert_int_equal(path.cwnd, MIN_CWND);
}

static void the_first_rtt_sample_counts_in_full_and_later_ones_by_an_eighth(NO_STATE)
{
	struct sn_congestion path = sn_congestion_start(MIN_CWND, FIRST_CWND, MAX_CWND);

	assert_int_equal(sn_congestion_round_trips_ns(&path, 3, 50), 50);
	sn_congestion_sample_rtt(&path, 800);
	assert_int_equal(sn_congestion_round_trips_ns(&path, 3, 50), 2400);
	sn_congestion_sample_rtt(&path, 1600);
	assert_int_equal(path.rtt_ns, 900);
}

static void cwnd_is_in_use_from_its_half_and_has_room_until_it_is_full(NO_STATE)
{
	struct sn_congestion path = sn_congestion_start(MIN_CWND, FIRST_CWND, MAX_CWND);

	path.inflight_bytes = FIRST_CWND / 2 - 1;
	assert_false(sn_congestion_is_cwnd_in_use(&path));
	path.inflight_bytes++;
	assert_true(sn_congestion_is_cwnd_in_use(&path));
	path.inflight_bytes = FIRST_CWND - 1;
	assert_true(sn_congestion_has_room(&path));
	path.inflight_bytes++;
	assert_false(sn_congestion_has_room(&path));
}

static void a_huge_acknowledgement_does_not_wrap_cwnd(NO_STATE)
{
	struct sn_congestion path = sn_congestion_start(MIN_CWND, FIRST_CWND, MAX_CWND);

	sn_congestion_grow(&path, UINT32_MAX, PACKET_BYTES);
	assert_int_equal(path.cwnd, MAX_CWND);
	sn_congestion_cut(&path, 0, 0);
	sn_congestion_grow(&path, UINT32_MAX, UINT32_MAX);
	assert_int_equal(path.cwnd, MAX_CWND);
}

static void fit_three_times(struct sn_congestion *path, uint64_t rtt_ns, bool was_idle)
{
	for (int i = 0; i < 3; i++)
		sn_congestion_fit_path(path, rtt_ns, was_idle);
}

static void only_a_long_path_raises_the_largest_cwnd(NO_STATE)
{
	struct sn_congestion path = sn_congestion_start(MIN_CWND, FIRST_CWND, MAX_CWND);

	fit_three_times(&path, 900000, true);
	fit_three_times(&path, 10000000, false);
	sn_congestion_fit_path(&path, 10000000, true);
	assert_int_equal(path.max_cwnd, MAX_CWND);
	fit_three_times(&path, 2000000, false);
	assert_int_equal(path.max_cwnd, 8 * MAX_CWND);
	fit_three_times(&path, 10000000, false);
	sn_congestion_grow(&path, UINT32_MAX, PACKET_BYTES);
	assert_int_equal(path.cwnd, 8 * MAX_CWND);
	sn_congestion_fit_path(&path, 900000, false);
	assert_int_equal(path.cwnd, MAX_CWND);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		PLAIN_TEST(a_path_starts_within_its_limits),
		PLAIN_TEST(cwnd_doubles_in_each_round_trip_up_to_its_maximum),
		PLAIN_TEST(after_a_loss_cwnd_grows_by_one_packet_in_each_round_trip),
		PLAIN_TEST(losses_within_one_round_trip_cut_cwnd_once),
		PLAIN_TEST(losses_never_cut_cwnd_below_its_minimum),
		PLAIN_TEST(the_first_rtt_sample_counts_in_full_and_later_ones_by_an_eighth),
		PLAIN_TEST(cwnd_is_in_use_from_its_half_and_has_room_until_it_is_full),
		PLAIN_TEST(a_huge_acknowledgement_does_not_wrap_cwnd),
		PLAIN_TEST(only_a_long_path_raises_the_largest_cwnd),
	};

	return cmocka_run_group_tests_name("congestion", tests, NULL, NULL);
}
