/*
 * Getting libfabric to load our provider as well as those that it loads without softnic. Any value
 * of FI_PROVIDER_PATH ends libfabric's own search, so softnic only adds to a value of the user's.
 */
#include "verbs_provider/preload/preload.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "config.h"

/* From this version of libfabric on, an item "+FILE" names one provider. */
#define FIRST_WITH_FILES (1U << 16 | 21)

static char *path_of_module(char path[PATH_MAX], const char *name)
{
	sn_path_beside(path, sn_saved_variables, name);
	return path;
}

static bool takes_files(const char *library_file)
{
	void *libfabric = dlopen(library_file, RTLD_LAZY | RTLD_NOLOAD);

	if (!libfabric)
		return false;

	uint32_t (*version)(void) = dlsym(libfabric, "fi_version");
	bool is_new_enough = version && version() >= FIRST_WITH_FILES;

	dlclose(libfabric);
	return is_new_enough;
}

/* Intel's libfabric loads only psm3 from a folder after the first, but it takes any file. */
static const char *append_provider(const char *list, const char *library_file)
{
	static char longer[4 * PATH_MAX];
	char file[PATH_MAX], own_folder[PATH_MAX] = "";
	const char *folder = dirname(strdupa(path_of_module(file, SN_FABRIC_FILE)));
	const char *last = strrchr(list, ':');
	/* softnic run has appended our folder, unless the variable was set after it. */
	int kept = (int)(last && !strcmp(last + 1, folder) ? (size_t)(last - list) : strlen(list));
	bool as_file = takes_files(library_file);

	/* A lone @ stands for libfabric's own folder. */
	if (!strcmp(list, "@"))
		snprintf(own_folder, sizeof(own_folder), "%s/libfabric",
			 dirname(strdupa(library_file)));

	size_t len = snprintf(longer, sizeof(longer), "%.*s%s:%s%s", kept, list, own_folder,
			      as_file ? "+" : "", as_file ? file : folder);

	return len < sizeof(longer) ? longer : list;
}

/*
 * Intel's verbs provider has a name that its libfabric does not look for. If the program asks for
 * that provider, return the folder that Intel's activation script would name, and otherwise NULL.
 */
static const char *folder_of_intels_verbs(const char *library_file)
{
	static char path[PATH_MAX];
	const char *wanted = SN_NEXT(getenv)("FI_PROVIDER");

	snprintf(path, sizeof(path), "%s/libverbs-1.12-fi.so", dirname(strdupa(library_file)));
	return wanted && !strncmp(wanted, "verbs", strlen("verbs")) && !access(path, R_OK)
		       ? dirname(path)
		       : NULL;
}

const char *sn_preload_fabric_path(const char *list, const void *caller)
{
	char alias[PATH_MAX];
	int saved_errno = errno;
	Dl_info library;
	bool is_libfabric = dladdr(caller, &library) && strstr(library.dli_fname, "/libfabric.so");

	if (is_libfabric && (!list || !list[0]))
		list = folder_of_intels_verbs(library.dli_fname);
	/* Any caller gets the alias, because libfabric may be built into another library. */
	if (SN_HAS_LIBFABRIC && (!list || !list[0]))
		dlopen(path_of_module(alias, SN_FABRIC_ALIAS_FILE), RTLD_NOW);
	else if (SN_HAS_LIBFABRIC && is_libfabric)
		list = append_provider(list, library.dli_fname);
	errno = saved_errno;
	return list;
}
