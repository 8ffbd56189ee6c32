#include "softnic/host/process_id.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The fields of /proc/PID/stat, counted from 1. The second is a name, which may hold anything. */
enum {
	STATE_FIELD = 3,
	PARENT_FIELD = 4,
	START_FIELD = 22
};

static uint64_t read_field(const char *name_end, int field)
{
	const char *at = name_end;

	for (int i = STATE_FIELD; at && i <= field; i++)
		at = strchr(at + 1, ' ');
	return at ? strtoull(at, NULL, 10) : 0;
}

int64_t sn_process_id_read(int64_t pid, struct sn_process_id *id)
{
	char path[48] = "/proc/self/stat", line[1024] = "";

	if (pid)
		snprintf(path, sizeof(path), "/proc/%" PRId64 "/stat", pid);

	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return -1;

	const char *name_end = read(fd, line, sizeof(line) - 1) > 0 ? strrchr(line, ')') : NULL;

	close(fd);
	if (!name_end)
		return -1;
	*id = (struct sn_process_id){ strtoll(line, NULL, 10), read_field(name_end, START_FIELD) };
	return (int64_t)read_field(name_end, PARENT_FIELD);
}

bool sn_process_descends_from(int64_t pid, const struct sn_process_id *ancestor)
{
	for (int depth = 0; depth < SN_MAX_ANCESTORS; depth++) {
		struct sn_process_id id;

		pid = sn_process_id_read(pid, &id);
		if (pid >= 0 && id.pid == ancestor->pid && id.start_ticks == ancestor->start_ticks)
			return true;
		if (pid <= 0)
			break;
	}
	return false;
}
