#include "verbs_provider/preload/preload.h"

#include "verbs_provider/preload/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

#include "softnic/os/write_signals.h"

enum {
	FILE_BYTES = 4096, /* the size that sysfs reports for every file */
	BLOCK_BYTES = 512,
	/* The kernel numbers file systems without a device upwards from 0:1. */
	DEVICE_MINOR = 0xfffff,
	SEALS = F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE
};

/* Until a folder of the tree has been opened, no hook needs to examine a descriptor. */
static atomic_bool has_opened_folder;

const struct sn_tree *sn_tree(void)
{
	static const struct sn_tree empty;
	int saved_errno = errno;
	const struct sn_provider *provider = sn_provider_load();
	const struct sn_tree *tree = provider ? provider->tree() : NULL;

	errno = saved_errno;
	return tree ? tree : &empty;
}

/* Any deleted file may have our modification time, but only a memfd has seals. */
static bool has_our_seals(int fd)
{
	int saved_errno = errno;
	int seals = fcntl(fd, F_GET_SEALS);

	errno = saved_errno;
	return seals >= 0 && (seals & SEALS) == SEALS;
}

const struct sn_node *sn_node_of_fd(int fd, const struct stat *status)
{
	if (status->st_nlink || status->st_mtim.tv_sec != SN_MARKER_MTIME_SECONDS ||
	    !sn_provider_if_loaded() || !has_our_seals(fd))
		return NULL;

	const struct sn_tree *tree = sn_tree();
	size_t number = status->st_mtim.tv_nsec;

	return number < tree->count ? &tree->nodes[number] : NULL;
}

const struct sn_node *sn_folder_at(int fd)
{
	struct stat status;

	if (fd == AT_FDCWD)
		return sn_working_folder();
	if (fd < 0 || !has_opened_folder)
		return NULL;

	int saved_errno = errno;
	const struct sn_node *node =
		SN_NEXT(fstat)(fd, &status) ? NULL : sn_node_of_fd(fd, &status);

	errno = saved_errno;
	return node && S_ISDIR(node->mode) ? node : NULL;
}

bool sn_path_starts_in_tree(int dir_fd, const char *path)
{
	if (sn_or_empty(path)[0] == '/')
		return !strncmp(path, SN_SYSFS_CLASS, strlen(SN_SYSFS_CLASS));
	return sn_folder_at(dir_fd);
}

/* These errors come from looking a path up. Any other may come before the kernel reads the path. */
bool sn_path_was_read(bool failed)
{
	return !failed || errno == ENOENT || errno == ENOTDIR || errno == EACCES ||
	       errno == EPERM || errno == EROFS || errno == ENXIO || errno == ENODEV;
}

static bool is_uverbs_node(const char *path)
{
	const char folder[] = "/dev/infiniband/";
	int index = strncmp(sn_or_empty(path), folder, strlen(folder))
			    ? -1
			    : sn_uverbs_index(path + strlen(folder));

	return index == 0 || (index > 0 && index < (int)sn_tree()->device_count);
}

bool sn_call_is_ours(bool failed, int dir_fd, const char *path)
{
	return sn_path_was_read(failed) &&
	       (sn_path_starts_in_tree(dir_fd, path) || is_uverbs_node(path));
}

/* Apply to @path the component that is the first @len bytes of @name, which may be "." or "..". */
static void append_component(char *path, const char *name, size_t len)
{
	char *last = strrchr(path, '/');

	if (len == 2 && !strncmp(name, "..", len))
		*(last ? last : path) = '\0';
	else if (len > 1 || (len && name[0] != '.'))
		sprintf(path + strlen(path), "/%.*s", (int)len, name);
}

/* Whether @path is one of the kernel's folders through which a path enters the tree. */
static bool is_ancestor_of_tree(const char *path)
{
	return !path[0] || !strcmp(path, "/sys") || !strcmp(path, "/sys/class");
}

static int resolve_outside_tree(struct sn_resolved_path *resolved, const char *rest)
{
	size_t len = strlen(resolved->path);

	resolved->node = NULL;
	snprintf(resolved->path + len, sizeof(resolved->path) - len, "%s",
		 len || rest[0] ? rest : "/");
	return 0;
}

