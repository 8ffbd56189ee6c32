/*
 * Saving softnic's variables before the program runs. The program may clear its environment, or
 * overwrite it with a title for ps, long before it asks for RDMA.
 */
#include "verbs_provider/preload/preload.h"

#include <stdlib.h>
#include <unistd.h>

#include "softnic/os/environment.h"

#define FABRIC_PATH_VARIABLE "FI_PROVIDER_PATH"

/* This is several times the size of all options together. Only the pages in use cost memory. */
char sn_saved_variables[64 << 10];

static const char *saved_fabric_path;

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

__attribute__((constructor)) static void save_variables(void)
{
	size_t used_bytes = 0;

	for (char **entry = environ; entry && *entry; entry++) {
		bool is_fabric_path = starts_with(*entry, FABRIC_PATH_VARIABLE "=");

		if (!is_fabric_path && !starts_with(*entry, SN_VARIABLE_PREFIX))
			continue;

		size_t len_bytes = strlen(*entry) + 1;

		if (used_bytes + len_bytes >= sizeof(sn_saved_variables))
			continue;
		memcpy(sn_saved_variables + used_bytes, *entry, len_bytes);
		if (is_fabric_path)
			saved_fabric_path = strchr(sn_saved_variables + used_bytes, '=') + 1;
		used_bytes += len_bytes;
	}
	sn_environment_set_saved(sn_saved_variables);
}

/*
 * libfabric finds our provider only through its variable. If the program has removed that,
 * libfabric alone still gets the value that the process started with.
 */
SN_EXPORT char *getenv(const char *name)
{
	char *value = SN_NEXT(getenv)(name);
	const char *list = value ? value : saved_fabric_path;
	Dl_info caller;

	if (list && !strcmp(name, FABRIC_PATH_VARIABLE) &&
	    dladdr(__builtin_return_address(0), &caller) &&
	    starts_with(basename(caller.dli_fname), "libfabric.so"))
		return (char *)sn_preload_fabric_path(list, caller.dli_fname);
	return value;
}
