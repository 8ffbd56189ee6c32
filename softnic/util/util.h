/* Small things that every folder uses. */
#ifndef SOFTNIC_UTIL_UTIL_H
#define SOFTNIC_UTIL_UTIL_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SN_ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define sn_container_of(ptr, type, member) ((type *)((char *)(ptr)-offsetof(type, member)))
#define SN_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define SN_COLD __attribute__((cold, noinline)) /* out of the way of the data path */
#define SN_EXPORT __attribute__((visibility("default")))

#define SN_US_NS UINT64_C(1000)
#define SN_MS_NS UINT64_C(1000000)
#define SN_SECOND_NS UINT64_C(1000000000)
#define SN_NEVER UINT64_MAX

static inline uint64_t sn_min(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t sn_max(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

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
