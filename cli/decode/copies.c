#include "cli/decode/copies.h"

#include <isa-l/crc64.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"

enum {
	RECENT = 1 << 13,
	PROMPT_NS = 1000 * 1000,
	SAME_PLACE_NS = 50 * PROMPT_NS,
	OTHER_PLACE_NS = 1000 * PROMPT_NS,
	CONGESTION_BITS_AT = 4,
};

struct sn_original {
	uint64_t hash;
	int64_t time_ns;
	uint32_t vantage;
	uint32_t naks; /* in the capture until then: after another, a repeat has a reason */
	uint8_t sightings;
};

static uint64_t hash_of(const struct sn_digest *record, const struct sn_ip_udp_info *ip_udp)
{
	struct {
		struct in6_addr src, dst;
		uint32_t ip_id, icrc;
		uint8_t headers[SN_KEPT_BYTES];
	} same = { ip_udp->src, ip_udp->dst, record->ip_id, record->icrc, { 0 } };

	memcpy(same.headers, record->headers, sizeof(same.headers));
	same.headers[CONGESTION_BITS_AT] = 0;
	return crc64_ecma_refl(0, (const uint8_t *)&same, sizeof(same));
}

static struct sn_original *remember(struct sn_copies *copies, uint64_t hash)
{
	if (!copies->recent)
		copies->recent = sn_decode_alloc(RECENT, sizeof(*copies->recent));

	struct sn_original *original = &copies->recent[copies->originals++ % RECENT];

	if (sn_map_get(&copies->by_hash, (uint32_t)original->hash) == original)
		sn_map_remove(&copies->by_hash, (uint32_t)original->hash);
	sn_map_remove(&copies->by_hash, (uint32_t)hash);
	if (sn_map_put(&copies->by_hash, (uint32_t)hash, original))
		sn_cli_die("out of memory");
	*original = (struct sn_original){ .hash = hash };
	return original;
}

bool sn_copies_check(struct sn_copies *copies, struct sn_seen *seen,
		     const struct sn_ip_udp_info *ip_udp, uint32_t vantage)
{
	uint64_t hash = hash_of(&seen->record, ip_udp);
	struct sn_original *original = sn_map_get(&copies->by_hash, (uint32_t)hash);
	int64_t age_ns = original && original->hash == hash
				 ? llabs(seen->record.time_ns - original->time_ns)
				 : INT64_MAX;

	if (age_ns < OTHER_PLACE_NS && original->vantage != vantage)
		return true;
	if (age_ns < SAME_PLACE_NS) {
		/* 240 is a multiple of every multiplicity. */
		original->sightings = original->sightings % 240 + 1;
		seen->record.sightings = original->sightings;
		for (int times = 2; times <= SN_MAX_MULTIPLICITY; times++)
			copies->surplus[times] += original->sightings % times != 0;
		if (age_ns < PROMPT_NS && original->naks == copies->naks &&
		    original->sightings < SN_MAX_MULTIPLICITY)
			copies->echoes[original->sightings]++;
	} else {
		copies->naks += seen->flags & SN_HAS_AETH && seen->packet.syndrome >= SN_AETH_RNR;
		original = remember(copies, hash);
		original->vantage = vantage;
		original->naks = copies->naks;
	}
	original->time_ns = seen->record.time_ns;
	return false;
}

void sn_copies_end(struct sn_copies *copies, struct sn_story *story)
{
	uint32_t multiplicity = 1;

	/* One packet alone shows no habit. */
	while (multiplicity < SN_MAX_MULTIPLICITY && copies->originals > 1 &&
	       copies->echoes[multiplicity] * 5 >= copies->originals * 4)
		multiplicity++;
	sn_map_free(&copies->by_hash);
	free(copies->recent);
	story->multiplicity = multiplicity;
	story->census.copies += copies->surplus[multiplicity];
}
