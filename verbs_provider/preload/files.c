/* Hooks that open the devices' nodes in /dev, and their files in /sys. */
#include "verbs_provider/preload/preload.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "verbs_provider/preload/tree.h"

/* Symbols that glibc exports and its headers only sometimes declare. */
int __open_2(const char *path, int flags);
int __open64_2(const char *path, int flags);
int __openat_2(int dir_fd, const char *path, int flags);
int __openat64_2(int dir_fd, const char *path, int flags);

static bool is_cm_node(const char *path)
{
	return !strcmp(sn_or_empty(path), "/dev/infiniband/" SN_CM_NAME);
}

static int open_cm(const char *path)
{
	const struct sn_provider *provider = sn_provider_load();
	int kernel_fd = SN_NEXT(open)(path, O_RDWR | O_CLOEXEC);

	return provider ? provider->open_cm(kernel_fd) : kernel_fd;
}

/* @kernel_fd is what the kernel has opened at @path, or -1. It is returned or closed. */
SN_SLOW_PATH static int open_in_tree(int kernel_fd, int dir_fd, const char *path, int flags,
				     mode_t mode)
{
	struct sn_resolved_path resolved;
	int walk_err = sn_tree_walk(dir_fd, path, !(flags & O_NOFOLLOW), &resolved) ? errno : 0;
	bool is_resolved = !walk_err || walk_err == ENOENT;
	int err = is_resolved && sn_tree()->on_open ? sn_tree()->on_open(resolved.path) : 0;

	if (!err)
		err = walk_err;
	if (kernel_fd >= 0 && sn_kernel_has_opened_right(path, err, &resolved))
		return kernel_fd;
	if (kernel_fd >= 0)
		close(kernel_fd);
	if (err)
		return sn_fail(err);
	return resolved.node ? sn_node_open(resolved.node, flags)
			     : SN_NEXT(open)(resolved.path, flags, mode);
}

/* The result of open(), which the kernel has answered with @kernel_fd. */
static int finish_open(int kernel_fd, int errno_before, int dir_fd, const char *path, int flags,
		       mode_t mode)
{
	if (sn_path_was_read(kernel_fd < 0) && is_cm_node(path)) {
		if (kernel_fd >= 0)
			close(kernel_fd);
		return open_cm(path);
	}
	if (!sn_call_is_ours(kernel_fd < 0, dir_fd, path))
		return kernel_fd;
	errno = errno_before;
	return open_in_tree(kernel_fd, dir_fd, path, flags, mode);
}

/* @kernel_stream is what the kernel has opened at @path, or NULL. It is returned or closed. */
SN_SLOW_PATH static FILE *fopen_in_tree(FILE *kernel_stream, const char *path, const char *mode)
{
	struct sn_resolved_path resolved;
	int err = sn_tree_walk(AT_FDCWD, path, true, &resolved) ? errno : 0;

	if (kernel_stream && sn_kernel_has_opened_right(path, err, &resolved))
		return kernel_stream;
	if (kernel_stream)
		fclose(kernel_stream);
	if (err) {
		errno = err;
		return NULL;
	}
	if (!resolved.node)
		return SN_NEXT(fopen)(resolved.path, mode);

	bool only_reads = mode[0] == 'r' && !strchr(mode, '+');
	int fd = sn_node_open(resolved.node, O_CLOEXEC | (only_reads ? O_RDONLY : O_WRONLY));
	FILE *stream = fd < 0 ? NULL : fdopen(fd, mode);

	if (fd >= 0 && !stream)
		close(fd);
	return stream;
}

/* The third argument of open() is there only if the file may be created. */
#define MODE_AFTER(flags)                                                \
	({                                                               \
		va_list rest;                                            \
		mode_t given = 0;                                        \
		va_start(rest, flags);                                   \
		if ((flags)&O_CREAT || ((flags)&O_TMPFILE) == O_TMPFILE) \
			given = va_arg(rest, mode_t);                    \
		va_end(rest);                                            \
		given;                                                   \
	})

#define HOOK_OPEN(name, parameters, start_fd, find_mode, ...)                      \
	SN_EXPORT int name parameters                                              \
	{                                                                          \
		mode_t mode = find_mode;                                           \
		int errno_before = errno;                                          \
		int fd = SN_NEXT(name)(__VA_ARGS__);                               \
                                                                                   \
		return finish_open(fd, errno_before, start_fd, path, flags, mode); \
	}

#define HOOK_FOPEN(name)                                         \
	SN_EXPORT FILE *name(const char *path, const char *mode) \
	{                                                        \
		int errno_before = errno;                        \
		FILE *stream = SN_NEXT(name)(path, mode);        \
                                                                 \
		if (!sn_call_is_ours(!stream, AT_FDCWD, path))   \
			return stream;                           \
		errno = errno_before;                            \
		return fopen_in_tree(stream, path, mode);        \
	}

// clang-format off
HOOK_OPEN(open, (const char *path, int flags, ...), AT_FDCWD, MODE_AFTER(flags), path, flags, mode)
HOOK_OPEN(open64, (const char *path, int flags, ...), AT_FDCWD, MODE_AFTER(flags),
	  path, flags, mode)
HOOK_OPEN(openat, (int dir_fd, const char *path, int flags, ...), dir_fd, MODE_AFTER(flags),
	  dir_fd, path, flags, mode)
HOOK_OPEN(openat64, (int dir_fd, const char *path, int flags, ...), dir_fd, MODE_AFTER(flags),
	  dir_fd, path, flags, mode)
HOOK_OPEN(__open_2, (const char *path, int flags), AT_FDCWD, 0, path, flags)
HOOK_OPEN(__open64_2, (const char *path, int flags), AT_FDCWD, 0, path, flags)
HOOK_OPEN(__openat_2, (int dir_fd, const char *path, int flags), dir_fd, 0, dir_fd, path, flags)
HOOK_OPEN(__openat64_2, (int dir_fd, const char *path, int flags), dir_fd, 0, dir_fd, path, flags)
HOOK_FOPEN(fopen)
HOOK_FOPEN(fopen64)
// clang-format on
