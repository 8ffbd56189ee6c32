/* The rules of the progress policy. Each constant stands above the rule that it belongs to. */
#include "softnic/device/policy.h"

/*
 * A program counts as active for this long after a call, because the background thread may have
 * taken its core.
 */
#define ACTIVE_NS (100 * SN_US_NS)

/* A thread that spins, and has seen no packet for this long, yields its core. */
#define IDLE_NS (25 * SN_US_NS)

/* After a post or an ACK was held back in vain, none is waited for during this time. */
#define HOLD_BACKOFF_NS (20 * SN_MS_NS)

/* The background thread's period in poll mode. */
#define TICK_NS SN_MS_NS

static bool is_recent(uint64_t when_ns, uint64_t span_ns, uint64_t now_ns)
{
	return when_ns + span_ns > now_ns;
}

static uint64_t load_ns(const _Atomic uint64_t *when_ns)
{
	return atomic_load_explicit(when_ns, memory_order_relaxed);
}

static void store_ns(_Atomic uint64_t *when_ns, uint64_t value_ns)
{
	atomic_store_explicit(when_ns, value_ns, memory_order_relaxed);
}

static bool has_called_within(const struct sn_policy *policy, uint64_t span_ns, uint64_t now_ns)
{
	return is_recent(load_ns(&policy->last_call_ns), span_ns, now_ns);
}

void sn_policy_on_shm_traffic(struct sn_policy *policy, uint64_t now_ns)
{
	policy->last_packet_ns = now_ns;
}

void sn_policy_on_udp_traffic(struct sn_policy *policy, uint64_t now_ns)
{
	policy->last_packet_ns = policy->last_datagram_ns = now_ns;
}

void sn_policy_on_call(struct sn_policy *policy, uint64_t now_ns)
{
	store_ns(&policy->last_call_ns, now_ns);
}

void sn_policy_on_exit(struct sn_policy *policy)
{
	policy->is_ending = true;
}

/* Detecting that other threads compete for the pollers' cores. */

/* A waiting poller that was away for this long has let another thread run. */
#define PREEMPTION_NS (4 * SN_US_NS)

/* This is longer than the background thread ever keeps a poller from its core. */
#define LONG_PREEMPTION_NS (100 * SN_US_NS)

/* On an oversubscribed host, a waiting poller may be off its core for this long. */
#define RUN_QUEUE_NS (10 * SN_MS_NS)

/* Returns whether a poller that was last seen at @since_ns has been off its core meanwhile. */
static bool detect_preemption(struct sn_policy *policy, uint64_t since_ns, uint64_t now_ns)
{
	if (is_recent(since_ns, PREEMPTION_NS, now_ns))
		return false;
	store_ns(&policy->last_preemption_ns, now_ns);
	if (!is_recent(since_ns, LONG_PREEMPTION_NS, now_ns))
		store_ns(&policy->last_long_preemption_ns, now_ns);
	return true;
}

static bool is_oversubscribed(const struct sn_policy *policy, uint64_t now_ns)
{
	return is_recent(load_ns(&policy->last_long_preemption_ns), RUN_QUEUE_NS, now_ns);
}

/* Choosing between interrupt mode and poll mode. */

/* For this long after a call a program is between two calls, because no wakeup is so quick. */
#define BETWEEN_CALLS_NS (3 * SN_US_NS)

/* What events add to the interrupt score. A pass that finds the program polling subtracts 1. */
enum {
	ARMED_CQ_SCORE = 4,
	UNPOLLED_WRITE_SCORE = 4,
	MAX_INTERRUPT_SCORE = 128
};

static bool is_program_polling(const struct sn_policy *policy, uint64_t now_ns)
{
	uint64_t span_ns = is_oversubscribed(policy, now_ns) ? RUN_QUEUE_NS : ACTIVE_NS;

	if (has_called_within(policy, BETWEEN_CALLS_NS, now_ns))
		return true;
	return is_recent(load_ns(&policy->last_empty_poll_ns), span_ns, now_ns);
}

bool sn_policy_expect_sleep(struct sn_policy *policy)
{
	bool was_poll_mode = policy->is_poll_mode;

	policy->interrupt_score = sn_max(policy->interrupt_score, ARMED_CQ_SCORE);
	policy->is_poll_mode = false;
	return was_poll_mode;
}

struct sn_thread_pass sn_policy_begin_pass(const struct sn_policy *policy, bool holds_acks,
					   uint64_t now_ns)
{
	return (struct sn_thread_pass){
		.was_poll_mode = policy->is_poll_mode,
		.program_was_polling = is_program_polling(policy, now_ns),
		.reply_was_missing = policy->hold.reply_due_ns && holds_acks,
	};
}

