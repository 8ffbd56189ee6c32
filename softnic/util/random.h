/* Pseudo-random numbers that a seed repeats. They are not fit for keys or other secrets. */
#ifndef SOFTNIC_UTIL_RANDOM_H
#define SOFTNIC_UTIL_RANDOM_H

#include <stdint.h>

/* Advance *@seed, and return the next number. This is SplitMix64, which accepts any seed. */
static inline uint64_t sn_random_next(uint64_t *seed)
{
	uint64_t bits = *seed += UINT64_C(0x9e3779b97f4a7c15);

	bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
	return bits ^ bits >> 31;
}

#endif
