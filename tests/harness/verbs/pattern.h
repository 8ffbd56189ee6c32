/*
 * Test data. A pattern is an endless stream of bytes that both sides can compute from a seed, at
 * any offset. No word of it repeats, so a misplaced packet cannot pass for the right one.
 */
#ifndef TESTS_HARNESS_VERBS_PATTERN_H
#define TESTS_HARNESS_VERBS_PATTERN_H

#include <stddef.h>
#include <stdint.h>

struct pattern {
	uint64_t start;
	uint64_t flipped_bits;
};

/* Advances a generator, whose state may start at any value. */
uint64_t random_next(uint64_t *state);
/* Returns a number from min to max, both included. */
uint32_t random_between(uint64_t *state, uint32_t min, uint32_t max);

struct pattern pattern_from_seed(uint64_t seed);
/* Differs in every byte: a destination that starts so shows each byte that was not written. */
struct pattern pattern_inverse(struct pattern pattern);

uint8_t pattern_byte(struct pattern pattern, size_t offset);

/* The first byte of data is the pattern's byte at offset. */
void pattern_fill(struct pattern pattern, size_t offset, uint8_t *data, size_t len_bytes);
/* Fails at the first wrong byte, with its offset in the pattern and both values. */
void pattern_check(const char *what, struct pattern pattern, size_t offset, const uint8_t *data,
		   size_t len_bytes);

#endif
