/*
 * Test data. A pattern is an endless stream of bytes that both sides can compute from a seed, at
 * any offset. No word of it repeats, so a misplaced packet cannot pass for the right one.
 */
#ifndef TESTS_HARNESS_VERBS_PATTERN_H
#define TESTS_HARNESS_VERBS_PATTERN_H

#include <stddef.h>
#include <stdint.h>

#include "tests/harness/random.h"

struct pattern {
	uint64_t start;
	uint64_t flipped_bits;
};

/* Return the pattern that @seed stands for. */
struct pattern pattern_from_seed(uint64_t seed);

/*
 * Return a pattern that differs from @pattern in every byte. A destination that starts with it
 * shows each byte that was not written.
 */
struct pattern pattern_inverse(struct pattern pattern);

/* Return the byte of @pattern at @offset. */
uint8_t pattern_byte(struct pattern pattern, size_t offset);

/* Store in @data the @len_bytes of @pattern that start at @offset. */
void pattern_fill(struct pattern pattern, size_t offset, uint8_t *data, size_t len_bytes);

/*
 * Compare @data with the @len_bytes of @pattern that start at @offset. Fails at the first wrong
 * byte, with @what, the byte's offset in the pattern, and both values.
 */
void pattern_check(const char *what, struct pattern pattern, size_t offset, const uint8_t *data,
		   size_t len_bytes);

/* Fail unless each of the @len_bytes at @bytes is @value. */
void expect_filled(const uint8_t *bytes, size_t len_bytes, uint8_t value);

#endif
