/*
 * Clocks and bounded waits. A bound exists only to end a test that is broken, so it is far above
 * what a loaded machine needs.
 */
#ifndef TESTS_HARNESS_VERBS_DEADLINE_H
#define TESTS_HARNESS_VERBS_DEADLINE_H

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include "tests/harness/verbs/fail.h"

enum {
	TIMEOUT_MS = 10000
};

struct deadline {
	int64_t end_ms;
	int span_ms;
};

/* Return the time of the monotonic clock. */
static inline int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Sleep for @span_ms, or until a signal handler has run. */
static inline void sleep_ms(int span_ms)
{
	poll(NULL, 0, span_ms);
}

/* Return whether @fd is readable, or becomes so within @within_ms. */
static inline bool is_readable(int fd, int within_ms)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, within_ms) == 1;
}

/*
 * Set the span of deadline_start(), which is TIMEOUT_MS at first. No other thread may be waiting.
 */
void deadline_set_default(int span_ms);

/* Return a deadline that lies the default span from now. */
struct deadline deadline_start(void);

/* Return a deadline that lies @span_ms from now. */
struct deadline deadline_after(int span_ms);

/* Return whether @deadline has passed. */
bool deadline_has_passed(struct deadline deadline);

/*
 * Return the time left until @deadline, which is positive. If none is left, fails with a message
 * that ends in "waiting for" and @awaited.
 */
int deadline_left_ms(struct deadline deadline, const char *awaited);

/*
 * Sleep until @condition holds. Fails after the default span, with the printf message that follows.
 */
#define await(condition, ...)                                                                   \
	do {                                                                                    \
		for (struct deadline await_limit = deadline_start(); !(condition); sleep_ms(1)) \
			if (deadline_has_passed(await_limit))                                   \
				test_fail(__VA_ARGS__);                                         \
	} while (0)

#endif
