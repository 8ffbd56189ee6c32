#include "softnic/os/disk_files.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "softnic/os/procfs.h"
#include "softnic/os/syscall.h"

/* The start of a line of mountinfo is enough, unless its two paths are very long. */
struct line_reader {
	long fd;
	long at, got_bytes;
	char block[1024];
	char line[1024];
};

static bool read_line(struct line_reader *reader)
{
	for (size_t used = 0;;) {
		if (reader->at == reader->got_bytes) {
			reader->at = 0;
			reader->got_bytes = sn_syscall(SYS_read, reader->fd, reader->block,
						       sizeof(reader->block));
			if (reader->got_bytes <= 0)
				return false;
		}

		char c = reader->block[reader->at++];

		reader->line[used] = '\0';
		if (c == '\n')
			return true;
		if (used + 1 < sizeof(reader->line))
			reader->line[used++] = c;
	}
}

/* A line is "ID PARENT MAJOR:MINOR ROOT PATH OPTIONS... - TYPE SOURCE OPTIONS". */
static bool is_mount_of(const char *line, const char *device)
{
	const char *parent = strchr(line, ' ');
	const char *number = parent ? strchr(parent + 1, ' ') : NULL;

	return number && !strncmp(number, device, strlen(device));
}

static bool has_disk_type(const char *line)
{
	static const char *const in_memory[] = { " - tmpfs ",	  " - ramfs ",	  " - rootfs ",
						 " - hugetlbfs ", " - devtmpfs ", " - sysfs " };

	for (size_t i = 0; i < SN_ARRAY_SIZE(in_memory); i++)
		if (strstr(line, in_memory[i]))
			return false;
	return strstr(line, " - ");
}

/*
 * A file system with the major number 0 has no block device, but may still be btrfs, NFS or an
 * overlay. Those of memfds, System V segments and shared anonymous memory are not mounted anywhere.
 */
static bool is_on_disk(const struct sn_mapping *mapping)
{
	/*
	 * The latest minor number that had no mount. It spares most calls the reading of mountinfo.
	 */
	static _Atomic unsigned int unmounted_minor;

	if (mapping->device_major)
		return true;
	if (mapping->device_minor == unmounted_minor)
		return false;

	struct line_reader reader = { .fd = sn_syscall(SYS_openat, AT_FDCWD,
						       "/proc/thread-self/mountinfo",
						       O_RDONLY | O_CLOEXEC) };
	bool is_found = false;
	char device[24];

	if (reader.fd < 0)
		return false;
	snprintf(device, sizeof(device), " 0:%u ", mapping->device_minor);
	while (!is_found && read_line(&reader))
		is_found = is_mount_of(reader.line, device);
	sn_syscall(SYS_close, reader.fd);
	if (!is_found)
		unmounted_minor = mapping->device_minor;
	return is_found && has_disk_type(reader.line);
}

bool sn_pages_map_disk_file(uintptr_t addr, size_t len_bytes)
{
	struct sn_range rest = sn_pages_of(addr, len_bytes);
	struct sn_mapping mapping;
	struct sn_maps maps;
	bool is_found = false;

	if (sn_pages_are_private(rest))
		return false;
	sn_maps_open(&maps);
	while (!is_found && rest.start < rest.end && sn_maps_find_sharing(&maps, rest, &mapping) &&
	       mapping.range.start < rest.end) {
		is_found = mapping.is_shared && sn_maps_find(&maps, rest.start, &mapping) &&
			   mapping.is_writable && is_on_disk(&mapping);
		rest.start = mapping.range.end;
	}
	sn_maps_close(&maps);
	return is_found;
}
