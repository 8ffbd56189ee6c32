/* A SIGSEGV or SIGBUS handler that the program sets goes behind the guard, not in its place. */
#include "verbs_provider/preload/preload.h"

#include <signal.h>

static bool chain_behind_guard(int number, const struct sigaction *action, struct sigaction *before)
{
	const struct sn_provider *provider = sn_provider_if_loaded();

	return provider && provider->chain_handler(number, action, before);
}

SN_EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *before)
{
	return chain_behind_guard(number, action, before)
		       ? 0
		       : SN_NEXT(sigaction)(number, action, before);
}

static sighandler_t set_handler(int number, sighandler_t handler, int flags,
				sighandler_t (*next)(int number, sighandler_t handler))
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = flags }, before;

	if (!(flags & SA_NODEFER) && (number == SIGSEGV || number == SIGBUS))
		sigaddset(&action.sa_mask, number);
	return handler != SIG_ERR && chain_behind_guard(number, &action, &before)
		       ? before.sa_handler
		       : next(number, handler);
}

SN_EXPORT sighandler_t signal(int number, sighandler_t handler)
{
	return set_handler(number, handler, SA_RESTART, SN_NEXT(signal));
}

/* What signal() is to a program built as strict ISO C. */
SN_EXPORT sighandler_t __sysv_signal(int number, sighandler_t handler)
{
	return set_handler(number, handler, SA_RESETHAND | SA_NODEFER, SN_NEXT(__sysv_signal));
}

/* glibc's other names for the two. Its headers declare this one only for old standards. */
sighandler_t bsd_signal(int number, sighandler_t handler);

SN_EXPORT sighandler_t bsd_signal(int number, sighandler_t handler)
{
	return signal(number, handler);
}

SN_EXPORT sighandler_t ssignal(int number, sighandler_t handler)
{
	return signal(number, handler);
}

SN_EXPORT sighandler_t sysv_signal(int number, sighandler_t handler)
{
	return __sysv_signal(number, handler);
}
