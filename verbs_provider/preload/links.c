/* Hooks that tell where a path in the tree leads: readlink() and realpath(). */
#include "verbs_provider/preload/preload.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "verbs_provider/preload/tree.h"

/* What _FORTIFY_SOURCE turns these into. */
ssize_t __readlink_chk(const char *path, char *target, size_t size, size_t room);
ssize_t __readlinkat_chk(int dir_fd, const char *path, char *target, size_t size, size_t room);
char *__realpath_chk(const char *path, char *resolved, size_t size);

SN_SLOW_PATH static ssize_t read_link_in_tree(int dir_fd, const char *path, char *target,
					      size_t size)
{
	struct sn_resolved_path location;

	if (sn_tree_walk(dir_fd, path, false, &location))
		return -1;
	if (!location.node)
		return SN_NEXT(readlink)(location.path, target, size);
	if (!S_ISLNK(location.node->mode))
		return sn_fail(EINVAL);
	sn_tree()->show(location.node, location.path);
	size = sn_min(size, strlen(location.path));
	memcpy(target, location.path, size);
	return (ssize_t)size;
}

/*
 * The kernel has our links only in a lab, and with the same targets, so a success is final. By then
 * the target may have overwritten @path, which therefore must not be read.
 */
static ssize_t finish_read_link(ssize_t result, int errno_before, int dir_fd, const char *path,
				char *target, size_t size)
{
	if (result >= 0 || !sn_call_is_ours(true, dir_fd, path))
		return result;
	errno = errno_before;
	return read_link_in_tree(dir_fd, path, target, size);
}

SN_EXPORT ssize_t readlink(const char *path, char *target, size_t size)
{
	int errno_before = errno;
	ssize_t result = SN_NEXT(readlink)(path, target, size);

	return finish_read_link(result, errno_before, AT_FDCWD, path, target, size);
}

SN_EXPORT ssize_t readlinkat(int dir_fd, const char *path, char *target, size_t size)
{
	int errno_before = errno;
	ssize_t result = SN_NEXT(readlinkat)(dir_fd, path, target, size);

	return finish_read_link(result, errno_before, dir_fd, path, target, size);
}

SN_EXPORT ssize_t __readlink_chk(const char *path, char *target, size_t size, size_t room)
{
	return size <= room ? readlink(path, target, size)
			    : SN_NEXT(__readlink_chk)(path, target, size, room);
}

SN_EXPORT ssize_t __readlinkat_chk(int dir_fd, const char *path, char *target, size_t size,
				   size_t room)
{
	return size <= room ? readlinkat(dir_fd, path, target, size)
			    : SN_NEXT(__readlinkat_chk)(dir_fd, path, target, size, room);
}

/* dlsym() may find the older of glibc's two realpath(), which refuses to allocate. */
static char *resolve_outside(const char *path, char *resolved)
{
	return resolved ? SN_NEXT(realpath)(path, resolved) : SN_NEXT(canonicalize_file_name)(path);
}

SN_SLOW_PATH static char *resolve_in_tree(const char *path, char *resolved)
{
	struct sn_resolved_path location;

	if (sn_tree_walk(AT_FDCWD, path, true, &location))
		return NULL;
	if (!location.node)
		return resolve_outside(location.path, resolved);
	return resolved ? memcpy(resolved, location.path, strlen(location.path) + 1)
			: strdup(location.path);
}

SN_EXPORT char *realpath(const char *path, char *resolved)
{
	return sn_path_starts_in_tree(AT_FDCWD, path) ? resolve_in_tree(path, resolved)
						      : resolve_outside(path, resolved);
}

SN_EXPORT char *__realpath_chk(const char *path, char *resolved, size_t size)
{
	return size >= PATH_MAX && sn_path_starts_in_tree(AT_FDCWD, path)
		       ? resolve_in_tree(path, resolved)
		       : SN_NEXT(__realpath_chk)(path, resolved, size);
}

SN_EXPORT char *canonicalize_file_name(const char *path)
{
	return sn_path_starts_in_tree(AT_FDCWD, path) ? resolve_in_tree(path, NULL)
						      : resolve_outside(path, NULL);
}
