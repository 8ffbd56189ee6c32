/*
 * Writing without the SIGPIPE of a pipe that nobody reads, or the SIGXFSZ of a file at its limit.
 * Either would end the program.
 */
#ifndef SOFTNIC_OS_WRITE_SIGNALS_H
#define SOFTNIC_OS_WRITE_SIGNALS_H

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/resource.h>

/* Return whether a file of @len_bytes, even a memfd, would pass RLIMIT_FSIZE and raise SIGXFSZ. */
static inline bool sn_exceeds_file_size_limit(size_t len_bytes)
{
	struct rlimit limit;

	return !getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < len_bytes;
}

struct sn_write_signals {
	sigset_t mask_before;
	sigset_t pending_before;
};

/* Block both signals in this thread until sn_write_signals_restore(). */
static inline void sn_write_signals_block(struct sn_write_signals *saved)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGPIPE);
	sigaddset(&signals, SIGXFSZ);
	pthread_sigmask(SIG_BLOCK, &signals, &saved->mask_before);
	sigpending(&saved->pending_before);
}

/* Discard the signal of a write that has failed with @err, which may be 0, and restore the mask. */
static inline void sn_write_signals_restore(const struct sn_write_signals *saved, int err)
{
	int raised = err == EPIPE ? SIGPIPE : SIGXFSZ;

	if ((err == EPIPE || err == EFBIG) && !sigismember(&saved->pending_before, raised)) {
		sigset_t signals;

		sigemptyset(&signals);
		sigaddset(&signals, raised);
		sigtimedwait(&signals, NULL, &(struct timespec){ 0 });
	}
	pthread_sigmask(SIG_SETMASK, &saved->mask_before, NULL);
}

#endif
