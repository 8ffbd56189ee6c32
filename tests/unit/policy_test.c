/* The progress policy in virtual time: one test for each rule, and random programs. */
#include "softnic/device/policy.h"
#include "tests/harness/sim/expect.h"

#define US SN_US_NS
#define MS SN_MS_NS

/* It calls the policy in the order that lock.c, txrx.c, poll.c and thread.c do. */
struct model {
	struct sn_policy policy;
	uint64_t now_ns;
	uint64_t timer_ns;
	bool owes_heartbeat;
	uint64_t batch_since_ns; /* 0 if no post is batched */
	uint64_t ack_since_ns;	 /* 0 if no ACK waits */
	unsigned int unread_writes;
	uint64_t last_call_ns;
	uint64_t wake_ns; /* when the background thread makes its next pass */
	unsigned int passes;
};

/* The policy uses only the addresses of the CQs. */
static const char cqs[32];

static void init_model(struct model *model)
{
	*model = (struct model){ .now_ns = 1000 * SN_SECOND_NS, .timer_ns = SN_NEVER };
	sn_policy_start_thread(&model->policy, true, model->now_ns);
}

static int set_up(void **state)
{
	static struct model model;

	init_model(&model);
	*state = &model;
	return 0;
}

static void transmit(struct model *model, bool hold_acks)
{
	if (!hold_acks || !sn_policy_may_hold_acks(&model->policy))
		model->ack_since_ns = 0;
	sn_policy_on_transmit(&model->policy);
	model->batch_since_ns = 0;
}

static void receive_packet(struct model *model)
{
	sn_policy_on_shm_traffic(&model->policy, model->now_ns);
	if (!model->ack_since_ns)
		model->ack_since_ns = model->now_ns;
}

/* Receive the unread WRITEs and run the timer. Returns the number of WRITEs. */
static unsigned int receive_writes(struct model *model)
{
	unsigned int writes = model->unread_writes;

	if (writes)
		receive_packet(model);
	model->unread_writes = 0;
	if (model->timer_ns <= model->now_ns)
		model->timer_ns = SN_NEVER;
	return writes;
}

static void end_call(struct model *model)
{
	if (sn_policy_thread_runs_timers(&model->policy) && model->timer_ns < model->wake_ns)
		model->wake_ns = model->now_ns;
	sn_policy_on_call(&model->policy, model->now_ns);
	model->last_call_ns = model->now_ns;
}

/* Post a request by UDP, @gap_ns from now. Returns whether it was batched. */
static bool post_after(struct model *model, uint64_t gap_ns)
{
	model->now_ns += gap_ns;

	bool is_batched = sn_policy_batch_post(&model->policy, model->now_ns);

	if (!is_batched) {
		transmit(model, false);
		sn_policy_on_udp_traffic(&model->policy, model->now_ns);
	} else if (!model->batch_since_ns) {
		model->batch_since_ns = model->now_ns;
	}
	sn_policy_end_post(&model->policy, model->now_ns);
	end_call(model);
	return is_batched;
}

/* Poll an empty CQ, for which a SEND arrives if @gets_send. Returns whether to yield. */
static bool poll_cq(struct model *model, unsigned int cq, bool gets_send)
{
	assert_true(sn_policy_begin_poll(&model->policy, true));
	sn_policy_on_poller_receive(&model->policy, model->now_ns);

	bool got_packets = receive_writes(model) || gets_send;

	if (gets_send)
		receive_packet(model);
	transmit(model, gets_send);

	bool yields =
		sn_policy_end_poll(&model->policy, &cqs[cq], gets_send, got_packets, model->now_ns);

	end_call(model);
	return yields;
}

static bool poll_empty(struct model *model)
{
	return poll_cq(model, 0, false);
}

/* Poll one empty CQ twice, which is a whole round. Returns whether the poller then yields. */
static bool poll_empty_round(struct model *model)
{
	assert_false(poll_empty(model));
	return poll_empty(model);
}

