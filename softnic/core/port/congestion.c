#include "softnic/core/port/congestion.h"

#include "softnic/util/util.h"

struct sn_congestion sn_congestion_start(uint32_t min_cwnd, uint32_t first_cwnd, uint32_t max_cwnd)
{
	uint32_t ceiling = sn_max(max_cwnd, min_cwnd);

	return (struct sn_congestion){ .cwnd = sn_min(first_cwnd, ceiling),
				       .ssthresh = ceiling,
				       .min_cwnd = min_cwnd,
				       .max_cwnd = ceiling };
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

uint64_t sn_congestion_round_trips_ns(const struct sn_congestion *congestion,
				      unsigned int round_trips, uint64_t min_ns)
{
	return sn_max(round_trips * congestion->rtt_ns, min_ns);
}
