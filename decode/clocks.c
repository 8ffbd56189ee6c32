/*
 * Estimates the clock of each capture point from the packets that two points both saw.
 *
 * The difference between a packet's two times is the offset of the clocks plus its travel time in
 * one direction, and the offset minus its travel time in the other. So the fastest packet of each
 * direction bounds the offset, and the estimate is the middle between the two bounds.
 */
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "decode/points.h"
#include "decode/tap_records.h"

enum {
	/* A longer capture is sampled by hash, so that all points keep the same packets. */
	SAMPLES = 1 << 16,
	MAX_SAMPLES = 2 * SAMPLES,
	/* One in so many differences may be of two sendings that looked the same. */
	OUTLIER_SHARE = 64,
	/* Drift is measured between the first and the last of so many parts of a capture. */
	DRIFT_PARTS = 8,
};

#define MAX_DRIFT 1e-3
/* With packets in one direction only, a difference below this is taken as their travel time. */
#define PLAUSIBLE_TRAVEL_NS 100e3

struct sample {
	uint64_t hash;
	int64_t time_ns;
	const struct dec_path *path;
	uint8_t point, ttl;
};

/* One packet at the points @a and @b, of which @a has the lower index. */
struct difference {
	uint64_t hosts; /* a hash that is the same for both directions */
	int64_t a_ns, b_ns;
	uint8_t a, b;
	bool direction;
	bool b_has_higher_ttl;
};

/* The differences of two points for the packets of two hosts, in the order of time. */
struct link {
	const struct difference *items;
	uint32_t count;
};

/* The range in which the clock of b lies, relative to that of a. */
struct range {
	double low_ns, high_ns;
	bool is_two_way;
};

struct estimator {
	struct dec_analysis *analysis;
	struct difference *differences;
	uint32_t difference_count;
	struct link *links;
	uint32_t link_count;
	double *scratch;
	/* How far the clock of the second point may at most be ahead of that of the first. */
	double max_ahead_ns[DEC_MAX_POINTS][DEC_MAX_POINTS];
};

static int by_hash_and_point(const void *first, const void *second)
{
	const struct sample *a = first, *b = second;

	if (a->hash != b->hash)
		return dec_compare(a->hash, b->hash);
	return a->point != b->point ? a->point - b->point : dec_compare(a->time_ns, b->time_ns);
}

static int compare_links(const struct difference *a, const struct difference *b)
{
	if (a->a != b->a)
		return a->a - b->a;
	return a->b != b->b ? a->b - b->b : dec_compare(a->hosts, b->hosts);
}

static int by_link_and_time(const void *first, const void *second)
{
	const struct difference *a = first, *b = second;
	int order = compare_links(a, b);

	return order ? order : dec_compare(a->a_ns, b->a_ns);
}

static int by_value(const void *a, const void *b)
{
	return dec_compare(*(const double *)a, *(const double *)b);
}

static uint32_t take_samples(struct dec_tap_records *tap_records, struct sample *samples)
{
	uint32_t one_in = tap_records->spool.count / SAMPLES + 1, count = 0;

	for (uint32_t i = 0; i < tap_records->spool.count && count < MAX_SAMPLES; i++) {
		const struct dec_tap_record *tap_record = dec_spool_read(&tap_records->spool, i);

		if (tap_record->path && tap_record->hash % one_in == 0)
			samples[count++] =
				(struct sample){ tap_record->hash, tap_record->record.time_ns,
						 tap_record->path, tap_record->record.point,
						 tap_record->record.ttl };
	}
	qsort(samples, count, sizeof(*samples), by_hash_and_point);
	return count;
}

static uint64_t hash_address(const struct in6_addr *addr)
{
	uint64_t hash = 0;

	for (int i = 0; i < 4; i++)
		hash = (hash ^ hash >> 29 ^ addr->s6_addr32[i]) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 29;
}

static void add_difference(struct estimator *estimator, const struct sample *a,
			   const struct sample *b)
{
	uint64_t src = hash_address(&a->path->key.src), dst = hash_address(&a->path->key.dst);

	estimator->differences[estimator->difference_count++] =
		(struct difference){ .hosts = src + dst,
				     .a_ns = a->time_ns,
				     .b_ns = b->time_ns,
				     .a = a->point,
				     .b = b->point,
				     .direction = src<dst, .b_has_higher_ttl = b->ttl> a->ttl };
}

