/*
 * Saving the options before the program runs. It may clear its environment, or write a title for
 * ps over it, long before it asks for RDMA.
 */
#include "verbs_provider/preload/preload.h"

#include <unistd.h>

#include "softnic/host/environment.h"

/* Several times what all options together can take. Only the pages in use cost memory. */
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
