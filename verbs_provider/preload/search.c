/* Hooks for scandir() and glob(), which open folders inside glibc, where no other hook sees it. */
#include "verbs_provider/preload/preload.h"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "verbs_provider/preload/tree.h"

typedef int filter_function(const struct dirent *entry);
typedef int order_function(const struct dirent **a, const struct dirent **b);

struct entry_list {
	struct dirent **entries;
	size_t count;
};

static bool append_entry(struct entry_list *list, const struct dirent *entry)
{
	struct dirent **grown = reallocarray(list->entries, list->count + 1, sizeof(void *));
	struct dirent *copy = grown ? malloc(entry->d_reclen) : NULL;

	if (grown)
		list->entries = grown;
	if (copy)
		list->entries[list->count++] = memcpy(copy, entry, entry->d_reclen);
	return copy;
}

static bool collect_entries(DIR *dir, filter_function *filter, struct entry_list *list)
{
	const struct dirent *entry;

	while ((entry = readdir(dir))) {
		if ((filter && !filter(entry)) || append_entry(list, entry))
			continue;
		while (list->count)
			free(list->entries[--list->count]);
		free(list->entries);
		return false;
	}
	return true;
}

static int scandir_in_tree(const char *path, struct dirent ***entries, filter_function *filter,
			   order_function *order)
{
	struct entry_list list = { 0 };
	DIR *dir = opendir(path);

	if (!dir)
		return -1;

	bool is_complete = collect_entries(dir, filter, &list);

	closedir(dir);
	if (!is_complete)
		return sn_fail(ENOMEM);
	if (order && list.count)
		qsort(list.entries, list.count, sizeof(void *), (comparison_fn_t)order);
	*entries = list.entries;
	return (int)list.count;
}

SN_EXPORT int scandir(const char *path, struct dirent ***entries, filter_function *filter,
		      order_function *order)
{
	return sn_path_starts_in_tree(AT_FDCWD, path)
		       ? scandir_in_tree(path, entries, filter, order)
		       : SN_NEXT(scandir)(path, entries, filter, order);
}

SN_EXPORT int scandir64(const char *path, struct dirent64 ***entries,
			int (*filter)(const struct dirent64 *),
			int (*order)(const struct dirent64 **, const struct dirent64 **))
{
	if (!sn_path_starts_in_tree(AT_FDCWD, path))
		return SN_NEXT(scandir64)(path, entries, filter, order);
	return scandir_in_tree(path, (struct dirent ***)entries, (filter_function *)filter,
			       (order_function *)order);
}

static void *open_folder(const char *path)
{
	return opendir(path);
}

static void close_folder(void *dir)
{
	closedir(dir);
}

/*
 * glibc's older glob() never calls gl_lstat, so its callers may leave that unset. preload.map
 * therefore gives these hooks the version of the newer glob(), and older programs bypass them.
 */
#define HOOK_GLOB(bits)                                                                     \
	static struct dirent##bits *read_folder##bits(void *dir)                            \
	{                                                                                   \
		return readdir##bits(dir);                                                  \
	}                                                                                   \
                                                                                            \
	SN_EXPORT int glob##bits(const char *pattern, int flags,                            \
				 int (*on_error)(const char *, int), glob##bits##_t *found) \
	{                                                                                   \
		if (found && !(flags & GLOB_ALTDIRFUNC) &&                                  \
		    sn_path_starts_in_tree(AT_FDCWD, pattern)) {                            \
			found->gl_opendir = open_folder;                                    \
			found->gl_readdir = read_folder##bits;                              \
			found->gl_closedir = close_folder;                                  \
			found->gl_stat = stat##bits;                                        \
			found->gl_lstat = lstat##bits;                                      \
			flags |= GLOB_ALTDIRFUNC;                                           \
		}                                                                           \
		return SN_NEXT(glob##bits)(pattern, flags, on_error, found);                \
	}

HOOK_GLOB()
HOOK_GLOB(64)
