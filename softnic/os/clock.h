/* Reading the clock. The core never does so, and is given the time instead. */
#ifndef SOFTNIC_OS_CLOCK_H
#define SOFTNIC_OS_CLOCK_H

#include <time.h>

#include "softnic/util/util.h"

/* Return the time of @clock in nanoseconds. */
static inline uint64_t sn_read_clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * SN_SECOND_NS + now.tv_nsec;
}

/* Return the time of CLOCK_MONOTONIC in nanoseconds. */
static inline uint64_t sn_clock_ns(void)
{
	return sn_read_clock_ns(CLOCK_MONOTONIC);
}

/* Return a time that is up to one kernel tick before sn_clock_ns(), and much cheaper to read. */
static inline uint64_t sn_coarse_clock_ns(void)
{
	return sn_read_clock_ns(CLOCK_MONOTONIC_COARSE);
}

/*
 * Spin for @duration_ns from @start_ns on, and return the time. This also ends if the clock stands
 * still, as it may under libfaketime.
 */
static inline uint64_t sn_spin_ns(uint64_t start_ns, uint64_t duration_ns)
{
	const uint64_t fastest_read_ns = 8;
	uint64_t now_ns = start_ns;

	for (uint64_t least_ns = 0; least_ns < duration_ns && now_ns < start_ns + duration_ns;
	     least_ns += fastest_read_ns)
		now_ns = sn_clock_ns();
	return now_ns;
}

/* Convert @ns to a struct timespec. */
static inline struct timespec sn_timespec(uint64_t ns)
{
	return (struct timespec){ .tv_sec = ns / SN_SECOND_NS, .tv_nsec = ns % SN_SECOND_NS };
}

#endif