static void yield_for(struct model *model, uint64_t span_ns)
{
	model->now_ns += span_ns;
	sn_policy_on_yield(&model->policy, model->now_ns - span_ns, model->now_ns);
}

static uint64_t sleep_ns(const struct model *model)
{
	return sn_policy_sleep_timeout_ns(&model->policy, model->timer_ns, model->owes_heartbeat,
					  model->now_ns);
}

/* Make a pass of the background thread, @gap_ns from now, for which @writes have arrived. */
static void pass_after(struct model *model, uint64_t gap_ns, unsigned int writes)
{
	struct sn_policy *policy = &model->policy;
	uint64_t now_ns = model->now_ns += gap_ns;
	struct sn_thread_pass pass = sn_policy_begin_pass(policy, model->ack_since_ns, now_ns);

	model->unread_writes += writes;
	sn_policy_review_poll_mode(policy, &pass, now_ns);
	writes = sn_policy_thread_receives(policy, now_ns) ? receive_writes(model) : 0;
	transmit(model, sn_policy_hold_for_reply(policy, &pass, writes, now_ns));
	sn_policy_end_pass(policy, &pass, writes, model->ack_since_ns);
	sn_policy_begin_housekeeping(policy, now_ns);
	model->passes++;
}

/* Poll before each pass until poll mode begins. Returns the number of passes. */
static unsigned int enter_poll_mode(struct model *model)
{
	unsigned int passes = 0;

	for (; !model->policy.is_poll_mode; passes++) {
		require(passes < 1000, "poll mode does not begin");
		poll_empty(model);
		pass_after(model, 0, 0);
	}
	return passes;
}

/* Post every microsecond. Returns how many posts left at once before one was batched, up to 100. */
static unsigned int count_unbatched_posts(struct model *model)
{
	unsigned int posts = 0;

	while (posts < 100 && !post_after(model, US))
		posts++;
	return posts;
}

/* Returns whether the ACK of @writes, which arrive @gap_ns after a call, waits for a reply. */
static bool holds_ack_of_writes(struct model *model, uint64_t gap_ns, unsigned int writes)
{
	end_call(model);
	pass_after(model, gap_ns, writes);
	return model->ack_since_ns;
}

static struct sn_sleep_plan begin_sleep(struct model *model, uint64_t timeout_ns)
{
	return sn_policy_begin_sleep(&model->policy, timeout_ns, true, model->now_ns);
}

static void a_recent_empty_poll_starts_poll_mode(void **state)
{
	struct model *model = *state;

	poll_empty(model);
	pass_after(model, 100 * US, 0);
	assert_false(model->policy.is_poll_mode);
	poll_empty(model);
	pass_after(model, 99 * US, 0);
	assert_true(model->policy.is_poll_mode);
}

static void a_program_between_two_calls_counts_as_polling(void **state)
{
	struct model *model = *state;

	end_call(model);
	pass_after(model, 3 * US, 0);
	assert_false(model->policy.is_poll_mode);
	end_call(model);
	pass_after(model, 2 * US, 0);
	assert_true(model->policy.is_poll_mode);
}

static void poll_mode_lasts_while_the_program_makes_any_call(void **state)
{
	struct model *model = *state;

	enter_poll_mode(model);
	model->now_ns += MS;
	end_call(model);
	pass_after(model, 99 * US, 0);
	assert_true(model->policy.is_poll_mode);
	pass_after(model, US, 0);
	assert_false(model->policy.is_poll_mode);
}

static void on_an_oversubscribed_host_a_poller_may_be_away_for_10_ms(void **state)
{
	struct model *model = *state;

	enter_poll_mode(model);
	yield_for(model, 100 * US);
	pass_after(model, 10 * MS - 1, 0);
	assert_true(model->policy.is_poll_mode);
	pass_after(model, 1, 0);
	assert_false(model->policy.is_poll_mode);
}

static void arming_a_cq_ends_poll_mode_for_four_passes(void **state)
{
	struct model *model = *state;

	enter_poll_mode(model);
	assert_true(sn_policy_expect_sleep(&model->policy));
	assert_false(sn_policy_expect_sleep(&model->policy));
	assert_int_equal(enter_poll_mode(model), 4);
}

