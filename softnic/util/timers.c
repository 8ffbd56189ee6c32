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

static void heap_set(struct sn_timers *timers, uint32_t index, struct sn_timer *timer)
{
	timers->heap[index] = timer;
	timer->index = index;
}

/* Move @timer from the vacant @index, up or down, to where it belongs. */
static void heap_sift(struct sn_timers *timers, uint32_t index, struct sn_timer *timer)
{
	struct sn_timer **heap = timers->heap;

	for (; index > 1 && heap[index / 2]->due_ns > timer->due_ns; index /= 2)
		heap_set(timers, index, heap[index / 2]);
	for (uint32_t child; (child = 2 * index) <= timers->count; index = child) {
		if (child < timers->count && heap[child + 1]->due_ns < heap[child]->due_ns)
			child++;
		if (heap[child]->due_ns >= timer->due_ns)
			break;
		heap_set(timers, index, heap[child]);
	}
	heap_set(timers, index, timer);
}

void sn_timer_fire_by(struct sn_timers *timers, struct sn_timer *timer, uint64_t due_ns)
{
	if (due_ns == SN_NEVER || (timer->index && timer->due_ns <= due_ns))
		return;
	timer->due_ns = due_ns;
	heap_sift(timers, timer->index ? timer->index : ++timers->count, timer);
}

void sn_timer_stop(struct sn_timers *timers, struct sn_timer *timer)
{
	if (!timer->index)
		return;

	struct sn_timer *last = timers->heap[timers->count--];

	if (last != timer)
		heap_sift(timers, timer->index, last);
	timer->index = 0;
}

struct sn_timer *sn_timers_take_due(struct sn_timers *timers, uint64_t now_ns)
{
	if (!timers->count || timers->heap[1]->due_ns > now_ns)
		return NULL;

	struct sn_timer *timer = timers->heap[1];

	sn_timer_stop(timers, timer);
	return timer;
}
