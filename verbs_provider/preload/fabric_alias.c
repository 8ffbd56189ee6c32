/*
 * libhook_noop-fi.so, through which libfabric finds our provider while FI_PROVIDER_PATH is unset.
 *
 * libfabric then calls dlopen("libNAME-fi.so") for each provider that it knows, and dlopen() first
 * looks among the loaded libraries. The provider hook_noop is always built in, so no other file has
 * this name. This library depends on no libfabric, so the preload may load it at any time.
 */
#include <dlfcn.h>

#include "softnic/host/names.h"
#include "verbs_provider/entry.h"

struct fi_provider;

__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void);

struct fi_provider *fi_prov_ini(void)
{
	static const char in_this_library;
	char path[PATH_MAX];

	sn_path_beside(path, &in_this_library, SN_FABRIC_FILE);

	void *provider = dlopen(path, RTLD_NOW);
	struct fi_provider *(*start)(void) = provider ? dlsym(provider, "fi_prov_ini") : NULL;

	return start ? start() : NULL;
}
