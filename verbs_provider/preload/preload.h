/*
 * The preload does for softnic's devices what the kernel does for real ones. It defines some libc
 * functions, called hooks here, and each passes on any call that is not about RDMA. It interposes
 * no ibv_ or rdma_ symbol.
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

/* The next definition of a function that a hook hides, which is usually libc's. */
struct sn_next {
	const char *name;
	_Atomic(void *) function;
};

/* Return the function of @next, and look it up on the first call. Returns NULL if there is none. */
void *sn_next_find(struct sn_next *next);

/*
 * The function that the hook @name hides. dlsym() takes the loader's lock, frees the text of
 * dlerror(), and is not safe in a signal handler. A constructor therefore looks all these functions
 * up through their section, and only a hook that runs before it calls dlsym().
 */
#define SN_NEXT(name)                                                                 \
	({                                                                            \
		static struct sn_next next                                            \
			__attribute__((section("sn_nexts"), used)) = { #name, NULL }; \
		(__typeof__(&(name)))sn_next_find(&next);                             \
	})

/*
 * Marks a function with a large stack frame, which must stay out of its hook's own frame. A hook
 * may run on the small stack of a signal handler.
 */
#define SN_SLOW_PATH __attribute__((noinline))

/* Set errno to @err, and return -1. */
static inline int sn_fail(int err)
{
	errno = err;
	return -1;
}

/*
 * Return @path, or "" for NULL. Programs do pass NULL, and the nonnull attributes in libc's headers
 * would let the compiler drop a plain check.
 */
static inline const char *sn_or_empty(const char *path)
{
	const char *volatile checked = path;

	return checked ? checked : "";
}

/* softnic's variables as they were at the start, in the form of sn_environment_set_saved(). */
extern char sn_saved_variables[];

/*
 * The code at @caller is reading FI_PROVIDER_PATH, whose value is @list or NULL. Return the value
 * that it is to get, and see to it that a libfabric then finds our provider. The next call
 * overwrites the result. This keeps errno.
 */
const char *sn_preload_fabric_path(const char *list, const void *caller);

/*
 * The thread @tid, or the caller for 0, has just got a scheduling policy that the hook could not
 * read beforehand. Tell the provider if it is a real-time one. This keeps errno.
 */
void sn_after_policy_change(pid_t tid);

/*
 * Return the provider, and load it on the first call. Returns NULL if it cannot be loaded, whose
 * cause the first call prints.
 */
const struct sn_provider *sn_provider_load(void);

/* Return the provider, or NULL if it has not been loaded. This is safe in a signal handler. */
const struct sn_provider *sn_provider_if_loaded(void);

/*
 * A rule fails this thread's ibv_get_device_list(). RDMA netlink has been refused, and so must be
 * the folder in sysfs that libibverbs tries next, as on a host without the kernel's RDMA modules.
 */
extern _Thread_local bool sn_is_failing_device_list;

#endif
