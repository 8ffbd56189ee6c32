/* Taking the device's lock, and entering and leaving the device in a verb. */
#include "softnic/core/port/schedule.h"
#include "softnic/device/device.h"
#include "softnic/os/clock.h"

static bool is_forking(const struct sn_device *device)
{
	return device->forking_thread && pthread_equal(device->forking_thread, pthread_self());
}

/* Each test of a busy lock costs its holder a cache miss, so the gap between two tests doubles. */
#define MIN_TEST_GAP_NS 400
#define MAX_TEST_GAP_NS (4 * SN_US_NS)

/* A holder that has work may keep the lock from a waiting thread for this long. */
#define QUANTUM_NS (50 * SN_US_NS)

static uint32_t acquisitions_of(const struct sn_device *device)
{
	return atomic_load_explicit(&device->lock_acquisitions, memory_order_relaxed);
}

/*
 * Try to get the lock without sleeping. A thread that makes one call after another keeps the lock
 * until it pauses, because each change of hands moves the NIC's state to another core's cache.
 */
static bool spin_for_lock(struct sn_device *device)
{
	uint64_t test_ns = sn_clock_ns(), until_ns = test_ns + QUANTUM_NS, gap_ns = MIN_TEST_GAP_NS;

	/* The sum of the gaps ends the loop if the program has frozen the clock. */
	for (uint64_t spun_ns = 0; spun_ns < QUANTUM_NS && test_ns < until_ns; spun_ns += gap_ns) {
		uint32_t before = acquisitions_of(device);

		test_ns = sn_spin_ns(test_ns, gap_ns);
		gap_ns = sn_min(2 * gap_ns, MAX_TEST_GAP_NS);
		if (acquisitions_of(device) == before && !pthread_mutex_trylock(&device->lock))
			return true;
	}
	return false;
}

/*
 * Only the program's threads spin, and only for each other. The background thread has usually taken
 * its core from one of them, and the spinning would keep it off the other cores.
 */
static void wait_for_lock(struct sn_device *device)
{
	bool spins = !device->progress.thread_wants_lock;

	if (spins) {
		device->lock_spinners++;

		bool has_lock = spin_for_lock(device);

		device->lock_spinners--;
		if (has_lock)
			return;
	}
	/* A poller would always win the lock back, so ask it to wait even if it has work. */
	device->lock_waiters++;
	if (!spins || !spin_for_lock(device))
		pthread_mutex_lock(&device->lock);
	device->lock_waiters--;
}

void sn_progress_lock_untimed(struct sn_device *device)
{
	if (!is_forking(device)) {
		struct sn_call_guard guard = sn_call_guard_begin();

		if (pthread_mutex_trylock(&device->lock))
			wait_for_lock(device);
		atomic_store_explicit(&device->lock_acquisitions, acquisitions_of(device) + 1,
				      memory_order_relaxed);
		device->guard = guard;
		if (sn_device_port_is_outdated(&device->port))
			sn_device_follow_controls(device);
	}
}

void sn_progress_lock(struct sn_device *device)
{
	sn_progress_lock_untimed(device);
	device->nic.now_ns = sn_clock_ns();
}

void sn_progress_unlock(struct sn_device *device)
{
	struct sn_call_guard guard = device->guard;

	if (is_forking(device))
		return;
	pthread_mutex_unlock(&device->lock);
	sn_call_guard_end(guard);
}

void sn_progress_end_verb(struct sn_device *device)
{
	struct sn_progress *progress = &device->progress;

	if (sn_policy_thread_runs_timers(&progress->policy) &&
	    sn_progress_deadline_ns(device) < progress->wake_ns)
		sn_progress_wake_thread(progress);
	sn_policy_on_call(&progress->policy, device->nic.now_ns);
	sn_progress_unlock(device);
}

void sn_progress_expect_sleep(struct sn_device *device)
{
	if (sn_policy_expect_sleep(&device->progress.policy))
		sn_progress_wake_thread(&device->progress);
}

void sn_device_enter(struct sn_device *device)
{
	sn_progress_lock(device);
	if (sn_policy_has_batch(&device->progress.policy))
		sn_progress_transmit(device, true);
}

void sn_device_leave(struct sn_device *device)
{
	sn_progress_transmit(device, true);
	sn_progress_end_verb(device);
}

void sn_device_enter_to_post(struct sn_device *device)
{
	sn_progress_lock_untimed(device);
	if (device->shows_timestamps)
		device->nic.now_ns = sn_clock_ns();
}

/*
 * In poll mode the NIC's time is at most a tick old, and the coarse clock covers a process that
 * was stopped meanwhile. That is exact enough for RC within a host, where no timeout counts without
 * a heartbeat. Injected delays, the switch and SRD's short timers need the exact time.
 */
static void set_time_of_post(struct sn_device *device)
{
	struct sn_policy *policy = &device->progress.policy;
	struct sn_nic *nic = &device->nic;

	if (!policy->is_poll_mode || nic->has_remote_posts || !device->shm.key || device->faults ||
	    device->switch_link || sn_profile_follows_efa(nic->profile)) {
		nic->now_ns = sn_clock_ns();
		return;
	}

	uint64_t coarse_ns = sn_coarse_clock_ns();

	nic->now_ns = sn_max(nic->now_ns, coarse_ns);
	sn_policy_on_untimed_post(policy);
}

void sn_device_leave_posted(struct sn_device *device)
{
	struct sn_policy *policy = &device->progress.policy;
	struct sn_nic *nic = &device->nic;

	if (sn_nic_has_requests(nic)) {
		atomic_store_explicit(&device->is_idle, false, memory_order_relaxed);
		set_time_of_post(device);
		/* By shared memory, a request is visible to its peer when the post returns. */
		if ((device->shm.key && nic->has_local_posts) ||
		    !sn_policy_batch_post(policy, nic->now_ns))
			sn_progress_transmit(device, true);
		sn_policy_end_post(policy, nic->now_ns);
	}
	sn_progress_end_verb(device);
}
