/*
 * The value of FI_PROVIDER_PATH that libfabric sees. Once that variable is set, libfabric no longer
 * searches its own places, and only the process knows which libfabric it has loaded.
 */
#include "verbs_provider/preload/preload.h"

#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "config.h"

/* From this version of libfabric on, an item "+FILE" names one provider. */
#define FIRST_WITH_FILES (1U << 16 | 21)

struct path {
	void *libfabric;
	bool takes_files;
	size_t len; /* It lies beyond @text if the items do not fit. */
	char text[4 * PATH_MAX];
};

static bool has_item(const struct path *path, const char *item)
{
	for (const char *at = path->text; (at = strstr(at, item)); at++)
		if ((at == path->text || at[-1] == ':') && at[strlen(item)] == ':')
			return true;
	return false;
}

/* Intel's libfabric loads only psm3 from a folder after the first, but it takes any file. */
static void append(struct path *path, const char *folder)
{
	char file[PATH_MAX + sizeof("+/libsoftnic-fi.so")];

	snprintf(file, sizeof(file), "+%s/libsoftnic-fi.so", folder);

	bool is_ours = path->takes_files && folder[0] == '/' && !access(file + 1, R_OK);
	const char *item = is_ours ? file : folder;

	if (item[0] && path->len < sizeof(path->text) && !has_item(path, item))
		path->len += snprintf(path->text + path->len, sizeof(path->text) - path->len,
				      "%s:", item);
}

/* libfabric loads each file whose name ends in "fi.so", which libffi.so does too. */
static void append_if_it_has_providers(struct path *path, const char *folder)
{
	char real[PATH_MAX];
	DIR *files = realpath(folder, real) ? opendir(real) : NULL;
	const struct dirent *file;

	if (!files)
		return;
	while ((file = readdir(files)) && fnmatch("lib*-fi.so", file->d_name, 0))
		continue;
	if (file)
		append(path, real);
	closedir(files);
}

/* Append the folders that dlopen() searches when libfabric calls it. */
static void append_library_path(struct path *path)
{
	Dl_serinfo size;

	if (dlinfo(path->libfabric, RTLD_DI_SERINFOSIZE, &size))
		return;

	Dl_serinfo *search = malloc(size.dls_size);

	if (!search)
		return;
	*search = size;
	if (!dlinfo(path->libfabric, RTLD_DI_SERINFO, search))
		for (unsigned int i = 0; i < search->dls_cnt; i++)
			append_if_it_has_providers(path, search->dls_serpath[i].dls_name);
	free(search);
}

/* Without the variable, libfabric searches the library path, and the folder libfabric beside it. */
static void append_default_folders(struct path *path, const char *library_file)
{
	char folder[PATH_MAX];

	append_library_path(path);
	snprintf(folder, sizeof(folder), "%.*slibfabric",
		 (int)(basename(library_file) - library_file), library_file);
	append_if_it_has_providers(path, folder);
}

static void append_list(struct path *path, const char *list)
{
	while (list[0]) {
		char item[PATH_MAX];
		int len = (int)strcspn(list, ":");

		snprintf(item, sizeof(item), "%.*s", len, list);
		append(path, item);
		list += len + (list[len] == ':');
	}
}

static const char *build_path(struct path *path, const char *list, const char *library_file)
{
	/* softnic run puts the system's folder first if the user has named none. */
	static const char system_folder[] = SN_SYSTEM_PROVIDERS ":";
	uint32_t (*version)(void) = dlsym(path->libfabric, "fi_version");
	bool is_default = !strncmp(list, system_folder, strlen(system_folder));

	path->takes_files = version && version() >= FIRST_WITH_FILES;
	path->len = 0;
	path->text[0] = '\0';
	if (is_default)
		append_default_folders(path, library_file);
	append_list(path, is_default ? list + strlen(system_folder) : list);
	if (!path->len || path->len >= sizeof(path->text))
		return list;
	path->text[path->len - 1] = '\0';
	return path->text;
}

const char *sn_preload_fabric_path(const char *list, const char *library_file)
{
	static struct path path;
	int saved_errno = errno;

	path.libfabric = dlopen(library_file, RTLD_LAZY | RTLD_NOLOAD);
	if (path.libfabric) {
		list = build_path(&path, list, library_file);
		dlclose(path.libfabric);
	}
	errno = saved_errno;
	return list;
}
