/* The background thread, which does the NIC's work when the program does not. */
#include <sched.h>

#include "softnic/core/port/schedule.h"
#include "softnic/device/device.h"
#include "softnic/device/heartbeat.h"
#include "softnic/device/renumber.h"
#include "softnic/host/host_counters.h"
#include "softnic/os/clock.h"

#define TICK_NS SN_MS_NS

/* Where cores are short, each look takes one from somebody, and everything is that late anyway. */
#define CROWDED_TICK_NS (4 * SN_MS_NS)

/* A program that called this lately is taken to be at it still. We may have taken its core. */
#define PRESENT_NS (100 * SN_US_NS)

/* One that called this lately is between two calls, as no packet could have woken us so soon. */
#define CALLING_NS (3 * SN_US_NS)

/* On a crowded machine, a poller that waits may be off its core for this long. */
#define QUEUED_NS (10 * SN_MS_NS)

/* A program that has not called for this long is only a target, and its core may be free. */
#define PASSIVE_NS (10 * SN_MS_NS)

/* For such a program we stay awake this long after a packet, which spares the sender a wake-up. */
#define SPIN_NS (50 * SN_US_NS)

/* How long the ACK of a WRITE may wait for the program's reply. */
#define REPLY_NS (100 * SN_US_NS)

/* While it spins on rings alone, it makes a system call for the rest this often. */
#define GLANCE_NS (200 * SN_US_NS)

/* The least time between two heartbeats, each of which costs several system calls. */
#define HEARTBEAT_GAP_NS (100 * SN_US_NS)

/* How often to ask whether the program's threads have all ended, which must end the process. */
#define ROLL_CALL_NS SN_SECOND_NS

/* If we wake this much too late, a real-time thread of the program may have kept us waiting. */
#define STARVED_NS (50 * SN_MS_NS)

enum {
	ABSENCE_STEP = 4,
	MAX_ABSENCE = 128
};

static bool is_polling(const struct sn_progress *progress, uint64_t now_ns)
{
	bool is_crowded = sn_was_within(progress->long_wait_ns, QUEUED_NS, now_ns);

	return progress->yielders || sn_was_within(progress->last_call_ns, CALLING_NS, now_ns) ||
	       sn_was_within(progress->last_waiting_ns, is_crowded ? QUEUED_NS : PRESENT_NS,
			     now_ns);
}

/*
 * A WRITE that comes while nobody polls may be what the program is spinning on, and a parked
 * thread would let it lie. So each counts against parking, and more than a poll counts for it.
 */
static void choose_mode(struct sn_device *device, bool was_polling, bool one_sided)
{
	struct sn_progress *progress = &device->progress;

	if (one_sided && !was_polling)
		progress->absence = sn_min(progress->absence + ABSENCE_STEP, MAX_ABSENCE);
	else if (was_polling && progress->absence)
		progress->absence--;

	if (progress->parked)
		progress->parked = was_polling || sn_was_within(progress->last_call_ns, PRESENT_NS,
								device->nic.now_ns);
	else
		progress->parked = was_polling && !progress->absence;
}

static uint64_t next_wake_ns(const struct sn_device *device, bool may_spin)
{
	const struct sn_progress *progress = &device->progress;
	uint64_t now_ns = device->nic.now_ns;

	/* No sender wakes us for a request that came during the last heartbeat. */
	if (sn_heartbeat_is_requested(device))
		return now_ns + HEARTBEAT_GAP_NS;
	if (progress->parked)
		return now_ns + (progress->last_waiting_ns && sn_was_within(progress->long_wait_ns,
									    QUEUED_NS, now_ns)
					 ? CROWDED_TICK_NS
					 : TICK_NS);
	if (may_spin && sn_was_within(progress->last_packet_ns, SPIN_NS, now_ns) &&
	    !sn_was_within(progress->last_call_ns, PASSIVE_NS, now_ns))
		return now_ns;
	return sn_max(sn_min(sn_progress_deadline_ns(device),
			     progress->reply_due_ns ? progress->reply_due_ns : SN_NEVER),
		      now_ns);
}

/* Returns false if our descriptors are gone. */
static bool sleep_unlocked(struct sn_device *device, bool may_spin, uint64_t until_ns)
{
	struct sn_progress *progress = &device->progress;
	struct sn_io *io = device->udp.io;
	uint64_t now_ns = device->nic.now_ns;
	uint64_t timeout_ns = sn_min(next_wake_ns(device, may_spin), until_ns) - now_ns;
	bool socket_is_busy = sn_progress_is_socket_busy(device);
	bool is_idle = !sn_was_within(progress->last_packet_ns, SN_QUIET_NS, now_ns);

	if (!sn_shm_request_wakeup(&device->shm, timeout_ns && !progress->parked))
		timeout_ns = 0;

	bool glances = timeout_ns || socket_is_busy ||
		       !sn_was_within(progress->last_glance_ns, GLANCE_NS, now_ns);

	progress->wake_ns = timeout_ns ? now_ns + timeout_ns : 0;
	if (glances) {
		progress->last_glance_ns = now_ns;
		io->watch(io, !progress->parked || !socket_is_busy);
	}
	sn_progress_unlock(device);

	bool has_descriptors = !glances || io->sleep(io, timeout_ns);

	if (!timeout_ns && (device->lock_waiters || is_idle))
		sched_yield();
	sn_progress_lock(device);
	progress->wake_ns = 0;
	return has_descriptors;
}

