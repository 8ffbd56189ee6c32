/* The output of softnic status. */
#ifndef CLI_STATUS_PRINT_H
#define CLI_STATUS_PRINT_H

#include "cli/status/reasons.h"

/* Print, as text on standard output, each of @samples whose element of @is_wanted is true. */
void sn_status_print_text(const struct sn_samples *samples, const bool *is_wanted);

/*
 * Print, as one JSON object on standard output, each of @samples whose element of @is_wanted is
 * true. A failure to write ends the command.
 */
void sn_status_print_json(const struct sn_samples *samples, const bool *is_wanted);

#endif
