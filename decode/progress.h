/* A line of progress on stderr, if that is a terminal and the work takes a while. */
#ifndef DECODE_PROGRESS_H
#define DECODE_PROGRESS_H

#include <stdint.h>

/* Cheap enough for every packet. @percent is negative where the total is unknown. */
void dec_progress(const char *doing, uint64_t count, int percent);

/* Erase the line. */
void dec_progress_end(void);

#endif
