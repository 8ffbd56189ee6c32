/* Manners in another program's process: what our calls into libc must not leave a mark on. */
#ifndef SOFTNIC_OS_LIBC_STATE_H
#define SOFTNIC_OS_LIBC_STATE_H

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>

/* On hardware no verb is a cancellation point, and one that succeeds leaves errno alone. */
struct sn_call_guard {
	int cancel_state;
	int saved_errno;
};

static inline struct sn_call_guard sn_call_guard_begin(void)
{
	struct sn_call_guard guard = { .saved_errno = errno };

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &guard.cancel_state);
	return guard;
}

static inline void sn_call_guard_end(struct sn_call_guard guard)
{
	pthread_setcancelstate(guard.cancel_state, NULL);
	errno = guard.saved_errno;
}

/*
 * Fill those of the descriptors 0 to 2 that are closed, so that none of ours lands where the
 * program prints. Returns what to give to sn_stdio_fds_release().
 */
unsigned int sn_stdio_fds_reserve(void);
void sn_stdio_fds_release(unsigned int reserved_fds);

/* How many threads still run, if the main thread has ended. Otherwise returns -1. */
int sn_count_threads_after_main(void);

/* Whether a thread of this process is blocked in read() on @fd. False if /proc does not tell. */
bool sn_is_being_read(int fd);

#endif
