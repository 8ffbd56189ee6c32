/* Which mappings are of files that the kernel writes back to a disk. */
#ifndef SOFTNIC_OS_DISK_FILES_H
#define SOFTNIC_OS_DISK_FILES_H

#include "softnic/util/util.h"

/*
 * Return whether any of the @len_bytes at @addr is in a shared, writable mapping of a file on a
 * disk. Since Linux 6.5 such pages cannot be pinned for writing. Returns false if /proc does not
 * tell.
 */
bool sn_pages_map_disk_file(uintptr_t addr, size_t len_bytes);

#endif
