/* The output of the log: one line that starts with "softnic:", on stderr or in the --log file. */
#ifndef SOFTNIC_OS_REPORT_H
#define SOFTNIC_OS_REPORT_H

#include "softnic/util/util.h"

/*
 * Append one line to the file @log_path. The line goes to stderr if @log_path is empty or cannot be
 * written. Any thread may call this without a lock, and errno is preserved.
 */
void sn_report(const char *log_path, const char *format, ...) SN_PRINTF(2);

/*
 * Tell `softnic run --check` that this process has a finding, by appending one byte to its file
 * @path. Does nothing if @path is empty. Returns 0 or an errno.
 */
int sn_report_finding(const char *path);

#endif
