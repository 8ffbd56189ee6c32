/* Reads records of the Extensible Record Format (ERF), which ibdump and Endace's cards write. */
#ifndef DECODE_ERF_H
#define DECODE_ERF_H

#include "decode/input.h"

enum {
	DEC_ERF_HEADER_BYTES = 16
};

/* Return whether the DEC_ERF_HEADER_BYTES at @header can begin an ERF file, which has no magic. */
bool dec_erf_is_header(const uint8_t *header);

/* Read the next record of a file that holds only ERF records, as a frame of type DLT_ERF. */
bool dec_erf_next(struct dec_input *input, struct dec_frame *frame);

/*
 * Give @frame, which is of type DLT_ERF, the record's own time. If the record holds Ethernet,
 * InfiniBand or IP, also replace the frame's bytes and link type with those.
 */
void dec_erf_unwrap(struct dec_frame *frame);

#endif
