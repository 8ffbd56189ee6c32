/* Hooks that describe a path or a descriptor of softnic: stat(), access() and related calls. */
#include "verbs_provider/preload/preload.h"

#include <fcntl.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "verbs_provider/preload/tree.h"

_Static_assert(sizeof(struct stat) == sizeof(struct stat64), "64-bit Linux has one layout");

static int resolve_at(int dir_fd, const char *path, int flags, struct sn_resolved_path *resolved)
{
	if (!sn_or_empty(path)[0] && !(flags & AT_EMPTY_PATH))
		return sn_fail(ENOENT);
	return sn_tree_walk(dir_fd, path, !(flags & AT_SYMLINK_NOFOLLOW), resolved);
}

SN_SLOW_PATH static int stat_in_tree(int dir_fd, const char *path, void *status, int flags)
{
	struct sn_resolved_path resolved;

	if (resolve_at(dir_fd, path, flags, &resolved))
		return -1;
	if (!resolved.node)
		return SN_NEXT(fstatat)(AT_FDCWD, resolved.path, status, flags);
	sn_node_stat(resolved.node, status);
	return 0;
}

static struct statx to_statx(const struct stat *status)
{
	const struct statx_timestamp when = { .tv_sec = status->st_mtime };

	return (struct statx){
		.stx_mask = STATX_BASIC_STATS,
		.stx_dev_major = major(status->st_dev),
		.stx_dev_minor = minor(status->st_dev),
		.stx_ino = status->st_ino,
		.stx_mode = status->st_mode,
		.stx_nlink = status->st_nlink,
		.stx_size = status->st_size,
		.stx_blksize = status->st_blksize,
		.stx_blocks = status->st_blocks,
		.stx_atime = when,
		.stx_mtime = when,
		.stx_ctime = when,
	};
}

SN_SLOW_PATH static int statx_in_tree(int dir_fd, const char *path, int flags, unsigned int mask,
				      struct statx *extended)
{
	struct sn_resolved_path resolved;
	struct stat status;

	if (resolve_at(dir_fd, path, flags, &resolved))
		return -1;
	if (!resolved.node)
		return SN_NEXT(statx)(AT_FDCWD, resolved.path, flags, mask, extended);
	sn_node_stat(resolved.node, &status);
	*extended = to_statx(&status);
	return 0;
}

SN_SLOW_PATH static int access_in_tree(int dir_fd, const char *path, int mode, int flags)
{
	struct sn_resolved_path resolved;

	if (resolve_at(dir_fd, path, flags, &resolved))
		return -1;
	if (!resolved.node)
		return SN_NEXT(faccessat)(AT_FDCWD, resolved.path, mode, flags);
	return mode & ~(resolved.node->mode & S_IRWXO) ? sn_fail(EACCES) : 0;
}

/*
 * Correct the kernel's fstat() of @fd if that is a node of the tree or an rdma_cm channel.
 * librdmacm accepts only a character device as a channel.
 */
static int finish_fstat(int result, int fd, void *buffer)
{
	const struct sn_provider *provider = sn_provider_if_loaded();
	struct stat *status = buffer;

	if (result || !provider)
		return result;

	const struct sn_node *node = sn_node_of_fd(fd, status);

	if (node)
		sn_node_stat(node, status);
	else if (provider->is_cm(fd))
		status->st_mode = S_IFCHR | 0666;
	return 0;
}

#define HOOK(name, parameters, start_fd, in_tree, ...)                                       \
	SN_EXPORT int name parameters                                                        \
	{                                                                                    \
		return SN_CALL_OR_OURS(SN_NEXT(name)(__VA_ARGS__), start_fd, path, in_tree); \
	}

/*
 * No node has extended attributes, but ls -l asks for them, and would report the kernel's ENOENT.
 */
