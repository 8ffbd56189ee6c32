/* Bounded waits. The bound only ends a test that is broken, so it is far above any need. */
#ifndef TESTS_HARNESS_VERBS_WAIT_H
#define TESTS_HARNESS_VERBS_WAIT_H

#include <poll.h>
#include <time.h>

#include "tests/harness/test.h"

enum {
	TIMEOUT_MS = 10000,
	/* For a call that blocks for good: SIGALRM then ends the program. */
	WATCHDOG_SECONDS = 60
};

static inline int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static inline void sleep_ms(int span_ms)
{
	poll(NULL, 0, span_ms);
}

static inline bool is_readable(int fd, int within_ms)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, within_ms) == 1;
}

/* Sleep until @condition holds, or fail with the printf arguments that follow it. */
#define await(condition, ...)                                                           \
	do {                                                                            \
		for (int64_t end_ms = now_ms() + TIMEOUT_MS; !(condition); sleep_ms(1)) \
			require(now_ms() < end_ms, __VA_ARGS__);                        \
	} while (0)

#endif
