/*
 * The device's part of /sys, served from memory. The kernel knows nothing of it, so paths are
 * walked here. A path may lead out again, as to a real device, and is then the kernel's.
 *
 * An open file is a memfd with its text, and an open folder an empty one. Each carries its node's
 * number in its time stamp, so that no table has to follow dup(), fork() and close().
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

/* Whether @path, which may be NULL, starts in the tree. Every hook asks this first. */
bool sn_tree_claims(int dir_fd, const char *path);

/* Walk a claimed path. Returns 0, or -1 with errno set. */
int sn_tree_walk(int dir_fd, const char *path, bool follow_link, struct sn_place *place);

/* Returns a descriptor, or -1 with errno set. */
int sn_node_open(const struct sn_node *node, int flags);

void sn_node_stat(const struct sn_node *node, struct stat *status);

/* The node that the kernel's @status of a descriptor stands for, or NULL. */
const struct sn_node *sn_node_behind(const struct stat *status);

/* The folder of ours that is open at @fd, or NULL. */
const struct sn_node *sn_folder_at(int fd);

#endif
