/*
 * Packets that a capture shows more than once, as tcpdump -i any does on a bridge or a bond. A copy
 * from another place is known by its link header. Where that is the same, only the habit of the
 * whole capture tells a copy from a packet that was really sent twice.
 */
#ifndef DECODE_COPIES_H
#define DECODE_COPIES_H

#include "decode/analysis.h"

enum {
	DEC_MAX_MULTIPLICITY = 4
};

struct dec_copies {
	struct dec_bucket *buckets;
	struct dec_original *recent;
	uint64_t originals;
	uint32_t naks;
	uint64_t quick_repeats[DEC_MAX_MULTIPLICITY];	/* originals, by their prompt repeats */
	uint64_t copy_counts[DEC_MAX_MULTIPLICITY + 1]; /* the copies, for each multiplicity */
};

void dec_copies_init(struct dec_copies *copies);

/* Whether the packet was seen at another place already. If not, sets its record's sightings. */
bool dec_copies_add(struct dec_copies *copies, struct dec_packet *packet,
		    const struct sn_ip_udp_info *ip_udp, uint32_t capture_point);

/* Free it all, and tell @story how often the capture shows each packet from one place. */
void dec_copies_end(struct dec_copies *copies, struct dec_analysis *analysis);

#endif
