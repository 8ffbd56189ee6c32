/*
 * The devices' part of /sys, served from memory. The kernel knows nothing of this tree, so its
 * paths are resolved here. A path may lead out of the tree, as to a real device, and then goes to
 * the kernel.
 *
 * An open file is a sealed memfd with its text, and an open folder is an empty one. Each has its
 * node's number in its modification time, so that no table has to follow dup(), fork() and close().
 * If RLIMIT_FSIZE leaves no room for the text, the file is a pipe, on which lseek() fails.
 */
#ifndef VERBS_PROVIDER_PRELOAD_TREE_H
#define VERBS_PROVIDER_PRELOAD_TREE_H

#include <limits.h>
#include <sys/stat.h>

#include "verbs_provider/entry.h"

/* The seconds of the modification time that marks a file or a folder as standing for a node. */
enum {
	SN_MARKER_MTIME_SECONDS = 0x534e
};

/* Where a path leads: to @node, or to @path in the kernel's file systems if @node is NULL. */
struct sn_resolved_path {
	const struct sn_node *node;
	char path[PATH_MAX];
};

/* Return the tree, and load the provider if need be. Without devices it is empty. Keeps errno. */
const struct sn_tree *sn_tree(void);

/*
 * Whether @path, taken relative to @dir_fd, starts in the tree. @path must be readable or NULL.
 * This keeps errno.
 */
bool sn_path_starts_in_tree(int dir_fd, const char *path);

/*
 * Whether the preload must answer a call on @path that the kernel has just answered. A bad pointer
 * must give EFAULT, so a hook passes its call on before it reads the path, and then calls this with
 * @failed and errno as that call left them.
 *
 * Returns true if the kernel has read @path, and @path starts in the tree or is a device's node in
 * /dev/infiniband. This keeps errno.
 */
bool sn_call_is_ours(bool failed, int dir_fd, const char *path);

/*
 * Whether the kernel has read the path of the call that has just returned, given whether the call
 * @failed and its errno.
 */
bool sn_path_was_read(bool failed);

/*
 * The result of @call, or of @our_call if the path is ours. @call must have no lasting effect, and
 * must fail with a negative result.
 */
#define SN_CALL_OR_OURS(call, dir_fd, path, our_call)            \
	({                                                       \
		int errno_before = errno;                        \
		__typeof__(call) result = (call);                \
                                                                 \
		if (sn_call_is_ours(result < 0, dir_fd, path)) { \
			errno = errno_before;                    \
			result = (our_call);                     \
		}                                                \
		result;                                          \
	})

/*
 * Resolve @path, relative to @dir_fd, into *@resolved. The path must start in the tree, or be a
 * device's node, which resolves to /dev/null. A link at its end is followed only with @follow_link.
 * Returns 0, or -1 with errno set to ENAMETOOLONG, ENOTDIR or ENOENT. ENOENT is for a path of our
 * devices that the tree lacks, and *@resolved then has that path.
 */
int sn_tree_walk(int dir_fd, const char *path, bool follow_link, struct sn_resolved_path *resolved);

/*
 * Whether @path, which is resolved, lies in the folder of a device with one of softnic's names.
 * Only the tree counts there. A lab has real files too, but the process may have other devices.
 */
bool sn_path_is_of_our_device(const char *path);

/*
 * Whether a hook may return what the kernel has opened at @path. @err is the errno of
 * sn_tree_walk(), or 0 if that has set @resolved.
 */
bool sn_kernel_has_opened_right(const char *path, int err, const struct sn_resolved_path *resolved);

/*
 * Open @node with the @flags of open(). A file's text is fixed at this moment. Returns a
 * descriptor, or -1 with errno set.
 */
int sn_node_open(const struct sn_node *node, int flags);

/* Set *@status to what stat() reports for @node. */
void sn_node_stat(const struct sn_node *node, struct stat *status);

/* Return the node that is open at @fd, or NULL. @status is the kernel's fstat(). Keeps errno. */
const struct sn_node *sn_node_of_fd(int fd, const struct stat *status);

/* Return the folder of the tree that is open at @fd, which may be AT_FDCWD, or NULL. Keeps errno.
 */
const struct sn_node *sn_folder_at(int fd);

/*
 * Return the folder of the tree that is the working directory, or NULL if the kernel's working
 * directory is the true one. This keeps errno.
 */
const struct sn_node *sn_working_folder(void);

#endif
