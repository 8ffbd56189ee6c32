#include "tests/harness/verbs/deadline.h"

static int default_span_ms = TIMEOUT_MS;

void deadline_set_default(int span_ms)
{
	default_span_ms = span_ms;
}

struct deadline deadline_start(void)
{
	return deadline_after(default_span_ms);
}

struct deadline deadline_after(int span_ms)
{
	return (struct deadline){ now_ms() + span_ms, span_ms };
}

bool deadline_has_passed(struct deadline deadline)
{
	return now_ms() >= deadline.end_ms;
}

int deadline_left_ms(struct deadline deadline, const char *awaited)
{
	int64_t left_ms = deadline.end_ms - now_ms();

	if (left_ms <= 0)
		test_fail("timed out after %d s waiting for %s", deadline.span_ms / 1000, awaited);
	return left_ms;
}
