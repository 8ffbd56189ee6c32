/* Where sentences go: to stderr or to the --log file, as one line that starts with "softnic:". */
#ifndef SOFTNIC_HOST_REPORT_H
#define SOFTNIC_HOST_REPORT_H

#include "softnic/util/util.h"

/* @log_path may be empty. Safe from any thread, and keeps errno. */
void sn_report(const char *log_path, const char *format, ...) SN_PRINTF(2);

#endif
