/* Finds the exact percentiles of each side's latencies, without holding the latencies in memory. */
#ifndef DECODE_PERCENTILES_H
#define DECODE_PERCENTILES_H

#include "decode/analysis.h"

/* The percentiles, in the order of dec_side.percentiles_ns. */
extern const struct dec_percentile {
	const char *name, *json_key;
	uint32_t per_mille;
} dec_percentiles[DEC_PERCENTILES];

/* Prepare @analysis to collect latencies. */
void dec_percentiles_init(struct dec_analysis *analysis);

/* Record one latency, which must not be negative, of the requester @side of @connection. */
void dec_percentiles_add(struct dec_analysis *analysis, const struct dec_connection *connection,
			 const struct dec_side *side, int64_t latency_ns);

/*
 * Set the percentiles of every side that has a latency, and free the latencies. A percentile is the
 * lowest latency that at least that share of the operations did not exceed.
 */
void dec_percentiles_end(struct dec_analysis *analysis);

#endif
