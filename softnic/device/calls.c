/* The NIC's work, as the program's own threads do it. */
#include "softnic/core/port/schedule.h"
#include "softnic/device/device.h"
#include "softnic/os/clock.h"

/* The socket is the pollers' for this long after a datagram. */
#define BUSY_NS (20 * SN_MS_NS)

/* Posts that follow each other this closely are a stream, which a longer pause ends. */
#define STREAM_GAP_NS (2 * SN_US_NS)
#define STREAM_PAUSE_NS (200 * SN_US_NS)

enum {
	SLEEP_ABSENCE = 4,
	CATCH_UP_ROUNDS = 64,
	STREAM_STREAK = 4,
	MAX_STREAK = 16,
	POSTS_PER_DATAGRAM = 64
};

static bool is_forking(const struct sn_engine *engine)
{
	return engine->forking_thread && pthread_equal(engine->forking_thread, pthread_self());
}

void sn_progress_lock_untimed(struct sn_engine *engine)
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
	sn_progress_lock_untimed(engine);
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
	bool may_hold = (progress->parked || progress->reply_due_ns) && !progress->ending &&
			engine->lease.daemon_fd >= 0;

	progress->held_posts = 0;
	if (engine->inherited)
		return;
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
	/* An ACK that a fault delays has not left yet. */
	if (engine->nic.owed_acks.in_use &&
	    !(engine->faults && sn_held_first(&engine->faults->held[SN_OUTBOUND])))
		sn_owed_acks_release(&engine->nic);
}

uint64_t sn_progress_deadline_ns(const struct sn_engine *engine)
{
	uint64_t deadline_ns = sn_nic_deadline_ns(&engine->nic);

	return engine->faults ? sn_min(deadline_ns, sn_faults_deadline_ns(engine->faults))
			      : deadline_ns;
}

void sn_progress_return(struct sn_engine *engine)
{
	struct sn_progress *progress = &engine->progress;

	/* While it is parked, pollers run the timers, and it is at most a tick late. */
	if (!progress->parked && sn_progress_deadline_ns(engine) < progress->wake_ns)
		sn_progress_kick(progress);
	sn_publish(&progress->last_call_ns, engine->nic.now_ns);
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
	sn_progress_return(engine);
}

void sn_engine_enter_to_post(struct sn_engine *engine)
{
	sn_progress_lock_untimed(engine);
	if (engine->shows_timestamps)
		engine->nic.now_ns = sn_clock_ns();
}

/* Whether this post should wait, to share a system call with the next ones. */
static bool is_streaming(struct sn_engine *engine)
{
	struct sn_progress *progress = &engine->progress;
	uint64_t now_ns = engine->nic.now_ns;

	if (sn_was_within(progress->last_post_ns, STREAM_GAP_NS, now_ns) && !progress->has_waited)
		progress->streak = sn_min(progress->streak + 1, MAX_STREAK);
	else
		progress->streak = sn_was_within(progress->last_post_ns, STREAM_PAUSE_NS, now_ns)
					   ? progress->streak / 2
					   : 0;
	progress->has_waited = false;
	return progress->streak >= STREAM_STREAK && progress->parked && !progress->ending &&
	       now_ns >= progress->next_guess_ns && progress->held_posts + 1 < POSTS_PER_DATAGRAM;
}

void sn_engine_leave_posted(struct sn_engine *engine)
{
	struct sn_progress *progress = &engine->progress;

	if (sn_nic_has_requests(&engine->nic)) {
		engine->nic.now_ns = sn_clock_ns();
		/* By shared memory, a request is visible to its peer when the post returns. */
		if (!(engine->shm.key && engine->nic.has_local_posts) && is_streaming(engine))
			progress->held_posts++;
		else
			sn_progress_transmit(engine, true);
		progress->last_post_ns = engine->nic.now_ns;
	}
	sn_progress_return(engine);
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

bool sn_progress_receive(struct sn_engine *engine, bool from_socket)
{
	struct sn_nic *nic = &engine->nic;
	unsigned int more = read_links(engine, from_socket);
	bool any = more;

	if (engine->faults && sn_faults_deadline_ns(engine->faults) <= nic->now_ns)
		sn_faults_run(engine->faults);
	if (sn_nic_deadline_ns(nic) <= nic->now_ns) {
		/* If it was we who were away, a timer's answer may have come. */
		for (int i = 0; more && i < CATCH_UP_ROUNDS; i++)
			more = read_links(engine, from_socket);
		sn_nic_run_timers(nic);
	}
	return any;
}

bool sn_progress_is_socket_busy(const struct sn_engine *engine)
{
	return !engine->shm.key ||
	       sn_was_within(engine->progress.last_datagram_ns, BUSY_NS, engine->nic.now_ns);
}

void sn_progress_expect_sleep(struct sn_engine *engine)
{
	struct sn_progress *progress = &engine->progress;

	progress->absence = sn_max(progress->absence, SLEEP_ABSENCE);
	sn_publish(&progress->long_wait_ns, 0);
	if (progress->parked) {
		progress->parked = false;
		sn_progress_kick(progress);
	}
}

void sn_progress_flush(struct sn_engine *engine)
{
	engine->nic.is_urgent = true;
	sn_nic_hurry(&engine->nic);
	sn_progress_transmit(engine, false);
	if (engine->faults) {
		sn_faults_flush(engine->faults);
		sn_progress_transmit(engine, false);
	}
	engine->nic.is_urgent = false;
}

void sn_progress_end(struct sn_engine *engine)
{
	engine->progress.ending = true;
	if (engine->faults)
		sn_faults_end(engine->faults);
	sn_progress_flush(engine);
}
