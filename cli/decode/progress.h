/* A line of progress on stderr, if that is a terminal and the work takes a while. */
#ifndef CLI_DECODE_PROGRESS_H
#define CLI_DECODE_PROGRESS_H

#include <stdint.h>

/* Cheap enough for every packet. @percent is negative where the total is unknown. */
void sn_progress(const char *doing, uint64_t count, int percent);

/* Erase the line. */
void sn_progress_end(void);

#endif
