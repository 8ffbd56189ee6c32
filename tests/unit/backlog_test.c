/* The count of what local senders have queued for a socket. */
#include "softnic/host/backlog.h"
#include "tests/harness/test.h"

/* Return the lowest limit under which the backlog still has room. */
static uint32_t level_of(const struct sn_backlog *backlog)
{
	uint32_t limit_bytes = 1;

	while (!sn_backlog_has_room(backlog, limit_bytes))
		limit_bytes++;
	return limit_bytes - 1;
}

static void send_packet(struct sn_backlog *backlog, uint32_t cost_bytes)
{
	sn_backlog_add(backlog, cost_bytes);
	sn_backlog_mark_sent(backlog, cost_bytes);
}

static void it_follows_the_packets_when_the_totals_wrap(NO_STATE)
{
	struct sn_backlog backlog = { 0 };

	for (int i = 0; i < 10; i++) {
		send_packet(&backlog, 1 << 30);
		sn_backlog_mark_read(&backlog, (1 << 30) - 100);
		assert_int_equal(level_of(&backlog), 100);
		sn_backlog_mark_read(&backlog, 100);
	}
}

static void settling_writes_off_only_what_had_left_its_sender(NO_STATE)
{
	struct sn_backlog backlog = { 0 };

	send_packet(&backlog, 1000);
	sn_backlog_add(&backlog, 200);

	uint32_t sent_bytes = sn_backlog_sent_bytes(&backlog);

	send_packet(&backlog, 30);
	sn_backlog_write_off(&backlog, sent_bytes);
	assert_int_equal(level_of(&backlog), 230);
}

static void a_packet_that_nobody_counted_makes_no_lasting_room(NO_STATE)
{
	struct sn_backlog backlog = { 0 };

	sn_backlog_mark_read(&backlog, 1000);
	sn_backlog_write_off(&backlog, sn_backlog_sent_bytes(&backlog));
	send_packet(&backlog, 30);
	assert_int_equal(level_of(&backlog), 30);
}

static void what_a_killed_sender_never_sent_expires_after_a_quiet_second(NO_STATE)
{
	struct sn_backlog backlog = { 0 };
	uint64_t last_queued = 0;

	sn_backlog_add(&backlog, 200);
	for (int second = 0; second < 2; second++) {
		assert_int_equal(level_of(&backlog), 200);
		sn_backlog_expire(&backlog, &last_queued);
		sn_backlog_write_off(&backlog, sn_backlog_sent_bytes(&backlog));
	}
	assert_int_equal(level_of(&backlog), 0);

	/* The process was only stopped, and now goes on. */
	sn_backlog_mark_sent(&backlog, 200);
	assert_int_equal(sn_backlog_sent_bytes(&backlog), 200);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_follows_the_packets_when_the_totals_wrap),
		cmocka_unit_test(settling_writes_off_only_what_had_left_its_sender),
		cmocka_unit_test(a_packet_that_nobody_counted_makes_no_lasting_room),
		cmocka_unit_test(what_a_killed_sender_never_sent_expires_after_a_quiet_second),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
