/*
 * Hooks for the calls that set a signal handler. The program's SIGSEGV or SIGBUS handler is chained
 * behind the fault guard, and does not replace it.
 */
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

/* A program that is built as strict ISO C calls this function for signal(). */
SN_EXPORT sighandler_t __sysv_signal(int number, sighandler_t handler)
{
	return set_handler(number, handler, SA_RESETHAND | SA_NODEFER, SN_NEXT(__sysv_signal));
}

/* These are glibc's aliases. Its headers declare bsd_signal() only for old standards. */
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
