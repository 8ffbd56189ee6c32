/* Small macros and functions that every folder uses. */
#ifndef SOFTNIC_UTIL_UTIL_H
#define SOFTNIC_UTIL_UTIL_H

#include <stdatomic.h>

#include "wire/base.h"

#define sn_container_of(ptr, type, member) ((type *)((char *)(ptr)-offsetof(type, member)))
#define SN_COLD __attribute__((cold, noinline)) /* out of the way of the data path */
#define SN_EXPORT __attribute__((visibility("default")))

/* Return the least power of two that is at least @n. @n must be at most 2^31. */
static inline uint32_t sn_round_up_pow2(uint32_t n)
{
	return n <= 1 ? 1 : 1U << (32 - __builtin_clz(n - 1));
}

/* Atomically set *@maximum to the greater of itself and @value. */
static inline void sn_raise_to(atomic_uint *maximum, unsigned int value)
{
	for (unsigned int seen = *maximum; seen < value;)
		atomic_compare_exchange_weak(maximum, &seen, value);
}

/* Return the words @one if @count is 1, and otherwise @many, for a message that gives @count. */
static inline const char *sn_plural(uint64_t count, const char *one, const char *many)
{
	return count == 1 ? one : many;
}

/* Return the ending of a regular noun that follows @count, as in "%u byte%s". */
static inline const char *sn_plural_s(uint64_t count)
{
	return sn_plural(count, "", "s");
}

#endif
