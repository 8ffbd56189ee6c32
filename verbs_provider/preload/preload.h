/*
 * The preload plays the kernel's part for our device. It defines a few libc functions, and each
 * passes on at once whatever is not about RDMA. It interposes no ibv_ or rdma_ symbol.
 */
#ifndef VERBS_PROVIDER_PRELOAD_PRELOAD_H
#define VERBS_PROVIDER_PRELOAD_PRELOAD_H

/* These would rename or inline the very functions that we define. */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS

#include <dlfcn.h>
#include <stdatomic.h>

#include "softnic/util/util.h"
#include "verbs_provider/entry.h"

/* The definition of a function that ours hides. */
struct sn_next {
	const char *name;
	_Atomic(void *) function;
};

void *sn_next_find(struct sn_next *next);

/*
 * dlsym() takes the loader's lock, frees the text of dlerror() and is not safe in a signal handler.
 * So a constructor finds all of these, through their section. Only hooks that run before it look.
 */
#define SN_NEXT(name)                                                                 \
	({                                                                            \
		static struct sn_next next                                            \
			__attribute__((section("sn_nexts"), used)) = { #name, NULL }; \
		(__typeof__(&(name)))sn_next_find(&next);                             \
	})

/* The provider, loaded now if need be. NULL, after one line that says why, if it cannot be. */
const struct sn_provider *sn_provider_load(void);

/* The provider, if anything has needed it yet. */
const struct sn_provider *sn_provider_if_loaded(void);

#endif
