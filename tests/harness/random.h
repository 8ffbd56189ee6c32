/*
 * Seeded random numbers. Each function advances the generator at @seed, which may start at any
 * value.
 */
#ifndef TESTS_HARNESS_RANDOM_H
#define TESTS_HARNESS_RANDOM_H

#include <stdbool.h>
#include <string.h>

#include "softnic/util/random.h"
#include "softnic/util/util.h"

/* Return 64 random bits. */
#define random_next sn_random_next

/* Return a number below @limit, or 0 if @limit is 0. */
static inline uint32_t random_below(uint64_t *seed, uint32_t limit)
{
	return (random_next(seed) >> 32) * limit >> 32;
}

/* Return a number from @min to @max, both included. */
static inline uint32_t random_between(uint64_t *seed, uint32_t min, uint32_t max)
{
	return min + random_next(seed) % ((uint64_t)max - min + 1);
}

/* Return true with a chance of @percent in 100. */
static inline bool random_percent(uint64_t *seed, uint32_t percent)
{
	return random_below(seed, 100) < percent;
}

/* Fill the @len_bytes at @bytes with random values. */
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

/* Return a random element of the array @table. */
#define random_pick(seed, table) ((table)[random_below(seed, SN_ARRAY_SIZE(table))])

#endif