#define HOOK_XATTR(name, parameters, flags, answer, ...)                                     \
	SN_SLOW_PATH static ssize_t name##_in_tree parameters                                \
	{                                                                                    \
		struct sn_resolved_path resolved;                                            \
                                                                                             \
		if (resolve_at(AT_FDCWD, path, flags, &resolved))                            \
			return -1;                                                           \
		return resolved.node ? (answer) : SN_NEXT(name)(resolved.path, __VA_ARGS__); \
	}                                                                                    \
                                                                                             \
	SN_EXPORT ssize_t name parameters                                                    \
	{                                                                                    \
		return SN_CALL_OR_OURS(SN_NEXT(name)(path, __VA_ARGS__), AT_FDCWD, path,     \
				       name##_in_tree(path, __VA_ARGS__));                   \
	}

/* Programs built against an older glibc call these. dlsym() cannot find the originals. */
#define HOOK_XSTAT(name, parameters, call) \
	int name parameters;               \
	SN_EXPORT int name parameters      \
	{                                  \
		(void)version;             \
		return call;               \
	}

// clang-format off
#define HOOK_STATS(bits) \
	HOOK(stat##bits, (const char *path, struct stat##bits *status), AT_FDCWD, \
	     stat_in_tree(AT_FDCWD, path, status, 0), path, status) \
	HOOK(lstat##bits, (const char *path, struct stat##bits *status), AT_FDCWD, \
	     stat_in_tree(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW), path, status) \
	HOOK(fstatat##bits, (int dir_fd, const char *path, struct stat##bits *status, int flags), \
	     dir_fd, stat_in_tree(dir_fd, path, status, flags), dir_fd, path, status, flags) \
	SN_EXPORT int fstat##bits(int fd, struct stat##bits *status) \
	{ \
		return finish_fstat(SN_NEXT(fstat##bits)(fd, status), fd, status); \
	} \
	HOOK_XSTAT(__xstat##bits, (int version, const char *path, struct stat##bits *status), \
		 stat##bits(path, status)) \
	HOOK_XSTAT(__lxstat##bits, (int version, const char *path, struct stat##bits *status), \
		 lstat##bits(path, status)) \
	HOOK_XSTAT(__fxstat##bits, (int version, int fd, struct stat##bits *status), \
		 fstat##bits(fd, status)) \
	HOOK_XSTAT(__fxstatat##bits, \
		 (int version, int dir_fd, const char *path, struct stat##bits *status, \
		  int flags), \
		 fstatat##bits(dir_fd, path, status, flags))

HOOK_STATS()
HOOK_STATS(64)
HOOK(statx, (int dir_fd, const char *path, int flags, unsigned int mask, struct statx *status),
     dir_fd, statx_in_tree(dir_fd, path, flags, mask, status), dir_fd, path, flags, mask, status)

HOOK(access, (const char *path, int mode), AT_FDCWD,
     access_in_tree(AT_FDCWD, path, mode, 0), path, mode)
HOOK(eaccess, (const char *path, int mode), AT_FDCWD,
     access_in_tree(AT_FDCWD, path, mode, AT_EACCESS), path, mode)
HOOK(euidaccess, (const char *path, int mode), AT_FDCWD,
     access_in_tree(AT_FDCWD, path, mode, AT_EACCESS), path, mode)
HOOK(faccessat, (int dir_fd, const char *path, int mode, int flags), dir_fd,
     access_in_tree(dir_fd, path, mode, flags), dir_fd, path, mode, flags)

HOOK_XATTR(getxattr, (const char *path, const char *key, void *value, size_t size), 0,
	   sn_fail(ENODATA), key, value, size)
HOOK_XATTR(lgetxattr, (const char *path, const char *key, void *value, size_t size),
	   AT_SYMLINK_NOFOLLOW, sn_fail(ENODATA), key, value, size)
HOOK_XATTR(listxattr, (const char *path, char *keys, size_t size), 0, 0, keys, size)
HOOK_XATTR(llistxattr, (const char *path, char *keys, size_t size), AT_SYMLINK_NOFOLLOW, 0,
	   keys, size)
// clang-format on
