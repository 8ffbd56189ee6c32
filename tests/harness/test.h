/* What every unit test includes: cmocka, seeded random numbers and a few assertions. */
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

#include "softnic/util/random.h"
#include "softnic/util/util.h"

#define KIB 1024U
#define MIB (KIB * KIB)

#define for_each_row(row, table)                                                              \
	for (__typeof__ (&(table)[0])(row) = (table); (row) < (table) + SN_ARRAY_SIZE(table); \
	     (row)++)

/* cmocka does not declare that a failure never returns, so the analyzer is told by abort(). */
#define require(condition, ...)                \
	do {                                   \
		if (!(condition)) {            \
			fail_msg(__VA_ARGS__); \
			abort();               \
		}                              \
	} while (0)

#define assert_contains(text, words) \
	require(strstr(text, words), "\"%s\" is not in \"%s\"", words, text)

#define PLAIN_TEST(function) cmocka_unit_test(function)
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is a parameter, not an expression */
#define NO_STATE __attribute__((unused)) void **state

static inline void *must_alloc(size_t len_bytes)
{
	void *memory = calloc(1, len_bytes);

	require(memory, "no memory for %zu bytes", len_bytes);
	return memory;
}

#define random_next sn_random_next

static inline uint32_t random_below(uint64_t *seed, uint32_t limit)
{
	return (random_next(seed) >> 32) * limit >> 32;
}

static inline bool random_percent(uint64_t *seed, uint32_t percent)
{
	return random_below(seed, 100) < percent;
}

static inline void random_fill(uint64_t *seed, uint8_t *bytes, size_t len_bytes)
{
	for (size_t at = 0; at < len_bytes; at += sizeof(uint64_t)) {
		uint64_t word = random_next(seed);

		if (len_bytes - at >= sizeof(word))
			memcpy(bytes + at, &word, sizeof(word));
		else
			memcpy(bytes + at, &word, len_bytes - at);
	}
}

#define random_pick(seed, table) ((table)[random_below(seed, SN_ARRAY_SIZE(table))])

#endif