/* Compare each point that saw a packet with the first one that did, and with the one before it. */
static void find_differences(struct estimator *estimator, const struct sample *samples,
			     uint32_t count)
{
	const struct sample *first = NULL, *previous = NULL;

	for (const struct sample *at = samples, *end; at < samples + count; at = end) {
		for (end = at + 1;
		     end < samples + count && end->hash == at->hash && end->point == at->point;)
			end++;
		/* If the packet was resent, it is unknown which sending the other point saw. */
		if (end[-1].time_ns - at->time_ns > DEC_DUPLICATE_NS)
			continue;
		if (!first || first->hash != at->hash)
			first = previous = at;
		if (first != at)
			add_difference(estimator, first, at);
		if (previous != first)
			add_difference(estimator, previous, at);
		previous = at;
	}
}

static void find_links(struct estimator *estimator)
{
	struct difference *all = estimator->differences;

	qsort(all, estimator->difference_count, sizeof(*all), by_link_and_time);
	for (uint32_t i = 0; i < estimator->difference_count; i++) {
		if (!i || compare_links(&all[i - 1], &all[i]))
			estimator->links[estimator->link_count++].items = &all[i];
		estimator->links[estimator->link_count - 1].count++;
	}
}

static double drifted_ns(const struct dec_point *point, int64_t time_ns)
{
	return point->drift * (double)(time_ns - point->first_ns);
}

/* Store the sorted differences of one @direction at @values, and return their number. */
static uint32_t sort_direction(const struct estimator *estimator, struct link link, bool direction,
			       double *values)
{
	const struct dec_point *points = estimator->analysis->points;
	uint32_t count = 0;

	for (const struct difference *at = link.items; at < link.items + link.count; at++)
		if (at->direction == direction)
			values[count++] = (double)(at->b_ns - at->a_ns) -
					  drifted_ns(&points[at->b], at->b_ns) +
					  drifted_ns(&points[at->a], at->a_ns);
	qsort(values, count, sizeof(*values), by_value);
	return count;
}

/* Unless the TTL says otherwise, the packets are taken to pass the points in their given order. */
static struct range one_way_range(struct link link, const double *values)
{
	uint32_t outliers = link.count / OUTLIER_SHARE;
	double offset_ns = link.items->b_has_higher_ttl ? values[link.count - 1 - outliers] + 1
							: values[outliers] - 1;

	if (fabs(offset_ns) < PLAUSIBLE_TRAVEL_NS)
		offset_ns = 0;
	return (struct range){ offset_ns, offset_ns, false };
}

/* The bounds cross if the clocks drift apart during the capture. */
static struct range range_of(const struct estimator *estimator, struct link link)
{
	double *values[2] = { estimator->scratch };
	uint32_t counts[2] = { sort_direction(estimator, link, false, values[0]) };

	values[1] = values[0] + counts[0];
	counts[1] = sort_direction(estimator, link, true, values[1]);
	if (!counts[0] || !counts[1])
		return one_way_range(link, values[0]);

	/* The direction with the greater differences runs from a to b. */
	int out = values[1][counts[1] / 2] > values[0][counts[0] / 2], back = !out;

	return (struct range){ values[back][counts[back] - 1 - counts[back] / OUTLIER_SHARE],
			       values[out][counts[out] / OUTLIER_SHARE], true };
}

static void estimate_drift(struct estimator *estimator, struct link link)
{
	struct dec_point *b = &estimator->analysis->points[link.items->b];
	uint32_t part = link.count / DRIFT_PARTS;

	if (b->drift != 0 || !part)
		return;

	struct link first = { link.items, part }, last = { link.items + link.count - part, part };
	struct range whole = range_of(estimator, link);
	struct range early = range_of(estimator, first), late = range_of(estimator, last);
	int64_t between_ns = last.items[part / 2].a_ns - first.items[part / 2].a_ns;

	if (whole.low_ns <= whole.high_ns || !early.is_two_way || !late.is_two_way ||
	    between_ns <= 0)
		return;

	double drift = (late.low_ns + late.high_ns - early.low_ns - early.high_ns) / 2 /
		       (double)between_ns;

	if (fabs(drift) < MAX_DRIFT)
		b->drift = drift;
}

