#include "verbs_provider/export/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* This lies beside the folder "class", and so is never seen in /sys. */
#define NEW_FILE "new-sysfs-file"

void sn_export_die(const char *action, const char *object)
{
	fprintf(stderr, "softnic: the lab cannot keep its files in sysfs: cannot %s %s: %m\n",
		action, object);
	exit(1);
}

static const char *relative_path(const struct sn_node *node)
{
	return node->path + strlen("/sys/");
}

/* A real file cannot fail when it is read. So one that would, as for an unused GID, is left out. */
static void read_text(const struct sn_tree *tree, const struct sn_node *node, char *text)
{
	if (tree->show(node, text))
		text[0] = '\0';
}

static void replace_file(const struct sn_node *node, const char *text)
{
	int fd = open(NEW_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, node->mode & ACCESSPERMS);

	if (fd < 0 || write(fd, text, strlen(text)) != (ssize_t)strlen(text) || close(fd) ||
	    rename(NEW_FILE, relative_path(node)))
		sn_export_die("write", node->path);
}

/*
 * Each file takes a page of memory, and most have one of a few texts, such as a zero. Those are
 * hard links to one file. @originals has the numbers of the *@count nodes that have a file of their
 * own.
 */
static void create_file(const struct sn_export *export, size_t number, size_t *originals,
			size_t *count)
{
	const struct sn_node *nodes = export->tree->nodes;

	for (const size_t *original = originals; original < originals + *count; original++) {
		if (strcmp(export->texts[*original], export->texts[number]) != 0)
			continue;
		if (link(relative_path(&nodes[*original]), relative_path(&nodes[number])))
			break;
		return;
	}
	replace_file(&nodes[number], export->texts[number]);
	originals[(*count)++] = number;
}

/* A removed device's folder waits beside the folder "class", under its own name. */
static void set_hidden(struct sn_export *export, const struct sn_node *folder, bool is_hidden)
{
	const char *shown = relative_path(folder), *hidden = strrchr(folder->path, '/') + 1;
	size_t len = strlen(folder->path);

	if (is_hidden ? rename(shown, hidden) : rename(hidden, shown))
		sn_export_die("move", folder->path);
	for (size_t i = 0; i < export->tree->count; i++) {
		const char *path = export->tree->nodes[i].path;

		if (!strncmp(path, folder->path, len) && (!path[len] || path[len] == '/'))
			export->is_hidden[i] = is_hidden;
	}
}

static bool is_top_folder_of_device(const struct sn_node *node)
{
	const char *slash = strchr(node->path + strlen(SN_SYSFS_CLASS), '/');

	return S_ISDIR(node->mode) && slash && !strchr(slash + 1, '/');
}

static void follow_removals(struct sn_export *export)
{
	for (size_t i = 0; i < export->tree->count; i++) {
		const struct sn_node *node = &export->tree->nodes[i];

		if (is_top_folder_of_device(node) &&
		    export->tree->is_removed(node) != export->is_hidden[i])
			set_hidden(export, node, !export->is_hidden[i]);
	}
}

struct sn_export sn_export_create(const struct sn_tree *tree)
{
	struct sn_export export = { tree, calloc(tree->count, SN_TEXT_BYTES),
				    calloc(tree->count, sizeof(bool)) };
	size_t *originals = calloc(tree->count, sizeof(*originals)), original_count = 0;

	if (!export.texts || !export.is_hidden || !originals)
		sn_export_die("allocate", "memory");
	for (size_t i = 0; i < tree->count; i++) {
		const struct sn_node *node = &tree->nodes[i];

		if (S_ISDIR(node->mode)) {
			if (mkdir(relative_path(node), 0755) && errno != EEXIST)
				sn_export_die("create", node->path);
			continue;
		}
		read_text(tree, node, export.texts[i]);
		if (S_ISLNK(node->mode) && symlink(export.texts[i], relative_path(node)))
			sn_export_die("create", node->path);
		if (S_ISREG(node->mode) && export.texts[i][0])
			create_file(&export, i, originals, &original_count);
	}
	free(originals);
	follow_removals(&export);
	return export;
}

void sn_export_update(struct sn_export *export)
{
	follow_removals(export);
	for (size_t i = 0; i < export->tree->count; i++) {
		const struct sn_node *node = &export->tree->nodes[i];
		char text[SN_TEXT_BYTES] = "";

		if (!S_ISREG(node->mode) || export->is_hidden[i])
			continue;
		read_text(export->tree, node, text);
		if (!strcmp(text, export->texts[i]))
			continue;
		if (text[0])
			replace_file(node, text);
		else if (unlink(relative_path(node)))
			sn_export_die("remove", node->path);
		memcpy(export->texts[i], text, sizeof(text));
	}
}