void sn_policy_review_poll_mode(struct sn_policy *policy, const struct sn_thread_pass *pass,
				uint64_t now_ns)
{
	if (!pass->program_was_polling && !has_called_within(policy, ACTIVE_NS, now_ns))
		policy->is_poll_mode = false;
	/* The batch waited for a stream that did not go on. */
	if (policy->hold.batched_posts && !policy->is_poll_mode)
		policy->hold.backoff_until_ns = now_ns + HOLD_BACKOFF_NS;
}

/*
 * A WRITE that arrives while nobody polls may be what the program spins on, and in poll mode it
 * would wait for a tick. Each such WRITE therefore counts more against poll mode than a poll counts
 * for it.
 */
static void update_interrupt_score(struct sn_policy *policy, bool is_polling, bool got_one_sided)
{
	if (got_one_sided && !is_polling)
		policy->interrupt_score =
			sn_min(policy->interrupt_score + UNPOLLED_WRITE_SCORE, MAX_INTERRUPT_SCORE);
	else if (is_polling && policy->interrupt_score)
		policy->interrupt_score--;
}

void sn_policy_end_pass(struct sn_policy *policy, const struct sn_thread_pass *pass,
			uint64_t one_sided_packets, bool holds_acks)
{
	if (!holds_acks)
		policy->hold.reply_due_ns = 0;
	if (!pass->was_poll_mode) {
		update_interrupt_score(policy, pass->program_was_polling, one_sided_packets);
		policy->is_poll_mode = pass->program_was_polling && !policy->interrupt_score;
	} else if (one_sided_packets && !policy->is_poll_mode) {
		/* Poll mode has just made the program wait a tick for a WRITE. */
		policy->interrupt_score = MAX_INTERRUPT_SCORE;
	}
}

/* Sharing the work between the pollers and the background thread. */

/* The pollers read the socket for this long after a datagram. */
#define SOCKET_BUSY_NS (20 * SN_MS_NS)

bool sn_policy_pollers_read_socket(const struct sn_policy *policy, bool has_shm, uint64_t now_ns)
{
	return !has_shm || is_recent(policy->last_datagram_ns, SOCKET_BUSY_NS, now_ns);
}

bool sn_policy_thread_runs_timers(const struct sn_policy *policy)
{
	return !policy->is_poll_mode;
}

/* A poller that has just received will soon do so again, and needs no switch of threads for it. */
bool sn_policy_thread_receives(const struct sn_policy *policy, uint64_t now_ns)
{
	return !policy->is_poll_mode ||
	       !is_recent(policy->poller.last_receive_ns, TICK_NS / 2, now_ns);
}

/* Batching posts. */

/* Posts that follow each other this closely are a stream. */
#define STREAM_GAP_NS (2 * SN_US_NS)

/* A pause of this length ends a stream. A shorter one only halves the stream score. */
#define STREAM_PAUSE_NS (200 * SN_US_NS)

enum {
	MIN_BATCHING_SCORE = 4,
	MAX_STREAM_SCORE = 16,
	MAX_BATCH_POSTS = 64
};

static unsigned int next_stream_score(const struct sn_policy *policy, uint64_t now_ns)
{
	uint64_t last_post_ns = policy->hold.last_post_ns;

	if (is_recent(last_post_ns, STREAM_GAP_NS, now_ns))
		return sn_min(policy->hold.stream_score + 1, MAX_STREAM_SCORE);
	return is_recent(last_post_ns, STREAM_PAUSE_NS, now_ns) ? policy->hold.stream_score / 2 : 0;
}

bool sn_policy_batch_post(struct sn_policy *policy, uint64_t now_ns)
{
	policy->hold.stream_score = next_stream_score(policy, now_ns);
	if (policy->hold.stream_score < MIN_BATCHING_SCORE || !policy->is_poll_mode ||
	    policy->is_ending || now_ns < policy->hold.backoff_until_ns ||
	    policy->hold.batched_posts + 1 >= MAX_BATCH_POSTS)
		return false;
	policy->hold.batched_posts++;
	return true;
}

void sn_policy_end_post(struct sn_policy *policy, uint64_t now_ns)
{
	policy->hold.last_post_ns = now_ns;
}

bool sn_policy_has_batch(const struct sn_policy *policy)
{
	return policy->hold.batched_posts;
}

void sn_policy_on_transmit(struct sn_policy *policy)
{
	policy->hold.batched_posts = 0;
}

/* Holding ACKs. */

/* In interrupt mode, the ACK of a WRITE waits at most this long for the program's reply. */
#define REPLY_TIMEOUT_NS (100 * SN_US_NS)

bool sn_policy_may_hold_acks(const struct sn_policy *policy)
{
	return (policy->is_poll_mode || policy->hold.reply_due_ns) && !policy->is_ending;
}

