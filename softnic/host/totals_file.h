/* The file in which the processes of one command share their struct sn_totals. */
#ifndef SOFTNIC_HOST_TOTALS_FILE_H
#define SOFTNIC_HOST_TOTALS_FILE_H

#include "softnic/core/objects/totals.h"
#include "softnic/util/log.h"

/*
 * Map the totals in the file @path, which may be empty, and those of each enclosing run, and append
 * them to @list. They stay mapped, and need no descriptor. Returns false, with the cause in @why,
 * if a file cannot be mapped; @list then has those before it.
 */
bool sn_totals_map(struct sn_totals_list *list, const char *path, struct sn_why *why);

#endif
