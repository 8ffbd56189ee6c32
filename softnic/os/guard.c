#include "softnic/os/guard.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>

#include "softnic/os/owner.h"
#include "softnic/os/syscall.h"

/* This is libc's own sigaction(), which neither the preload nor a sanitizer interposes. */
int __sigaction(int signal_number, const struct sigaction *action, struct sigaction *before);

/*
 * These exist in a program that uses TSan. Like DMA, the NIC's accesses are ordered by events that
 * TSan cannot see, so it must ignore them.
 */
void AnnotateIgnoreReadsBegin(const char *file, int line) __attribute__((weak));
void AnnotateIgnoreReadsEnd(const char *file, int line) __attribute__((weak));

struct guarded_access {
	uintptr_t start;
	size_t len_bytes;
	sigjmp_buf on_fault;
};

/* The TLS model is initial-exec, because the others may allocate, which a handler must not do. */
static __thread struct guarded_access *volatile current_access
	__attribute__((tls_model("initial-exec")));

static __thread bool is_known_to_take_faults __attribute__((tls_model("initial-exec")));

/*
 * The program's handler for one signal. A new handler is written to the next slot, so that a fault
 * never reads one that is half written.
 */
static struct chain {
	struct sigaction slots[8];
	_Atomic unsigned int taken;
	struct sigaction *_Atomic latest;
} segv_chain, bus_chain;

static struct chain *chain_of(int signal_number)
{
	return signal_number == SIGSEGV ? &segv_chain : &bus_chain;
}

/* Make @action the program's handler for @signal_number. Returns the handler that it replaces. */
static const struct sigaction *set_chained_handler(int signal_number,
						   const struct sigaction *action)
{
	struct chain *chain = chain_of(signal_number);
	struct sigaction *slot = &chain->slots[chain->taken++ % SN_ARRAY_SIZE(chain->slots)];

	*slot = *action;
	return atomic_exchange(&chain->latest, slot);
}

static void call_chained_handler(int signal_number, siginfo_t *info, void *context)
{
	struct sigaction earlier = *chain_of(signal_number)->latest;
	bool was_sent = info->si_code <= 0;

	if (earlier.sa_handler == SIG_IGN && was_sent)
		return;
	if (earlier.sa_handler == SIG_DFL || earlier.sa_handler == SIG_IGN) {
		/* A fault repeats when we return, and then takes the default action. */
		__sigaction(signal_number, &earlier, NULL);
		if (was_sent)
			raise(signal_number);
		return;
	}
	if (earlier.sa_flags & SA_RESETHAND)
		set_chained_handler(signal_number, &(struct sigaction){ .sa_handler = SIG_DFL });
	if (!(earlier.sa_flags & SA_NODEFER))
		sigaddset(&earlier.sa_mask, signal_number);
	pthread_sigmask(SIG_BLOCK, &earlier.sa_mask, NULL);
	if (earlier.sa_flags & SA_SIGINFO)
		earlier.sa_sigaction(signal_number, info, context);
	else
		earlier.sa_handler(signal_number);
}

static void on_fault_signal(int signal_number, siginfo_t *info, void *context)
{
	struct guarded_access *access = current_access;

	/*
	 * An implicit MR also covers non-canonical addresses. On x86 their fault is SI_KERNEL, and
	 * reports no address.
	 */
	if (access && info->si_code > 0 &&
	    (info->si_code == SI_KERNEL ||
	     (uintptr_t)info->si_addr - access->start < access->len_bytes))
		siglongjmp(access->on_fault, 1);
	call_chained_handler(signal_number, info, context);
}

/* Install the guard with the SA_ONSTACK and SA_RESTART flags of the program's handler @next. */
static void install_guard_handler(int signal_number, const struct sigaction *next)
{
	const int copied_flags = SA_ONSTACK | SA_RESTART;
	bool has_handler = next->sa_handler != SIG_DFL && next->sa_handler != SIG_IGN;
	/* With SA_NODEFER, siglongjmp() need not restore the mask, which saves a system call. */
	struct sigaction action = { .sa_sigaction = on_fault_signal,
				    .sa_flags = SA_SIGINFO | SA_NODEFER |
						(has_handler ? next->sa_flags & copied_flags
							     : copied_flags) };

	__sigaction(signal_number, &action, NULL);
}

static void guard_signal(int signal_number)
{
	struct sigaction earlier;

	__sigaction(signal_number, NULL, &earlier);
	set_chained_handler(signal_number, &earlier);
	install_guard_handler(signal_number, &earlier);
}

static void guard_fault_signals(void)
{
	guard_signal(SIGSEGV);
	guard_signal(SIGBUS);
}

void sn_guard_install(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, guard_fault_signals);
}

/*
 * Return @action as the kernel would report it. libc adds a restorer and SA_RESTORER to every
 * action, so both are copied from @installed.
 */
static struct sigaction as_installed(struct sigaction action, const struct sigaction *installed)
{
	action.sa_flags |=
		installed->sa_flags & ~(SA_SIGINFO | SA_NODEFER | SA_ONSTACK | SA_RESTART);
	action.sa_restorer = installed->sa_restorer;
	sigdelset(&action.sa_mask, SIGKILL);
	sigdelset(&action.sa_mask, SIGSTOP);
	return action;
}

bool sn_guard_chain(int signal_number, const struct sigaction *action, struct sigaction *before)
{
	struct sigaction first;

	/* A raw system call may have replaced the guard. */
	if ((signal_number != SIGSEGV && signal_number != SIGBUS) || !sn_is_owner() ||
	    __sigaction(signal_number, NULL, &first) || first.sa_sigaction != on_fault_signal)
		return false;
	/* A program that has read the guard by a raw system call is now restoring it. */
	if (action && action->sa_sigaction == on_fault_signal)
		action = NULL;

	const struct sigaction *replaced = chain_of(signal_number)->latest;

	if (action) {
		struct sigaction next = as_installed(*action, &first);

		replaced = set_chained_handler(signal_number, &next);
		install_guard_handler(signal_number, &next);
	}
	if (before)
		*before = *replaced;
	return true;
}

static bool end_guarded_access(bool is_done)
{
	current_access = NULL;
	if (AnnotateIgnoreReadsEnd)
		AnnotateIgnoreReadsEnd(__FILE__, __LINE__);
	return is_done;
}

bool sn_guard_transfer(const struct sn_dma *dma, uintptr_t addr, size_t offset_bytes,
		       size_t len_bytes)
{
	struct guarded_access access;

	access.start = addr;
	access.len_bytes = len_bytes;
	if (AnnotateIgnoreReadsBegin)
		AnnotateIgnoreReadsBegin(__FILE__, __LINE__);
	if (sigsetjmp(access.on_fault, 0))
		return end_guarded_access(false);
	current_access = &access;
	atomic_signal_fence(memory_order_seq_cst);
	dma->transfer(dma, (void *)addr, offset_bytes, len_bytes);
	atomic_signal_fence(memory_order_seq_cst);
	return end_guarded_access(true);
}

bool sn_guard_transfer_unpinned(const struct sn_dma *dma)
{
	uint64_t signal_mask = is_known_to_take_faults ? 0 : sn_signals_allow_faults();
	bool was_blocked = sn_mask_blocks_faults(signal_mask);

	is_known_to_take_faults = !was_blocked;

	bool is_done = sn_guard_transfer(dma, dma->addr, 0, dma->len_bytes);

	if (was_blocked)
		sn_signals_restore(signal_mask);
	return is_done;
}

void sn_guard_forget_mask(void)
{
	is_known_to_take_faults = false;
}
