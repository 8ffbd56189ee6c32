/* The NIC's work, as the program's own threads do it. */
#include <sched.h>

#include "softnic/engine/engine.h"
#include "softnic/host/clock.h"
#include "softnic/transport/schedule.h"

/* The socket is the pollers' for this long after a datagram. */
#define BUSY_NS (20 * SN_MS_NS)

/* A yield that takes this long has let another thread run. For a while, nobody spins then. */
#define SWITCH_NS (4 * SN_US_NS)
#define CROWDED_NS (200 * SN_US_NS)

/* Posts that follow each other this closely are a stream, which a longer pause ends. */
#define STREAM_GAP_NS (2 * SN_US_NS)
#define STREAM_PAUSE_NS (200 * SN_US_NS)

enum {
	SLEEP_ABSENCE = 4,
	CATCH_UP_ROUNDS = 64,
	STREAM_STREAK = 4,
	MAX_STREAK = 16,
	POSTS_PER_DATAGRAM = 64,
	POSTS_PER_BATCH = 20,
	/* A poller whose CQ is never empty still looks for packets this often. */
	POLLS_PER_LOOK = 16
};

static void publish(_Atomic uint64_t *when_ns, uint64_t value)
{
	atomic_store_explicit(when_ns, value, memory_order_relaxed);
}

static bool is_forking(const struct sn_engine *engine)
{
	return engine->forking_thread && pthread_equal(engine->forking_thread, pthread_self());
}

static void take_lock(struct sn_engine *engine)
{
	if (!is_forking(engine)) {
		struct sn_visit visit = sn_visit_begin();

		if (pthread_mutex_trylock(&engine->lock)) {
			/* A spinning poller would always win the lock back, so ask it to wait. */
			engine->lock_waiters++;
			pthread_mutex_lock(&engine->lock);
			engine->lock_waiters--;
		}
		engine->visit = visit;
	}
}

void sn_progress_lock(struct sn_engine *engine)
{
	take_lock(engine);
	engine->nic.now_ns = sn_clock_ns();
}

void sn_progress_unlock(struct sn_engine *engine)
{
	struct sn_visit visit = engine->visit;

	if (is_forking(engine))
		return;
	pthread_mutex_unlock(&engine->lock);
	sn_visit_end(visit);
}

void sn_progress_transmit(struct sn_engine *engine, bool hold_acks)
{
	struct sn_progress *progress = &engine->progress;
	/* The background thread must be sure to come by soon, and send what the program did not. */
	bool may_hold = (progress->parked || progress->reply_due_ns) && !progress->ending;

	progress->held_posts = 0;
	sn_nic_transmit(&engine->nic, hold_acks && may_hold);
	if (engine->shm.unflushed) {
		sn_shm_flush(&engine->shm);
		progress->last_packet_ns = engine->nic.now_ns;
	}
	if (engine->udp.batch_count) {
		sn_udp_flush(&engine->udp);
		progress->last_packet_ns = progress->last_datagram_ns = engine->nic.now_ns =
			sn_clock_ns();
	}
}

static void unlock(struct sn_engine *engine)
{
	struct sn_progress *progress = &engine->progress;

	/* While it is parked, pollers run the timers, and it is at most a tick late. */
	if (!progress->parked && sn_nic_deadline_ns(&engine->nic) < progress->wake_ns)
		sn_progress_kick(progress);
	publish(&progress->last_call_ns, engine->nic.now_ns);
	sn_progress_unlock(engine);
}

void sn_engine_enter(struct sn_engine *engine)
{
	sn_progress_lock(engine);
	if (engine->progress.held_posts)
		sn_progress_transmit(engine, true);
}

void sn_engine_leave(struct sn_engine *engine)
{
	sn_progress_transmit(engine, true);
	unlock(engine);
}

void sn_engine_enter_to_post(struct sn_engine *engine)
{
	take_lock(engine);
}

/* Whether this post should wait, to share a system call or a cache line with the next ones. */
static bool is_streaming(struct sn_engine *engine)
{
	struct sn_progress *progress = &engine->progress;
	uint64_t now_ns = engine->nic.now_ns;
	bool by_udp = sn_progress_is_socket_busy(engine);

	if (sn_was_within(progress->last_post_ns, STREAM_GAP_NS, now_ns) && !progress->has_waited)
		progress->streak = sn_min(progress->streak + 1, MAX_STREAK);
	else
		progress->streak = sn_was_within(progress->last_post_ns, STREAM_PAUSE_NS, now_ns)
					   ? progress->streak / 2
					   : 0;
	progress->has_waited = false;
	return progress->streak >= STREAM_STREAK && progress->parked && !progress->ending &&
	       now_ns >= progress->next_guess_ns &&
	       progress->held_posts + 1 < (by_udp ? POSTS_PER_DATAGRAM : POSTS_PER_BATCH);
}

