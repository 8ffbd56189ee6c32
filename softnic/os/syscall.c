#include "softnic/os/syscall.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))
#define FAULT_SIGNALS (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS))

enum {
	FREE,
	HELD,
	CONTENDED
};

size_t sn_page_bytes;

static void *libc;

/* This is libc's own syscall(), because the preload's would call the hooks again. */
static long (*libc_syscall)(long number, ...) = syscall;

void *sn_libc_symbol(const char *name)
{
	return libc ? dlsym(libc, name) : NULL;
}

__attribute__((constructor(101))) static void find_libc(void)
{
	sn_page_bytes = getpagesize();
	libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
	if (libc)
		libc_syscall = sn_libc_symbol("syscall");
}

long sn_syscall6(long number, long a, long b, long c, long d, long e, long f)
{
	int saved_errno = errno;
	long result = libc_syscall(number, a, b, c, d, e, f);

	if (result == -1)
		result = -errno;
	errno = saved_errno;
	return result;
}

static uint64_t change_signal_mask(int how, uint64_t mask)
{
	uint64_t old_mask = 0;

	sn_syscall(SYS_rt_sigprocmask, how, &mask, &old_mask, sizeof(mask));
	return old_mask;
}

uint64_t sn_signals_block(void)
{
	return change_signal_mask(SIG_BLOCK,
				  ~(FAULT_SIGNALS | SIGNAL_BIT(SIGSYS) | SIGNAL_BIT(SIGTRAP)));
}

uint64_t sn_signals_allow_faults(void)
{
	return change_signal_mask(SIG_UNBLOCK, FAULT_SIGNALS);
}

bool sn_mask_blocks_faults(uint64_t mask)
{
	return mask & FAULT_SIGNALS;
}

void sn_signals_restore(uint64_t old_mask)
{
	change_signal_mask(SIG_SETMASK, old_mask);
}

void sn_sleep_briefly(void)
{
	struct timespec span = { .tv_nsec = 100 * SN_US_NS };

	sn_syscall(SYS_nanosleep, &span);
}

static bool lock_within(struct sn_futex_lock *lock, const struct timespec *timeout)
{
	uint32_t expected = FREE;

	if (atomic_compare_exchange_strong(&lock->state, &expected, HELD))
		return true;
	while (atomic_exchange(&lock->state, CONTENDED) != FREE)
		if (sn_syscall(SYS_futex, &lock->state, FUTEX_WAIT_PRIVATE, CONTENDED, timeout) ==
		    -ETIMEDOUT)
			return false;
	return true;
}

void sn_futex_lock(struct sn_futex_lock *lock)
{
	lock_within(lock, NULL);
}

bool sn_futex_timedlock(struct sn_futex_lock *lock)
{
	return lock_within(lock, &(struct timespec){ .tv_sec = 10 });
}

void sn_futex_unlock(struct sn_futex_lock *lock)
{
	if (atomic_exchange(&lock->state, FREE) == CONTENDED)
		sn_syscall(SYS_futex, &lock->state, FUTEX_WAKE_PRIVATE, 1);
}
