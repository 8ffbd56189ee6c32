/* The NIC's work, as the program's own threads do it. */
#include <sched.h>

#include "softnic/engine/engine.h"
#include "softnic/host/clock.h"
#include "softnic/transport/schedule.h"

/* A poller that has seen no packet for this long offers its core to whoever has work. */
#define SPIN_NS (25 * SN_US_NS)

/* A poller whose CQ is never empty still looks at the socket this often. */
#define RECEIVE_EVERY_NS (50 * SN_US_NS)

enum {
	SLEEP_ABSENCE = 4,
	CATCH_UP_ROUNDS = 64
};

static void publish(_Atomic uint64_t *when_ns, uint64_t value)
{
	atomic_store_explicit(when_ns, value, memory_order_relaxed);
}

static bool is_forking(const struct sn_engine *engine)
{
	return engine->forking_thread && pthread_equal(engine->forking_thread, pthread_self());
}

void sn_progress_lock(struct sn_engine *engine)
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

void sn_engine_enter(struct sn_engine *engine)
{
	sn_progress_lock(engine);
}

void sn_progress_transmit(struct sn_engine *engine, bool hold_acks)
{
	const struct sn_progress *progress = &engine->progress;
	/* The background thread must be sure to come by soon, and send what the program did not. */
	bool may_hold = (progress->parked || progress->reply_due_ns) && !progress->ending;

	sn_nic_transmit(&engine->nic, hold_acks && may_hold);
	if (engine->udp.batch_count) {
		sn_udp_flush(&engine->udp);
		engine->progress.last_packet_ns = engine->nic.now_ns = sn_clock_ns();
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

void sn_engine_leave(struct sn_engine *engine)
{
	sn_progress_transmit(engine, true);
	unlock(engine);
}

unsigned int sn_progress_receive(struct sn_engine *engine)
{
	struct sn_nic *nic = &engine->nic;
	unsigned int datagrams = sn_udp_receive(&engine->udp);

	if (sn_nic_deadline_ns(nic) <= nic->now_ns) {
		/* If it was we who were away, a timer's answer may be in the socket. */
		for (unsigned int more = datagrams, i = 0; more && i < CATCH_UP_ROUNDS; i++)
			more = sn_udp_receive(&engine->udp);
		sn_nic_run_timers(nic);
	}
	if (datagrams)
		engine->progress.last_packet_ns = nic->now_ns;
	publish(&engine->progress.last_receive_ns, nic->now_ns);
	return datagrams;
}

static bool may_receive(const struct sn_engine *engine)
{
	return engine->udp.io && !engine->udp.io->owns_socket;
}

/* Take in packets for a poller. An ACK waits if the program is about to see its message. */
static void step_for(struct sn_engine *engine, struct sn_cq *cq)
{
	sn_progress_receive(engine);
	sn_progress_transmit(engine, sn_cq_count(cq));
}

int sn_progress_poll(struct sn_engine *engine, struct sn_cq *cq, int max, struct ibv_wc *wcs)
{
	struct sn_progress *progress = &engine->progress;

	if (!sn_cq_count(cq) && !cq->overrun && (engine->lock_waiters || !may_receive(engine))) {
		uint64_t now_ns = sn_clock_ns();

		publish(&progress->last_call_ns, now_ns);
		publish(&progress->last_waiting_ns, now_ns);
		sched_yield();
		return 0;
	}
	sn_progress_lock(engine);

	struct sn_nic *nic = &engine->nic;

	if (may_receive(engine) &&
	    (!sn_cq_count(cq) || nic->now_ns - progress->last_receive_ns > RECEIVE_EVERY_NS))
		step_for(engine, cq);

	int taken = sn_cq_poll(cq, max, wcs);
	bool idle =
		!taken && (!progress->parked || nic->now_ns - progress->last_packet_ns > SPIN_NS);

	publish(&progress->last_waiting_ns, taken ? 0 : nic->now_ns);
	unlock(engine);
	if (idle)
		sched_yield();
	return taken;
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
