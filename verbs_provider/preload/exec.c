/*
 * Hooks for the exec functions. exec runs no destructor, and requests over UDP may still be waiting
 * for their batch, so they are sent first. Within glibc these functions call each other directly,
 * so each needs its own hook.
 */
#include "verbs_provider/preload/preload.h"

#include <alloca.h>
#include <stdarg.h>
#include <unistd.h>

static void flush_before_exec(void)
{
	const struct sn_provider *provider = sn_provider_if_loaded();

	if (provider)
		provider->before_exec();
}

SN_EXPORT int execve(const char *path, char *const argv[], char *const envp[])
{
	flush_before_exec();
	return SN_NEXT(execve)(path, argv, envp);
}

SN_EXPORT int execveat(int folder_fd, const char *path, char *const argv[], char *const envp[],
		       int flags)
{
	flush_before_exec();
	return SN_NEXT(execveat)(folder_fd, path, argv, envp, flags);
}

SN_EXPORT int fexecve(int fd, char *const argv[], char *const envp[])
{
	flush_before_exec();
	return SN_NEXT(fexecve)(fd, argv, envp);
}

SN_EXPORT int execv(const char *path, char *const argv[])
{
	flush_before_exec();
	return SN_NEXT(execv)(path, argv);
}

SN_EXPORT int execvp(const char *file, char *const argv[])
{
	flush_before_exec();
	return SN_NEXT(execvp)(file, argv);
}

SN_EXPORT int execvpe(const char *file, char *const argv[], char *const envp[])
{
	flush_before_exec();
	return SN_NEXT(execvpe)(file, argv, envp);
}

enum list_form {
	BY_PATH,
	BY_SEARCH,
	WITH_ENVIRONMENT
};

/*
 * Variadic arguments cannot be forwarded, so they are copied to an array. The array is on the
 * stack, because these functions must be async-signal-safe.
 */
static int exec_list(enum list_form form, const char *file, const char *first, va_list rest)
{
	size_t count = 1;
	va_list counted;

	va_copy(counted, rest);
	while (va_arg(counted, char *))
		count++;
	va_end(counted);

	char **argv = alloca((count + 1) * sizeof(*argv));

	argv[0] = (char *)first;
	for (size_t i = 1; i <= count; i++)
		argv[i] = va_arg(rest, char *);
	flush_before_exec();
	if (form == BY_SEARCH)
		return SN_NEXT(execvp)(file, argv);
	return SN_NEXT(execve)(file, argv, form == BY_PATH ? environ : va_arg(rest, char **));
}

#define LIST_HOOK(name, form)                                        \
	SN_EXPORT int name(const char *file, const char *first, ...) \
	{                                                            \
		va_list rest;                                        \
                                                                     \
		va_start(rest, first);                               \
                                                                     \
		int result = exec_list(form, file, first, rest);     \
                                                                     \
		va_end(rest);                                        \
		return result;                                       \
	}

LIST_HOOK(execl, BY_PATH)
LIST_HOOK(execlp, BY_SEARCH)
LIST_HOOK(execle, WITH_ENVIRONMENT)
