/* The second half of the text report, which has one line for each event. */
#ifndef DECODE_TIMELINE_H
#define DECODE_TIMELINE_H

#include "decode/analysis.h"

/*
 * Print the operations, CM messages and problems of a finished @analysis in the capture's order,
 * and with --packets the packets too. Without --all, most events of a long capture are only
 * counted.
 */
void dec_put_timeline(FILE *out, struct dec_analysis *analysis);

#endif
