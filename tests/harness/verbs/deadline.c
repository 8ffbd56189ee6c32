/* Deadlines on the monotonic clock. */
#include "tests/harness/verbs/deadline.h"

#include <time.h>

#include "tests/harness/verbs/fail.h"

enum {
	BASE_LIMIT_MS = 60000,
	SLOWEST_BYTES_PER_MS = 4096,
};

static int limit_ms = BASE_LIMIT_MS;

uint64_t clock_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void deadline_allow_for(uint64_t message_bytes)
{
	limit_ms = BASE_LIMIT_MS + message_bytes / SLOWEST_BYTES_PER_MS;
}

struct deadline deadline_start(void)
{
	return (struct deadline){ clock_ms() + limit_ms };
}

int deadline_left_ms(struct deadline deadline, const char *awaited)
{
	uint64_t now_ms = clock_ms();

	if (now_ms >= deadline.end_ms)
		fail("timed out after %d s waiting for %s", limit_ms / 1000, awaited);
	return deadline.end_ms - now_ms;
}
