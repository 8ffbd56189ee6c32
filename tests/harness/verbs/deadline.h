/* The bound on every wait, so that a broken device fails a test and never hangs it. */
#ifndef TESTS_HARNESS_VERBS_DEADLINE_H
#define TESTS_HARNESS_VERBS_DEADLINE_H

#include <stdint.h>

struct deadline {
	uint64_t end_ms;
};

uint64_t clock_ms(void);

/* Lengthens all waits, 60 s at first, to suit messages of this size. Call it before any thread. */
void deadline_allow_for(uint64_t message_bytes);

struct deadline deadline_start(void);

/* Returns the time left, which is positive, or fails with "timed out waiting for AWAITED". */
int deadline_left_ms(struct deadline deadline, const char *awaited);

#endif
