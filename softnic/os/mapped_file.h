/* Files of a fixed size that several processes map. */
#ifndef SOFTNIC_OS_MAPPED_FILE_H
#define SOFTNIC_OS_MAPPED_FILE_H

#include <stdbool.h>
#include <stddef.h>

/* Return whether growing a file to @len_bytes would pass RLIMIT_FSIZE, and so raise SIGXFSZ. */
bool sn_exceeds_file_size_limit(size_t len_bytes);

/*
 * Map the file @path as shared, for reading and writing. Returns NULL with errno set on failure.
 * EINVAL means that the file does not have exactly @len_bytes.
 */
void *sn_file_map(const char *path, size_t len_bytes);

#endif
