/* The system calls that can take pages from their address, made so that each pin keeps its own. */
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

/* The whole pages of @range will be unmapped out of our sight, by @call_name. Keep them now. */
void sn_memory_will_unmap(struct sn_range range, const char *call_name);

/* Look for pinned pages that are no longer mapped, so that no access reaches their next owner. */
void sn_memory_find_unmapped(void);

#endif
