/*
 * Reaching softnic-sysfs, the process that keeps a lab host's files in /sys/class/infiniband up to
 * date. A request is a connection to its socket. The process answers with one byte once the files
 * are right. If the client has closed by then, only the counters are read again.
 */
#ifndef SOFTNIC_HOST_SYSFS_EXPORT_H
#define SOFTNIC_HOST_SYSFS_EXPORT_H

#include <stdbool.h>

/*
 * Create the non-blocking socket on which the process of the caller's network namespace listens.
 * Returns it, or -1 with errno set.
 */
int sn_sysfs_export_listen(void);

/*
 * Tell the process of the caller's network namespace that a device has opened or closed, without
 * waiting.
 */
void sn_sysfs_export_notify(void);

/*
 * Have the process of the caller's network namespace read everything again, and wait until its
 * files are right. Returns 0, ENOENT if the namespace is no host of a lab, or another errno.
 */
int sn_sysfs_export_update(void);

#endif
