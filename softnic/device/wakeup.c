/* What wakes the background thread, other than the UDP socket and its timeout. */
#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "softnic/device/heartbeat.h"
#include "softnic/device/status.h"

enum caller {
	KICK,
	DAEMON,
	DOOR,
	STATUS,
	CALLERS
};

void sn_progress_kick(struct sn_progress *progress)
{
	if (progress->wake_ns && progress->kick_fd >= 0)
		eventfd_write(progress->kick_fd, 1);
	progress->wake_ns = 0;
}

static int ring_on(const struct sn_progress *progress, int fd, enum caller caller)
{
	/* A connection that we lack a descriptor for stays, and must not ring for ever. */
	struct epoll_event event = { .events = EPOLLIN | (caller == STATUS ? EPOLLET : 0),
				     .data.u32 = caller };

	return epoll_ctl(progress->doorbell_fd, EPOLL_CTL_ADD, fd, &event);
}

/* Traffic needs no daemon, so the lock is free while we find another. */
void sn_progress_replace_daemon(struct sn_engine *engine)
{
	struct sn_lease renewed = engine->lease;
	struct sn_why why;

	epoll_ctl(engine->progress.doorbell_fd, EPOLL_CTL_DEL, renewed.daemon_fd, NULL);
	engine->lease.daemon_fd = -1;
	sn_relay_link_reset(&engine->relay);
	sn_progress_unlock(engine);

	unsigned int plugged = sn_stdio_plug();
	int err = sn_lease_renew(&renewed, &why);

	sn_stdio_unplug(plugged);
	sn_progress_lock(engine);
	engine->lease.daemon_fd = renewed.daemon_fd;
	engine->progress.awaits_daemon = err == ECONNREFUSED;
	if (engine->progress.awaits_daemon)
		return;
	if (err || ring_on(&engine->progress, renewed.daemon_fd, DAEMON))
		sn_explain(&engine->nic,
			   "the host daemon died, and this process goes on without one: %s",
			   err ? why.text : strerror(errno));
	else
		sn_note(&engine->nic, "the host daemon died, and another has taken its place");
}

void sn_progress_catch_up(struct sn_engine *engine)
{
	if (!sn_heartbeat_give(engine))
		sn_progress_replace_daemon(engine);
}

void sn_doorbell_answer(struct sn_engine *engine)
{
	struct epoll_event events[CALLERS];
	eventfd_t kicks;

	for (int i = epoll_wait(engine->progress.doorbell_fd, events, CALLERS, 0); i-- > 0;) {
		if (events[i].data.u32 == KICK)
			eventfd_read(engine->progress.kick_fd, &kicks);
		else if (events[i].data.u32 == DOOR)
			sn_shm_answer_door(&engine->shm);
		else if (events[i].data.u32 == STATUS)
			sn_status_answer(engine);
		else
			sn_progress_catch_up(engine);
	}
}

int sn_doorbell_open(struct sn_engine *engine, struct sn_why *why)
{
	struct sn_progress *progress = &engine->progress;
	int door_fd = engine->shm.door_fd;

	progress->doorbell_fd = sn_fd_keep(epoll_create1(EPOLL_CLOEXEC));
	progress->kick_fd = sn_fd_keep(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
	if (progress->doorbell_fd >= 0 && progress->kick_fd >= 0 &&
	    !ring_on(progress, progress->kick_fd, KICK) &&
	    !ring_on(progress, engine->lease.daemon_fd, DAEMON) &&
	    (engine->status_fd < 0 || !ring_on(progress, engine->status_fd, STATUS)) &&
	    (door_fd < 0 || !ring_on(progress, door_fd, DOOR)))
		return 0;

	int err = errno;

	sn_why_set(why, "cannot make the NIC's descriptors: %m");
	return err;
}

void sn_doorbell_renumber(struct sn_engine *engine, struct sn_fd_move *move)
{
	struct sn_progress *progress = &engine->progress;

	sn_fd_renumber(move, &progress->doorbell_fd);
	sn_fd_renumber(move, &progress->kick_fd);
	sn_fd_renumber(move, &engine->status_fd);
	sn_fd_renumber(move, &engine->shm.door_fd);
	/* An entry lasts as long as its file, but this one is later removed by its number. */
	if (sn_fd_renumber(move, &engine->lease.daemon_fd) && !ring_on(progress, move->to, DAEMON))
		epoll_ctl(progress->doorbell_fd, EPOLL_CTL_DEL, move->from, NULL);
}

void sn_doorbell_close(struct sn_progress *progress)
{
	sn_close(&progress->doorbell_fd);
	sn_close(&progress->kick_fd);
}
