/* What wakes the background thread, other than the UDP socket and its timeout. */
#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "softnic/device/heartbeat.h"
#include "softnic/device/status.h"

enum wakeup_source {
	EVENT_FD,
	DAEMON,
	CONTROL,
	RING_SETUP,
	STATUS,
	INTERFACES,
	WAKEUP_SOURCES
};

void sn_progress_wake_thread(struct sn_progress *progress)
{
	if (progress->wake_ns && progress->event_fd >= 0)
		eventfd_write(progress->event_fd, 1);
	progress->wake_ns = 0;
}

static int add_to_epoll(const struct sn_progress *progress, int fd, enum wakeup_source source)
{
	/*
	 * A status connection stays pending if no descriptor is free to accept it. Edge triggering
	 * keeps it from waking the thread again and again.
	 */
	struct epoll_event event = { .events = EPOLLIN | (source == STATUS ? EPOLLET : 0),
				     .data.u32 = source };

	return epoll_ctl(progress->wakeup_fd, EPOLL_CTL_ADD, fd, &event);
}

/* Traffic needs no daemon, so the lock is free while we find another. */
void sn_progress_replace_daemon(struct sn_device *device)
{
	struct sn_lease renewed = device->lease;
	struct sn_why why;

	epoll_ctl(device->progress.wakeup_fd, EPOLL_CTL_DEL, renewed.daemon_fd, NULL);
	device->lease.daemon_fd = -1;
	sn_relay_link_reset(&device->relay);
	sn_progress_unlock(device);

	unsigned int reserved_fds = sn_stdio_fds_reserve();
	int err = sn_lease_renew(&renewed, &why);

	sn_stdio_fds_release(reserved_fds);
	sn_progress_lock(device);
	device->lease.daemon_fd = renewed.daemon_fd;
	device->progress.awaits_daemon = err == ECONNREFUSED;
	if (device->progress.awaits_daemon)
		return;
	if (err || add_to_epoll(&device->progress, renewed.daemon_fd, DAEMON))
		sn_log_warn(&device->nic,
			    "the host daemon died, and this process goes on without one: %s",
			    err ? why.text : strerror(errno));
	else
		sn_log_verbose(&device->nic,
			       "the host daemon died, and another has taken its place");
}

void sn_progress_catch_up(struct sn_device *device)
{
	if (!sn_heartbeat_give(device))
		sn_progress_replace_daemon(device);
}

void sn_wakeup_dispatch(struct sn_device *device)
{
	struct epoll_event events[WAKEUP_SOURCES];
	eventfd_t count;

	for (int i = epoll_wait(device->progress.wakeup_fd, events, WAKEUP_SOURCES, 0); i-- > 0;) {
		if (events[i].data.u32 == EVENT_FD)
			eventfd_read(device->progress.event_fd, &count);
		else if (events[i].data.u32 == CONTROL)
			sn_shm_read_control(&device->shm);
		else if (events[i].data.u32 == RING_SETUP)
			sn_shm_accept_rings(&device->shm);
		else if (events[i].data.u32 == STATUS)
			sn_status_send_snapshots(device);
		else if (events[i].data.u32 == INTERFACES)
			sn_device_follow_interfaces(device);
		else
			sn_progress_catch_up(device);
	}
}

int sn_wakeup_open(struct sn_device *device, struct sn_why *why)
{
	struct sn_progress *progress = &device->progress;
	int control_fd = device->shm.control_fd, setup_fd = device->shm.setup_fd;

	progress->wakeup_fd = sn_fd_keep(epoll_create1(EPOLL_CLOEXEC));
	progress->event_fd = sn_fd_keep(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
	if (progress->wakeup_fd >= 0 && progress->event_fd >= 0 &&
	    !add_to_epoll(progress, progress->event_fd, EVENT_FD) &&
	    !add_to_epoll(progress, device->lease.daemon_fd, DAEMON) &&
	    !add_to_epoll(progress, device->port.netlink_fd, INTERFACES) &&
	    (device->status_fd < 0 || !add_to_epoll(progress, device->status_fd, STATUS)) &&
	    (setup_fd < 0 || !add_to_epoll(progress, setup_fd, RING_SETUP)) &&
	    (control_fd < 0 || !add_to_epoll(progress, control_fd, CONTROL)))
		return 0;

	int err = errno;

	sn_why_set(why, "cannot make the NIC's descriptors: %m");
	return err;
}

void sn_wakeup_renumber(struct sn_device *device, struct sn_fd_move *move)
{
	struct sn_progress *progress = &device->progress;

	sn_fd_renumber(move, &progress->wakeup_fd);
	sn_fd_renumber(move, &progress->event_fd);
	sn_fd_renumber(move, &device->status_fd);
	sn_fd_renumber(move, &device->port.netlink_fd);
	sn_fd_renumber(move, &device->port.query_fd);
	sn_fd_renumber(move, &device->shm.control_fd);
	sn_fd_renumber(move, &device->shm.setup_fd);
	/* An entry lasts as long as its file, but this one is later removed by its number. */
	if (sn_fd_renumber(move, &device->lease.daemon_fd) &&
	    !add_to_epoll(progress, move->to, DAEMON))
		epoll_ctl(progress->wakeup_fd, EPOLL_CTL_DEL, move->from, NULL);
}

void sn_wakeup_close(struct sn_progress *progress)
{
	sn_close(&progress->wakeup_fd);
	sn_close(&progress->event_fd);
}