int sn_tree_walk(int dir_fd, const char *path, bool follow_link, struct sn_resolved_path *resolved)
{
	/* The node must be a character device. libibverbs accepts that every ioctl on it fails. */
	if (is_uverbs_node(path)) {
		resolved->path[0] = '\0';
		return resolve_outside_tree(resolved, "/dev/null");
	}

	const struct sn_tree *tree = sn_tree();
	const char *rest = sn_or_empty(path);

	if (strlen(rest) >= sizeof(resolved->path) - sizeof(resolved->node->path) - SN_TEXT_BYTES)
		return sn_fail(ENAMETOOLONG);
	resolved->node = rest[0] == '/' ? NULL : sn_folder_at(dir_fd);
	snprintf(resolved->path, sizeof(resolved->path), "%s",
		 resolved->node ? resolved->node->path : "");
	while (rest[0]) {
		if (resolved->node && !S_ISDIR(resolved->node->mode))
			return sn_fail(ENOTDIR);
		rest += strspn(rest, "/");

		size_t len = strcspn(rest, "/");

		append_component(resolved->path, rest, len);
		rest += len;
		resolved->node = sn_tree_find(tree, resolved->path);
		if (resolved->node && tree->is_removed(resolved->node))
			resolved->node = NULL;
		if (resolved->node && S_ISLNK(resolved->node->mode) && (follow_link || rest[0])) {
			tree->show(resolved->node, resolved->path);
			resolved->node = sn_tree_find(tree, resolved->path);
			if (!resolved->node)
				break;
		}
		if (!resolved->node && !is_ancestor_of_tree(resolved->path))
			break;
	}
	if (resolved->node)
		return 0;
	resolve_outside_tree(resolved, rest);
	return tree->count && sn_path_is_of_our_device(resolved->path) ? sn_fail(ENOENT) : 0;
}

bool sn_path_is_of_our_device(const char *path)
{
	static const char *const prefixes[] = { SN_SYSFS_CLASS "/" SN_DEVICE_PREFIX, SN_SYSFS_CLASS
						"_verbs/" SN_UVERBS_PREFIX SN_DEVICE_PREFIX };

	for (size_t i = 0; i < SN_ARRAY_SIZE(prefixes); i++) {
		if (strncmp(path, prefixes[i], strlen(prefixes[i])) != 0)
			continue;

		const char *digit = path + strlen(prefixes[i]);

		return *digit >= '0' && *digit < '0' + SN_MAX_DEVICES &&
		       (!digit[1] || digit[1] == '/');
	}
	return false;
}

/* The kernel does not know where a relative path starts, but it knows the paths that are too long.
 */
bool sn_kernel_has_opened_right(const char *path, int err, const struct sn_resolved_path *resolved)
{
	return sn_or_empty(path)[0] == '/' && (err ? err == ENAMETOOLONG : !resolved->node);
}

static int check_open_flags(const struct sn_node *node, int flags)
{
	bool writes = (flags & O_ACCMODE) != O_RDONLY;

	if ((flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL))
		return EEXIST;
	if (S_ISDIR(node->mode))
		return writes ? EISDIR : 0;
	if (flags & O_DIRECTORY)
		return ENOTDIR;
	if (S_ISLNK(node->mode) && !(flags & O_PATH))
		return ELOOP;
	return writes ? EACCES : 0;
}

static int open_as_pipe(const char *text, int flags)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC))
		return -1;

	bool failed = write(ends[1], text, strlen(text)) < 0 ||
		      (!(flags & O_CLOEXEC) && fcntl(ends[0], F_SETFD, 0));
	int err = errno;

	close(ends[1]);
	if (!failed)
		return ends[0];
	close(ends[0]);
	return sn_fail(err);
}

static int open_as_memfd(const struct sn_node *node, const char *text, int flags)
{
	const struct timespec mtime = { SN_MARKER_MTIME_SECONDS, node - sn_tree()->nodes };
	int fd = memfd_create("softnic-sysfs",
			      MFD_ALLOW_SEALING | (flags & O_CLOEXEC ? MFD_CLOEXEC : 0));

	if (fd < 0)
		return -1;
	if (pwrite(fd, text, strlen(text), 0) < 0 ||
	    futimens(fd, (struct timespec[]){ mtime, mtime }) || fcntl(fd, F_ADD_SEALS, SEALS)) {
		int err = errno;

		close(fd);
		return sn_fail(err);
	}
	if (S_ISDIR(node->mode))
		has_opened_folder = true;
	return fd;
}

int sn_node_open(const struct sn_node *node, int flags)
{
	char text[SN_TEXT_BYTES] = "";
	int err = check_open_flags(node, flags);

	if (!err && S_ISREG(node->mode))
		err = sn_tree()->show(node, text);
	if (err)
		return sn_fail(err);
	if (sn_exceeds_file_size_limit(strlen(text)))
		return open_as_pipe(text, flags);
	return open_as_memfd(node, text, flags);
}

void sn_node_stat(const struct sn_node *node, struct stat *status)
{
	const struct timespec now = { .tv_sec = time(NULL) };
	off_t len_bytes = S_ISREG(node->mode) ? FILE_BYTES : 0;

	*status = (struct stat){
		.st_dev = makedev(0, DEVICE_MINOR),
		.st_ino = node - sn_tree()->nodes + 1,
		.st_mode = node->mode,
		.st_nlink = 1, /* find(1) then does not rely on a count of subfolders */
		.st_size = len_bytes,
		.st_blksize = FILE_BYTES,
		.st_blocks = len_bytes / BLOCK_BYTES, /* or cp would take the rest for a hole */
		.st_atim = now,
		.st_mtim = now,
		.st_ctim = now,
	};
}
