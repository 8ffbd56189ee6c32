/* Reading and writing the small files of a lab and of /proc. */
#ifndef CLI_LAB_FILES_H
#define CLI_LAB_FILES_H

#include <stdio.h>
#include <sys/types.h>

#include "cli/lab/layout.h"
#include "softnic/util/log.h"

/* Create the folder @path. A failure ends the command. */
void sn_lab_create_folder(const char *path);

/* Create @path as a symbolic link to @target. A failure ends the command. */
void sn_lab_create_link(const char *path, const char *target);

/* Create the file @path with @mode, and open it for writing. A failure ends the command. */
FILE *sn_lab_begin_file(const char *path, mode_t mode);

/* Close @file, which sn_lab_begin_file() opened as @path. A failed write ends the command. */
void sn_lab_end_file(FILE *file, const char *path);

/* Create the file @path with @mode and the formatted text. A failure ends the command. */
void sn_lab_create_file(const char *path, mode_t mode, const char *format, ...) SN_PRINTF(3);

/* Return the start of the file @path, or an empty text if it cannot be read. */
struct sn_lab_text sn_lab_read_value(const char *path);

/* Write @value to the existing file @path in one call. Returns false, and sets errno, on failure.
 */
bool sn_lab_write_value(const char *path, const char *value);

#endif
