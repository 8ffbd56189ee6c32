/*
 * Hooks that let a folder of the tree be the working directory, as ibstatus needs.
 *
 * The kernel's working directory is then a placeholder: an empty folder that has been removed, and
 * whose modification time tells the node. So it follows fork() and exec(), and a call without a
 * hook finds nothing in it and can create nothing.
 */
#include "verbs_provider/preload/preload.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "verbs_provider/preload/tree.h"

#define PLACEHOLDER_TEMPLATE "/dev/shm/softnic-XXXXXX"
#define LEVEL "/d"

enum {
	/* A placeholder lies this deep in removed folders, so that ".." leads to no real file. */
	PLACEHOLDER_DEPTH = 16,
	NS_PER_SECOND = 1000000000
};

char *__getcwd_chk(char *buffer, size_t size, size_t room);

/* While this is false, no hook needs to examine the working directory. */
static atomic_bool may_be_in_placeholder;

/* A child may have other devices, and so other node numbers. */
static long hash_path(const struct sn_node *folder)
{
	uint64_t hash = 0;

	for (const char *at = folder->path; *at; at++)
		hash = (hash * 131 + (unsigned char)*at) % (NS_PER_SECOND - 1);
	return (long)hash;
}

/* Return the hash in the working directory, or -1 if that is no placeholder. This keeps errno. */
static long read_placeholder(void)
{
	int saved_errno = errno;
	struct stat status;
	bool is_placeholder = !SN_NEXT(stat)(".", &status) && !status.st_nlink &&
			      status.st_mtim.tv_sec == SN_MARKER_MTIME_SECONDS;

	errno = saved_errno;
	return is_placeholder ? status.st_mtim.tv_nsec : -1;
}

__attribute__((constructor)) static void find_inherited_placeholder(void)
{
	if (read_placeholder() >= 0)
		may_be_in_placeholder = true;
}

const struct sn_node *sn_working_folder(void)
{
	long hash = may_be_in_placeholder ? read_placeholder() : -1;

	if (hash < 0)
		return NULL;

	const struct sn_tree *tree = sn_tree();

	for (const struct sn_node *node = tree->nodes; node < tree->nodes + tree->count; node++)
		if (S_ISDIR(node->mode) && hash_path(node) == hash)
			return node;
	return NULL;
}

/* Returns false, with the working directory unchanged, if no placeholder can be made. */
static bool enter_placeholder(const struct sn_node *folder)
{
	const struct timespec mtime = { SN_MARKER_MTIME_SECONDS, hash_path(folder) };
	char path[sizeof(PLACEHOLDER_TEMPLATE) + PLACEHOLDER_DEPTH * sizeof(LEVEL)] =
		PLACEHOLDER_TEMPLATE;
	bool is_made = mkdtemp(path);

	if (!is_made)
		return false;

	size_t top_len = strlen(path), len = top_len;

	for (int i = 0; is_made && i < PLACEHOLDER_DEPTH; i++, len += strlen(LEVEL)) {
		memcpy(path + len, LEVEL, sizeof(LEVEL));
		is_made = !mkdir(path, 0700);
	}
	may_be_in_placeholder = true;

	bool is_entered = is_made &&
			  !utimensat(AT_FDCWD, path, (struct timespec[]){ mtime, mtime }, 0) &&
			  !SN_NEXT(chdir)(path);

	for (; len >= top_len; len -= strlen(LEVEL)) {
		path[len] = '\0';
		rmdir(path);
	}
	return is_entered;
}

/* A lab has the tree as real files too, in which a child without the preload can go on. */
static int enter_folder(const struct sn_node *folder)
{
	int errno_before = errno;
	bool has_real_files = !SN_NEXT(access)(SN_SYSFS_CLASS "/" SN_FIRST_DEVICE_NAME, F_OK);

	if (!(has_real_files && !SN_NEXT(chdir)(folder->path)) && !enter_placeholder(folder))
		return SN_NEXT(chdir)(folder->path);
	errno = errno_before;
	return 0;
}

SN_SLOW_PATH static int chdir_in_tree(const char *path)
{
	struct sn_resolved_path resolved;

	if (!path[0])
		return sn_fail(ENOENT);
	if (sn_tree_walk(AT_FDCWD, path, true, &resolved))
		return -1;
	if (!resolved.node)
		return SN_NEXT(chdir)(resolved.path);
	return S_ISDIR(resolved.node->mode) ? enter_folder(resolved.node) : sn_fail(ENOTDIR);
}

/* chdir() has a lasting effect, so stat() shows first whether the path can be read. */
SN_EXPORT int chdir(const char *path)
{
	int errno_before = errno;
	struct stat status;
	bool is_ours = sn_call_is_ours(SN_NEXT(stat)(path, &status), AT_FDCWD, path);

	errno = errno_before;
	return is_ours ? chdir_in_tree(path) : SN_NEXT(chdir)(path);
}

SN_EXPORT int fchdir(int fd)
{
	const struct sn_node *folder = fd < 0 ? NULL : sn_folder_at(fd);

	return folder ? enter_folder(folder) : SN_NEXT(fchdir)(fd);
}

SN_EXPORT char *getcwd(char *buffer, size_t size)
{
	const struct sn_node *folder = sn_working_folder();

	if (!folder || (buffer && !size))
		return SN_NEXT(getcwd)(buffer, size);

	size_t len_bytes = strlen(folder->path) + 1;

	if (size && size < len_bytes) {
		errno = ERANGE;
		return NULL;
	}
	if (!buffer)
		buffer = malloc(sn_max(size, len_bytes));
	return buffer ? memcpy(buffer, folder->path, len_bytes) : NULL;
}

SN_EXPORT char *__getcwd_chk(char *buffer, size_t size, size_t room)
{
	return size <= room ? getcwd(buffer, size) : SN_NEXT(__getcwd_chk)(buffer, size, room);
}

SN_EXPORT char *get_current_dir_name(void)
{
	return sn_working_folder() ? getcwd(NULL, 0) : SN_NEXT(get_current_dir_name)();
}