/* The daemon takes us for dead, and lends our socket and our range to another process. */
static void give_up(struct sn_device *device)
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

/*
 * A program that called a moment ago, and now gets a lone WRITE, is probably spinning on its
 * memory in order to reply. Sending the ACK now would keep it off the core, and wake the peer
 * twice.
 */
static void guess_reply(struct sn_device *device, bool had_held, bool lone_write)
{
	struct sn_progress *progress = &device->progress;
	uint64_t now_ns = device->nic.now_ns;

	if (had_held)
		progress->next_guess_ns = now_ns + SN_WRONG_GUESS_NS;
	progress->reply_due_ns = 0;
	if (lone_write && now_ns >= progress->next_guess_ns &&
	    sn_was_within(progress->last_call_ns, PRESENT_NS, now_ns))
		progress->reply_due_ns = now_ns + REPLY_NS;
}

static void work(struct sn_device *device)
{
	struct sn_progress *progress = &device->progress;
	struct sn_nic *nic = &device->nic;
	bool was_polling = is_polling(progress, nic->now_ns);
	bool was_parked = progress->parked;
	bool had_held = progress->reply_due_ns && sn_nic_holds_acks(nic);
	uint64_t one_sided_before = nic->one_sided_packets;
	struct sn_io_events news = device->udp.io->collect(device->udp.io, &device->udp.sink);

	if (news.datagrams)
		progress->last_packet_ns = progress->last_datagram_ns = nic->now_ns;
	/* Decide before the work, which takes time, and again for what it turns out to be. */
	if (was_parked)
		choose_mode(device, was_polling, false);
	if (progress->held_posts && !progress->parked)
		progress->next_guess_ns = nic->now_ns + SN_WRONG_GUESS_NS; /* no stream followed */
	if (news.wakeup)
		sn_wakeup_answer(device);
	/* What a poller is about to do anyway, it does without a switch of threads. */
	if (news.readable || !progress->parked ||
	    !sn_was_within(progress->last_look_ns, TICK_NS / 2, nic->now_ns))
		sn_progress_receive(device, news.readable || (was_parked &&
							      sn_progress_is_socket_busy(device)));

	uint64_t one_sided = nic->one_sided_packets - one_sided_before;

	guess_reply(device, had_held, one_sided == 1);
	sn_progress_transmit(device, progress->reply_due_ns);
	if (!sn_nic_holds_acks(nic))
		progress->reply_due_ns = 0;
	if (!was_parked)
		choose_mode(device, was_polling, one_sided);
	else if (one_sided && !progress->parked)
		progress->absence = MAX_ABSENCE; /* parking has just cost the program a tick */
}

static void explain_hangs(struct sn_device *device)
{
	sn_list_for_each(node, &device->users) {
		struct sn_device_client *user =
			sn_container_of(node, struct sn_device_client, node);

		user->explain_hangs(user);
	}
}

void sn_progress_serve(struct sn_device *device)
{
	struct sn_progress *progress = &device->progress;
	cpu_set_t cores;
	bool may_spin = !sched_getaffinity(0, sizeof(cores), &cores) && CPU_COUNT(&cores) > 1;
	uint64_t roll_call_ns = device->nic.now_ns + ROLL_CALL_NS;

	while (!progress->stopping) {
		if (progress->must_pause)
			sn_progress_stay_paused(device);
		if (!sleep_unlocked(device, may_spin, roll_call_ns)) {
			give_up(device);
			break;
		}
		work(device);
		sn_heartbeat_take_late_acks(device);
		if (sn_heartbeat_is_requested(device))
			sn_progress_catch_up(device);
		sn_host_counters_publish(device->lease.host_shm, device->lease.qpn_block,
					 &device->nic.counters);
		if (device->nic.now_ns < roll_call_ns)
			continue;
		sn_progress_update_priority(device->nic.now_ns > roll_call_ns + STARVED_NS);
		roll_call_ns = device->nic.now_ns + ROLL_CALL_NS;
		sn_shm_sweep(&device->shm);
		sn_heartbeat_settle_backlog(device);
		if (progress->awaits_daemon)
			sn_progress_replace_daemon(device);
		explain_hangs(device);
		if (!progress->parked && sn_is_last_thread())
			break;
	}
}
