/* The second half of the text: what happened, a line for each event. A long story is folded. */
#ifndef CLI_DECODE_TIMELINE_H
#define CLI_DECODE_TIMELINE_H

#include "cli/decode/story.h"

void sn_put_timeline(FILE *out, struct sn_story *story);

#endif
