#include "softnic/host/totals_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Returns 0 or an errno. */
static int map_file(struct sn_totals **totals, const char *path)
{
	int fd = open(path, O_RDWR | O_CLOEXEC), err = EINVAL;
	struct stat file;

	if (fd < 0)
		return errno;
	if (!fstat(fd, &file) && file.st_size == sizeof(**totals)) {
		*totals = mmap(NULL, sizeof(**totals), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		err = *totals == MAP_FAILED ? errno : 0;
	}
	close(fd);
	return err;
}

bool sn_totals_map(struct sn_totals_list *list, const char *paths, struct sn_why *why)
{
	char *rest = strdupa(paths);
	bool is_complete = true;

	for (bool is_first = true; rest && rest[0] && list->count < SN_MAX_NESTED_TOTALS;
	     is_first = false) {
		const char *path = strsep(&rest, ":");
		int err = map_file(&list->items[list->count], path);

		if (!err)
			list->count++;
		else if (is_first || err != ENOENT)
			is_complete = sn_because(why, "cannot use %.200s: %s", path, strerror(err));
	}
	return is_complete;
}