/*
 * A program that called a moment ago, and now gets a single WRITE, probably spins on its memory in
 * order to reply. Sending the ACK now would keep the program off its core, and wake the peer twice.
 */
bool sn_policy_hold_for_reply(struct sn_policy *policy, const struct sn_thread_pass *pass,
			      uint64_t one_sided_packets, uint64_t now_ns)
{
	if (pass->reply_was_missing)
		policy->hold.backoff_until_ns = now_ns + HOLD_BACKOFF_NS;

	bool holds = one_sided_packets == 1 && now_ns >= policy->hold.backoff_until_ns &&
		     has_called_within(policy, ACTIVE_NS, now_ns);

	policy->hold.reply_due_ns = holds ? now_ns + REPLY_TIMEOUT_NS : 0;
	return holds;
}

/* Polling a CQ. */

/* No poller spins for this long after one was preempted. */
#define NO_SPIN_NS (200 * SN_US_NS)

enum {
	/* A poller whose CQ is never empty still receives packets this often. */
	POLLS_PER_RECEIVE = 16,
	MAX_ROUND_POLLS = 16
};

bool sn_policy_begin_poll(struct sn_policy *policy, bool cq_is_empty)
{
	return cq_is_empty || ++policy->poller.polls_since_receive >= POLLS_PER_RECEIVE;
}

void sn_policy_on_poller_receive(struct sn_policy *policy, uint64_t now_ns)
{
	/* The program may have yielded by itself since its last empty poll, as MPI does. */
	if (load_ns(&policy->last_empty_poll_ns) && !policy->poller.has_untimed_post &&
	    detect_preemption(policy, load_ns(&policy->last_call_ns), now_ns))
		policy->poller.round_polls = 0;
	policy->poller.last_receive_ns = now_ns;
	policy->poller.polls_since_receive = 0;
	policy->poller.has_untimed_post = false;
}

void sn_policy_on_untimed_post(struct sn_policy *policy)
{
	policy->poller.has_untimed_post = true;
}

/* Middleware polls several CQs in turn, and is idle only if all of them were empty. */
static bool ends_empty_round(struct sn_policy *policy, const void *cq)
{
	if (!policy->poller.round_polls++) {
		policy->poller.round_first_cq = cq;
		return false;
	}
	if (cq != policy->poller.round_first_cq && policy->poller.round_polls < MAX_ROUND_POLLS)
		return false;
	policy->poller.round_polls = 0;
	return true;
}

static bool poller_may_spin(const struct sn_policy *policy, uint64_t now_ns)
{
	return policy->is_poll_mode && is_recent(policy->last_packet_ns, IDLE_NS, now_ns) &&
	       !is_recent(load_ns(&policy->last_preemption_ns), NO_SPIN_NS, now_ns);
}

bool sn_policy_poller_spins(const struct sn_policy *policy, const void *cq, bool has_shm,
			    uint64_t now_ns)
{
	return cq == policy->poller.round_first_cq && policy->poller.round_polls &&
	       poller_may_spin(policy, now_ns) &&
	       !sn_policy_pollers_read_socket(policy, has_shm, now_ns);
}

bool sn_policy_end_poll(struct sn_policy *policy, const void *cq, bool got_completions,
			bool got_packets, uint64_t now_ns)
{
	store_ns(&policy->last_empty_poll_ns, got_completions ? 0 : now_ns);
	if (got_completions || got_packets) {
		policy->poller.round_polls = 0;
		return false;
	}
	return ends_empty_round(policy, cq) && !poller_may_spin(policy, now_ns);
}

void sn_policy_on_yield(struct sn_policy *policy, uint64_t start_ns, uint64_t now_ns)
{
	store_ns(&policy->last_call_ns, now_ns);
	store_ns(&policy->last_empty_poll_ns, now_ns);
	detect_preemption(policy, start_ns, now_ns);
}

/* The background thread's sleep. */

/* On an oversubscribed host each tick takes a core from a poller, and all work is late anyway. */
#define OVERSUBSCRIBED_TICK_NS (4 * SN_MS_NS)

/* A program that has not called for this long is only a target, and its core may be free. */
#define PASSIVE_NS (10 * SN_MS_NS)

/* For such a program the thread spins this long after a packet, which saves the sender a wakeup. */
#define THREAD_SPIN_NS (50 * SN_US_NS)

/* While the thread spins on shared memory alone, it polls its descriptors this often. */
#define POLL_FDS_PERIOD_NS (200 * SN_US_NS)

/* This is the least time between two heartbeats, each of which costs several system calls. */
#define HEARTBEAT_GAP_NS (100 * SN_US_NS)

