/* syscall(), by which other memory hooks and some allocators unmap. softnic/os/hooks.h says more.
 */
#include "verbs_provider/preload/preload.h"

#include <stdarg.h>
#include <unistd.h>

/* Like libc's, it passes on six arguments, however many there are. */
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
	return SN_NEXT(syscall)(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}
