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

static bool is_forking(const struct sn_device *device)
{
	return device->forking_thread && pthread_equal(device->forking_thread, pthread_self());
}

void sn_progress_lock_untimed(struct sn_device *device)
{
	if (!is_forking(device)) {
		struct sn_call_guard guard = sn_call_guard_begin();

		if (pthread_mutex_trylock(&device->lock)) {
			/* A spinning poller would always win the lock back, so ask it to wait. */
			device->lock_waiters++;
			pthread_mutex_lock(&device->lock);
			device->lock_waiters--;
		}
		device->guard = guard;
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

void sn_progress_transmit(struct sn_device *device, bool hold_acks)
{
	struct sn_progress *progress = &device->progress;
	/* The background thread must be sure to come by soon, and send what the program did not. */
	bool may_hold = (progress->parked || progress->reply_due_ns) && !progress->ending &&
			device->lease.daemon_fd >= 0;

	progress->held_posts = 0;
	if (device->inherited)
		return;
	sn_nic_transmit(&device->nic, hold_acks && may_hold);
	if (device->shm.unflushed) {
		sn_shm_flush(&device->shm);
		progress->last_packet_ns = device->nic.now_ns;
	}
	if (device->udp.batch_count) {
		sn_udp_flush(&device->udp);
		progress->last_packet_ns = progress->last_datagram_ns = device->nic.now_ns =
			sn_clock_ns();
	}
	/* An ACK that a fault delays has not left yet. */
	if (device->nic.owed_acks.in_use &&
	    !(device->faults && sn_held_first(&device->faults->held[SN_OUTBOUND])))
		sn_owed_acks_release(&device->nic);
}

uint64_t sn_progress_deadline_ns(const struct sn_device *device)
{
	uint64_t deadline_ns = sn_nic_deadline_ns(&device->nic);

	return device->faults ? sn_min(deadline_ns, sn_faults_deadline_ns(device->faults))
			      : deadline_ns;
}

void sn_progress_return(struct sn_device *device)
{
	struct sn_progress *progress = &device->progress;

	/* While it is parked, pollers run the timers, and it is at most a tick late. */
	if (!progress->parked && sn_progress_deadline_ns(device) < progress->wake_ns)
		sn_progress_kick(progress);
	sn_publish(&progress->last_call_ns, device->nic.now_ns);
	sn_progress_unlock(device);
}

void sn_device_enter(struct sn_device *device)
{
	sn_progress_lock(device);
	if (device->progress.held_posts)
		sn_progress_transmit(device, true);
}

void sn_device_leave(struct sn_device *device)
{
	sn_progress_transmit(device, true);
	sn_progress_return(device);
}

void sn_device_enter_to_post(struct sn_device *device)
{
	sn_progress_lock_untimed(device);
	if (device->shows_timestamps)
		device->nic.now_ns = sn_clock_ns();
}

/* Whether this post should wait, to share a system call with the next ones. */
static bool is_streaming(struct sn_device *device)
{
	struct sn_progress *progress = &device->progress;
	uint64_t now_ns = device->nic.now_ns;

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

void sn_device_leave_posted(struct sn_device *device)
{
	struct sn_progress *progress = &device->progress;

	if (sn_nic_has_requests(&device->nic)) {
		device->nic.now_ns = sn_clock_ns();
		/* By shared memory, a request is visible to its peer when the post returns. */
		if (!(device->shm.key && device->nic.has_local_posts) && is_streaming(device))
			progress->held_posts++;
		else
			sn_progress_transmit(device, true);
		progress->last_post_ns = device->nic.now_ns;
	}
	sn_progress_return(device);
}

static unsigned int read_links(struct sn_device *device, bool from_socket)
{
	struct sn_progress *progress = &device->progress;
	unsigned int datagrams = from_socket ? sn_udp_receive(&device->udp) : 0;
	unsigned int batches = sn_shm_receive(&device->shm);

	if (datagrams)
		progress->last_datagram_ns = device->nic.now_ns;
	if (datagrams || batches)
		progress->last_packet_ns = device->nic.now_ns;
	return datagrams + batches;
}

bool sn_progress_receive(struct sn_device *device, bool from_socket)
{
	struct sn_nic *nic = &device->nic;
	unsigned int more = read_links(device, from_socket);
	bool any = more;

	if (device->faults && sn_faults_deadline_ns(device->faults) <= nic->now_ns)
		sn_faults_run(device->faults);
	if (sn_nic_deadline_ns(nic) <= nic->now_ns) {
		/* If it was we who were away, a timer's answer may have come. */
		for (int i = 0; more && i < CATCH_UP_ROUNDS; i++)
			more = read_links(device, from_socket);
		sn_nic_run_timers(nic);
	}
	return any;
}

bool sn_progress_is_socket_busy(const struct sn_device *device)
{
	return !device->shm.key ||
	       sn_was_within(device->progress.last_datagram_ns, BUSY_NS, device->nic.now_ns);
}

void sn_progress_expect_sleep(struct sn_device *device)
{
	struct sn_progress *progress = &device->progress;

	progress->absence = sn_max(progress->absence, SLEEP_ABSENCE);
	sn_publish(&progress->long_wait_ns, 0);
	if (progress->parked) {
		progress->parked = false;
		sn_progress_kick(progress);
	}
}

void sn_progress_flush(struct sn_device *device)
{
	device->nic.is_urgent = true;
	sn_nic_flush_delayed(&device->nic);
	sn_progress_transmit(device, false);
	if (device->faults) {
		sn_faults_flush(device->faults);
		sn_progress_transmit(device, false);
	}
	device->nic.is_urgent = false;
}

void sn_progress_end(struct sn_device *device)
{
	device->progress.ending = true;
	if (device->faults)
		sn_faults_end(device->faults);
	sn_progress_flush(device);
}
