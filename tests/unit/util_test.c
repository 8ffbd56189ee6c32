/* The containers, each against a plain array that does the same job. */
#include "softnic/util/map.h"
#include "softnic/util/timers.h"
#include "tests/harness/test.h"

enum {
	SEEDS = 20,
	STEPS = 5000,
	ITEMS = 200
};

static void run_map(uint64_t seed)
{
	/* Keys that differ only in their high bits, or only in their low ones, must spread too. */
	unsigned int shift = seed % 24, items = 1 + random_below(&seed, ITEMS), count = 0;
	bool present[ITEMS] = { false };
	struct sn_map map = { 0 };

	for (int step = 0; step < STEPS; step++) {
		uint32_t item = random_below(&seed, items);

		if (!present[item] && random_percent(&seed, 70)) {
			assert_int_equal(sn_map_put(&map, item << shift, &present[item]), 0);
			present[item] = true;
			count++;
		} else {
			sn_map_remove(&map, item << shift);
			count -= present[item];
			present[item] = false;
		}
		assert_int_equal(map.count, count);
		for (item = 0; item < items; item++)
			assert_ptr_equal(sn_map_get(&map, item << shift),
					 present[item] ? &present[item] : NULL);
	}
	sn_map_free(&map);
	assert_null(sn_map_get(&map, 0));
}

static void the_map_agrees_with_an_array(NO_STATE)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++)
		run_map(seed);
}

static uint64_t earliest(const uint64_t *due_ns)
{
	uint64_t least_ns = SN_NEVER;

	for (int i = 0; i < ITEMS; i++)
		least_ns = sn_min(least_ns, due_ns[i]);
	return least_ns;
}

static void take_one(struct sn_timers *heap, struct sn_timer *timers, uint64_t *due_ns,
		     uint64_t now_ns)
{
	struct sn_timer *taken = sn_timers_take_due(heap, now_ns);

	assert_int_equal(taken != NULL, earliest(due_ns) <= now_ns);
	if (!taken)
		return;
	assert_int_equal(due_ns[taken - timers], earliest(due_ns));
	due_ns[taken - timers] = SN_NEVER;
}

static void run_timers(uint64_t seed)
{
	struct sn_timer timers[ITEMS] = { { 0 } };
	struct sn_timers heap = { 0 };
	uint64_t due_ns[ITEMS];
	uint32_t items = 1 << seed % 8;

	memset(due_ns, 0xff, sizeof(due_ns));
	assert_int_equal(sn_timers_reserve(&heap, items), 0);
	for (int step = 0; step < STEPS; step++) {
		uint32_t item = random_below(&seed, items);
		uint64_t at_ns = random_below(&seed, 1000);

		if (random_percent(&seed, 70)) {
			at_ns = at_ns ?: SN_NEVER;
			sn_timer_fire_by(&heap, &timers[item], at_ns);
			due_ns[item] = sn_min(due_ns[item], at_ns);
		} else if (random_percent(&seed, 50)) {
			sn_timer_stop(&heap, &timers[item]);
			due_ns[item] = SN_NEVER;
		} else {
			take_one(&heap, timers, due_ns, at_ns);
		}
		assert_int_equal(sn_timers_next_ns(&heap), earliest(due_ns));
	}
	sn_timers_free(&heap);
}

static void timers_fire_in_order_and_are_never_put_back(NO_STATE)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++)
		run_timers(seed);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		PLAIN_TEST(the_map_agrees_with_an_array),
		PLAIN_TEST(timers_fire_in_order_and_are_never_put_back),
	};

	return cmocka_run_group_tests_name("util", tests, NULL, NULL);
}
