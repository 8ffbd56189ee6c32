#include "softnic/device/renumber.h"

#include "softnic/core/objects/multicast.h"
#include "softnic/os/clock.h"

#define PAUSE_STEP_NS (50 * SN_US_NS)

static void wait_unlocked(struct sn_engine *engine)
{
	const struct timespec step = sn_timespec(PAUSE_STEP_NS);

	sn_progress_unlock(engine);
	nanosleep(&step, NULL);
	sn_progress_lock(engine);
}

void sn_engine_pause(struct sn_engine *engine)
{
	sn_engine_enter(engine);
	engine->progress.must_pause = true;
	sn_progress_kick(&engine->progress);
	while (!engine->progress.is_paused)
		wait_unlocked(engine);
}

void sn_engine_resume(struct sn_engine *engine)
{
	engine->progress.must_pause = false;
	sn_engine_leave(engine);
}

void sn_progress_stay_paused(struct sn_engine *engine)
{
	engine->progress.is_paused = true;
	while (engine->progress.must_pause)
		wait_unlocked(engine);
	engine->progress.is_paused = false;
}

void sn_engine_renumber(struct sn_engine *engine, struct sn_fd_move *move)
{
	int capture_fd = engine->capture.file ? sn_pcap_fd(engine->capture.file) : -1;

	if (sn_fd_renumber(move, &capture_fd))
		sn_pcap_set_fd(engine->capture.file, capture_fd);
	for (int i = 0; i < SN_WELCOME_FDS; i++)
		sn_fd_renumber(move, &engine->lease.fds[i]);
	sn_fd_renumber(move, &engine->udp.fd);
	if (engine->udp.io)
		engine->udp.io->renumber(engine->udp.io, move);
	sn_doorbell_renumber(engine, move);
	sn_list_for_each(node, &engine->nic.groups)
		sn_fd_renumber(move, &sn_group_members_at(node)->handle);
}
