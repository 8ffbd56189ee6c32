/*
 * softnic runs inside another program's process. These functions keep it from disturbing that
 * program's errno, thread cancellation and standard descriptors.
 */
#ifndef SOFTNIC_OS_LIBC_STATE_H
#define SOFTNIC_OS_LIBC_STATE_H

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>

/*
 * The calling thread's state, saved for the length of a verb. On hardware no verb is a cancellation
 * point, and a verb that succeeds leaves errno alone.
 */
struct sn_call_guard {
	int cancel_state;
	int saved_errno;
};

/* Save errno and disable thread cancellation. Pass the result to sn_call_guard_end(). */
static inline struct sn_call_guard sn_call_guard_begin(void)
{
	struct sn_call_guard guard = { .saved_errno = errno };

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &guard.cancel_state);
	return guard;
}

/*
 * Restore errno and the cancellation state from @guard. To report an error, the caller stores it in
 * @guard.saved_errno first.
 */
static inline void sn_call_guard_end(struct sn_call_guard guard)
{
	pthread_setcancelstate(guard.cancel_state, NULL);
	errno = guard.saved_errno;
}

/*
 * Occupy those of the descriptors 0 to 2 that are closed, so that no descriptor of softnic's gets a
 * number that the program prints to. Returns a mask of them for sn_stdio_fds_release().
 */
unsigned int sn_stdio_fds_reserve(void);

/* Close the descriptors in @reserved_fds, which sn_stdio_fds_reserve() returned. */
void sn_stdio_fds_release(unsigned int reserved_fds);

#endif
