#include "softnic/os/credentials.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "softnic/os/descriptors.h"

uint32_t sn_outer_uid(uid_t uid)
{
	int fd = open("/proc/self/uid_map", O_RDONLY | O_CLOEXEC);
	char map[1024] = "", *at = map;

	if (fd >= 0)
		(void)!read(fd, map, sizeof(map) - 1);
	sn_close(&fd);
	for (;;) {
		unsigned long inner = strtoul(at, &at, 10);
		unsigned long outer = strtoul(at, &at, 10);
		unsigned long count = strtoul(at, &at, 10);

		if (!count)
			return uid;
		if (uid - inner < count)
			return uid - inner + outer;
	}
}

uint32_t sn_count_seccomp_filters(void)
{
	static const char label[] = "Seccomp_filters:";
	FILE *status = fopen("/proc/thread-self/status", "re");
	uint32_t count = 0;
	char line[128];

	while (status && fgets(line, sizeof(line), status))
		if (!strncmp(line, label, strlen(label)))
			count = strtoul(line + strlen(label), NULL, 10);
	if (status)
		fclose(status);
	return count;
}
