/* The parts of the JSON that describe packets. The caller owns each object that is returned. */
#ifndef DECODE_JSON_EVENTS_H
#define DECODE_JSON_EVENTS_H

#include <jansson.h>

#include "decode/analysis.h"

/* Return an object with the members that every event has. */
json_t *dec_event_json(const struct dec_analysis *analysis, const struct dec_packet *packet);

/* Return the element of "cm" for @packet, which holds a CM message. */
json_t *dec_cm_json(struct dec_analysis *analysis, const struct dec_packet *packet);

/* Return the element of "operations" for the operation that is stored with @packet. */
json_t *dec_operation_json(struct dec_analysis *analysis, const struct dec_packet *packet);

/* Return the element of "packets" for @packet. */
json_t *dec_packet_json(const struct dec_analysis *analysis, const struct dec_packet *packet);

#endif
