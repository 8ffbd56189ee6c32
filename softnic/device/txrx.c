/* Moving packets between the NIC and its links, in whichever thread holds the device's lock. */
#include "softnic/core/port/schedule.h"
#include "softnic/device/device.h"
#include "softnic/os/clock.h"

enum {
	/* The links are read at most this many more times before a timer runs. */
	MAX_READS_BEFORE_TIMERS = 64
};

/*
 * Return whether an ACK that the NIC has sent may not have left, as a fault or the switch holds it.
 */
static bool may_hold_sent_ack(const struct sn_device *device)
{
	return (device->faults && sn_held_first(&device->faults->held[SN_OUTBOUND])) ||
	       (device->switch_link && device->switch_link->held_acks);
}

static inline void flush_links(struct sn_device *device)
{
	struct sn_policy *policy = &device->progress.policy;

	if (device->shm.unflushed_count) {
		sn_shm_flush(&device->shm);
		sn_policy_on_shm_traffic(policy, device->nic.now_ns);
	}
	if (device->udp.batch_count) {
		sn_udp_flush(&device->udp);
		device->nic.now_ns = sn_clock_ns();
		sn_policy_on_udp_traffic(policy, device->nic.now_ns);
	}
}

void sn_progress_transmit(struct sn_device *device, bool hold_acks)
{
	struct sn_policy *policy = &device->progress.policy;
	/* Only the daemon can send a held ACK if the process is killed, and it applies no fault. */
	bool may_hold =
		sn_policy_may_hold_acks(policy) && device->lease.daemon_fd >= 0 && !device->faults;

	sn_policy_on_transmit(policy);
	if (device->inherited)
		return;
	if (device->switch_link)
		sn_switch_link_release(device->switch_link);
	sn_nic_transmit(&device->nic, hold_acks && may_hold);
	if (device->switch_link) {
		/* At a high rate, the link has been idle for much of the transmit. */
		device->nic.now_ns = sn_clock_ns();
		sn_switch_link_end_transmit(device->switch_link);
	}
	flush_links(device);
	if (device->nic.pending_acks.in_use && !may_hold_sent_ack(device))
		sn_pending_acks_release(&device->nic);
}

uint64_t sn_progress_deadline_ns(const struct sn_device *device)
{
	uint64_t deadline_ns = sn_nic_deadline_ns(&device->nic);

	if (device->switch_link)
		deadline_ns = sn_min(deadline_ns, sn_switch_link_deadline_ns(device->switch_link));
	return device->faults ? sn_min(deadline_ns, sn_faults_deadline_ns(device->faults))
			      : deadline_ns;
}

/* Returns whether any packet had arrived. */
static bool read_links(struct sn_device *device, bool from_socket)
{
	struct sn_policy *policy = &device->progress.policy;
	unsigned int datagrams = from_socket ? sn_udp_receive(&device->udp) : 0;
	unsigned int batches = sn_shm_receive(&device->shm);

	if (datagrams)
		sn_policy_on_udp_traffic(policy, device->nic.now_ns);
	if (batches)
		sn_policy_on_shm_traffic(policy, device->nic.now_ns);
	return datagrams || batches;
}

bool sn_progress_receive(struct sn_device *device, bool from_socket)
{
	struct sn_nic *nic = &device->nic;
	bool got_packets = read_links(device, from_socket);

	if (device->faults && sn_faults_deadline_ns(device->faults) <= nic->now_ns)
		sn_faults_run(device->faults);
	if (sn_nic_deadline_ns(nic) <= nic->now_ns) {
		bool has_more = got_packets;

		/* If this process was off its core, an awaited response may lie unread. */
		for (int i = 0; has_more && i < MAX_READS_BEFORE_TIMERS; i++)
			has_more = read_links(device, from_socket);
		sn_nic_run_timers(nic);
	}
	return got_packets;
}

/*
 * The switch may hold far more than a receiver can take at once, and nobody would resend a UC or UD
 * packet. All but its last packets therefore leave at about the link's rate.
 */
static void drain_switch(struct sn_device *device)
{
	uint64_t wait_ns;

	while (!device->inherited &&
	       (wait_ns = sn_switch_link_release_early(device->switch_link))) {
		flush_links(device);
		nanosleep(&(struct timespec){ .tv_nsec = (long)wait_ns }, NULL);
		device->nic.now_ns = sn_clock_ns();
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
	if (device->switch_link) {
		drain_switch(device);
		sn_switch_link_flush(device->switch_link);
		sn_progress_transmit(device, false);
	}
	device->nic.is_urgent = false;
}

void sn_progress_end(struct sn_device *device)
{
	sn_policy_on_exit(&device->progress.policy);
	if (device->faults)
		sn_faults_stop_holding(device->faults);
	sn_progress_flush(device);
	if (device->switch_link) {
		device->switch_link->holds_nothing = true;
		sn_progress_flush(device);
	}
}
