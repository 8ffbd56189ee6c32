/* Failure reports that name the case and the step. */
#include "tests/harness/verbs/fail.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *case_name = "set-up";
static _Thread_local char step[200];

void fail_set_case(const char *name)
{
	case_name = name;
	step[0] = '\0';
}

void fail_set_step(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(step, sizeof(step), format, args);
	va_end(args);
}

void fail(const char *format, ...)
{
	char reason[400];
	va_list args;

	va_start(args, format);
	vsnprintf(reason, sizeof(reason), format, args);
	va_end(args);

	fflush(stdout);
	fprintf(stderr, "%s: FAILED in %s: %s%s%s\n", program_invocation_short_name, case_name,
		step, step[0] ? ": " : "", reason);
	/* Other threads may be inside verbs calls, so exit handlers must not run. */
	_exit(EXIT_FAILURE);
}

void expect_equal(const char *field, uint64_t expected, uint64_t found)
{
	if (found != expected)
		fail("%s: expected %" PRIu64 " (%#" PRIx64 "), found %" PRIu64 " (%#" PRIx64 ")",
		     field, expected, expected, found, found);
}

void must_succeed(const char *call, int error)
{
	/* Some verbs return -1 and set errno. */
	if (error)
		fail("%s: %s", call, strerror(error > 0 ? error : errno));
}

void *must_exist(const char *call, void *object)
{
	if (!object)
		fail("%s: %s", call, strerror(errno));
	return object;
}

void *must_alloc(size_t count, size_t size_bytes)
{
	return must_exist("calloc", calloc(count, size_bytes));
}