static void each_write_that_nobody_polls_for_delays_poll_mode(void **state)
{
	struct model *model = *state;

	for (int i = 0; i < 3; i++)
		pass_after(model, MS, 1);
	assert_int_equal(enter_poll_mode(model), 12);
	pass_after(model, MS, 0);
	for (int i = 0; i < 1000; i++)
		pass_after(model, MS, 1);
	assert_int_equal(enter_poll_mode(model), 128);
}

static void a_write_that_waited_for_a_tick_delays_poll_mode_most(void **state)
{
	struct model *model = *state;

	enter_poll_mode(model);
	pass_after(model, MS, 1);
	assert_int_equal(enter_poll_mode(model), 128);
}

static void in_poll_mode_the_timers_are_left_to_the_pollers(void **state)
{
	struct model *model = *state;

	model->timer_ns = model->now_ns + 30 * US;
	assert_true(sn_policy_thread_runs_timers(&model->policy));
	assert_int_equal(sleep_ns(model), 30 * US);
	enter_poll_mode(model);
	assert_false(sn_policy_thread_runs_timers(&model->policy));
	assert_int_equal(sleep_ns(model), MS);
}

static void the_tick_is_longer_while_a_poller_waits_on_an_oversubscribed_host(void **state)
{
	struct model *model = *state;

	enter_poll_mode(model);
	yield_for(model, 99 * US);
	assert_int_equal(sleep_ns(model), MS);
	yield_for(model, 100 * US);
	assert_int_equal(sleep_ns(model), 4 * MS);
	poll_cq(model, 0, true);
	assert_int_equal(sleep_ns(model), MS);
}

static void the_thread_leaves_the_packets_to_a_poller_that_has_just_received(void **state)
{
	struct model *model = *state;

	poll_empty(model);
	assert_true(sn_policy_thread_receives(&model->policy, model->now_ns));
	enter_poll_mode(model);
	assert_false(sn_policy_thread_receives(&model->policy, model->now_ns + 499 * US));
	assert_true(sn_policy_thread_receives(&model->policy, model->now_ns + 500 * US));
}

static void pollers_read_the_socket_only_while_it_is_busy_or_the_only_link(void **state)
{
	struct model *model = *state;
	struct sn_policy *policy = &model->policy;

	sn_policy_on_shm_traffic(policy, model->now_ns);
	assert_false(sn_policy_pollers_read_socket(policy, true, model->now_ns));
	assert_true(sn_policy_pollers_read_socket(policy, false, model->now_ns));
	sn_policy_on_udp_traffic(policy, model->now_ns);
	assert_true(sn_policy_pollers_read_socket(policy, true, model->now_ns + 20 * MS - 1));
	assert_false(sn_policy_pollers_read_socket(policy, true, model->now_ns + 20 * MS));
}

static void no_packet_that_a_poller_will_read_wakes_the_thread(void **state)
{
	struct model *model = *state;

	sn_policy_on_udp_traffic(&model->policy, model->now_ns);
	assert_true(begin_sleep(model, MS).watches_socket);
	assert_true(sn_policy_wants_shm_wakeup(&model->policy, MS));
	assert_false(sn_policy_wants_shm_wakeup(&model->policy, 0));
	enter_poll_mode(model);
	assert_false(begin_sleep(model, MS).watches_socket);
	assert_false(sn_policy_wants_shm_wakeup(&model->policy, MS));
	model->now_ns += 20 * MS;
	assert_true(begin_sleep(model, MS).watches_socket);
}

static void the_thread_spins_after_a_packet_for_a_passive_program(void **state)
{
	struct model *model = *state;

	end_call(model);
	pass_after(model, 9 * MS, 2);
	assert_int_not_equal(sleep_ns(model), 0);
	pass_after(model, MS, 2);
	model->now_ns += 49 * US;
	assert_int_equal(sleep_ns(model), 0);
	model->now_ns += US;
	assert_int_not_equal(sleep_ns(model), 0);
}

