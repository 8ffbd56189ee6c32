#include "softnic/objects/guard.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>

struct guarded_access {
	uintptr_t start;
	size_t len_bytes;
	sigjmp_buf on_fault;
};

/* Initial-exec, because the other TLS models may allocate, which a signal handler must not. */
static __thread struct guarded_access *volatile current __attribute__((tls_model("initial-exec")));
static struct sigaction earlier_segv, earlier_bus;

static void pass_on(int signal_number, siginfo_t *info, void *context)
{
	struct sigaction *slot = signal_number == SIGSEGV ? &earlier_segv : &earlier_bus;
	struct sigaction earlier = *slot;
	bool was_sent = info->si_code <= 0;

	if (earlier.sa_handler == SIG_IGN && was_sent)
		return;
	if (earlier.sa_handler == SIG_DFL || earlier.sa_handler == SIG_IGN) {
		/* A fault repeats when we return, and then takes the default action. */
		sigaction(signal_number, &earlier, NULL);
		if (was_sent)
			raise(signal_number);
		return;
	}
	if (earlier.sa_flags & SA_RESETHAND)
		*slot = (struct sigaction){ .sa_handler = SIG_DFL };
	if (!(earlier.sa_flags & SA_NODEFER))
		sigaddset(&earlier.sa_mask, signal_number);
	pthread_sigmask(SIG_BLOCK, &earlier.sa_mask, NULL);
	if (earlier.sa_flags & SA_SIGINFO)
		earlier.sa_sigaction(signal_number, info, context);
	else
		earlier.sa_handler(signal_number);
}

static void on_signal(int signal_number, siginfo_t *info, void *context)
{
	struct guarded_access *access = current;

	/* An implicit MR covers non-canonical addresses too, whose fault on x86 names no address.
	 */
	if (access && info->si_code > 0 &&
	    (info->si_code == SI_KERNEL ||
	     (uintptr_t)info->si_addr - access->start < access->len_bytes))
		siglongjmp(access->on_fault, 1);
	pass_on(signal_number, info, context);
}

static void install(void)
{
	/* With SA_NODEFER the jump has no mask to restore, which saves a system call per access. */
	struct sigaction action = { .sa_sigaction = on_signal,
				    .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK };

	sigaction(SIGSEGV, &action, &earlier_segv);
	sigaction(SIGBUS, &action, &earlier_bus);
}

void sn_guard_install(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, install);
}

bool sn_guard_run(void *addr, size_t len_bytes, void (*touch)(void *addr, const void *arg),
		  const void *arg)
{
	/* memcpy() may read from the aligned block around its source, and fault there first. */
	const size_t slack_bytes = 64;
	struct guarded_access access;

	access.start = (uintptr_t)addr - slack_bytes;
	access.len_bytes = len_bytes + 2 * slack_bytes;
	if (sigsetjmp(access.on_fault, 0)) {
		current = NULL;
		return false;
	}
	current = &access;
	atomic_signal_fence(memory_order_seq_cst);
	touch(addr, arg);
	atomic_signal_fence(memory_order_seq_cst);
	current = NULL;
	return true;
}
