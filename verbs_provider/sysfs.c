#include "verbs_provider/sysfs.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "config.h"
#include "verbs_provider/device.h"
#include "wire/bytes.h"

static void show_groups(int fd, const uint8_t *bytes, size_t len_bytes)
{
	for (size_t at = 0; at < len_bytes; at += 2)
		dprintf(fd, "%s%04x", at ? ":" : "", sn_get16(bytes + at));
}

static void show_guid(int fd, unsigned int index)
{
	uint8_t guid[8];

	(void)index;
	sn_put64(guid, sn_device.host.guid);
	show_groups(fd, guid, sizeof(guid));
}

static void show_gid(int fd, unsigned int index)
{
	show_groups(fd, sn_device.host.gids.gids[index].addr.s6_addr, sizeof(struct in6_addr));
}

static void show_interface(int fd, unsigned int index)
{
	dprintf(fd, "%s", sn_device.host.gids.gids[index].ifname);
}

enum indexing {
	PLAIN,
	EVERY_GID,
	USED_GIDS
};

static const struct attribute {
	const char *path; /* an indexed one ends in its folder */
	enum indexing indexing;
	const char *text;
	void (*show)(int fd, unsigned int index);
} attributes[] = {
	{ "/node_type", .text = "1: CA" },
	{ "/node_desc", .text = "softnic" },
	{ "/fw_ver", .text = PACKAGE_VERSION },
	{ "/node_guid", .show = show_guid },
	{ "/sys_image_guid", .show = show_guid },
	{ "/ports/1/state", .text = "4: ACTIVE" },
	{ "/ports/1/phys_state", .text = "5: LinkUp" },
	{ "/ports/1/link_layer", .text = "Ethernet" },
	{ "/ports/1/pkeys/0", .text = "0xffff" },
	{ "/ports/1/gids/", EVERY_GID, .show = show_gid },
	{ "/ports/1/gid_attrs/types/", USED_GIDS, .text = "RoCE v2" },
	{ "/ports/1/gid_attrs/ndevs/", USED_GIDS, .show = show_interface },
};

static bool matches(const struct attribute *attribute, const char *path, unsigned int *index)
{
	size_t len = strlen(attribute->path);
	char *end;

	if (attribute->indexing == PLAIN || strncmp(path, attribute->path, len) != 0)
		return !strcmp(path, attribute->path);
	*index = sn_min(strtoul(path + len, &end, 10), SN_MAX_GIDS);
	return end != path + len && !*end && *index < SN_MAX_GIDS;
}

static int open_text(const struct attribute *attribute, unsigned int index, int flags)
{
	int fd = memfd_create("softnic-sysfs", flags & O_CLOEXEC ? MFD_CLOEXEC : 0);

	if (fd < 0)
		return -1;
	/* The kernel fails the read for an unused GID. An empty file is as near as a file gets. */
	if (attribute->indexing == USED_GIDS && index >= sn_device.host.gids.count)
		return fd;
	if (attribute->show)
		attribute->show(fd, index);
	dprintf(fd, "%s\n", attribute->text ? attribute->text : "");
	lseek(fd, 0, SEEK_SET);
	return fd;
}

int sn_sysfs_open(const char *path, int flags)
{
	for (size_t i = 0; i < SN_ARRAY_SIZE(attributes); i++) {
		unsigned int index = 0;

		if (!matches(&attributes[i], path, &index))
			continue;
		if ((flags & O_ACCMODE) == O_RDONLY)
			return open_text(&attributes[i], index, flags);
		errno = EACCES;
		return -1;
	}
	errno = ENOENT;
	return -1;
}
