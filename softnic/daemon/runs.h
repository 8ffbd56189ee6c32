/*
 * The `softnic run` commands that a daemon serves. A run's program may be unable to start a daemon
 * when it needs one, because it has a seccomp filter or has become another user. So each run starts
 * the daemon beforehand, and the daemon stays for as long as the program may need it.
 */
#ifndef SOFTNIC_DAEMON_RUNS_H
#define SOFTNIC_DAEMON_RUNS_H

#include <stdbool.h>
#include <stdint.h>

enum {
	SN_RUN_SECRETS = 1 << 16
};

/* A zeroed struct knows no run. */
struct sn_runs {
	uint64_t secrets[SN_RUN_SECRETS]; /* Once it is full, a new secret replaces the oldest. */
	uint64_t count;
};

/* Remember the @secret of a run's key (host/run_key.h). A secret of 0 is ignored. */
void sn_runs_add(struct sn_runs *runs, uint64_t secret);

/* Return whether @secret is that of a known run. */
bool sn_runs_include(const struct sn_runs *runs, uint64_t secret);

/*
 * Find another process in this network namespace. With @needs_preload it must have the preload, as
 * a run's descendant does that has outlived its program. Returns a pidfd that the caller closes, or
 * -1 if no such process can be seen.
 */
int sn_runs_find_process(bool needs_preload);

#endif
