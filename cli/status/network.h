/* What softnic status shows of the switch of --network. */
#ifndef CLI_STATUS_NETWORK_H
#define CLI_STATUS_NETWORK_H

#include <jansson.h>

#include "cli/status/sample.h"

/* Print each switch that a wanted sample is connected to, with its ports. */
void sn_status_print_switches(const struct sn_samples *samples, const bool *is_wanted);

/* Return the same as a JSON array. */
json_t *sn_status_switches_to_json(const struct sn_samples *samples, const bool *is_wanted);

/*
 * Return the rate at which @qp of @sample may send now. That is the link's rate unless DCQCN has
 * lowered it, and 0 if nothing limits it.
 */
uint64_t sn_status_qp_rate_bps(const struct sn_sample *sample, const struct sn_qp_status *qp);

#endif
