/* The interval tree against a plain array, and the two ways to read the process's mappings. */
#include <sys/mman.h>
#include <unistd.h>

#include "softnic/os/procfs.h"
#include "tests/harness/test.h"

enum {
	ITEMS = 100,
	SPACE = 2000
};

static struct sn_range draw_range(uint64_t *seed)
{
	uint64_t start = random_below(seed, SPACE);

	return (struct sn_range){
		start, start + 1 + random_below(seed, random_percent(seed, 5) ? 500 : 9)
	};
}

static uint64_t distance(const struct sn_interval *interval, uint64_t point)
{
	struct sn_range range = interval->range;

	return point < range.start ? range.start - point : point - sn_min(point, range.end);
}

static void expect_same_answers(const struct sn_intervals *tree, const struct sn_interval *items,
				const bool *present, struct sn_range query)
{
	const struct sn_interval *nearest = sn_intervals_nearest(tree, query.start);
	unsigned int wanted = 0, found = 0;
	uint64_t start = 0;

	for (int i = 0; i < ITEMS; i++) {
		wanted += present[i] && sn_ranges_overlap(items[i].range, query);
		if (present[i])
			assert_true(nearest && distance(nearest, query.start) <=
						       distance(&items[i], query.start));
	}
	for (struct sn_interval *at = sn_intervals_first(tree, query); at && found <= ITEMS;
	     at = sn_intervals_next(at, query), found++) {
		assert_true(present[at - items] && sn_ranges_overlap(at->range, query));
		assert_true(at->range.start >= start);
		start = at->range.start;
	}
	assert_int_equal(found, wanted);
}

static void the_tree_agrees_with_an_array(NO_STATE)
{
	struct sn_interval items[ITEMS];
	struct sn_intervals tree = { 0 };
	bool present[ITEMS] = { false };
	uint64_t seed = 1;

	assert_null(sn_intervals_nearest(&tree, 0));
	for (int step = 0; step < 50000; step++) {
		uint32_t i = random_below(&seed, ITEMS);

		if (!present[i]) {
			items[i].range = draw_range(&seed);
			sn_intervals_add(&tree, &items[i]);
			present[i] = true;
		} else if (random_percent(&seed, 30)) {
			sn_interval_set_end(&items[i],
					    items[i].range.start + 1 + random_below(&seed, 50));
		} else {
			sn_intervals_remove(&tree, &items[i]);
			present[i] = false;
		}
		expect_same_answers(&tree, items, present, draw_range(&seed));
	}
}

/* Its depth is what a bad key, a registration and a munmap() cost. */
static void the_tree_stays_shallow_with_equal_or_rising_starts(NO_STATE)
{
	static struct sn_interval items[100000];

	for (uint64_t stride = 0; stride < 2; stride++) {
		struct sn_intervals tree = { 0 };

		for (uint64_t i = 0; i < SN_ARRAY_SIZE(items); i++) {
			items[i].range = (struct sn_range){ i * stride, i * stride + 1 };
			sn_intervals_add(&tree, &items[i]);
		}
		for_each_row(item, items) {
			unsigned int depth = 0;

			for (const struct sn_interval *at = item; at; at = at->parent)
				require(++depth < 100, "item %td lies too deep", item - items);
		}
	}
}

static void mappings_read_the_same_by_query_and_as_text(NO_STATE)
{
	const size_t page = getpagesize();
	int fd = memfd_create("a name with spaces", 0);
	uint8_t *pages = mmap(NULL, 4 * page, PROT_NONE, MAP_SHARED, fd, 0);
	uint64_t start = (uintptr_t)pages;

	/* The four pages become private, a hole, and two of the file. */
	assert_ptr_equal(mmap(pages, page, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd, 0), pages);
	assert_int_equal(munmap(pages + page, page), 0);
	for (int as_text = 0; as_text < 2; as_text++) {
		struct sn_mapping private, shared;
		struct sn_maps maps;

		sn_maps_open(&maps);
		maps.is_read_as_text = as_text;
		assert_true(sn_maps_find(&maps, start + 1, &private));
		assert_true(sn_maps_find(&maps, start + page, &shared));
		assert_true(!private.is_shared && shared.is_shared);
		assert_true(private.range.start == start && private.range.end == start + page);
		assert_int_equal(shared.range.start, start + 2 * page);
		assert_int_equal(sn_range_bytes(shared.range), 2 * page);
		assert_int_equal(shared.offset_bytes, 2 * page);
		assert_true(shared.inode && shared.inode == private.inode);
		assert_false(sn_maps_find(&maps, UINT64_MAX - 1, &shared));
		sn_maps_close(&maps);
	}
	munmap(pages, 4 * page);
	close(fd);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		PLAIN_TEST(the_tree_agrees_with_an_array),
		PLAIN_TEST(the_tree_stays_shallow_with_equal_or_rising_starts),
		PLAIN_TEST(mappings_read_the_same_by_query_and_as_text),
	};

	return cmocka_run_group_tests_name("intervals", tests, NULL, NULL);
}
