/*
 * How the harness reports a failure. No function of the harness returns an error unless its
 * contract says so. Each calls test_fail() instead, which is what "fails" means in the contracts.
 */
#ifndef TESTS_HARNESS_VERBS_FAIL_H
#define TESTS_HARNESS_VERBS_FAIL_H

#include <errno.h>
#include <inttypes.h>
#include <string.h>

/*
 * End the test with a printf message. The program chooses how by what it links: fail_cmocka.c fails
 * the running cmocka test, and client_server/report.c exits with status 1.
 */
_Noreturn void test_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Fail, naming @field and both values, unless @found equals @expected. */
static inline void expect_equal(const char *field, uint64_t expected, uint64_t found)
{
	if (found != expected)
		test_fail("%s: expected %" PRIu64 " (%#" PRIx64 "), found %" PRIu64 " (%#" PRIx64
			  ")",
			  field, expected, expected, found, found);
}

/* Fail, naming @call, unless its result @error is 0. A negative result stands for errno. */
static inline void must_succeed(const char *call, int error)
{
	if (error)
		test_fail("%s: %s", call, strerror(error > 0 ? error : errno));
}

/* Return @object, which is the result of @call. Fails with errno if it is NULL. */
static inline void *must_exist(const char *call, void *object)
{
	if (!object)
		test_fail("%s: %s", call, strerror(errno));
	return object;
}

#endif
