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

/*
 * The definition of @name that ours hides. Hooks run before any constructor, so it is found late.
 */
#define SN_NEXT(name)                                                                   \
	({                                                                              \
		static _Atomic(void *) next;                                            \
		if (!atomic_load_explicit(&next, memory_order_relaxed))                 \
			next = dlsym(RTLD_NEXT, #name);                                 \
		(__typeof__(&(name)))atomic_load_explicit(&next, memory_order_relaxed); \
	})

/* The provider, loaded now if need be. NULL, after one line that says why, if it cannot be. */
const struct sn_provider *sn_provider_load(void);

/* The provider, if anything has needed it yet. */
const struct sn_provider *sn_provider_if_loaded(void);

#endif
