/*
 * Reads the frames of a pcapng file. libpcap refuses a file whose interfaces differ in link type or
 * snap length, and does not say on which interface a frame was captured.
 */
#ifndef DECODE_PCAPNG_H
#define DECODE_PCAPNG_H

#include "decode/input.h"

/* Return the state for reading one pcapng file. The caller frees it with free(). */
struct dec_pcapng *dec_pcapng_new(void);

/* Do what dec_input_next() does, for an input in pcapng format. */
bool dec_pcapng_next(struct dec_input *input, struct dec_frame *frame);

#endif
