/* Wrappers for the system calls that can unmap or discard pages, which preserve pinned pages. */
#ifndef SOFTNIC_OS_MEMORY_CALLS_H
#define SOFTNIC_OS_MEMORY_CALLS_H

#include "softnic/util/intervals.h"

/*
 * Make the system call @number for the program. Returns its result, or -1 with errno set, exactly
 * as syscall() would. It is safe in a signal handler and inside an allocator.
 */
long sn_memory_call(long number, const long args[6]);

/* Whether the program's syscall() must go through sn_memory_call() for @number. */
bool sn_memory_call_is_needed(long number);

/*
 * Preserve the pinned pages of @range now, because @call_name is about to unmap them in a way that
 * no hook sees. @range consists of whole pages.
 */
void sn_memory_will_unmap(struct sn_range range, const char *call_name);

/*
 * Find the pinned pages that are no longer mapped and record them as lost, so that no access
 * reaches whatever is mapped there next.
 */
void sn_memory_find_unmapped(void);

#endif