static void the_thread_stays_a_little_behind_a_stream_of_small_writes(void **state)
{
	struct model *model = *state;
	struct sn_policy *policy = &model->policy;

	pass_after(model, 30 * MS, 2);
	assert_int_equal(sn_policy_linger_ns(policy, 1, 40, model->now_ns), 0);
	assert_int_equal(sn_policy_linger_ns(policy, 2, 80, model->now_ns), 128);
	assert_int_equal(sn_policy_linger_ns(policy, 2, 8 * KIB, model->now_ns), 0);
	assert_int_equal(sn_policy_linger_ns(policy, 100, 4000, model->now_ns), 2 * US);
	end_call(model);
	assert_int_equal(sn_policy_linger_ns(policy, 2, 80, model->now_ns), 0);
}

static void the_thread_does_not_spin_on_a_single_core(void **state)
{
	struct model *model = *state;

	sn_policy_start_thread(&model->policy, false, model->now_ns);
	pass_after(model, 0, 2);
	assert_int_equal(sleep_ns(model), SN_SECOND_NS);
}

static void a_spinning_thread_yields_after_25_us_without_a_packet(void **state)
{
	struct model *model = *state;

	pass_after(model, 0, 2);
	model->now_ns += 24 * US;
	assert_false(begin_sleep(model, 0).yields_core);
	model->now_ns += US;
	assert_true(begin_sleep(model, 0).yields_core);
	assert_false(begin_sleep(model, MS).yields_core);
}

static void a_thread_that_spins_on_shared_memory_seldom_polls_its_descriptors(void **state)
{
	struct model *model = *state;

	assert_true(begin_sleep(model, 0).polls_fds);
	model->now_ns += 199 * US;
	assert_false(begin_sleep(model, 0).polls_fds);
	model->now_ns += US;
	assert_true(begin_sleep(model, 0).polls_fds);
	assert_true(begin_sleep(model, 1).polls_fds);
	sn_policy_on_udp_traffic(&model->policy, model->now_ns);
	assert_true(begin_sleep(model, 0).polls_fds);
}

static void an_owed_heartbeat_wakes_the_thread_after_100_us(void **state)
{
	struct model *model = *state;

	model->owes_heartbeat = true;
	assert_int_equal(sleep_ns(model), 100 * US);
	enter_poll_mode(model);
	assert_int_equal(sleep_ns(model), 100 * US);
}

static void housekeeping_is_due_once_a_second(void **state)
{
	struct model *model = *state;
	struct sn_policy *policy = &model->policy;
	uint64_t now_ns = model->now_ns + SN_SECOND_NS;

	assert_int_equal(sn_policy_begin_housekeeping(policy, now_ns - 1), SN_HOUSEKEEPING_NOT_DUE);
	assert_int_equal(sn_policy_begin_housekeeping(policy, now_ns), SN_HOUSEKEEPING_DUE);
	assert_int_equal(sn_policy_begin_housekeeping(policy, now_ns), SN_HOUSEKEEPING_NOT_DUE);
	now_ns += SN_SECOND_NS + 50 * MS;
	assert_int_equal(sn_policy_begin_housekeeping(policy, now_ns), SN_HOUSEKEEPING_DUE);
	now_ns += SN_SECOND_NS + 51 * MS;
	assert_int_equal(sn_policy_begin_housekeeping(policy, now_ns), SN_HOUSEKEEPING_OVERDUE);
}

static void the_thread_does_not_sleep_if_housekeeping_fell_due_during_a_pause(void **state)
{
	struct model *model = *state;

	model->now_ns += SN_SECOND_NS + US;
	assert_int_equal(sleep_ns(model), 0);
}

