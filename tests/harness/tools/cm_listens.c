/*
 * usage: cm-listens PID...
 *
 * Succeeds if an rdma_cm id listens on the host of one of these softnic processes. It only reads
 * the host's shared memory, because a probe that connected or bound the port would disturb the
 * program under test.
 */
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "softnic/host/host_shm.h"

static bool is_host_shm(const char *link)
{
	char target[64] = "";

	return readlink(link, target, sizeof(target) - 1) > 0 && strstr(target, "softnic-host-shm");
}

static bool has_listener(const char *link)
{
	struct sn_host_shm *host_shm =
		mmap(NULL, sizeof(*host_shm), PROT_READ, MAP_SHARED, open(link, O_RDONLY), 0);

	if (host_shm != MAP_FAILED)
		sn_registry_for_each(record, &host_shm->registry)
			if (record->flags & SN_RECORD_LISTENS)
				return true;
	return false;
}

int main(int argc, char **argv)
{
	glob_t links = { 0 };

	for (int i = 1; i < argc; i++) {
		char pattern[64];

		snprintf(pattern, sizeof(pattern), "/proc/%s/fd/*", argv[i]);
		glob(pattern, GLOB_APPEND, NULL, &links);
	}
	for (size_t i = 0; i < links.gl_pathc; i++)
		if (is_host_shm(links.gl_pathv[i]) && has_listener(links.gl_pathv[i]))
			return 0;
	return 1;
}
