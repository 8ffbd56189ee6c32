/*
 * Which process owns softnic's state. A child of vfork() runs in its parent's memory, and a child
 * of _Fork() or clone() runs in a copy whose locks may never be released. Both call the preload's
 * hooks, which must then change nothing.
 */
#ifndef SOFTNIC_OS_OWNER_H
#define SOFTNIC_OS_OWNER_H

#include <stdbool.h>

/*
 * Whether the calling process is the owner. It is safe in a signal handler, and costs a system
 * call.
 */
bool sn_is_owner(void);

/*
 * Make the calling process the owner. A child of fork() does so at its start, and any other child
 * when it opens a device.
 */
void sn_become_owner(void);

#endif
