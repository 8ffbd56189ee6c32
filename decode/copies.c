#include "decode/copies.h"

#include <isa-l/crc64.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

enum {
	RECENT = 1 << 13,
	BUCKETS = 4 * RECENT,
	QUICK_REPEAT_NS = 1000 * 1000,
	SAME_POINT_NS = 50 * QUICK_REPEAT_NS,
	OTHER_POINT_NS = 1000 * QUICK_REPEAT_NS,
	CONGESTION_BITS_AT = 4,
};

struct dec_original {
	LIST_ENTRY(dec_original) link;
	uint64_t hash;
	int64_t time_ns;
	uint32_t capture_point;
	/*
	 * The number of NAKs in the capture before this packet. A repeat that follows a newer NAK
	 * is a retransmission, so it does not count as a quick repeat.
	 */
	uint32_t naks;
	uint8_t repeats;
};

LIST_HEAD(dec_bucket, dec_original);

static uint64_t hash_packet(const struct dec_record *record, const struct sn_ip_udp_info *ip_udp)
{
	struct {
		struct in6_addr src, dst;
		uint32_t ip_id, icrc;
		uint8_t headers[DEC_KEPT_BYTES];
	} invariant = { ip_udp->src, ip_udp->dst, record->ip_id, record->icrc, { 0 } };

	memcpy(invariant.headers, record->headers, sizeof(invariant.headers));
	invariant.headers[CONGESTION_BITS_AT] = 0;
	return crc64_ecma_refl(0, (const uint8_t *)&invariant, sizeof(invariant));
}

/* Return the newest of the recent packets that has @hash, or NULL. */
static struct dec_original *find_original(const struct dec_copies *copies, uint64_t hash)
{
	struct dec_original *original = LIST_FIRST(&copies->buckets[hash % BUCKETS]);

	while (original && original->hash != hash)
		original = LIST_NEXT(original, link);
	return original;
}

static struct dec_original *add_original(struct dec_copies *copies, uint64_t hash)
{
	struct dec_original *original = &copies->recent[copies->originals % RECENT];

	if (copies->originals++ >= RECENT)
		LIST_REMOVE(original, link);
	*original = (struct dec_original){ .hash = hash };
	LIST_INSERT_HEAD(&copies->buckets[hash % BUCKETS], original, link);
	return original;
}

void dec_copies_init(struct dec_copies *copies)
{
	*copies = (struct dec_copies){ .buckets = dec_alloc(BUCKETS, sizeof(*copies->buckets)),
				       .recent = dec_alloc(RECENT, sizeof(*copies->recent)) };
}

bool dec_copies_add(struct dec_copies *copies, struct dec_packet *packet,
		    const struct sn_ip_udp_info *ip_udp, uint32_t capture_point)
{
	uint64_t hash = hash_packet(&packet->record, ip_udp);
	struct dec_original *original = find_original(copies, hash);
	int64_t age_ns = original ? llabs(packet->record.time_ns - original->time_ns) : INT64_MAX;

	if (age_ns < OTHER_POINT_NS && original->capture_point != capture_point)
		return true;
	if (age_ns < SAME_POINT_NS) {
		/* The count wraps at 240, which is a multiple of every possible multiplicity. */
		original->repeats = original->repeats % 240 + 1;
		packet->record.repeats = original->repeats;
		for (int times = 2; times <= DEC_MAX_MULTIPLICITY; times++)
			copies->copy_counts[times] += original->repeats % times != 0;
		if (age_ns < QUICK_REPEAT_NS && original->naks == copies->naks &&
		    original->repeats < DEC_MAX_MULTIPLICITY)
			copies->quick_repeats[original->repeats]++;
	} else {
		copies->naks +=
			packet->flags & SN_HAS_AETH && packet->parsed.syndrome >= SN_AETH_RNR;
		original = add_original(copies, hash);
		original->capture_point = capture_point;
		original->naks = copies->naks;
	}
	original->time_ns = packet->record.time_ns;
	return false;
}

void dec_copies_end(struct dec_copies *copies, struct dec_analysis *analysis)
{
	uint32_t multiplicity = 1;

	/* A single packet is no evidence that the capture repeats all packets. */
	while (multiplicity < DEC_MAX_MULTIPLICITY && copies->originals > 1 &&
	       copies->quick_repeats[multiplicity] * 5 >= copies->originals * 4)
		multiplicity++;
	free(copies->buckets);
	free(copies->recent);
	analysis->multiplicity = multiplicity;
	analysis->counts.copies += copies->copy_counts[multiplicity];
}
