#include "softnic/util/intervals.h"

#include "softnic/util/random.h"

enum {
	LEFT,
	RIGHT
};

/* A hash of the node's address serves as its random priority, and needs no storage. */
static uint64_t priority_of(const struct sn_interval *node)
{
	uint64_t seed = (uintptr_t)node;

	return sn_random_next(&seed);
}

static uint64_t subtree_end_of(const struct sn_interval *node)
{
	return node ? node->subtree_end : 0;
}

static void update_subtree_end(struct sn_interval *node)
{
	node->subtree_end = sn_max(node->range.end, sn_max(subtree_end_of(node->children[LEFT]),
							   subtree_end_of(node->children[RIGHT])));
}

static void update_up_to_root(struct sn_interval *node)
{
	for (; node; node = node->parent)
		update_subtree_end(node);
}

static int side_of(const struct sn_interval *node)
{
	return node->parent->children[RIGHT] == node;
}

static struct sn_interval **link_to(struct sn_intervals *tree, const struct sn_interval *node)
{
	return node->parent ? &node->parent->children[side_of(node)] : &tree->root;
}

/* Make @node the parent of its parent. */
static void rotate_up(struct sn_intervals *tree, struct sn_interval *node)
{
	struct sn_interval *parent = node->parent;
	int side = side_of(node);
	struct sn_interval *inner = node->children[!side];

	*link_to(tree, parent) = node;
	node->parent = parent->parent;
	node->children[!side] = parent;
	parent->parent = node;
	parent->children[side] = inner;
	if (inner)
		inner->parent = parent;
	update_subtree_end(parent);
	update_subtree_end(node);
}

void sn_intervals_add(struct sn_intervals *tree, struct sn_interval *interval)
{
	struct sn_interval **link = &tree->root;

	interval->parent = interval->children[LEFT] = interval->children[RIGHT] = NULL;
	while (*link) {
		interval->parent = *link;
		link = &(*link)->children[interval->range.start >= (*link)->range.start];
	}
	*link = interval;
	update_up_to_root(interval);
	while (interval->parent && priority_of(interval) > priority_of(interval->parent))
		rotate_up(tree, interval);
}

void sn_intervals_remove(struct sn_intervals *tree, struct sn_interval *interval)
{
	struct sn_interval **children = interval->children;

	while (children[LEFT] && children[RIGHT])
		rotate_up(tree,
			  children[priority_of(children[RIGHT]) > priority_of(children[LEFT])]);

	struct sn_interval *child = children[LEFT] ? children[LEFT] : children[RIGHT];

	*link_to(tree, interval) = child;
	if (child)
		child->parent = interval->parent;
	update_up_to_root(interval->parent);
}

void sn_interval_set_end(struct sn_interval *interval, uint64_t end)
{
	interval->range.end = end;
	update_up_to_root(interval);
}

/* The first interval of the subtree at @node that ends above @point, or NULL. */
static struct sn_interval *first_ending_above(struct sn_interval *node, uint64_t point)
{
	while (node && node->subtree_end > point) {
		if (subtree_end_of(node->children[LEFT]) > point)
			node = node->children[LEFT];
		else if (node->range.end > point)
			return node;
		else
			node = node->children[RIGHT];
	}
	return NULL;
}

static struct sn_interval *if_overlapping(struct sn_interval *node, struct sn_range range)
{
	return node && sn_ranges_overlap(node->range, range) ? node : NULL;
}

struct sn_interval *sn_intervals_first(const struct sn_intervals *tree, struct sn_range range)
{
	return if_overlapping(first_ending_above(tree->root, range.start), range);
}

struct sn_interval *sn_intervals_next(struct sn_interval *interval, struct sn_range range)
{
	struct sn_interval *found = first_ending_above(interval->children[RIGHT], range.start);

	for (struct sn_interval *node = interval; !found && node->parent; node = node->parent) {
		struct sn_interval *parent = node->parent;

		if (side_of(node) == LEFT)
			found = parent->range.end > range.start
					? parent
					: first_ending_above(parent->children[RIGHT], range.start);
	}
	return if_overlapping(found, range);
}

struct sn_interval *sn_intervals_nearest(const struct sn_intervals *tree, uint64_t point)
{
	struct sn_interval *above = first_ending_above(tree->root, point);
	uint64_t end_below = 0;

	if (above && above->range.start <= point)
		return above;
	for (const struct sn_interval *node = tree->root; node;
	     node = node->children[node->range.start <= point])
		if (node->range.start <= point)
			end_below = sn_max(end_below, sn_max(node->range.end,
							     subtree_end_of(node->children[LEFT])));
	if (!end_below || (above && above->range.start - point <= point - end_below))
		return above;
	return first_ending_above(tree->root, end_below - 1);
}
