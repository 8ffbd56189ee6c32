/* The part of the JSON that describes the capture itself and its points. */
#ifndef DECODE_JSON_CAPTURE_H
#define DECODE_JSON_CAPTURE_H

#include <jansson.h>

#include "decode/analysis.h"

/* Return the object "capture", which the caller owns. */
json_t *dec_capture_json(const struct dec_analysis *analysis);

#endif