static void a_stream_is_batched_from_its_fifth_post_in_batches_of_64(void **state)
{
	struct model *model = *state;

	enter_poll_mode(model);
	assert_int_equal(count_unbatched_posts(model), 4);
	for (int i = 2; i < 64; i++)
		assert_true(post_after(model, US));
	assert_true(sn_policy_has_batch(&model->policy));
	assert_false(post_after(model, US));
	assert_false(sn_policy_has_batch(&model->policy));
	assert_true(post_after(model, US));
}

static void no_post_is_batched_in_interrupt_mode(void **state)
{
	assert_int_equal(count_unbatched_posts(*state), 100);
}

static void posts_that_are_2_us_apart_are_no_stream(void **state)
{
	struct model *model = *state;

	enter_poll_mode(model);
	for (int i = 0; i < 100; i++)
		assert_false(post_after(model, 2 * US));
}

static void a_stream_outlasts_two_short_pauses_but_no_long_one(void **state)
{
	struct model *model = *state;

	enter_poll_mode(model);
	for (int i = 0; i < 40; i++)
		post_after(model, US);
	assert_true(post_after(model, 199 * US));
	assert_true(post_after(model, 199 * US));
	assert_false(post_after(model, 199 * US));
	for (int i = 0; i < 40; i++)
		post_after(model, US);
	assert_false(post_after(model, 200 * US));
}

static void a_batch_that_the_program_left_behind_stops_batching_for_20_ms(void **state)
{
	struct model *model = *state;

	enter_poll_mode(model);
	count_unbatched_posts(model);
	pass_after(model, MS, 0);
	model->now_ns += 19 * MS;
	enter_poll_mode(model);
	assert_int_equal(count_unbatched_posts(model), 100);
	model->now_ns += MS;
	assert_int_equal(count_unbatched_posts(model), 4);
}

static void a_tick_during_a_stream_does_not_stop_batching(void **state)
{
	struct model *model = *state;

	enter_poll_mode(model);
	count_unbatched_posts(model);
	pass_after(model, 0, 0);
	assert_int_equal(count_unbatched_posts(model), 0);
}

static void a_poller_holds_an_ack_only_in_poll_mode(void **state)
{
	struct model *model = *state;

	assert_false(sn_policy_may_hold_acks(&model->policy));
	enter_poll_mode(model);
	assert_true(sn_policy_may_hold_acks(&model->policy));
}

static void the_ack_of_a_single_write_waits_100_us_for_an_active_program(void **state)
{
	struct model *model = *state;

	assert_false(holds_ack_of_writes(model, 100 * US, 1));
	assert_false(holds_ack_of_writes(model, 99 * US, 2));
	assert_true(holds_ack_of_writes(model, 99 * US, 1));
	assert_int_equal(sleep_ns(model), 100 * US);
	post_after(model, US);
	assert_true(holds_ack_of_writes(model, 10 * US, 1));
}

static void a_missing_reply_stops_the_waiting_for_20_ms(void **state)
{
	struct model *model = *state;

	assert_true(holds_ack_of_writes(model, 10 * US, 1));
	pass_after(model, 100 * US, 0);
	assert_int_equal(model->ack_since_ns, 0);
	model->now_ns += 20 * MS - 20 * US;
	assert_false(holds_ack_of_writes(model, 10 * US, 1));
	assert_true(holds_ack_of_writes(model, 10 * US, 1));
}

static void nothing_is_held_back_once_the_process_is_ending(void **state)
{
	struct model *model = *state;

	enter_poll_mode(model);
	sn_policy_on_exit(&model->policy);
	assert_false(sn_policy_may_hold_acks(&model->policy));
	assert_int_equal(count_unbatched_posts(model), 100);
}

static void a_poller_whose_cq_is_never_empty_receives_on_every_16th_poll(void **state)
{
	struct model *model = *state;

	for (int i = 1; i <= 48; i++) {
		bool receives = sn_policy_begin_poll(&model->policy, false);

		assert_int_equal(receives, i % 16 == 0);
		if (receives)
			sn_policy_on_poller_receive(&model->policy, model->now_ns);
	}
}

