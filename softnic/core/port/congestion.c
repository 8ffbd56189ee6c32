#include "softnic/core/port/congestion.h"

#include "softnic/util/util.h"

/*
 * A path is long if LONG_SAMPLES round trips in a row take LONG_RTT_NS. It then gets the usual
 * largest cwnd once for each SHORT_RTT_NS, and so may carry as much as a short path.
 */
#define LONG_RTT_NS SN_MS_NS
#define SHORT_RTT_NS (250 * SN_US_NS)

enum {
	LONG_SAMPLES = 3,
	MAX_LONG_CWND = 48 << 20
};

struct sn_congestion sn_congestion_start(uint32_t min_cwnd, uint32_t first_cwnd, uint32_t max_cwnd)
{
	uint32_t ceiling = sn_max(max_cwnd, min_cwnd);

	return (struct sn_congestion){ .cwnd = sn_min(first_cwnd, ceiling),
				       .ssthresh = ceiling,
				       .min_cwnd = min_cwnd,
				       .max_cwnd = ceiling,
				       .short_max_cwnd = ceiling };
}

void sn_congestion_grow(struct sn_congestion *congestion, uint32_t acked_bytes,
			uint32_t packet_bytes)
{
	uint64_t growth = congestion->cwnd < congestion->ssthresh
				  ? acked_bytes
				  : (uint64_t)acked_bytes * packet_bytes / congestion->cwnd;

	congestion->cwnd = sn_min(congestion->cwnd + growth, congestion->max_cwnd);
}

void sn_congestion_cut(struct sn_congestion *congestion, uint64_t now_ns, uint64_t slack_ns)
{
	if (now_ns < congestion->next_cut_ns)
		return;
	congestion->next_cut_ns = now_ns + congestion->rtt_ns + slack_ns;
	congestion->cwnd = sn_max(congestion->cwnd / 2, congestion->min_cwnd);
	congestion->ssthresh = congestion->cwnd;
}

void sn_congestion_sample_rtt(struct sn_congestion *congestion, uint64_t rtt_ns)
{
	congestion->rtt_ns = congestion->rtt_ns ? (7 * congestion->rtt_ns + rtt_ns) / 8 : rtt_ns;
}

uint64_t sn_congestion_long_rtt_ns(const struct sn_congestion *congestion)
{
	return congestion->long_samples == LONG_SAMPLES ? congestion->long_rtt_ns : 0;
}

static void set_max_cwnd(struct sn_congestion *congestion)
{
	uint64_t times = sn_congestion_long_rtt_ns(congestion) / SHORT_RTT_NS;
	uint32_t max_cwnd = sn_max(sn_min(times * congestion->short_max_cwnd, MAX_LONG_CWND),
				   congestion->short_max_cwnd);

	/* A path that has had no loss stays in slow start. */
	if (congestion->ssthresh == congestion->max_cwnd || congestion->ssthresh > max_cwnd)
		congestion->ssthresh = max_cwnd;
	congestion->max_cwnd = max_cwnd;
	congestion->cwnd = sn_min(congestion->cwnd, max_cwnd);
}

/* The estimate only falls, because a larger cwnd may itself lengthen the round trips. */
void sn_congestion_fit_path(struct sn_congestion *congestion, uint64_t rtt_ns, bool was_idle)
{
	bool is_long = rtt_ns >= LONG_RTT_NS;

	if (!congestion->long_samples && !(is_long && was_idle))
		return;
	congestion->long_rtt_ns =
		congestion->long_samples ? sn_min(congestion->long_rtt_ns, rtt_ns) : rtt_ns;
	congestion->long_samples = is_long ? sn_min(congestion->long_samples + 1, LONG_SAMPLES) : 0;
	set_max_cwnd(congestion);
}

uint64_t sn_congestion_round_trips_ns(const struct sn_congestion *congestion,
				      unsigned int round_trips, uint64_t min_ns)
{
	return sn_max(round_trips * congestion->rtt_ns, min_ns);
}
