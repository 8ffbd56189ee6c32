/* Loading the provider, and the hooks that only pass a call on to it. */
#include "verbs_provider/preload/preload.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "softnic/os/clock.h"
#include "softnic/os/environment.h"
#include "softnic/os/libc_state.h"
#include "softnic/os/report.h"

static _Atomic(const struct sn_provider *) provider;
static uint64_t started_ns;

void *sn_next_find(struct sn_next *next)
{
	if (!atomic_load_explicit(&next->function, memory_order_relaxed))
		next->function = dlsym(RTLD_NEXT, next->name);
	return atomic_load_explicit(&next->function, memory_order_relaxed);
}

#pragma GCC visibility push(hidden)
extern struct sn_next __start_sn_nexts[], __stop_sn_nexts[];
#pragma GCC visibility pop

__attribute__((constructor)) static void find_next_functions(void)
{
	for (struct sn_next *next = __start_sn_nexts; next < __stop_sn_nexts; next++)
		sn_next_find(next);
}

/*
 * This tells the rules of `softnic fault` that were set before the program from those set since.
 */
__attribute__((constructor)) static void record_start(void)
{
	started_ns = sn_clock_ns();
}

static void load_provider(void)
{
	char path[PATH_MAX];

	sn_path_beside(path, (const void *)&provider, SN_PROVIDER_FILE);

	void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	const char *log_path = sn_getenv("SOFTNIC_LOG");

	provider = handle ? dlsym(handle, SN_PROVIDER_SYMBOL) : NULL;
	if (provider)
		provider->set_start(sn_saved_variables, started_ns);
	else
		sn_report(log_path ? log_path : "", "cannot load the provider: %s", dlerror());
}

const struct sn_provider *sn_provider_load(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load_provider);
	return provider;
}

const struct sn_provider *sn_provider_if_loaded(void)
{
	return provider;
}

SN_EXPORT ssize_t write(int fd, const void *bytes, size_t len_bytes)
{
	ssize_t result;

	if (provider && provider->write_command(fd, bytes, len_bytes, &result))
		return result;
	return SN_NEXT(write)(fd, bytes, len_bytes);
}

/* The events of a removed device end in EIO. A socket can only report the end of the file. */
SN_EXPORT ssize_t read(int fd, void *bytes, size_t len_bytes)
{
	ssize_t result = SN_NEXT(read)(fd, bytes, len_bytes);

	return !result && len_bytes && provider && provider->is_event_fd(fd) ? sn_fail(EIO)
									     : result;
}

/* Unlike exit(), _exit() and _Exit() run no destructor, yet a device may be holding an ACK back. */
SN_EXPORT void _exit(int status)
{
	/* Sending is a cancellation point, but _exit() must not be one. */
	if (provider) {
		struct sn_call_guard guard = sn_call_guard_begin();

		provider->on_exit();
		sn_call_guard_end(guard);
	}
	SN_NEXT(_exit)(status);
	__builtin_unreachable();
}

SN_EXPORT void _Exit(int status)
{
	_exit(status);
}
