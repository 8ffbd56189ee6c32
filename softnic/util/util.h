/* Small things that every folder uses. */
#ifndef SOFTNIC_UTIL_UTIL_H
#define SOFTNIC_UTIL_UTIL_H

#include <stdatomic.h>

#include "wire/base.h"

#define sn_container_of(ptr, type, member) ((type *)((char *)(ptr)-offsetof(type, member)))
#define SN_COLD __attribute__((cold, noinline)) /* out of the way of the data path */
#define SN_EXPORT __attribute__((visibility("default")))

/* The least power of two that is at least @n, which is at most 2^31. */
static inline uint32_t sn_round_up_pow2(uint32_t n)
{
	return n <= 1 ? 1 : 1U << (32 - __builtin_clz(n - 1));
}

/* Set *@maximum to @value, unless it is or meanwhile becomes at least that. */
static inline void sn_raise_to(atomic_uint *maximum, unsigned int value)
{
	for (unsigned int seen = *maximum; seen < value;)
		atomic_compare_exchange_weak(maximum, &seen, value);
}

#endif
