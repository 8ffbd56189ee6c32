/* test_fail() for cmocka programs. The message includes what softnic has explained. */
#include "tests/harness/verbs/explanations.h"
#include "tests/harness/verbs/fail.h"

void test_fail(const char *format, ...)
{
	char reason[KIB];
	va_list args;

	va_start(args, format);
	vsnprintf(reason, sizeof(reason), format, args);
	va_end(args);
	fail_msg("%s\n%s", reason, unclaimed_stderr());
	abort();
}