#define HOUSEKEEPING_PERIOD_NS SN_SECOND_NS
#define HOUSEKEEPING_OVERDUE_NS (50 * SN_MS_NS)

void sn_policy_start_thread(struct sn_policy *policy, bool has_several_cores, uint64_t now_ns)
{
	policy->thread.has_several_cores = has_several_cores;
	policy->thread.housekeeping_due_ns = now_ns + HOUSEKEEPING_PERIOD_NS;
}

static uint64_t tick_ns(const struct sn_policy *policy, uint64_t now_ns)
{
	if (load_ns(&policy->last_empty_poll_ns) && is_oversubscribed(policy, now_ns))
		return OVERSUBSCRIBED_TICK_NS;
	return TICK_NS;
}

static bool thread_may_spin(const struct sn_policy *policy, uint64_t now_ns)
{
	return policy->thread.has_several_cores &&
	       is_recent(policy->last_packet_ns, THREAD_SPIN_NS, now_ns) &&
	       !has_called_within(policy, PASSIVE_NS, now_ns);
}

static uint64_t next_work_ns(const struct sn_policy *policy, uint64_t timer_ns, bool owes_heartbeat,
			     uint64_t now_ns)
{
	/* No sender wakes the thread for a request that came during the last heartbeat. */
	if (owes_heartbeat)
		return now_ns + HEARTBEAT_GAP_NS;
	if (policy->is_poll_mode)
		return now_ns + tick_ns(policy, now_ns);
	if (thread_may_spin(policy, now_ns))
		return now_ns;
	return policy->hold.reply_due_ns ? sn_min(timer_ns, policy->hold.reply_due_ns) : timer_ns;
}

uint64_t sn_policy_sleep_timeout_ns(const struct sn_policy *policy, uint64_t timer_ns,
				    bool owes_heartbeat, uint64_t now_ns)
{
	uint64_t wake_ns = sn_min(next_work_ns(policy, timer_ns, owes_heartbeat, now_ns),
				  policy->thread.housekeeping_due_ns);

	return wake_ns > now_ns ? wake_ns - now_ns : 0;
}

bool sn_policy_wants_shm_wakeup(const struct sn_policy *policy, uint64_t timeout_ns)
{
	return timeout_ns && !policy->is_poll_mode;
}

struct sn_sleep_plan sn_policy_begin_sleep(struct sn_policy *policy, uint64_t timeout_ns,
					   bool has_shm, uint64_t now_ns)
{
	bool socket_is_busy = sn_policy_pollers_read_socket(policy, has_shm, now_ns);
	bool polls_fds = timeout_ns || socket_is_busy ||
			 !is_recent(policy->thread.last_poll_fds_ns, POLL_FDS_PERIOD_NS, now_ns);

	if (polls_fds)
		policy->thread.last_poll_fds_ns = now_ns;
	return (struct sn_sleep_plan){
		.polls_fds = polls_fds,
		.watches_socket = !policy->is_poll_mode || !socket_is_busy,
		.yields_core = !timeout_ns && !is_recent(policy->last_packet_ns, IDLE_NS, now_ns),
	};
}

/* The sender of a stream of small WRITEs takes more than this for each. */
#define LINGER_PER_PACKET_NS 64
#define MAX_LINGER_NS (2 * SN_US_NS)

enum {
	SMALL_PACKET_BYTES = 256
};

/*
 * A thread that reads each WRITE as it comes takes the ring's cache line from the sender each time,
 * and gives it an ACK for each to process. If it stays behind a little, the sender is much faster.
 */
uint64_t sn_policy_linger_ns(const struct sn_policy *policy, uint64_t one_sided_packets,
			     uint64_t moved_bytes, uint64_t now_ns)
{
	if (one_sided_packets < 2 || moved_bytes > one_sided_packets * SMALL_PACKET_BYTES ||
	    policy->is_poll_mode || !thread_may_spin(policy, now_ns) ||
	    sn_policy_pollers_read_socket(policy, true, now_ns))
		return 0;
	return sn_min(one_sided_packets * LINGER_PER_PACKET_NS, MAX_LINGER_NS);
}

enum sn_housekeeping sn_policy_begin_housekeeping(struct sn_policy *policy, uint64_t now_ns)
{
	uint64_t due_ns = policy->thread.housekeeping_due_ns;

	if (now_ns < due_ns)
		return SN_HOUSEKEEPING_NOT_DUE;
	policy->thread.housekeeping_due_ns = now_ns + HOUSEKEEPING_PERIOD_NS;
	return now_ns > due_ns + HOUSEKEEPING_OVERDUE_NS ? SN_HOUSEKEEPING_OVERDUE
							 : SN_HOUSEKEEPING_DUE;
}
