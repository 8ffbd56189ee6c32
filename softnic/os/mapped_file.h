/* Files of a fixed size that several processes map. */
#ifndef SOFTNIC_OS_MAPPED_FILE_H
#define SOFTNIC_OS_MAPPED_FILE_H

#include <stddef.h>

/*
 * Map the file @path as shared, for reading and writing. Returns NULL with errno set on failure.
 * EINVAL means that the file does not have exactly @len_bytes.
 */
void *sn_file_map(const char *path, size_t len_bytes);

#endif
