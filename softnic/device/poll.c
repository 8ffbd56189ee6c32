/* ibv_poll_cq(): a poller moves the packets itself, and yields its core when it is idle. */
#include <sched.h>

#include "softnic/device/fork.h"
#include "softnic/os/clock.h"

enum {
	/* A spinning poller checks a ring this many times in all, which takes about 300 ns. */
	SPIN_RING_CHECKS = 512
};

static void yield_core(struct sn_policy *policy)
{
	uint64_t start_ns = sn_clock_ns();

	sched_yield();
	sn_policy_on_yield(policy, start_ns, sn_clock_ns());
}

/* Returns whether packets had arrived. An ACK waits if the program is about to see its message. */
static bool poll_links(struct sn_device *device, const struct sn_cq *cq)
{
	struct sn_policy *policy = &device->progress.policy;
	uint64_t now_ns = device->nic.now_ns = sn_clock_ns();

	sn_policy_on_poller_receive(policy, now_ns);

	bool from_socket = sn_policy_pollers_read_socket(policy, device->shm.key, now_ns);
	bool got_packets = sn_progress_receive(device, from_socket);

	sn_progress_transmit(device, sn_cq_count(cq));
	return got_packets;
}

static bool must_make_way(const struct sn_device *device)
{
	return device->lock_waiters || (device->lock_spinners && device->is_idle);
}

/* An empty poll that may spin waits here, and so sees a packet the moment that it arrives. */
static bool spin_on_rings(struct sn_device *device, const struct sn_cq *cq)
{
	for (int checks = 0; checks < SPIN_RING_CHECKS && !must_make_way(device);
	     checks += device->shm.rx_ring_count + 1) {
		if (!sn_shm_has_batch(&device->shm))
			continue;
		sn_progress_receive(device, false);
		sn_progress_transmit(device, sn_cq_count(cq));
		return true;
	}
	return false;
}

/* Sets *@yields if the caller should yield its core. */
static int poll_once(struct sn_device *device, struct sn_cq *cq, int max, struct ibv_wc *wcs,
		     bool *yields)
{
	struct sn_policy *policy = &device->progress.policy;

	/* A poller that spins would always win the lock back from a thread that waits for it. */
	*yields = !sn_cq_count(cq) && !cq->overrun && must_make_way(device) && !sn_cq_has_stale(cq);
	if (*yields)
		return 0;
	sn_progress_lock_untimed(device);

	bool got_packets = sn_policy_begin_poll(policy, !sn_cq_count(cq)) && poll_links(device, cq);

	if (!got_packets && !sn_cq_count(cq) &&
	    sn_policy_poller_spins(policy, cq, device->shm.key, device->nic.now_ns))
		got_packets = spin_on_rings(device, cq);

	int taken = sn_cq_poll(cq, max, wcs);

	atomic_store_explicit(&device->is_idle, !taken && !got_packets, memory_order_relaxed);
	*yields = sn_policy_end_poll(policy, cq, taken, got_packets, device->nic.now_ns);
	sn_progress_end_verb(device);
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
	yield_core(&device->progress.policy);
	/*
	 * Completions may have come meanwhile. A program that is told of none, and then of the
	 * disconnect that followed them, destroys the QP and loses them.
	 */
	return poll_once(device, cq, max, wcs, &yields);
}
