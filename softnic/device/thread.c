/* The background thread, which does the NIC's work when the program does not. */
#include <sched.h>

#include "softnic/core/port/schedule.h"
#include "softnic/device/device.h"
#include "softnic/device/heartbeat.h"
#include "softnic/device/renumber.h"
#include "softnic/host/host_counters.h"
#include "softnic/os/clock.h"

/* Sleep as the policy says, with the lock released. Returns false if our descriptors are gone. */
static bool sleep_unlocked(struct sn_device *device)
{
	struct sn_progress *progress = &device->progress;
	struct sn_policy *policy = &progress->policy;
	struct sn_io *io = device->udp.io;
	uint64_t now_ns = device->nic.now_ns;
	uint64_t timeout_ns = sn_policy_sleep_timeout_ns(policy, sn_progress_deadline_ns(device),
							 sn_heartbeat_is_requested(device), now_ns);

	if (!sn_shm_request_wakeup(&device->shm, sn_policy_wants_shm_wakeup(policy, timeout_ns)))
		timeout_ns = 0;

	struct sn_sleep_plan plan =
		sn_policy_begin_sleep(policy, timeout_ns, device->shm.key, now_ns);

	progress->wake_ns = timeout_ns ? now_ns + timeout_ns : 0;
	if (plan.polls_fds)
		io->arm(io, plan.watches_socket);
	atomic_store_explicit(&progress->thread_wants_lock, false, memory_order_relaxed);
	sn_progress_unlock(device);

	bool has_descriptors = !plan.polls_fds || io->sleep(io, timeout_ns);

	/* A thread that spins would always win the lock back from one that waits for it. */
	if (plan.yields_core || (!timeout_ns && device->lock_waiters))
		sched_yield();
	atomic_store_explicit(&progress->thread_wants_lock, true, memory_order_relaxed);
	sn_progress_lock(device);
	progress->wake_ns = 0;
	return has_descriptors;
}

/* The daemon takes this process for dead, and lends its socket and its QPN block to another. */
static void close_dead_device(struct sn_device *device)
{
	sn_log_warn(
		&device->nic,
		"the program has closed the NIC's descriptors by a bare system call, so the device "
		"is dead; use libc's close_range or closefrom, or open the device afterwards");
	sn_fd_lose_all();
	sn_shm_close(&device->shm);
	sn_udp_close(&device->udp);
	sn_capture_close(&device->capture);
}

/* The thread keeps the lock meanwhile, so it does not linger while another thread waits. */
static void linger(const struct sn_device *device, uint64_t duration_ns)
{
	if (duration_ns && !device->lock_waiters)
		sn_spin_ns(sn_clock_ns(), duration_ns);
}

/* One pass over the NIC's work: receive, run the timers and transmit. */
static void move_packets(struct sn_device *device)
{
	struct sn_policy *policy = &device->progress.policy;
	struct sn_nic *nic = &device->nic;
	struct sn_thread_pass pass =
		sn_policy_begin_pass(policy, sn_nic_holds_acks(nic), nic->now_ns);
	uint64_t one_sided_before = nic->one_sided_packets;
	uint64_t bytes_before = nic->counters.received_bytes,
		 sent_before = nic->counters.sent_bytes;
	struct sn_io_events events = device->udp.io->collect(device->udp.io, &device->udp.sink);

	if (events.datagrams)
		sn_policy_on_udp_traffic(policy, nic->now_ns);
	sn_policy_review_poll_mode(policy, &pass, nic->now_ns);
	if (events.wakeup)
		sn_wakeup_dispatch(device);
	if (events.readable || sn_policy_thread_receives(policy, nic->now_ns)) {
		/* The back end reports nothing about a socket that was left to the pollers. */
		bool was_unwatched =
			pass.was_poll_mode &&
			sn_policy_pollers_read_socket(policy, device->shm.key, nic->now_ns);

		sn_progress_receive(device, events.readable || was_unwatched);
	}

	uint64_t one_sided = nic->one_sided_packets - one_sided_before;
	bool hold_acks = sn_policy_hold_for_reply(policy, &pass, one_sided, nic->now_ns);

	sn_progress_transmit(device, hold_acks);
	sn_policy_end_pass(policy, &pass, one_sided, sn_nic_holds_acks(nic));
	linger(device, sn_policy_linger_ns(policy, one_sided,
					   nic->counters.received_bytes - bytes_before +
						   nic->counters.sent_bytes - sent_before,
					   nic->now_ns));
}

static void explain_hangs(struct sn_device *device)
{
	sn_list_for_each(node, &device->clients) {
		struct sn_device_client *client = sn_device_client_at(node);

		client->explain_hangs(client);
	}
}

/*
 * Do the work that is due once a second. Returns false if the program's threads have all ended, so
 * that this thread must end too.
 */
static bool do_housekeeping(struct sn_device *device, bool is_overdue)
{
	sn_progress_update_priority(is_overdue);
	sn_shm_drop_stale_rings(&device->shm);
	sn_heartbeat_expire_backlog(device);
	if (device->progress.awaits_daemon)
		sn_progress_replace_daemon(device);
	if (device->port.must_reload)
		sn_device_follow_interfaces(device);
	explain_hangs(device);
	return device->progress.policy.is_poll_mode || !sn_progress_has_program_ended();
}

static void announce_new_gids(struct sn_device *device)
{
	bool (*on_new_gids)(void) = device->on_new_gids;

	device->port.has_new_gids = false;
	if (!on_new_gids)
		return;
	sn_progress_unlock(device);

	bool is_done = on_new_gids();

	sn_progress_lock(device);
	device->port.has_new_gids |= !is_done;
}

static bool has_several_cores(void)
{
	cpu_set_t cores;

	return !sched_getaffinity(0, sizeof(cores), &cores) && CPU_COUNT(&cores) > 1;
}

void sn_progress_thread_loop(struct sn_device *device)
{
	struct sn_progress *progress = &device->progress;

	sn_policy_start_thread(&progress->policy, has_several_cores(), device->nic.now_ns);
	while (!progress->stopping) {
		if (progress->must_pause)
			sn_progress_stay_paused(device);
		if (!sleep_unlocked(device)) {
			close_dead_device(device);
			break;
		}
		move_packets(device);
		if (device->port.has_new_gids)
			announce_new_gids(device);
		sn_heartbeat_collect_late_acks(device);
		if (sn_heartbeat_is_requested(device))
			sn_progress_catch_up(device);
		sn_host_counters_publish(device->lease.host_shm, device->lease.qpn_block,
					 &device->nic.counters);

		enum sn_housekeeping housekeeping =
			sn_policy_begin_housekeeping(&progress->policy, device->nic.now_ns);

		if (housekeeping != SN_HOUSEKEEPING_NOT_DUE &&
		    !do_housekeeping(device, housekeeping == SN_HOUSEKEEPING_OVERDUE))
			break;
	}
}
