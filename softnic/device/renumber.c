#include "softnic/device/renumber.h"

#include "softnic/core/objects/multicast.h"
#include "softnic/os/clock.h"

#define PAUSE_STEP_NS (50 * SN_US_NS)

static void wait_unlocked(struct sn_device *device)
{
	const struct timespec step = sn_timespec(PAUSE_STEP_NS);

	sn_progress_unlock(device);
	nanosleep(&step, NULL);
	sn_progress_lock(device);
}

void sn_device_pause(struct sn_device *device)
{
	sn_device_enter(device);
	device->progress.must_pause = true;
	sn_progress_wake_thread(&device->progress);
	while (!device->progress.is_paused)
		wait_unlocked(device);
}

void sn_device_resume(struct sn_device *device)
{
	device->progress.must_pause = false;
	sn_device_leave(device);
}

void sn_progress_stay_paused(struct sn_device *device)
{
	device->progress.is_paused = true;
	while (device->progress.must_pause)
		wait_unlocked(device);
	device->progress.is_paused = false;
}

void sn_device_renumber(struct sn_device *device, struct sn_fd_move *move)
{
	int capture_fd = device->capture.file ? sn_pcap_fd(device->capture.file) : -1;

	if (sn_fd_renumber(move, &capture_fd))
		sn_pcap_set_fd(device->capture.file, capture_fd);
	sn_fd_renumber(move, &device->lease.udp_fd);
	sn_fd_renumber(move, &device->lease.set->fd_store_fd);
	sn_udp_renumber(&device->udp, move);
	sn_wakeup_renumber(device, move);
	sn_list_for_each(node, &device->nic.mcast_groups) {
		struct sn_mcast_group *group = sn_mcast_group_at(node);

		for (uint32_t i = 0; i < group->carrier_count; i++)
			sn_fd_renumber(move, &group->carriers[i].handle);
	}
}
