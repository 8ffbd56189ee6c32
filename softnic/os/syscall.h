/*
 * System calls and locks for code that runs inside a memory hook. Such code may be called by an
 * allocator that holds its lock, by a signal handler, or by an exiting thread whose sanitizer state
 * is gone. So it calls no function that anybody interposes or patches, and it preserves errno.
 */
#ifndef SOFTNIC_OS_SYSCALL_H
#define SOFTNIC_OS_SYSCALL_H

#include <errno.h>
#include <sys/syscall.h>

#include "softnic/util/intervals.h"

/* Make a system call with up to six arguments. Returns its result, or -errno. */
#define sn_syscall(...) SN_SYSCALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define SN_SYSCALL_PADDED(number, a, b, c, d, e, f, ...) \
	sn_syscall6(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

/* Make the system call @number with exactly six arguments. Returns its result, or -errno. */
long sn_syscall6(long number, long a, long b, long c, long d, long e, long f);

/* The address of libc's own definition of @name, or NULL. A hook must not call this. */
void *sn_libc_symbol(const char *name);

/* The size of a page. */
extern size_t sn_page_bytes;

/* Round @addr down to a page boundary. */
static inline uint64_t sn_page_floor(uint64_t addr)
{
	return addr & -(uint64_t)sn_page_bytes;
}

/* Round @addr up to a page boundary. */
static inline uint64_t sn_page_ceiling(uint64_t addr)
{
	return sn_page_floor(addr + sn_page_bytes - 1);
}

/* Return the whole pages that contain the @len_bytes at @addr. */
static inline struct sn_range sn_pages_of(uint64_t addr, uint64_t len_bytes)
{
	return (struct sn_range){ sn_page_floor(addr), sn_page_ceiling(addr + len_bytes) };
}

/*
 * Block every signal except SIGSEGV, SIGBUS, SIGSYS and SIGTRAP, which the thread's own
 * instructions may cause. Returns the old mask.
 */
uint64_t sn_signals_block(void);

/* Unblock SIGSEGV and SIGBUS, so that a fault reaches the guard. Returns the old mask. */
uint64_t sn_signals_allow_faults(void);

/* Whether @mask blocks SIGSEGV or SIGBUS. A fault then ends the process, whatever its handler. */
bool sn_mask_blocks_faults(uint64_t mask);

/* Restore a mask that sn_signals_block() or sn_signals_allow_faults() has returned. */
void sn_signals_restore(uint64_t old_mask);

/* Sleep for 100 microseconds, in a loop that waits for another thread. */
void sn_sleep_briefly(void);

/* This many calls of sn_sleep_briefly() take at least 10 s. */
enum {
	SN_MAX_BRIEF_SLEEPS = 100000
};

/* A mutex whose holder must have called sn_signals_block(). A zeroed lock is free. */
struct sn_futex_lock {
	_Atomic uint32_t state;
};

/* Take @lock, and wait for it as long as that takes. */
void sn_futex_lock(struct sn_futex_lock *lock);

/* Take @lock and return true. Returns false, without the lock, if one holder kept it for 10 s. */
bool sn_futex_timedlock(struct sn_futex_lock *lock);

/* Release @lock, and wake a thread that waits for it. */
void sn_futex_unlock(struct sn_futex_lock *lock);

#endif
