/* Shows a line of progress on stderr, if stderr is a terminal and the work takes over 200 ms. */
#ifndef DECODE_PROGRESS_H
#define DECODE_PROGRESS_H

#include <stdint.h>

/*
 * Show "@doing @count" and @percent, at most five times a second. Pass a negative @percent if the
 * total is unknown. This is cheap enough to call for every packet.
 */
void dec_progress(const char *doing, uint64_t count, int percent);

/* Erase the line of progress, if one is shown. */
void dec_progress_end(void);

#endif
