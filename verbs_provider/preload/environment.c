/*
 * Saving softnic's variables before the program runs. The program may clear its environment, or
 * overwrite it with a title for ps, long before it asks for RDMA.
 */
#include "verbs_provider/preload/preload.h"

#include <stdlib.h>
#include <unistd.h>

#include "softnic/os/environment.h"

/* This is several times the size of all options together. Only the pages in use cost memory. */
char sn_saved_variables[64 << 10];

__attribute__((constructor)) static void save_variables(void)
{
	size_t used_bytes = 0;

	for (char **entry = environ; entry && *entry; entry++) {
		if (strncmp(*entry, SN_VARIABLE_PREFIX, strlen(SN_VARIABLE_PREFIX)) != 0)
			continue;

		size_t len_bytes = strlen(*entry) + 1;

		if (used_bytes + len_bytes >= sizeof(sn_saved_variables))
			continue;
		memcpy(sn_saved_variables + used_bytes, *entry, len_bytes);
		used_bytes += len_bytes;
	}
	sn_environment_set_saved(sn_saved_variables);
}

/* libfabric reads its variable just before it loads the providers. */
SN_EXPORT char *getenv(const char *name)
{
	char *value = SN_NEXT(getenv)(name);

	if (!strcmp(name, "FI_PROVIDER_PATH"))
		return (char *)sn_preload_fabric_path(value, __builtin_return_address(0));
	return value;
}
