/* The file in which the processes of one command share their struct sn_totals. */
#ifndef SOFTNIC_HOST_TOTALS_FILE_H
#define SOFTNIC_HOST_TOTALS_FILE_H

#include "softnic/core/objects/totals.h"
#include "softnic/util/log.h"

/*
 * Map the totals in each file of @paths, and append them to @list. @paths may be empty; it has the
 * innermost run's file first, and colons between the files. The totals stay mapped, and need no
 * descriptor. Returns false, with the cause in @why, if a file cannot be mapped; @list then has the
 * others. A missing file after the first is no failure, because an enclosing run may have ended.
 */
bool sn_totals_map(struct sn_totals_list *list, const char *paths, struct sn_why *why);

#endif
