#include "decode/copies.h"

#include <isa-l/crc64.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

enum {
	RECENT = 1 << 13,
	BUCKETS = 4 * RECENT,
	PROMPT_NS = 1000 * 1000,
	SAME_PLACE_NS = 50 * PROMPT_NS,
	OTHER_PLACE_NS = 1000 * PROMPT_NS,
	CONGESTION_BITS_AT = 4,
};

struct dec_original {
	LIST_ENTRY(dec_original) link;
	uint64_t hash;
	int64_t time_ns;
	uint32_t vantage;
	uint32_t naks; /* in the capture until then: after another, a repeat has a reason */
	uint8_t sightings;
};

LIST_HEAD(dec_bucket, dec_original);

static uint64_t hash_of(const struct dec_digest *record, const struct sn_ip_udp_info *ip_udp)
{
	struct {
		struct in6_addr src, dst;
		uint32_t ip_id, icrc;
		uint8_t headers[DEC_KEPT_BYTES];
	} same = { ip_udp->src, ip_udp->dst, record->ip_id, record->icrc, { 0 } };

	memcpy(same.headers, record->headers, sizeof(same.headers));
	same.headers[CONGESTION_BITS_AT] = 0;
	return crc64_ecma_refl(0, (const uint8_t *)&same, sizeof(same));
}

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

bool dec_copies_check(struct dec_copies *copies, struct dec_seen *seen,
		      const struct sn_ip_udp_info *ip_udp, uint32_t vantage)
{
	uint64_t hash = hash_of(&seen->record, ip_udp);
	struct dec_original *original = find_original(copies, hash);
	int64_t age_ns = original ? llabs(seen->record.time_ns - original->time_ns) : INT64_MAX;

	if (age_ns < OTHER_PLACE_NS && original->vantage != vantage)
		return true;
	if (age_ns < SAME_PLACE_NS) {
		/* 240 is a multiple of every multiplicity. */
		original->sightings = original->sightings % 240 + 1;
		seen->record.sightings = original->sightings;
		for (int times = 2; times <= DEC_MAX_MULTIPLICITY; times++)
			copies->surplus[times] += original->sightings % times != 0;
		if (age_ns < PROMPT_NS && original->naks == copies->naks &&
		    original->sightings < DEC_MAX_MULTIPLICITY)
			copies->echoes[original->sightings]++;
	} else {
		copies->naks += seen->flags & SN_HAS_AETH && seen->packet.syndrome >= SN_AETH_RNR;
		original = add_original(copies, hash);
		original->vantage = vantage;
		original->naks = copies->naks;
	}
	original->time_ns = seen->record.time_ns;
	return false;
}

void dec_copies_end(struct dec_copies *copies, struct dec_story *story)
{
	uint32_t multiplicity = 1;

	/* One packet alone shows no habit. */
	while (multiplicity < DEC_MAX_MULTIPLICITY && copies->originals > 1 &&
	       copies->echoes[multiplicity] * 5 >= copies->originals * 4)
		multiplicity++;
	free(copies->buckets);
	free(copies->recent);
	story->multiplicity = multiplicity;
	story->census.copies += copies->surplus[multiplicity];
}