static void a_poller_yields_once_for_each_round_of_empty_cqs(void **state)
{
	struct model *model = *state;

	for (unsigned int cq = 0; cq < 3; cq++)
		assert_false(poll_cq(model, cq, false));
	assert_true(poll_cq(model, 0, false));
	/* A round whose first CQ does not come again ends after 16 polls. */
	for (unsigned int cq = 1; cq <= 16; cq++)
		assert_int_equal(poll_cq(model, cq, false), cq == 16);
}

static void a_packet_starts_the_round_again(void **state)
{
	struct model *model = *state;

	assert_false(poll_empty(model));
	model->unread_writes = 1;
	assert_false(poll_empty(model));
	assert_true(poll_empty_round(model));
}

static bool spins_on(const struct model *model, unsigned int cq)
{
	return sn_policy_poller_spins(&model->policy, &cqs[cq], true, model->now_ns);
}

static void a_poller_watches_the_rings_only_after_a_round_of_empty_cqs(void **state)
{
	struct model *model = *state;

	enter_poll_mode(model);
	poll_cq(model, 0, true);
	assert_false(spins_on(model, 0));
	poll_cq(model, 0, false);
	assert_false(spins_on(model, 1));
	poll_cq(model, 1, false);
	assert_true(spins_on(model, 0));
	assert_false(sn_policy_poller_spins(&model->policy, &cqs[0], false, model->now_ns));
	model->now_ns += 25 * US;
	assert_false(spins_on(model, 0));
}

static void the_time_before_an_untimed_post_is_no_preemption(void **state)
{
	struct model *model = *state;

	enter_poll_mode(model);
	poll_empty(model);
	sn_policy_on_untimed_post(&model->policy);
	model->now_ns += 200 * US;
	poll_empty(model);
	assert_int_equal(sleep_ns(model), MS);
	model->now_ns += 200 * US;
	poll_empty(model);
	assert_int_equal(sleep_ns(model), 4 * MS);
}

static void a_program_that_yields_by_itself_is_not_made_to_yield_again(void **state)
{
	struct model *model = *state;

	for (int i = 0; i < 10; i++) {
		model->now_ns += 4 * US;
		assert_false(poll_empty(model));
	}
	model->now_ns += 3 * US;
	assert_true(poll_empty(model));
}

static void in_poll_mode_a_poller_spins_for_25_us_after_a_packet(void **state)
{
	struct model *model = *state;

	poll_cq(model, 0, true);
	assert_true(poll_empty_round(model));
	enter_poll_mode(model);
	poll_cq(model, 0, true);
	for (int us = 1; us <= 25; us++) {
		model->now_ns += US;
		assert_int_equal(poll_empty_round(model), us == 25);
	}
}

static void no_poller_spins_for_200_us_after_one_was_preempted(void **state)
{
	struct model *model = *state;

	enter_poll_mode(model);
	yield_for(model, 3 * US);
	poll_cq(model, 0, true);
	assert_false(poll_empty_round(model));
	yield_for(model, 4 * US);
	poll_cq(model, 0, true);
	model->now_ns += 199 * US;
	poll_cq(model, 0, true);
	assert_true(poll_empty_round(model));
	model->now_ns += US;
	assert_false(poll_empty_round(model));
}

static void assert_within(const struct model *model, uint64_t since_ns, uint64_t bound_ns,
			  const char *what)
{
	require(model->now_ns <= since_ns || model->now_ns - since_ns <= bound_ns,
		"%s for %" PRIu64 " ns", what, model->now_ns - since_ns);
}

static void check_bounds(const struct model *model)
{
	bool is_poll_mode = model->policy.is_poll_mode;

	if (model->batch_since_ns)
		assert_within(model, model->batch_since_ns, 4 * MS, "a post has been batched");
	/* At the first tick, the thread may decide to wait for a reply until the second. */
	if (model->ack_since_ns)
		assert_within(model, model->ack_since_ns, is_poll_mode ? 8 * MS : 100 * US,
			      "an ACK has been held");
	if (is_poll_mode) {
		assert_within(model, model->last_call_ns, 14 * MS, "poll mode has had no call");
		assert_within(model, model->timer_ns, 4500 * US, "a timer has been due");
		assert_int_equal(model->policy.interrupt_score, 0);
	}
}

