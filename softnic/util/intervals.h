/*
 * An intrusive interval tree. It is a treap, ordered by start, in which each node stores the
 * highest end in its subtree. Intervals may overlap. The tree allocates nothing and does not
 * recurse, so a memory hook may use it. Each operation takes O(log n) expected time. A zeroed tree
 * is empty.
 */
#ifndef SOFTNIC_UTIL_INTERVALS_H
#define SOFTNIC_UTIL_INTERVALS_H

#include "softnic/util/util.h"

/* The addresses from @start up to, but not including, @end. */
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

/* Return the length of @range, whose start must not be above its end. */
static inline uint64_t sn_range_bytes(struct sn_range range)
{
	return range.end - range.start;
}

/* Return the intersection of @a and @b. If they do not overlap, the result has start >= end. */
static inline struct sn_range sn_range_common(struct sn_range a, struct sn_range b)
{
	return (struct sn_range){ sn_max(a.start, b.start), sn_min(a.end, b.end) };
}

/* Whether @a and @b have at least one address in common. */
static inline bool sn_ranges_overlap(struct sn_range a, struct sn_range b)
{
	return sn_max(a.start, b.start) < sn_min(a.end, b.end);
}

/* Add @interval to @tree. Its range must be set, and it must not be in any tree. */
void sn_intervals_add(struct sn_intervals *tree, struct sn_interval *interval);

/* Remove @interval, which must be in @tree. */
void sn_intervals_remove(struct sn_intervals *tree, struct sn_interval *interval);

/* Change the end of @interval, which is in a tree. It keeps its place in the order. */
void sn_interval_set_end(struct sn_interval *interval, uint64_t end);

/* Of the intervals that overlap @range, return the one that starts lowest, or NULL. */
struct sn_interval *sn_intervals_first(const struct sn_intervals *tree, struct sn_range range);

/* Return the next interval after @interval that overlaps @range, or NULL. */
struct sn_interval *sn_intervals_next(struct sn_interval *interval, struct sn_range range);

/*
 * Return an interval that contains @point, or else the closest one. Returns NULL if @tree is empty.
 */
struct sn_interval *sn_intervals_nearest(const struct sn_intervals *tree, uint64_t point);

#endif
