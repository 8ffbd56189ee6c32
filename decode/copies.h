/*
 * Detects packets that a capture shows more than once, as tcpdump -i any does on a bridge or a
 * bond.
 *
 * A copy from another capture point has another link header or TTL. If those are equal too, a copy
 * looks like a packet that was really sent twice. Such repeats count as copies only if at least 80%
 * of all packets are repeated in the same way.
 */
#ifndef DECODE_COPIES_H
#define DECODE_COPIES_H

#include "decode/analysis.h"

enum {
	DEC_MAX_MULTIPLICITY = 4
};

struct dec_copies {
	struct dec_bucket *buckets; /* a hash table of the entries in @recent */
	/* a ring of the latest packets that were not repeats */
	struct dec_original *recent;
	uint64_t originals;
	uint32_t naks;
	/* Entry n counts the originals that were quickly repeated at least n times. */
	uint64_t quick_repeats[DEC_MAX_MULTIPLICITY];
	/* Entry n counts the packets that are copies if the capture shows each packet n times. */
	uint64_t copy_counts[DEC_MAX_MULTIPLICITY + 1];
};

/* Allocate the empty tables of @copies. dec_copies_end() frees them. */
void dec_copies_init(struct dec_copies *copies);

/*
 * Compare @packet with the recent packets, and remember it if it is new.
 *
 * Returns true if the packet was already captured at another @capture_point, so that the caller
 * should drop it. Otherwise returns false, and sets @packet->record.repeats if it is a repeat.
 */
bool dec_copies_add(struct dec_copies *copies, struct dec_packet *packet,
		    const struct sn_ip_udp_info *ip_udp, uint32_t capture_point);

/*
 * Decide how many times the capture shows each packet at one capture point, store that and the
 * number of copies in @analysis, and free the tables of @copies.
 */
void dec_copies_end(struct dec_copies *copies, struct dec_analysis *analysis);

#endif
