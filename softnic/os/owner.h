/*
 * Whose our state is. A child of vfork() runs in its parent's memory, and one of _Fork() or clone()
 * in a copy whose locks may be held for good. Both pass the preload's hooks, and must change
 * nothing.
 */
#ifndef SOFTNIC_OS_OWNER_H
#define SOFTNIC_OS_OWNER_H

#include <stdbool.h>

/* Safe in a signal handler. It costs a system call. */
bool sn_is_owner(void);

/* A child of fork() is the owner from its start, and any other once it opens a device. */
void sn_become_owner(void);

#endif
