/*
 * Packets that a capture shows more than once, as tcpdump -i any does on a bridge or a bond. A copy
 * from another place is known by its link header. Where that is the same, only the habit of the
 * whole capture tells a copy from a packet that was really sent twice.
 */
#ifndef CLI_DECODE_COPIES_H
#define CLI_DECODE_COPIES_H

#include "cli/decode/story.h"
#include "softnic/util/map.h"

enum {
	SN_MAX_MULTIPLICITY = 4
};

/* Zeroed, it is empty. */
struct sn_copies {
	struct sn_map by_hash;
	struct sn_original *recent;
	uint64_t originals;
	uint32_t naks;
	uint64_t echoes[SN_MAX_MULTIPLICITY];	   /* originals, by their prompt repeats */
	uint64_t surplus[SN_MAX_MULTIPLICITY + 1]; /* the copies, for each multiplicity */
};

/* Whether the packet was seen at another place already. If not, sets its record's sightings. */
bool sn_copies_check(struct sn_copies *copies, struct sn_seen *seen,
		     const struct sn_ip_udp_info *ip_udp, uint32_t vantage);

/* Free it all, and tell @story how often the capture shows each packet from one place. */
void sn_copies_end(struct sn_copies *copies, struct sn_story *story);

#endif
