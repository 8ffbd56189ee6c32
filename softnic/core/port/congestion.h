/*
 * Round-trip time and congestion control for one path. RC and SRD both use it.
 *
 * The congestion window, cwnd, limits the bytes that are in flight. It grows while packets arrive
 * and halves on loss. Every size is in bytes, with SN_PACKET_COST_BYTES added for each packet.
 * These functions depend on nothing but their arguments.
 */
#ifndef SOFTNIC_CORE_PORT_CONGESTION_H
#define SOFTNIC_CORE_PORT_CONGESTION_H

#include <stdbool.h>
#include <stdint.h>

struct sn_congestion {
	uint32_t
		inflight_bytes; /* the transport adds what it sends, and subtracts what has ended */
	uint32_t cwnd;
	uint32_t ssthresh; /* below this, cwnd doubles in each round trip */
	uint32_t min_cwnd;
	uint32_t max_cwnd;
	uint32_t short_max_cwnd; /* what @max_cwnd is unless the path is long */
	uint32_t long_samples;	 /* how many round trips in a row have shown a long path */
	uint64_t long_rtt_ns;	 /* the shortest of those */
	uint64_t rtt_ns;	 /* smoothed; 0 before the first sample */
	uint64_t next_cut_ns;	 /* a loss before this time does not cut cwnd again */
};

/*
 * Return the state of a new path, whose cwnd starts at @first_cwnd and stays between @min_cwnd and
 * @max_cwnd. @min_cwnd must be above 0 and at most @first_cwnd, and it wins over a lower @max_cwnd.
 */
struct sn_congestion sn_congestion_start(uint32_t min_cwnd, uint32_t first_cwnd, uint32_t max_cwnd);

/*
 * Grow cwnd, because @acked_bytes have arrived. Below ssthresh it grows by that many bytes, and
 * from there on by about @packet_bytes in each round trip.
 */
void sn_congestion_grow(struct sn_congestion *congestion, uint32_t acked_bytes,
			uint32_t packet_bytes);

/*
 * Halve cwnd, because a packet may have been lost at @now_ns.
 *
 * One overflow loses many packets, so further losses are then ignored for one round trip plus
 * @slack_ns.
 */
void sn_congestion_cut(struct sn_congestion *congestion, uint64_t now_ns, uint64_t slack_ns);

/* Add one measured round trip to the smoothed RTT. It must not be that of a resent packet. */
void sn_congestion_sample_rtt(struct sn_congestion *congestion, uint64_t rtt_ns);

/*
 * Judge the path's length by a measured round trip, and raise or lower max_cwnd to suit it.
 * @was_idle says that little else was in flight, so that our own queue did not cause the delay.
 */
void sn_congestion_fit_path(struct sn_congestion *congestion, uint64_t rtt_ns, bool was_idle);

/* Return the round trip of the path without queues if the path is long, and otherwise 0. */
uint64_t sn_congestion_long_rtt_ns(const struct sn_congestion *congestion);

/* Return the time that @round_trips take, or @min_ns if that is longer. */
uint64_t sn_congestion_round_trips_ns(const struct sn_congestion *congestion,
				      unsigned int round_trips, uint64_t min_ns);

/* Return whether less than cwnd is in flight. */
static inline bool sn_congestion_has_room(const struct sn_congestion *congestion)
{
	return congestion->inflight_bytes < congestion->cwnd;
}

/* Return whether at least half of cwnd is in flight, so that an arrival says something about it. */
static inline bool sn_congestion_is_cwnd_in_use(const struct sn_congestion *congestion)
{
	return congestion->inflight_bytes >= congestion->cwnd / 2;
}

#endif
