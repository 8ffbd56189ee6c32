/*
 * The device's part of /sys, served from memory. The kernel knows nothing of it, so paths are
 * walked here. A path may lead out again, as to a real device, and is then the kernel's.
 *
 * An open file is a sealed memfd with its text, and an open folder an empty one. Each carries its
 * node's number in its time stamp, so that no table has to follow dup(), fork() and close().
 * If RLIMIT_FSIZE leaves no room for the text, the file is a pipe, on which lseek() fails.
 */
#ifndef VERBS_PROVIDER_PRELOAD_TREE_H
#define VERBS_PROVIDER_PRELOAD_TREE_H

#include <limits.h>
#include <sys/stat.h>

#include "verbs_provider/entry.h"

/* Where a path leads: to a node of ours, or else to a path for the kernel. */
struct sn_place {
	const struct sn_node *node;
	char path[PATH_MAX];
};

/* The tree, loaded now if need be. It is empty if the device is left out. */
const struct sn_tree *sn_tree(void);

/* Whether @path starts in the tree. It must be readable or NULL. This keeps errno. */
bool sn_tree_claims(int dir_fd, const char *path);

/*
 * A bad pointer must give EFAULT, so a hook passes its call on before it reads the path. It then
 * asks this, with @failed and errno as the call left them. Returns true if the kernel has read
 * @path, and it is in the tree or is the uverbs node. This keeps errno.
 */
bool sn_call_is_ours(bool failed, int dir_fd, const char *path);

/* Whether a call that has just returned, and @failed or not, shows that its path is readable. */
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

/* Walk a claimed path. Returns 0, or -1 with errno set. */
int sn_tree_walk(int dir_fd, const char *path, bool follow_link, struct sn_place *place);

/* Returns a descriptor, or -1 with errno set. */
int sn_node_open(const struct sn_node *node, int flags);

void sn_node_stat(const struct sn_node *node, struct stat *status);

/* The node that is open at @fd, whose @status the kernel has given, or NULL. This keeps errno. */
const struct sn_node *sn_node_behind(int fd, const struct stat *status);

/* The folder of ours that is open at @fd, or NULL. This keeps errno. */
const struct sn_node *sn_folder_at(int fd);

#endif
