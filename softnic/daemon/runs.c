#include "softnic/daemon/runs.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "softnic/host/names.h"
#include "softnic/os/descriptors.h"
#include "softnic/util/util.h"

void sn_runs_add(struct sn_runs *runs, uint64_t secret)
{
	if (secret && !sn_runs_include(runs, secret))
		runs->secrets[runs->count++ % SN_RUN_SECRETS] = secret;
}

bool sn_runs_include(const struct sn_runs *runs, uint64_t secret)
{
	for (uint64_t i = 0; i < sn_min(runs->count, SN_RUN_SECRETS); i++)
		if (runs->secrets[i] == secret)
			return true;
	return false;
}

/* Each namespace has its own inode for this file, which unlike ns/net any user may look at. */
static ino_t network_namespace_of(const char *process)
{
	struct stat namespace = { 0 };
	char path[64];

	snprintf(path, sizeof(path), "%s/net/unix", process);
	stat(path, &namespace);
	return namespace.st_ino;
}

static bool has_preload(const char *process)
{
	char path[64], *line = NULL;
	size_t size = 0;
	bool found = false;

	snprintf(path, sizeof(path), "%s/maps", process);

	FILE *maps = fopen(path, "re");

	while (maps && !found && getline(&line, &size, maps) > 0)
		found = strstr(line, "/" SN_PRELOAD_FILE);
	free(line);
	if (maps)
		fclose(maps);
	return found;
}

int sn_runs_find_process(bool needs_preload)
{
	ino_t own_namespace = network_namespace_of("/proc/self");
	glob_t processes = { 0 };
	int pidfd = -1;

	glob("/proc/[0-9]*", GLOB_NOSORT, NULL, &processes);
	for (size_t i = 0; pidfd < 0 && i < processes.gl_pathc; i++) {
		const char *process = processes.gl_pathv[i];
		pid_t pid = (pid_t)strtol(process + strlen("/proc/"), NULL, 10);

		/*
		 * The daemon's parent, unless it is init, is the intermediate child of
		 * host/spawn.c, which waits for the daemon to exit.
		 */
		if (pid != getpid() && (pid != getppid() || pid == 1) &&
		    network_namespace_of(process) == own_namespace &&
		    (!needs_preload || has_preload(process)))
			pidfd = sn_pidfd_open(pid);
	}
	globfree(&processes);
	return pidfd;
}
