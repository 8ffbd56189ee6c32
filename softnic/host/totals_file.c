#include "softnic/host/totals_file.h"

#include <errno.h>
#include <string.h>

#include "softnic/os/mapped_file.h"

bool sn_totals_map(struct sn_totals_list *list, const char *paths, struct sn_why *why)
{
	char *rest = strdupa(paths);
	bool is_complete = true;

	for (bool is_first = true; rest && rest[0] && list->count < SN_MAX_NESTED_TOTALS;
	     is_first = false) {
		const char *path = strsep(&rest, ":");
		struct sn_totals *totals = sn_file_map(path, sizeof(*totals));
		int err = errno;

		if (totals)
			list->items[list->count++] = totals;
		else if (is_first || err != ENOENT)
			is_complete = sn_because(why, "cannot use %.200s: %s", path, strerror(err));
	}
	return is_complete;
}
