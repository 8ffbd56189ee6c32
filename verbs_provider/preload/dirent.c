/* Listing a folder of the tree. If the kernel has the same folder, its entries come first. */
#include "verbs_provider/preload/preload.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "verbs_provider/preload/tree.h"

/* Programs still call readdir_r(). */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

_Static_assert(sizeof(struct dirent) == sizeof(struct dirent64), "64-bit Linux has one layout");

enum {
	MAX_LISTINGS = 256,
	DOT_ENTRIES = 2
};

/* What a program holds as a DIR. Other threads touch only @is_taken. */
struct listing {
	atomic_bool is_taken;
	int fd;
	const struct sn_node *folder;
	DIR *kernel_dir;
	size_t next_node;
	long position;
	struct dirent entry;
};

/* All listings are in one array, so that the address of a DIR shows whether it is one of them. */
static struct listing listings[MAX_LISTINGS];

static struct listing *listing_of(DIR *dir)
{
	return (uintptr_t)dir - (uintptr_t)listings < sizeof(listings) ? (struct listing *)dir
								       : NULL;
}

static DIR *open_listing(int fd, const struct sn_node *folder)
{
	for (struct listing *listing = listings; listing < listings + MAX_LISTINGS; listing++) {
		if (atomic_exchange(&listing->is_taken, true))
			continue;

		int saved_errno = errno;

		listing->fd = fd;
		listing->folder = folder;
		listing->kernel_dir = SN_NEXT(opendir)(folder->path);
		listing->next_node = 0;
		listing->position = 0;
		errno = saved_errno;
		return (DIR *)listing;
	}
	errno = EMFILE;
	return NULL;
}

static int close_listing(struct listing *listing)
{
	int fd = listing->fd;

	if (listing->kernel_dir)
		SN_NEXT(closedir)(listing->kernel_dir);
	listing->is_taken = false;
	return close(fd);
}

static struct dirent *set_entry(struct listing *listing, const char *name, ino_t inode, int type)
{
	listing->entry = (struct dirent){ .d_ino = inode,
					  .d_off = ++listing->position,
					  .d_reclen = sizeof(struct dirent),
					  .d_type = type };
	snprintf(listing->entry.d_name, sizeof(listing->entry.d_name), "%s", name);
	return &listing->entry;
}

static struct dirent *set_entry_to_node(struct listing *listing, const char *name,
					const struct sn_node *node)
{
	struct stat status;

	sn_node_stat(node, &status);
	return set_entry(listing, name, status.st_ino, IFTODT(status.st_mode));
}

/* The name of @node in @folder, or NULL if it lies elsewhere. */
static const char *name_in(const struct sn_node *folder, const struct sn_node *node)
{
	size_t len = strlen(folder->path);

	if (strrchr(node->path, '/') != node->path + len ||
	    strncmp(node->path, folder->path, len) != 0)
		return NULL;
	return node->path + len + 1;
}

static bool is_also_ours(const struct sn_node *folder, const char *name)
{
	char path[sizeof(folder->path) + NAME_MAX + 1];

	snprintf(path, sizeof(path), "%s/%s", folder->path, name);
	return !strcmp(name, ".") || !strcmp(name, "..") || sn_path_is_of_our_device(path) ||
	       sn_tree_find(sn_tree(), path);
}

static void *next_entry(struct listing *listing)
{
	const struct sn_tree *tree = sn_tree();
	const struct dirent *entry;

	if (listing->position < DOT_ENTRIES)
		return set_entry_to_node(listing, listing->position ? ".." : ".", listing->folder);
	while (listing->kernel_dir && (entry = SN_NEXT(readdir)(listing->kernel_dir)))
		if (!is_also_ours(listing->folder, entry->d_name))
			return set_entry(listing, entry->d_name, entry->d_ino, entry->d_type);
	while (listing->next_node < tree->count) {
		const struct sn_node *node = &tree->nodes[listing->next_node++];
		const char *name = name_in(listing->folder, node);

		if (name && !tree->is_removed(node))
			return set_entry_to_node(listing, name, node);
	}
	return NULL;
}

/* The caller's buffer may end with the longest name, short of the struct's padding. */
static void *copy_next_entry(struct listing *listing, void *copy)
{
	const struct dirent *entry = next_entry(listing);

	if (!entry)
		return NULL;
	return memcpy(copy, entry, offsetof(struct dirent, d_name) + strlen(entry->d_name) + 1);
}

static void seek_listing(struct listing *listing, long position)
{
	if (listing->kernel_dir)
		SN_NEXT(rewinddir)(listing->kernel_dir);
	listing->next_node = 0;
	listing->position = 0;
	while (listing->position < position && next_entry(listing))
		;
}

/* @kernel_dir is what the kernel has opened at @path, or NULL. It is returned or closed. */
SN_SLOW_PATH static DIR *opendir_in_tree(DIR *kernel_dir, const char *path)
{
	struct sn_resolved_path resolved;
	int err = sn_tree_walk(AT_FDCWD, path, true, &resolved) ? errno : 0;

	if (kernel_dir && sn_kernel_has_opened_right(path, err, &resolved))
		return kernel_dir;
	if (kernel_dir)
		SN_NEXT(closedir)(kernel_dir);
	if (err) {
		errno = err;
		return NULL;
	}
	if (!resolved.node)
		return SN_NEXT(opendir)(resolved.path);
	if (sn_is_failing_device_list) {
		sn_is_failing_device_list = false;
		errno = ENOENT;
		return NULL;
	}

	int fd = sn_node_open(resolved.node, O_DIRECTORY | O_CLOEXEC);
	DIR *dir = fd < 0 ? NULL : open_listing(fd, resolved.node);

	if (fd >= 0 && !dir)
		close(fd);
	return dir;
}

SN_EXPORT DIR *opendir(const char *path)
{
	int errno_before = errno;
	DIR *dir = SN_NEXT(opendir)(path);

	if (!sn_call_is_ours(!dir, AT_FDCWD, path))
		return dir;
	errno = errno_before;
	return opendir_in_tree(dir, path);
}

SN_EXPORT DIR *fdopendir(int fd)
{
	const struct sn_node *folder = sn_folder_at(fd);

	return folder ? open_listing(fd, folder) : SN_NEXT(fdopendir)(fd);
}

#define HOOK(type, name, parameters, ours, ...)                       \
	SN_EXPORT type name parameters                                \
	{                                                             \
		struct listing *listing = listing_of(dir);            \
                                                                      \
		return listing ? (ours) : SN_NEXT(name)(__VA_ARGS__); \
	}

// clang-format off
HOOK(int, closedir, (DIR *dir), close_listing(listing), dir)
HOOK(int, dirfd, (DIR *dir), listing->fd, dir)
HOOK(struct dirent *, readdir, (DIR *dir), next_entry(listing), dir)
HOOK(struct dirent64 *, readdir64, (DIR *dir), next_entry(listing), dir)
HOOK(int, readdir_r, (DIR *dir, struct dirent *entry, struct dirent **result),
     (*result = copy_next_entry(listing, entry), 0), dir, entry, result)
HOOK(int, readdir64_r, (DIR *dir, struct dirent64 *entry, struct dirent64 **result),
     (*result = copy_next_entry(listing, entry), 0), dir, entry, result)
HOOK(long, telldir, (DIR *dir), listing->position, dir)
HOOK(void, seekdir, (DIR *dir, long position), seek_listing(listing, position), dir, position)
HOOK(void, rewinddir, (DIR *dir), seek_listing(listing, 0), dir)
// clang-format on
