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
#include <errno.h>
#include <stdatomic.h>
#include <string.h>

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

/* For what needs a path's worth of stack. A hook may run on a signal handler's small one. */
#define SN_SLOW_PATH __attribute__((noinline))

static inline int sn_fail(int err)
{
	errno = err;
	return -1;
}

/* Programs do pass NULL, and the headers' nonnull would let the compiler drop a plain check. */
static inline const char *sn_or_empty(const char *path)
{
	const char *volatile checked = path;

	return checked ? checked : "";
}

/* Our variables as the process started with them, in the form of sn_environment_set_saved(). */
extern char sn_saved_variables[];

/*
 * The thread @tid, or the caller for 0, has just got a scheduling policy that the hook could not
 * read beforehand. Tell the provider if it is a real-time one. This keeps errno.
 */
void sn_after_policy_change(pid_t tid);

/* The provider, loaded now if need be. NULL, after one line that says why, if it cannot be. */
const struct sn_provider *sn_provider_load(void);

/* The provider, if anything has needed it yet. */
const struct sn_provider *sn_provider_if_loaded(void);

#endif
