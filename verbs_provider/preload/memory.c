/*
 * Hooks for the events that affect registered memory and that the patches of softnic/os/hooks.h do
 * not see: syscall(), dlclose() and changes of the signal mask.
 */
#include "verbs_provider/preload/preload.h"

#include <signal.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

/*
 * Other libraries' memory hooks, and some allocators, unmap memory through syscall(). Like libc's
 * version, this one always passes on six arguments.
 */
SN_EXPORT long syscall(long number, ...)
{
	const struct sn_provider *provider = sn_provider_if_loaded();
	long args[6];
	va_list list;

	va_start(list, number);
	for (size_t i = 0; i < SN_ARRAY_SIZE(args); i++)
		args[i] = va_arg(list, long);
	va_end(list);
	if (provider && provider->wants_memory_call(number))
		return provider->memory_call(number, args);

	long result =
		SN_NEXT(syscall)(number, args[0], args[1], args[2], args[3], args[4], args[5]);

	if (!result && (number == SYS_sched_setattr || number == SYS_sched_setscheduler))
		sn_after_policy_change((pid_t)args[0]);
	return result;
}

/* The dynamic linker unmaps a library by a munmap() of its own. */
SN_EXPORT int dlclose(void *handle)
{
	const struct sn_provider *provider = sn_provider_if_loaded();
	int result = SN_NEXT(dlclose)(handle);

	if (provider)
		provider->after_unseen_unmapping();
	return result;
}

static void notify_mask_change(const sigset_t *set)
{
	const struct sn_provider *provider = sn_provider_if_loaded();

	if (provider && set)
		provider->on_signal_mask();
}

SN_EXPORT int pthread_sigmask(int how, const sigset_t *set, sigset_t *before)
{
	notify_mask_change(set);
	return SN_NEXT(pthread_sigmask)(how, set, before);
}

SN_EXPORT int sigprocmask(int how, const sigset_t *set, sigset_t *before)
{
	notify_mask_change(set);
	return SN_NEXT(sigprocmask)(how, set, before);
}
