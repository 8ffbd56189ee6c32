/*
 * Timers in a binary heap, which reads no clock. A zeroed heap is empty, and a zeroed timer is
 * stopped.
 */
#ifndef SOFTNIC_UTIL_TIMERS_H
#define SOFTNIC_UTIL_TIMERS_H

#include "softnic/util/util.h"

struct sn_timer {
	uint64_t due_ns;
	uint32_t index; /* its position in the heap, from 1; 0 while it is stopped */
};

struct sn_timers {
	struct sn_timer **heap;
	uint32_t count;
	uint32_t capacity;
};

/* Make room for @count running timers, so that starting one cannot fail. Returns 0 or ENOMEM. */
int sn_timers_reserve(struct sn_timers *timers, uint32_t count);

/* Free the heap, and leave it empty. The timers belong to their owners, and are not changed. */
void sn_timers_free(struct sn_timers *timers);

/*
 * Make @timer fire no later than @due_ns. The caller has reserved room for it. SN_NEVER does
 * nothing.
 *
 * A running timer is never postponed, so that the common restart costs nothing. When the timer
 * fires, its owner must therefore check whether its deadline has really come.
 */
void sn_timer_fire_by(struct sn_timers *timers, struct sn_timer *timer, uint64_t due_ns);

/* Stop @timer. Does nothing if it is not running. */
void sn_timer_stop(struct sn_timers *timers, struct sn_timer *timer);

/* Stop and return the earliest timer if it is due at @now_ns. Otherwise return NULL. */
struct sn_timer *sn_timers_take_due(struct sn_timers *timers, uint64_t now_ns);

/* Return the time at which the earliest timer is due, or SN_NEVER if none is running. */
static inline uint64_t sn_timers_next_ns(const struct sn_timers *timers)
{
	return timers->count ? timers->heap[1]->due_ns : SN_NEVER;
}

#endif
