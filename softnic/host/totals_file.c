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

bool sn_totals_map(struct sn_totals_list *list, const char *path, struct sn_why *why)
{
	while (path[0] && list->count < SN_MAX_NESTED_TOTALS) {
		int err = map_file(&list->items[list->count], path);

		if (err)
			return sn_because(why, "cannot use %.200s: %s", path, strerror(err));
		path = list->items[list->count++]->enclosing_path;
	}
	return true;
}
