#include "softnic/util/timers.h"

#include <errno.h>
#include <stdlib.h>

int sn_timers_reserve(struct sn_timers *timers, uint32_t count)
{
	if (count < timers->capacity)
		return 0;

	uint32_t capacity = sn_round_up_pow2(count + 1);
	struct sn_timer **heap = reallocarray(timers->heap, capacity, sizeof(struct sn_timer *));

	if (!heap)
		return ENOMEM;
	timers->heap = heap;
	timers->capacity = capacity;
	return 0;
}

void sn_timers_free(struct sn_timers *timers)
{
	free(timers->heap);
	*timers = (struct sn_timers){ 0 };
}

static void put(struct sn_timers *timers, uint32_t place, struct sn_timer *timer)
{
	timers->heap[place] = timer;
	timer->place = place;
}

/* Move @timer from the vacant @place, up or down, to where it belongs. */
static void settle(struct sn_timers *timers, uint32_t place, struct sn_timer *timer)
{
	struct sn_timer **heap = timers->heap;

	for (; place > 1 && heap[place / 2]->due_ns > timer->due_ns; place /= 2)
		put(timers, place, heap[place / 2]);
	for (uint32_t child; (child = 2 * place) <= timers->count; place = child) {
		if (child < timers->count && heap[child + 1]->due_ns < heap[child]->due_ns)
			child++;
		if (heap[child]->due_ns >= timer->due_ns)
			break;
		put(timers, place, heap[child]);
	}
	put(timers, place, timer);
}

void sn_timer_fire_by(struct sn_timers *timers, struct sn_timer *timer, uint64_t due_ns)
{
	if (due_ns == SN_NEVER || (timer->place && timer->due_ns <= due_ns))
		return;
	timer->due_ns = due_ns;
	settle(timers, timer->place ? timer->place : ++timers->count, timer);
}

void sn_timer_stop(struct sn_timers *timers, struct sn_timer *timer)
{
	if (!timer->place)
		return;

	struct sn_timer *last = timers->heap[timers->count--];

	if (last != timer)
		settle(timers, timer->place, last);
	timer->place = 0;
}

struct sn_timer *sn_timers_take_due(struct sn_timers *timers, uint64_t now_ns)
{
	if (!timers->count || timers->heap[1]->due_ns > now_ns)
		return NULL;

	struct sn_timer *timer = timers->heap[1];

	sn_timer_stop(timers, timer);
	return timer;
}
