/* The clocks of the capture points, and the hops between them. */
#include "decode/points.h"

#include <math.h>

/* A frame's time since 1970 has only 32 bits of seconds. */
#define MAX_TIME_NS (INT64_C(4294967296) * (int64_t)SN_SECOND_NS)

struct dec_hop *dec_hop_between(struct dec_analysis *analysis, uint32_t from, uint32_t to)
{
	if (!analysis->hops)
		analysis->hops =
			dec_alloc((size_t)DEC_MAX_POINTS * DEC_MAX_POINTS, sizeof(struct dec_hop));
	return &analysis->hops[from * DEC_MAX_POINTS + to];
}

int64_t dec_whole_ns(double ns)
{
	if (fabs(ns) < (double)MAX_TIME_NS)
		return (int64_t)ns;
	return ns > 0 ? MAX_TIME_NS : -MAX_TIME_NS;
}

int64_t dec_point_time_ns(const struct dec_analysis *analysis, uint32_t point, int64_t time_ns)
{
	const struct dec_point *at = &analysis->points[point];
	double ahead_ns = at->offset_ns + at->drift * (double)(time_ns - at->first_ns);
	int64_t read_epoch_ns = analysis->epoch_ns - analysis->shift_ns;
	int64_t unix_ns = read_epoch_ns + time_ns - dec_whole_ns(ahead_ns);

	return dec_max_ns(dec_min_ns(unix_ns, MAX_TIME_NS), 0) - analysis->epoch_ns;
}

void dec_points_align(struct dec_analysis *analysis)
{
	int64_t shift_ns = 0;

	/* The times of a single point count from its first frame, as Wireshark's do. */
	for (uint32_t i = 0; analysis->point_count > 1 && i < analysis->point_count; i++)
		shift_ns = dec_min_ns(shift_ns,
				      dec_point_time_ns(analysis, i, analysis->points[i].first_ns));
	analysis->shift_ns = shift_ns;
	analysis->epoch_ns += shift_ns;
	for (uint32_t i = 0; i < analysis->point_count; i++)
		analysis->end_ns =
			dec_max_ns(analysis->end_ns,
				   dec_point_time_ns(analysis, i, analysis->points[i].last_ns));
}
