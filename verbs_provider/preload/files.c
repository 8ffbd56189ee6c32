/* The device's node in /dev, and its files in /sys. */
#include "verbs_provider/preload/preload.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Symbols that glibc exports and its headers no longer, or only sometimes, declare. */
int __open_2(const char *path, int flags);
int __open64_2(const char *path, int flags);
int __openat_2(int dir_fd, const char *path, int flags);
int __openat64_2(int dir_fd, const char *path, int flags);
int __fxstat(int version, int fd, struct stat *status);
int __fxstat64(int version, int fd, struct stat64 *status);
int __xstat(int version, const char *path, struct stat *status);
int __xstat64(int version, const char *path, struct stat64 *status);

/* Programs do pass NULL, and the headers' nonnull would let the compiler drop a plain check. */
static const char *or_empty(const char *path)
{
	const char *volatile checked = path;

	return checked ? checked : "";
}

/* The node must be a character device. On /dev/null every ioctl fails, as libibverbs can handle. */
static const char *redirect(const char *path)
{
	return strcmp(or_empty(path), "/dev/infiniband/" SN_UVERBS_NAME) ? path : "/dev/null";
}

static bool is_cm_node(const char *path)
{
	return !strcmp(or_empty(path), "/dev/infiniband/" SN_CM_NAME);
}

static bool is_attribute(const char *path)
{
	return !strncmp(or_empty(path), SN_DEVICE_SYSFS "/", strlen(SN_DEVICE_SYSFS "/"));
}

static int open_attribute(const char *path, int flags)
{
	const struct sn_provider *provider = sn_provider_load();

	errno = ENOENT;
	return provider ? provider->open_attribute(path + strlen(SN_DEVICE_SYSFS), flags) : -1;
}

static int open_cm(const char *path)
{
	const struct sn_provider *provider = sn_provider_load();
	int kernel_fd = SN_NEXT(open)(path, O_RDWR | O_CLOEXEC);

	return provider ? provider->open_cm(kernel_fd) : kernel_fd;
}

/* librdmacm takes only a character device for a channel. */
static int pose_as_node(int result, int fd, mode_t *mode)
{
	const struct sn_provider *provider = sn_provider_if_loaded();

	if (!result && provider && provider->is_cm(fd))
		*mode = S_IFCHR | 0666;
	return result;
}

static FILE *fopen_attribute(const char *path, const char *mode)
{
	int fd = open_attribute(path, O_CLOEXEC | (mode[0] == 'r' ? O_RDONLY : O_WRONLY));
	FILE *stream = fd < 0 ? NULL : fdopen(fd, mode);

	if (fd >= 0 && !stream)
		close(fd);
	return stream;
}

/* The third argument of open() is there only if the file may be created. */
#define MODE_AFTER(flags)                                                \
	({                                                               \
		va_list rest;                                            \
		mode_t mode = 0;                                         \
		va_start(rest, flags);                                   \
		if ((flags)&O_CREAT || ((flags)&O_TMPFILE) == O_TMPFILE) \
			mode = va_arg(rest, mode_t);                     \
		va_end(rest);                                            \
		mode;                                                    \
	})

#define HOOK_OPEN(name, parameters, ...)                    \
	SN_EXPORT int name parameters                       \
	{                                                   \
		if (is_attribute(path))                     \
			return open_attribute(path, flags); \
		if (is_cm_node(path))                       \
			return open_cm(path);               \
		return SN_NEXT(name)(__VA_ARGS__);          \
	}

#define HOOK_FOPEN(name)                                                \
	SN_EXPORT FILE *name(const char *path, const char *mode)        \
	{                                                               \
		return is_attribute(path) ? fopen_attribute(path, mode) \
					  : SN_NEXT(name)(path, mode);  \
	}

#define HOOK_PATH(name, parameters, ...)           \
	SN_EXPORT int name parameters              \
	{                                          \
		return SN_NEXT(name)(__VA_ARGS__); \
	}

// clang-format off
HOOK_OPEN(open, (const char *path, int flags, ...), redirect(path), flags, MODE_AFTER(flags))
HOOK_OPEN(open64, (const char *path, int flags, ...), redirect(path), flags, MODE_AFTER(flags))
HOOK_OPEN(openat, (int dir_fd, const char *path, int flags, ...),
	  dir_fd, redirect(path), flags, MODE_AFTER(flags))
HOOK_OPEN(openat64, (int dir_fd, const char *path, int flags, ...),
	  dir_fd, redirect(path), flags, MODE_AFTER(flags))
HOOK_OPEN(__open_2, (const char *path, int flags), redirect(path), flags)
HOOK_OPEN(__open64_2, (const char *path, int flags), redirect(path), flags)
HOOK_OPEN(__openat_2, (int dir_fd, const char *path, int flags), dir_fd, redirect(path), flags)
HOOK_OPEN(__openat64_2, (int dir_fd, const char *path, int flags), dir_fd, redirect(path), flags)
HOOK_FOPEN(fopen)
HOOK_FOPEN(fopen64)
HOOK_PATH(stat, (const char *path, struct stat *status), redirect(path), status)
HOOK_PATH(stat64, (const char *path, struct stat64 *status), redirect(path), status)
HOOK_PATH(access, (const char *path, int mode), redirect(path), mode)
// clang-format on

SN_EXPORT int fstat(int fd, struct stat *status)
{
	return pose_as_node(SN_NEXT(fstat)(fd, status), fd, &status->st_mode);
}

SN_EXPORT int fstat64(int fd, struct stat64 *status)
{
	return pose_as_node(SN_NEXT(fstat64)(fd, status), fd, &status->st_mode);
}

/* Programs built against an older glibc call these. dlsym() cannot find the originals. */
SN_EXPORT int __xstat(int version, const char *path, struct stat *status)
{
	(void)version; /* 64-bit Linux has one layout */
	return stat(path, status);
}

SN_EXPORT int __xstat64(int version, const char *path, struct stat64 *status)
{
	(void)version;
	return stat64(path, status);
}

SN_EXPORT int __fxstat(int version, int fd, struct stat *status)
{
	(void)version;
	return fstat(fd, status);
}

SN_EXPORT int __fxstat64(int version, int fd, struct stat64 *status)
{
	(void)version;
	return fstat64(fd, status);
}
