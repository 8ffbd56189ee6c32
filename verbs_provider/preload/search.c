/* scandir() and glob(), which inside glibc open folders where no hook sees it. */
#include "verbs_provider/preload/preload.h"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "verbs_provider/preload/tree.h"

typedef int filter_function(const struct dirent *entry);
typedef int order_function(const struct dirent **a, const struct dirent **b);

struct finds {
	struct dirent **entries;
	size_t count;
};

static bool keep(struct finds *finds, const struct dirent *entry)
{
	struct dirent **grown = reallocarray(finds->entries, finds->count + 1, sizeof(void *));
	struct dirent *copy = grown ? malloc(entry->d_reclen) : NULL;

	if (grown)
		finds->entries = grown;
	if (copy)
		finds->entries[finds->count++] = memcpy(copy, entry, entry->d_reclen);
	return copy;
}

static bool collect(DIR *dir, filter_function *filter, struct finds *finds)
{
	const struct dirent *entry;

	while ((entry = readdir(dir))) {
		if ((filter && !filter(entry)) || keep(finds, entry))
			continue;
		while (finds->count)
			free(finds->entries[--finds->count]);
		free(finds->entries);
		return false;
	}
	return true;
}

static int scan(const char *path, struct dirent ***entries, filter_function *filter,
		order_function *order)
{
	struct finds finds = { 0 };
	DIR *dir = opendir(path);

	if (!dir)
		return -1;

	bool is_whole = collect(dir, filter, &finds);

	closedir(dir);
	if (!is_whole)
		return sn_fail(ENOMEM);
	if (order && finds.count)
		qsort(finds.entries, finds.count, sizeof(void *), (comparison_fn_t)order);
	*entries = finds.entries;
	return (int)finds.count;
}

SN_EXPORT int scandir(const char *path, struct dirent ***entries, filter_function *filter,
		      order_function *order)
{
	return sn_tree_claims(AT_FDCWD, path) ? scan(path, entries, filter, order)
					      : SN_NEXT(scandir)(path, entries, filter, order);
}

SN_EXPORT int scandir64(const char *path, struct dirent64 ***entries,
			int (*filter)(const struct dirent64 *),
			int (*order)(const struct dirent64 **, const struct dirent64 **))
{
	if (!sn_tree_claims(AT_FDCWD, path))
		return SN_NEXT(scandir64)(path, entries, filter, order);
	return scan(path, (struct dirent ***)entries, (filter_function *)filter,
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
 * therefore gives these hooks the newer one's version, and older programs pass them by.
 */
#define HOOK_GLOB(bits)                                                                         \
	static struct dirent##bits *read_folder##bits(void *dir)                                \
	{                                                                                       \
		return readdir##bits(dir);                                                      \
	}                                                                                       \
                                                                                                \
	SN_EXPORT int glob##bits(const char *pattern, int flags,                                \
				 int (*on_error)(const char *, int), glob##bits##_t *found)     \
	{                                                                                       \
		if (found && !(flags & GLOB_ALTDIRFUNC) && sn_tree_claims(AT_FDCWD, pattern)) { \
			found->gl_opendir = open_folder;                                        \
			found->gl_readdir = read_folder##bits;                                  \
			found->gl_closedir = close_folder;                                      \
			found->gl_stat = stat##bits;                                            \
			found->gl_lstat = lstat##bits;                                          \
			flags |= GLOB_ALTDIRFUNC;                                               \
		}                                                                               \
		return SN_NEXT(glob##bits)(pattern, flags, on_error, found);                    \
	}

HOOK_GLOB()
HOOK_GLOB(64)
