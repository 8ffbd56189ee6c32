/* test_fail() for client-server programs. */
#include "tests/harness/client_server/report.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/harness/verbs/fail.h"

static const char *case_name = "set-up";
static _Thread_local char step[200];

void report_set_case(const char *name)
{
	case_name = name;
	step[0] = '\0';
}

void report_set_step(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(step, sizeof(step), format, args);
	va_end(args);
}

void test_fail(const char *format, ...)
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