static void plan_next_pass(struct model *model)
{
	uint64_t timeout_ns = sleep_ns(model);

	assert_in_range(timeout_ns, 0, SN_SECOND_NS);
	if (!model->policy.is_poll_mode && !model->owes_heartbeat)
		require(model->now_ns + timeout_ns <= model->timer_ns,
			"the thread sleeps past a timer in interrupt mode");
	/* One turn of a spinning thread takes a microsecond. */
	model->wake_ns = model->now_ns + (timeout_ns ? timeout_ns : US);
}

/* Let @span_ns pass, in which the background thread wakes whenever it has planned to. */
static void advance(struct model *model, uint64_t span_ns)
{
	uint64_t end_ns = model->now_ns + span_ns;

	while (model->wake_ns <= end_ns) {
		/* A wakeup that is due at once may follow a change of the mode. */
		if (model->wake_ns > model->now_ns) {
			model->now_ns = model->wake_ns;
			check_bounds(model);
		}
		pass_after(model, 0, 0);
		plan_next_pass(model);
		model->owes_heartbeat = false;
	}
	model->now_ns = end_ns;
	check_bounds(model);
}

enum action {
	POST,
	POLL_EMPTY,
	POLL_SEND,
	YIELD,
	ARM_CQ,
	START_TIMER,
	WRITE_ARRIVES,
	HEARTBEAT_REQUEST,
	ACTIONS
};

static void take_action(struct model *model, enum action action, uint64_t *seed)
{
	uint64_t start_ns = model->now_ns;

	switch (action) {
	case POST:
		post_after(model, 0);
		break;
	case POLL_EMPTY:
	case POLL_SEND:
		poll_cq(model, random_below(seed, 3), action == POLL_SEND);
		break;
	case YIELD:
		model->last_call_ns = start_ns + random_below(seed, 300 * US);
		advance(model, model->last_call_ns - start_ns);
		sn_policy_on_yield(&model->policy, start_ns, model->now_ns);
		break;
	case ARM_CQ:
		if (sn_policy_expect_sleep(&model->policy))
			model->wake_ns = start_ns;
		transmit(model, true);
		end_call(model);
		break;
	case START_TIMER:
		model->timer_ns = sn_min(model->timer_ns, start_ns + random_below(seed, 5 * MS));
		end_call(model);
		break;
	case WRITE_ARRIVES:
		model->unread_writes++;
		if (sn_policy_wants_shm_wakeup(&model->policy, model->wake_ns - start_ns))
			model->wake_ns = start_ns;
		break;
	default:
		model->owes_heartbeat = true;
		model->wake_ns = start_ns;
	}
}

static void run_random_program(struct sim *sim)
{
	static const uint32_t longest_gaps_ns[] = {
		US, US, US, 10 * US, 200 * US, 2 * MS, 30 * MS
	};
	uint64_t seed = sim->seed;
	struct model model;

	init_model(&model);
	plan_next_pass(&model);
	/* Streams and poll mode need runs of one action, so each is repeated. */
	for (int run = 0; run < 500; run++) {
		enum action action = random_below(&seed, ACTIONS);
		uint32_t longest_gap_ns = random_pick(&seed, longest_gaps_ns);
		uint32_t count = 1 + random_below(&seed, random_percent(&seed, 30) ? 100 : 2);

		for (uint32_t i = 0; i < count; i++) {
			take_action(&model, action, &seed);
			advance(&model, random_below(&seed, longest_gap_ns));
		}
	}

	/* Whatever came before, an idle device wakes only for its housekeeping. */
	advance(&model, 20 * MS);
	assert_false(model.policy.is_poll_mode);
	assert_int_equal(model.unread_writes, 0);
	model.passes = 0;
	advance(&model, 10 * SN_SECOND_NS);
	assert_int_equal(model.passes, 10);
}

