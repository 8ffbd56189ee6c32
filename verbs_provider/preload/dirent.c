/* Listing a folder of ours. Where the kernel has the same folder, its entries come first. */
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

/* What a program holds as a DIR. Only the thread that uses it touches more than @is_taken. */
struct listing {
	atomic_bool is_taken;
	int fd;
	const struct sn_node *folder;
	DIR *real;
	size_t next_node;
	long position;
	struct dirent entry;
};

/* In one array, so that an address alone tells ours from libc's. */
static struct listing listings[MAX_LISTINGS];

static struct listing *listing_of(DIR *dir)
{
	return (uintptr_t)dir - (uintptr_t)listings < sizeof(listings) ? (struct listing *)dir
								       : NULL;
}

static DIR *begin(int fd, const struct sn_node *folder)
{
	for (struct listing *listing = listings; listing < listings + MAX_LISTINGS; listing++) {
		if (atomic_exchange(&listing->is_taken, true))
			continue;

		int saved_errno = errno;

		listing->fd = fd;
		listing->folder = folder;
		listing->real = SN_NEXT(opendir)(folder->path);
		listing->next_node = 0;
		listing->position = 0;
		errno = saved_errno;
		return (DIR *)listing;
	}
	errno = EMFILE;
	return NULL;
}

static int end(struct listing *listing)
{
	int fd = listing->fd;

	if (listing->real)
		SN_NEXT(closedir)(listing->real);
	listing->is_taken = false;
	return close(fd);
}

static struct dirent *yield(struct listing *listing, const char *name, ino_t inode, int type)
{
	listing->entry = (struct dirent){ .d_ino = inode,
					  .d_off = ++listing->position,
					  .d_reclen = sizeof(struct dirent),
					  .d_type = type };
	snprintf(listing->entry.d_name, sizeof(listing->entry.d_name), "%s", name);
	return &listing->entry;
}

static struct dirent *yield_node(struct listing *listing, const char *name,
				 const struct sn_node *node)
{
	struct stat status;

	sn_node_stat(node, &status);
	return yield(listing, name, status.st_ino, IFTODT(status.st_mode));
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
	return !strcmp(name, ".") || !strcmp(name, "..") || sn_tree_find(sn_tree(), path);
}

static void *next_entry(struct listing *listing)
{
	const struct sn_tree *tree = sn_tree();
	const struct dirent *real;

	if (listing->position < DOT_ENTRIES)
		return yield_node(listing, listing->position ? ".." : ".", listing->folder);
	while (listing->real && (real = SN_NEXT(readdir)(listing->real)))
		if (!is_also_ours(listing->folder, real->d_name))
			return yield(listing, real->d_name, real->d_ino, real->d_type);
	while (listing->next_node < tree->count) {
		const struct sn_node *node = &tree->nodes[listing->next_node++];
		const char *name = name_in(listing->folder, node);

		if (name)
			return yield_node(listing, name, node);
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

static void seek(struct listing *listing, long position)
{
	if (listing->real)
		SN_NEXT(rewinddir)(listing->real);
	listing->next_node = 0;
	listing->position = 0;
	while (listing->position < position && next_entry(listing))
		;
}

/* @kernel_dir is what the kernel has opened at @path, or NULL. It is returned or closed. */
SN_SLOW_PATH static DIR *open_in_tree(DIR *kernel_dir, const char *path)
{
	struct sn_place place;

	if (sn_tree_walk(AT_FDCWD, path, true, &place))
		return kernel_dir;
	if (!place.node)
		return kernel_dir ? kernel_dir : SN_NEXT(opendir)(place.path);
	if (kernel_dir)
		SN_NEXT(closedir)(kernel_dir);

	int fd = sn_node_open(place.node, O_DIRECTORY | O_CLOEXEC);
	DIR *dir = fd < 0 ? NULL : begin(fd, place.node);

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
	return open_in_tree(dir, path);
}

SN_EXPORT DIR *fdopendir(int fd)
{
	const struct sn_node *folder = sn_folder_at(fd);

	return folder ? begin(fd, folder) : SN_NEXT(fdopendir)(fd);
}

/* Only the kernel's folders can be the working one, and this may be the kernel's too. */
SN_EXPORT int fchdir(int fd)
{
	const struct sn_node *folder = sn_folder_at(fd);

	return folder ? chdir(folder->path) : SN_NEXT(fchdir)(fd);
}

#define HOOK(type, name, parameters, ours, ...)                       \
	SN_EXPORT type name parameters                                \
	{                                                             \
		struct listing *listing = listing_of(dir);            \
                                                                      \
		return listing ? (ours) : SN_NEXT(name)(__VA_ARGS__); \
	}

// clang-format off
HOOK(int, closedir, (DIR *dir), end(listing), dir)
HOOK(int, dirfd, (DIR *dir), listing->fd, dir)
HOOK(struct dirent *, readdir, (DIR *dir), next_entry(listing), dir)
HOOK(struct dirent64 *, readdir64, (DIR *dir), next_entry(listing), dir)
HOOK(int, readdir_r, (DIR *dir, struct dirent *entry, struct dirent **result),
     (*result = copy_next_entry(listing, entry), 0), dir, entry, result)
HOOK(int, readdir64_r, (DIR *dir, struct dirent64 *entry, struct dirent64 **result),
     (*result = copy_next_entry(listing, entry), 0), dir, entry, result)
HOOK(long, telldir, (DIR *dir), listing->position, dir)
HOOK(void, seekdir, (DIR *dir, long position), seek(listing, position), dir, position)
HOOK(void, rewinddir, (DIR *dir), seek(listing, 0), dir)
// clang-format on
