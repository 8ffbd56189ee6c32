/* Manners in another program's process: what our calls into libc must not leave a mark on. */
#ifndef SOFTNIC_OS_LIBC_STATE_H
#define SOFTNIC_OS_LIBC_STATE_H

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>

/* On hardware no verb is a cancellation point, and one that succeeds leaves errno alone. */
struct sn_visit {
	int cancel_state;
	int saved_errno;
};

static inline struct sn_visit sn_visit_begin(void)
{
	struct sn_visit visit = { .saved_errno = errno };

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &visit.cancel_state);
	return visit;
}

static inline void sn_visit_end(struct sn_visit visit)
{
	pthread_setcancelstate(visit.cancel_state, NULL);
	errno = visit.saved_errno;
}

/*
 * Fill those of the descriptors 0 to 2 that are closed, so that none of ours lands where the
 * program prints. Returns what to give to sn_stdio_unplug().
 */
unsigned int sn_stdio_plug(void);
void sn_stdio_unplug(unsigned int plugged);

/* Whether all of the program's threads have ended, and only the caller's keeps it alive. */
bool sn_is_last_thread(void);

/* Whether a thread of this process is blocked in read() on @fd. False if /proc does not tell. */
bool sn_is_being_read(int fd);

#endif