static void every_delay_is_bounded_and_an_idle_device_wakes_once_a_second(NO_STATE)
{
	sim_for_seeds(200, run_random_program);
}

#define POLICY_TEST(function) cmocka_unit_test_setup(function, set_up)

int main(void)
{
	const struct CMUnitTest tests[] = {
		POLICY_TEST(a_recent_empty_poll_starts_poll_mode),
		POLICY_TEST(a_program_between_two_calls_counts_as_polling),
		POLICY_TEST(poll_mode_lasts_while_the_program_makes_any_call),
		POLICY_TEST(on_an_oversubscribed_host_a_poller_may_be_away_for_10_ms),
		POLICY_TEST(arming_a_cq_ends_poll_mode_for_four_passes),
		POLICY_TEST(each_write_that_nobody_polls_for_delays_poll_mode),
		POLICY_TEST(a_write_that_waited_for_a_tick_delays_poll_mode_most),
		POLICY_TEST(in_poll_mode_the_timers_are_left_to_the_pollers),
		POLICY_TEST(the_tick_is_longer_while_a_poller_waits_on_an_oversubscribed_host),
		POLICY_TEST(the_thread_leaves_the_packets_to_a_poller_that_has_just_received),
		POLICY_TEST(pollers_read_the_socket_only_while_it_is_busy_or_the_only_link),
		POLICY_TEST(no_packet_that_a_poller_will_read_wakes_the_thread),
		POLICY_TEST(the_thread_spins_after_a_packet_for_a_passive_program),
		POLICY_TEST(the_thread_stays_a_little_behind_a_stream_of_small_writes),
		POLICY_TEST(the_thread_does_not_spin_on_a_single_core),
		POLICY_TEST(a_spinning_thread_yields_after_25_us_without_a_packet),
		POLICY_TEST(a_thread_that_spins_on_shared_memory_seldom_polls_its_descriptors),
		POLICY_TEST(an_owed_heartbeat_wakes_the_thread_after_100_us),
		POLICY_TEST(housekeeping_is_due_once_a_second),
		POLICY_TEST(the_thread_does_not_sleep_if_housekeeping_fell_due_during_a_pause),
		POLICY_TEST(a_stream_is_batched_from_its_fifth_post_in_batches_of_64),
		POLICY_TEST(no_post_is_batched_in_interrupt_mode),
		POLICY_TEST(posts_that_are_2_us_apart_are_no_stream),
		POLICY_TEST(a_stream_outlasts_two_short_pauses_but_no_long_one),
		POLICY_TEST(a_batch_that_the_program_left_behind_stops_batching_for_20_ms),
		POLICY_TEST(a_tick_during_a_stream_does_not_stop_batching),
		POLICY_TEST(a_poller_holds_an_ack_only_in_poll_mode),
		POLICY_TEST(the_ack_of_a_single_write_waits_100_us_for_an_active_program),
		POLICY_TEST(a_missing_reply_stops_the_waiting_for_20_ms),
		POLICY_TEST(nothing_is_held_back_once_the_process_is_ending),
		POLICY_TEST(a_poller_whose_cq_is_never_empty_receives_on_every_16th_poll),
		POLICY_TEST(a_poller_yields_once_for_each_round_of_empty_cqs),
		POLICY_TEST(a_packet_starts_the_round_again),
		POLICY_TEST(a_program_that_yields_by_itself_is_not_made_to_yield_again),
		POLICY_TEST(a_poller_watches_the_rings_only_after_a_round_of_empty_cqs),
		POLICY_TEST(the_time_before_an_untimed_post_is_no_preemption),
		POLICY_TEST(in_poll_mode_a_poller_spins_for_25_us_after_a_packet),
		POLICY_TEST(no_poller_spins_for_200_us_after_one_was_preempted),
		SEEDED_TEST(every_delay_is_bounded_and_an_idle_device_wakes_once_a_second),
	};

	return cmocka_run_group_tests_name("policy", tests, NULL, NULL);
}
