#include "softnic/os/environment.h"

#include <stdlib.h>
#include <string.h>

static const char *saved_variables = "";

void sn_environment_set_saved(const char *saved)
{
	saved_variables = saved;
}

const char *sn_getenv(const char *name)
{
	const char *value = getenv(name);
	size_t len = strlen(name);

	for (const char *entry = saved_variables; !value && entry[0]; entry += strlen(entry) + 1)
		if (!strncmp(entry, name, len) && entry[len] == '=')
			value = entry + len + 1;
	return value;
}