/* Add a bound on how far @b is ahead of @a, and all that follows from it for the other points. */
static void add_bound(struct estimator *estimator, uint32_t a, uint32_t b, double ahead_ns)
{
	double(*max_ns)[DEC_MAX_POINTS] = estimator->max_ahead_ns;
	uint32_t count = estimator->analysis->point_count;

	/* Where bounds contradict each other, the earlier one holds. */
	ahead_ns = MAX(ahead_ns, -max_ns[b][a]);
	if (ahead_ns >= max_ns[a][b])
		return;
	for (uint32_t from = 0; from < count; from++)
		for (uint32_t to = 0; to < count; to++)
			max_ns[from][to] =
				MIN(max_ns[from][to], max_ns[from][a] + ahead_ns + max_ns[b][to]);
}

static void add_ranges(struct estimator *estimator, bool two_way)
{
	for (struct link *link = estimator->links; link < estimator->links + estimator->link_count;
	     link++) {
		struct range range = range_of(estimator, *link);
		uint32_t a = link->items->a, b = link->items->b;

		if (range.is_two_way != two_way ||
		    (!two_way && isfinite(estimator->max_ahead_ns[a][b])))
			continue;
		if (range.low_ns > range.high_ns)
			range.low_ns = range.high_ns = (range.low_ns + range.high_ns) / 2;
		add_bound(estimator, a, b, range.high_ns);
		add_bound(estimator, b, a, -range.low_ns);
	}
}

/* Return the first point to whose clock that of @point is tied, which may be @point itself. */
static uint32_t reference_of(const struct estimator *estimator, uint32_t point)
{
	uint32_t reference = 0;

	while (!isfinite(estimator->max_ahead_ns[reference][point]))
		reference++;
	return reference;
}

static bool may_all_agree(const struct estimator *estimator)
{
	for (uint32_t a = 0; a < estimator->analysis->point_count; a++)
		for (uint32_t b = 0; b < estimator->analysis->point_count; b++)
			if (estimator->max_ahead_ns[a][b] < 0)
				return false;
	return true;
}

static void set_clocks(struct estimator *estimator)
{
	struct dec_analysis *analysis = estimator->analysis;
	uint32_t two_way_references[DEC_MAX_POINTS] = { 0 };

	add_ranges(estimator, true);
	for (uint32_t i = 0; i < analysis->point_count; i++)
		two_way_references[i] = reference_of(estimator, i);
	add_ranges(estimator, false);

	bool agree = may_all_agree(estimator);

	for (uint32_t i = 0; i < analysis->point_count; i++) {
		struct dec_point *point = &analysis->points[i];
		uint32_t reference = reference_of(estimator, i);
		double high_ns = estimator->max_ahead_ns[reference][i];
		double low_ns = -estimator->max_ahead_ns[i][reference];

		point->reference = reference;
		point->clock = reference == i			    ? DEC_CLOCK_OWN
			       : reference == two_way_references[i] ? DEC_CLOCK_TWO_WAY
								    : DEC_CLOCK_ONE_WAY;
		point->offset_ns = agree ? 0 : (low_ns + high_ns) / 2;
		point->error_ns = MAX(high_ns - point->offset_ns, point->offset_ns - low_ns);
	}
}

void dec_estimate_clocks(struct dec_tap_records *tap_records)
{
	if (tap_records->analysis->point_count < 2)
		return;

	struct sample *samples = dec_alloc(MAX_SAMPLES, sizeof(*samples));
	uint32_t count = take_samples(tap_records, samples);
	struct estimator estimator = {
		.analysis = tap_records->analysis,
		.differences = dec_alloc(2 * count + 1, sizeof(struct difference)),
		.links = dec_alloc(2 * count + 1, sizeof(struct link)),
		.scratch = dec_alloc(2 * count + 1, sizeof(double)),
	};

	for (int a = 0; a < DEC_MAX_POINTS; a++)
		for (int b = 0; b < DEC_MAX_POINTS; b++)
			estimator.max_ahead_ns[a][b] = a == b ? 0 : INFINITY;
	find_differences(&estimator, samples, count);
	find_links(&estimator);
	for (uint32_t i = 0; i < estimator.link_count; i++)
		estimate_drift(&estimator, estimator.links[i]);
	set_clocks(&estimator);
	free(samples);
	free(estimator.differences);
	free(estimator.links);
	free(estimator.scratch);
}
