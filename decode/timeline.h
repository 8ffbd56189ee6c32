/* The second half of the text: what happened, a line for each event. A long story is folded. */
#ifndef DECODE_TIMELINE_H
#define DECODE_TIMELINE_H

#include "decode/analysis.h"

void dec_put_timeline(FILE *out, struct dec_analysis *analysis);

#endif
