/* What the capture shows of the traffic from one host to another. */
#ifndef DECODE_PATHS_H
#define DECODE_PATHS_H

#include "decode/analysis.h"

enum {
	/* In place of a point's index, this stands for all capture points together. */
	DEC_ALL_POINTS = DEC_MAX_POINTS,
	DEC_MAX_MULTIPLICITY = 4,
	DEC_LAG_CLASSES = 31,
};

/* The packets of some kind that were repeated. Packets of that kind are numbered from 1. */
struct dec_repeated_range {
	uint32_t count;
	uint32_t first, last;
	uint32_t neighbours; /* those that closely follow the one that was repeated before */
};

/* How often one capture point shows a packet again, with the same link header and TTL. */
struct dec_repeat_counts {
	/* Entry n counts the packets that were repeated at least n times, so entry 0 counts all. */
	uint32_t repeated[DEC_MAX_MULTIPLICITY + 1];
	/* The same, but only for repeats within 1 ms and with no NAK before them. */
	uint32_t quickly_repeated[DEC_MAX_MULTIPLICITY];
	/* Entry n counts the first repeats that came after 2^n ns, and before twice that time. */
	uint32_t lags[DEC_LAG_CLASSES];
	uint32_t naks, acks;
	struct dec_repeated_range repeated_acks;
	/* A repeat is slow if it comes at least DEC_DUPLICATE_NS after the previous tap record. */
	struct dec_repeated_range slowly_repeated;
	uint32_t slow_lags[DEC_LAG_CLASSES];
	uint32_t further_slow_repeats;
	uint32_t slow_requests;	  /* the slow repeats that are requests */
	uint32_t instant_repeats; /* too soon for anything to have asked for them */
	uint32_t runs;		  /* how often a repeat has followed a new packet */
	bool last_was_repeat;
};

/* When the packets of a path pass one capture point. */
struct dec_passage {
	uint32_t packets;
	uint32_t later_packets; /* those that another point had seen before */
	double total_lag_ns;	/* the sum of their times since that first tap record */
};

struct dec_path {
	struct dec_path_key {
		struct in6_addr src, dst;
		uint32_t point;
	} key;
	struct dec_path *next; /* in its hash bucket */

	/* These members describe a path at one point. */
	struct dec_repeat_counts counts;
	uint16_t min_ip_id, max_ip_id;
	uint16_t place; /* of its latest tap record */
	bool has_several_places;
	uint32_t tap_records, damaged_tap_records, zero_ip_ids;
	/* How many times the point shows each packet, or 0 until copies.c has decided that. */
	uint8_t multiplicity;
	int64_t usual_lag_ns; /* from a packet to its repeat, rounded down to a power of two */
	/* The same for slow repeats if they come from a second clock, and otherwise 0. */
	int64_t clock_lag_ns;
	bool clock_is_doubtful; /* Both hosts may instead have resent at once. */

	/* These members describe a path at DEC_ALL_POINTS. */
	uint32_t sendings, copies;
	bool has_local_copies;	      /* A point shows some of its packets more than once. */
	int64_t max_copy_lag_ns;      /* the latest that one point has shown a packet again */
	struct dec_passage *passages; /* by point, or NULL if the capture has only one */
	uint64_t answers, early_answers;
};

/*
 * Return the path from @src to @dst at @point, and create it if it is new. Once 131,072 paths
 * exist, all further ones share a single entry.
 */
struct dec_path *dec_path_get(struct dec_analysis *analysis, const struct in6_addr *src,
			      const struct in6_addr *dst, uint32_t point);

/* Return the path of @packet at DEC_ALL_POINTS. */
struct dec_path *dec_path_of(struct dec_analysis *analysis, const struct dec_packet *packet);

/* Return the path in the other direction, at the same point. */
struct dec_path *dec_path_back(struct dec_analysis *analysis, const struct dec_path *path);

/* Return whether the packets of @path usually pass the point @a before the point @b. */
bool dec_path_passes_before(const struct dec_path *path, uint32_t a, uint32_t b);

/*
 * Return whether @packet was captured only once, on a path of which most packets were captured
 * several times. It then comes late because it takes the place of a copy that is missing.
 */
bool dec_packet_fills_in(struct dec_analysis *analysis, const struct dec_packet *packet);

/* Free all paths of @analysis. */
void dec_paths_free(struct dec_analysis *analysis);

#endif
