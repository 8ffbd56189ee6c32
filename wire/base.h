/* The macros and integer helpers that every layer uses, including those that may use only wire/. */
#ifndef WIRE_BASE_H
#define WIRE_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SN_ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define SN_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

#define SN_US_NS UINT64_C(1000)
#define SN_MS_NS UINT64_C(1000000)
#define SN_SECOND_NS UINT64_C(1000000000)
#define SN_NEVER UINT64_MAX

/* Return the smaller of two unsigned numbers. */
static inline uint64_t sn_min(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

/* Return the larger of two unsigned numbers. */
static inline uint64_t sn_max(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

#endif
