/* What every cmocka test includes: cmocka itself, seeded random numbers and a few assertions. */
#ifndef TESTS_HARNESS_TEST_H
#define TESTS_HARNESS_TEST_H

#include <errno.h>
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "softnic/util/util.h"
#include "tests/harness/random.h"

#define KIB 1024U
#define MIB (KIB * KIB)

/* Loop over the array @table, with @row pointing to each element in turn. */
#define for_each_row(row, table)                                                              \
	for (__typeof__ (&(table)[0])(row) = (table); (row) < (table) + SN_ARRAY_SIZE(table); \
	     (row)++)

/*
 * Fail the test with a printf message unless @condition holds. cmocka does not declare that a
 * failure never returns, so the abort() tells the static analyzer.
 */
#define require(condition, ...)                \
	do {                                   \
		if (!(condition)) {            \
			fail_msg(__VA_ARGS__); \
			abort();               \
		}                              \
	} while (0)

/* Fail the test unless the string @text contains @words. */
#define assert_contains(text, words) \
	require(strstr(text, words), "\"%s\" is not in \"%s\"", words, text)

/* Declare a test that has no fixture. Its parameter list is NO_STATE. */
#define PLAIN_TEST(function) cmocka_unit_test(function)
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is a parameter, not an expression */
#define NO_STATE __attribute__((unused)) void **state

/* Return @len_bytes of zeroed memory for the caller to free(), or fail the test. */
static inline void *must_alloc(size_t len_bytes)
{
	void *memory = calloc(1, len_bytes);

	require(memory, "no memory for %zu bytes", len_bytes);
	return memory;
}

#endif
