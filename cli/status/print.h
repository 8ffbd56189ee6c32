/* The processes of a survey that were asked for, on standard output. */
#ifndef CLI_STATUS_PRINT_H
#define CLI_STATUS_PRINT_H

#include "cli/status/reasons.h"

void sn_status_print_text(const struct sn_survey *survey, const bool *is_wanted);
void sn_status_print_json(const struct sn_survey *survey, const bool *is_wanted);

#endif
