/*
 * Registering the provider's fork handlers before any of the program's. softnic/os/at_fork.h gives
 * the reason.
 */
#include "verbs_provider/preload/preload.h"

#include <pthread.h>
#include <stdlib.h>

/* This marks a function that a sanitizer's runtime calls before it can run instrumented code. */
#define UNINSTRUMENTED __attribute__((no_sanitize("address", "thread", "undefined")))

typedef void fork_handler(void);

/* glibc's pthread_atfork() calls this function, which no header declares. */
int __register_atfork(fork_handler *before, fork_handler *in_parent, fork_handler *in_child,
		      void *library);

/*
 * The provider as it was when this thread's fork began. Another thread may load the provider during
 * the fork, and it must get the calls before and after the fork, or neither.
 */
static __thread const struct sn_provider *forking_provider
	__attribute__((tls_model("initial-exec")));

static void before_fork(void)
{
	forking_provider = sn_provider_if_loaded();
	if (forking_provider)
		forking_provider->before_fork();
}

static void after_fork_in_parent(void)
{
	if (forking_provider)
		forking_provider->after_fork_in_parent();
}

static void after_fork_in_child(void)
{
	if (forking_provider)
		forking_provider->after_fork_in_child();
}

UNINSTRUMENTED static int register_with_libc(fork_handler *before, fork_handler *in_parent,
					     fork_handler *in_child, void *library)
{
	static __typeof__(&__register_atfork) next;

	/* The first call comes before main(), at the latest from our constructor. */
	if (!next)
		next = dlsym(RTLD_NEXT, "__register_atfork");
	return next(before, in_parent, in_child, library);
}

static bool has_registered;

/*
 * softnic allocates memory under its locks, so at a fork the allocator must take its own locks
 * after them. An allocator registers its handlers when it is first used, so it is used here first.
 */
__attribute__((constructor)) static void register_fork_handlers(void)
{
	if (has_registered)
		return;
	has_registered = true;

	int saved_errno = errno;
	void *volatile first_use = malloc(1);

	free(first_use);
	register_with_libc(before_fork, after_fork_in_parent, after_fork_in_child, NULL);
	errno = saved_errno;
}

/* Whether @handler lies in the library that defines malloc(). */
UNINSTRUMENTED static bool belongs_to_allocator(fork_handler *handler)
{
	Dl_info of_handler, of_malloc;

	return dladdr(handler, &of_handler) && dladdr(malloc, &of_malloc) &&
	       of_handler.dli_fbase == of_malloc.dli_fbase;
}

/* The constructors of the program's libraries run before ours, and may register handlers. */
UNINSTRUMENTED SN_EXPORT int __register_atfork(fork_handler *before, fork_handler *in_parent,
					       fork_handler *in_child, void *library)
{
	fork_handler *any = before ? before : in_child ? in_child : in_parent;

	if (!has_registered && !belongs_to_allocator(any))
		register_fork_handlers();
	return register_with_libc(before, in_parent, in_child, library);
}