void sn_engine_leave_posted(struct sn_engine *engine)
{
	struct sn_progress *progress = &engine->progress;

	if (sn_nic_has_requests(&engine->nic)) {
		engine->nic.now_ns = sn_clock_ns();
		if (is_streaming(engine))
			progress->held_posts++;
		else
			sn_progress_transmit(engine, true);
		progress->last_post_ns = engine->nic.now_ns;
	}
	unlock(engine);
}

static unsigned int read_links(struct sn_engine *engine, bool from_socket)
{
	struct sn_progress *progress = &engine->progress;
	unsigned int datagrams = from_socket ? sn_udp_receive(&engine->udp) : 0;
	unsigned int batches = sn_shm_receive(&engine->shm);

	if (datagrams)
		progress->last_datagram_ns = engine->nic.now_ns;
	if (datagrams || batches)
		progress->last_packet_ns = engine->nic.now_ns;
	return datagrams + batches;
}

void sn_progress_receive(struct sn_engine *engine, bool from_socket)
{
	struct sn_nic *nic = &engine->nic;
	unsigned int more = read_links(engine, from_socket);

	if (sn_nic_deadline_ns(nic) <= nic->now_ns) {
		/* If it was we who were away, a timer's answer may have come. */
		for (int i = 0; more && i < CATCH_UP_ROUNDS; i++)
			more = read_links(engine, from_socket);
		sn_nic_run_timers(nic);
	}
}

bool sn_progress_is_socket_busy(const struct sn_engine *engine)
{
	return !engine->shm.key ||
	       sn_was_within(engine->progress.last_datagram_ns, BUSY_NS, engine->nic.now_ns);
}

static void offer_core(struct sn_progress *progress, uint64_t now_ns)
{
	progress->yielders++;
	sched_yield();

	uint64_t back_ns = sn_clock_ns();

	publish(&progress->last_call_ns, back_ns);
	publish(&progress->last_waiting_ns, back_ns);
	if (back_ns - now_ns > SWITCH_NS)
		publish(&progress->crowded_ns, back_ns);
	progress->yielders--;
}

/* An ACK waits if the program is about to see its message. */
static void step_for(struct sn_engine *engine, struct sn_cq *cq)
{
	engine->nic.now_ns = sn_clock_ns();
	engine->progress.polls_since_look = 0;
	sn_progress_receive(engine, sn_progress_is_socket_busy(engine));
	sn_progress_transmit(engine, sn_cq_count(cq));
}

static int poll_once(struct sn_engine *engine, struct sn_cq *cq, int max, struct ibv_wc *wcs)
{
	struct sn_progress *progress = &engine->progress;

	if (!sn_cq_count(cq) && !cq->overrun && engine->lock_waiters) {
		offer_core(progress, sn_clock_ns());
		return 0;
	}
	take_lock(engine);
	if (!sn_cq_count(cq) || ++progress->polls_since_look >= POLLS_PER_LOOK)
		step_for(engine, cq);

	uint64_t now_ns = engine->nic.now_ns;
	int taken = sn_cq_poll(cq, max, wcs);
	bool may_spin = progress->parked &&
			sn_was_within(progress->last_packet_ns, SN_QUIET_NS, now_ns) &&
			!sn_was_within(progress->crowded_ns, CROWDED_NS, now_ns);

	progress->has_waited |= !taken;
	publish(&progress->last_waiting_ns, taken ? 0 : now_ns);
	unlock(engine);
	if (!taken && !may_spin)
		offer_core(progress, now_ns);
	return taken;
}

/*
 * Completions may have come while we yielded. A program that is told of none, and then of the
 * disconnect that followed them, destroys the QP and loses them.
 */
int sn_progress_poll(struct sn_engine *engine, struct sn_cq *cq, int max, struct ibv_wc *wcs)
{
	int taken = poll_once(engine, cq, max, wcs);

	return taken || !sn_cq_count(cq) ? taken : poll_once(engine, cq, max, wcs);
}

void sn_progress_expect_sleep(struct sn_engine *engine)
{
	struct sn_progress *progress = &engine->progress;

	progress->absence = sn_max(progress->absence, SLEEP_ABSENCE);
	if (progress->parked) {
		progress->parked = false;
		sn_progress_kick(progress);
	}
}

void sn_progress_end(struct sn_engine *engine)
{
	engine->progress.ending = true;
	sn_progress_transmit(engine, false);
}
