/*
 * An intrusive interval tree: a treap ordered by start, in which each node knows the highest end
 * below it. Intervals may overlap. It allocates nothing and does not recurse, so a memory hook may
 * use it. Each operation takes O(log n) expected time. Zeroed, a tree is empty.
 */
#ifndef SOFTNIC_UTIL_INTERVALS_H
#define SOFTNIC_UTIL_INTERVALS_H

#include "softnic/util/util.h"

/* From @start up to, but without, @end. */
struct sn_range {
	uint64_t start;
	uint64_t end;
};

struct sn_interval {
	struct sn_range range; /* not empty; the owner sets it while the interval is in no tree */
	uint64_t subtree_end;
	struct sn_interval *parent;
	struct sn_interval *children[2];
};

struct sn_intervals {
	struct sn_interval *root;
};

static inline uint64_t sn_range_bytes(struct sn_range range)
{
	return range.end - range.start;
}

/* What two ranges have in common. If they do not overlap, its start is not below its end. */
static inline struct sn_range sn_range_common(struct sn_range a, struct sn_range b)
{
	return (struct sn_range){ sn_max(a.start, b.start), sn_min(a.end, b.end) };
}

static inline bool sn_ranges_overlap(struct sn_range a, struct sn_range b)
{
	return sn_max(a.start, b.start) < sn_min(a.end, b.end);
}

/* Add @interval, which is in no tree and has its range set. */
void sn_intervals_add(struct sn_intervals *tree, struct sn_interval *interval);

/* Remove @interval, which must be in @tree. */
void sn_intervals_remove(struct sn_intervals *tree, struct sn_interval *interval);

/* Change the end of @interval, which is in a tree. It keeps its place in the order. */
void sn_interval_set_end(struct sn_interval *interval, uint64_t end);

/* The interval with the lowest start that overlaps @range, or NULL. */
struct sn_interval *sn_intervals_first(const struct sn_intervals *tree, struct sn_range range);

/* The next one after @interval that overlaps @range, or NULL. */
struct sn_interval *sn_intervals_next(struct sn_interval *interval, struct sn_range range);

/* An interval that holds @point, or else the one that is closest to it. NULL if there is none. */
struct sn_interval *sn_intervals_nearest(const struct sn_intervals *tree, uint64_t point);

#endif
