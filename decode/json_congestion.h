/* The parts of the JSON that describe congestion. The caller owns each object that is returned. */
#ifndef DECODE_JSON_CONGESTION_H
#define DECODE_JSON_CONGESTION_H

#include <jansson.h>

#include "decode/congestion.h"

/* Return the element of "pauses" for the run at @index, or NULL if the filters hide it. */
json_t *dec_pause_json(struct dec_analysis *analysis, uint32_t index);

/* Return the element of "stalls" for the stall at @index, or NULL if the filters hide it. */
json_t *dec_stall_json(const struct dec_analysis *analysis, uint32_t index);

/* Return the array of the numbers of the selected connections that @problem concerns. */
json_t *dec_problem_connections_json(struct dec_analysis *analysis,
				     const struct dec_problem *problem);

#endif
