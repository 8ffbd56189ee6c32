/*
 * The latencies of all sides go to one spool. A radix selection then reads that spool once for each
 * hexadecimal digit of the highest latency, and each pass settles one digit of every percentile.
 */
#include "decode/percentiles.h"

#include <stdlib.h>
#include <string.h>

enum {
	DIGIT_BITS = 4,
	DIGIT_VALUES = 1 << DIGIT_BITS,
	CACHE_BYTES = 8 << 20,
};

const struct dec_percentile dec_percentiles[DEC_PERCENTILES] = {
	{ "p50", "p50", 500 },
	{ "p90", "p90", 900 },
	{ "p99", "p99", 990 },
	{ "p99.9", "p99_9", 999 },
};

struct sample {
	uint64_t latency_ns;
	uint64_t end; /* twice the connection's index, plus the side */
};

/* The search for one percentile of one side. */
struct search {
	uint64_t prefix; /* the digits that are settled */
	uint32_t rank;	 /* from 1, among the latencies that begin with @prefix */
	uint32_t counts[DIGIT_VALUES];
};

struct end_searches {
	uint32_t samples;
	struct search searches[DEC_PERCENTILES];
};

void dec_percentiles_init(struct dec_analysis *analysis)
{
	dec_spool_init(&analysis->latencies, sizeof(struct sample), CACHE_BYTES);
}

void dec_percentiles_add(struct dec_analysis *analysis, const struct dec_connection *connection,
			 const struct dec_side *side, int64_t latency_ns)
{
	struct sample sample = { latency_ns, 2 * connection->index + (side != connection->sides) };

	dec_spool_append(&analysis->latencies, &sample);
}

/* Give each side with samples its searches. Returns the bitwise or of all latencies. */
static uint64_t begin_searches(struct dec_spool *spool, struct end_searches **ends)
{
	uint64_t all_bits = 0;

	for (uint32_t i = 0; i < spool->count; i++) {
		const struct sample *sample = dec_spool_read(spool, i);

		if (!ends[sample->end])
			ends[sample->end] = dec_alloc(1, sizeof(struct end_searches));
		ends[sample->end]->samples++;
		all_bits |= sample->latency_ns;
	}
	return all_bits;
}

static void count_digits(struct dec_spool *spool, struct end_searches **ends, int shift)
{
	for (uint32_t i = 0; i < spool->count; i++) {
		const struct sample *sample = dec_spool_read(spool, i);
		struct search *searches = ends[sample->end]->searches;
		uint64_t digits = sample->latency_ns >> shift;

		for (int nth = 0; nth < DEC_PERCENTILES; nth++)
			searches[nth].counts[digits % DIGIT_VALUES] +=
				digits / DIGIT_VALUES == searches[nth].prefix;
	}
}

static void settle_digits(struct end_searches *end, struct dec_side *side)
{
	for (int nth = 0; nth < DEC_PERCENTILES; nth++) {
		struct search *search = &end->searches[nth];
		uint32_t digit = 0;

		if (!search->rank)
			search->rank =
				((uint64_t)end->samples * dec_percentiles[nth].per_mille + 999) /
				1000;
		while (search->rank > search->counts[digit])
			search->rank -= search->counts[digit++];
		search->prefix = search->prefix * DIGIT_VALUES + digit;
		memset(search->counts, 0, sizeof(search->counts));
		side->percentiles_ns[nth] = (int64_t)search->prefix;
	}
}

void dec_percentiles_end(struct dec_analysis *analysis)
{
	uint32_t end_count = 2 * analysis->connection_count;
	struct end_searches **ends = dec_alloc(end_count, sizeof(struct end_searches *));
	int digits = 0;

	for (uint64_t bits = begin_searches(&analysis->latencies, ends); bits; bits /= DIGIT_VALUES)
		digits++;
	while (digits--) {
		count_digits(&analysis->latencies, ends, digits * DIGIT_BITS);
		for (uint32_t i = 0; i < end_count; i++)
			if (ends[i])
				settle_digits(ends[i], &analysis->connections[i / 2]->sides[i % 2]);
	}
	for (uint32_t i = 0; i < end_count; i++)
		free(ends[i]);
	free(ends);
	dec_spool_free(&analysis->latencies);
}
