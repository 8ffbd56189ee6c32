/*
 * The `softnic run` commands that a daemon serves. Their programs may be unable to start a daemon
 * when they need one: they may have forbidden themselves new processes, or become another user. So
 * each command starts the daemon beforehand, which then stays while the program may need it.
 */
#ifndef SOFTNIC_DAEMON_RUNS_H
#define SOFTNIC_DAEMON_RUNS_H

#include <stdbool.h>
#include <stdint.h>

enum {
	SN_RUN_SECRETS = 1 << 16
};

/* Zeroed, it knows no run. */
struct sn_runs {
	uint64_t secrets[SN_RUN_SECRETS]; /* the newest takes the place of the oldest */
	uint64_t count;
};

/* Remember the @secret of a run_key.h. A secret of 0 is ignored. */
void sn_runs_add(struct sn_runs *runs, uint64_t secret);

/* Whether @secret is that of a run. */
bool sn_runs_include(const struct sn_runs *runs, uint64_t secret);

/*
 * A program's descendants may outlive it, as a server does that detaches itself. Returns a pidfd of
 * some process in this network namespace that has the preload, or -1 if none can be seen.
 */
int sn_runs_find_descendant(void);

#endif
