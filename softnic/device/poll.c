/* ibv_poll_cq(): looking for packets, and giving the core to whoever has work. */
#include <sched.h>

#include "softnic/device/fork.h"
#include "softnic/os/clock.h"

/* A waiting poller that was away this long has let another thread run. For a while none spins. */
#define SWITCH_NS (4 * SN_US_NS)
#define CROWDED_NS (200 * SN_US_NS)

/* Longer than the background thread keeps a poller from its core. */
#define LONG_WAIT_NS (100 * SN_US_NS)

enum {
	/* A poller whose CQ is never empty still looks for packets this often. */
	POLLS_PER_LOOK = 16,
	MAX_ROUND_POLLS = 16
};

/* Returns whether another thread ran meanwhile. */
static bool note_absence(struct sn_progress *progress, uint64_t since_ns, uint64_t now_ns)
{
	if (sn_was_within(since_ns, SWITCH_NS, now_ns))
		return false;
	sn_publish(&progress->crowded_ns, now_ns);
	if (!sn_was_within(since_ns, LONG_WAIT_NS, now_ns))
		sn_publish(&progress->long_wait_ns, now_ns);
	return true;
}

static void offer_core(struct sn_progress *progress)
{
	uint64_t now_ns = sn_clock_ns();

	progress->yielders++;
	sched_yield();

	uint64_t back_ns = sn_clock_ns();

	sn_publish(&progress->last_call_ns, back_ns);
	sn_publish(&progress->last_waiting_ns, back_ns);
	note_absence(progress, now_ns, back_ns);
	progress->yielders--;
}

/* Returns whether packets had come. An ACK waits if the program is about to see its message. */
static bool look(struct sn_device *device, struct sn_cq *cq)
{
	struct sn_progress *progress = &device->progress;
	uint64_t now_ns = device->nic.now_ns = sn_clock_ns();

	/* The program may have yielded by itself, as MPI does. */
	if (progress->last_waiting_ns && note_absence(progress, progress->last_call_ns, now_ns))
		progress->idle_polls = 0;
	progress->last_look_ns = now_ns;
	progress->polls_since_look = 0;

	bool any = sn_progress_receive(device, sn_progress_is_socket_busy(device));

	sn_progress_transmit(device, sn_cq_count(cq));
	return any;
}

/* Middleware polls several CQs in turn, and has nothing to do only if all were empty. */
static bool ends_idle_round(struct sn_progress *progress, const struct sn_cq *cq)
{
	if (!progress->idle_polls++) {
		progress->first_idle_cq = cq;
		return false;
	}
	if (cq != progress->first_idle_cq && progress->idle_polls < MAX_ROUND_POLLS)
		return false;
	progress->idle_polls = 0;
	return true;
}

static bool may_spin(const struct sn_progress *progress, uint64_t now_ns)
{
	return progress->parked && sn_was_within(progress->last_packet_ns, SN_QUIET_NS, now_ns) &&
	       !sn_was_within(progress->crowded_ns, CROWDED_NS, now_ns);
}

/* Sets @yields if the core should be offered. */
static int poll_once(struct sn_device *device, struct sn_cq *cq, int max, struct ibv_wc *wcs,
		     bool *yields)
{
	struct sn_progress *progress = &device->progress;
	bool any = false;

	*yields = !sn_cq_count(cq) && !cq->overrun && device->lock_waiters;
	if (*yields)
		return 0;
	sn_progress_lock_untimed(device);
	if (!sn_cq_count(cq) || ++progress->polls_since_look >= POLLS_PER_LOOK)
		any = look(device, cq);

	uint64_t now_ns = device->nic.now_ns;
	int taken = sn_cq_poll(cq, max, wcs);

	if (taken || any)
		progress->idle_polls = 0;
	else
		*yields = ends_idle_round(progress, cq) && !may_spin(progress, now_ns);
	progress->has_waited |= !taken;
	sn_publish(&progress->last_waiting_ns, taken ? 0 : now_ns);
	sn_progress_return(device);
	return taken;
}

int sn_progress_poll(struct sn_device *device, struct sn_cq *cq, int max, struct ibv_wc *wcs)
{
	if (device->inherited)
		return sn_fork_refuse_poll(device);

	bool yields;
	int taken = poll_once(device, cq, max, wcs, &yields);

	if (!yields)
		return taken;
	offer_core(&device->progress);
	/*
	 * Completions may have come meanwhile. A program that is told of none, and then of the
	 * disconnect that followed them, destroys the QP and loses them.
	 */
	return poll_once(device, cq, max, wcs, &yields);
}
