/* Where sentences go: to stderr or to the --log file, as one line that starts with "softnic:". */
#ifndef SOFTNIC_OS_REPORT_H
#define SOFTNIC_OS_REPORT_H

#include "softnic/util/util.h"

/* @log_path may be empty. Safe from any thread, and keeps errno. */
void sn_report(const char *log_path, const char *format, ...) SN_PRINTF(2);

/* Tell `softnic run --check` of a finding, if @path, its file, is not empty. Returns 0 or an errno.
 */
int sn_report_finding(const char *path);

#endif
