/*
 * Hooks for the calls that close a descriptor. They leave softnic's own descriptors open, because
 * the program did not open those.
 */
#include "verbs_provider/preload/preload.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

static int first_kept_fd(unsigned int first, unsigned int last)
{
	const struct sn_provider *provider = sn_provider_if_loaded();

	return provider ? provider->first_kept_fd(first, last) : -1;
}

static bool is_kept_fd(int fd)
{
	return fd >= 0 && first_kept_fd(fd, fd) >= 0;
}

static void notify_close(unsigned int first, unsigned int last)
{
	const struct sn_provider *provider = sn_provider_if_loaded();

	if (provider)
		provider->on_close(first, last);
}

SN_EXPORT int close(int fd)
{
	if (is_kept_fd(fd))
		return sn_fail(EBADF);
	notify_close(fd, fd);
	return SN_NEXT(close)(fd);
}

SN_EXPORT int close_range(unsigned int first, unsigned int last, int flags)
{
	/* A call with these arguments closes nothing, or fails. */
	if (flags & ~CLOSE_RANGE_UNSHARE || first > last)
		return SN_NEXT(close_range)(first, last, flags);
	notify_close(first, last);
	for (int kept; (kept = first_kept_fd(first, last)) >= 0; first = kept + 1)
		if ((unsigned int)kept > first && SN_NEXT(close_range)(first, kept - 1, flags))
			return -1;
	return first > last ? 0 : SN_NEXT(close_range)(first, last, flags);
}

/* This avoids close_range(), which fails on an old kernel or under a seccomp filter. */
SN_EXPORT void closefrom(int first)
{
	if (first < 0)
		first = 0;
	notify_close(first, UINT_MAX);
	for (int kept; (kept = first_kept_fd(first, UINT_MAX)) >= 0; first++)
		while (first < kept)
			SN_NEXT(close)(first++);
	SN_NEXT(closefrom)(first);
}

/*
 * Prepare for dup2() to replace @to, and move a descriptor of softnic's out of the way. Nothing is
 * done if the call will fail or replaces nothing. Returns 0 or an errno.
 */
static int prepare_to_replace(int from, int to)
{
	const struct sn_provider *provider = sn_provider_if_loaded();

	if (!provider || from == to || to < 0 || fcntl(from, F_GETFD) < 0)
		return 0;
	if (is_kept_fd(to))
		return provider->vacate_fd(to, from);
	notify_close(to, to);
	return 0;
}

SN_EXPORT int dup2(int from, int to)
{
	int err = prepare_to_replace(from, to);

	return err ? sn_fail(err) : SN_NEXT(dup2)(from, to);
}

SN_EXPORT int dup3(int from, int to, int flags)
{
	int err = flags & ~O_CLOEXEC ? 0 : prepare_to_replace(from, to);

	return err ? sn_fail(err) : SN_NEXT(dup3)(from, to, flags);
}
