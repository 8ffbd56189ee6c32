/* Giving one of the engine's descriptors another number, because the program wants the old one. */
#ifndef SOFTNIC_DEVICE_RENUMBER_H
#define SOFTNIC_DEVICE_RENUMBER_H

#include "softnic/device/device.h"

/*
 * Take the engine's lock, at a moment when the background thread is not asleep on a descriptor or
 * looking for a daemon. The caller holds SN_LOCK_CURRENT_ENGINE, from before the first call until
 * after the second.
 */
void sn_engine_pause(struct sn_engine *engine);
void sn_engine_resume(struct sn_engine *engine);

/* For the background thread, which holds the lock: wait until sn_engine_resume(). */
void sn_progress_stay_paused(struct sn_engine *engine);

/* Update every holder of the number in the paused @engine. */
void sn_engine_renumber(struct sn_engine *engine, struct sn_fd_move *move);

#endif
