/* Deadlines in a binary heap. It reads no clock. Zeroed, a heap is empty and a timer is off. */
#ifndef SOFTNIC_UTIL_TIMERS_H
#define SOFTNIC_UTIL_TIMERS_H

#include "softnic/util/util.h"

struct sn_timer {
	uint64_t due_ns;
	uint32_t index; /* in the heap, from 1; 0 while off */
};

struct sn_timers {
	struct sn_timer **heap;
	uint32_t count;
	uint32_t capacity;
};

/* Make room for @count running timers, so that starting one cannot fail. Returns 0 or ENOMEM. */
int sn_timers_reserve(struct sn_timers *timers, uint32_t count);
void sn_timers_free(struct sn_timers *timers);

/*
 * Make @timer fire no later than @due_ns. One that runs is never put back, which makes the
 * common restart free; so its owner must check whether the time has really come.
 */
void sn_timer_fire_by(struct sn_timers *timers, struct sn_timer *timer, uint64_t due_ns);
void sn_timer_stop(struct sn_timers *timers, struct sn_timer *timer);

/* Stop and return a timer that is due, or return NULL. */
struct sn_timer *sn_timers_take_due(struct sn_timers *timers, uint64_t now_ns);

static inline uint64_t sn_timers_next_ns(const struct sn_timers *timers)
{
	return timers->count ? timers->heap[1]->due_ns : SN_NEVER;
}

#endif
