/* One open capture file, which yields its frames in the file's order. Several may be open at once.
 */
#ifndef DECODE_INPUT_H
#define DECODE_INPUT_H

#include <stdio.h>

#include "decode/decompress.h"

enum {
	DEC_INPUT_BUFFER_BYTES = 1 << 20
};

struct dec_frame {
	const uint8_t *bytes; /* valid until the next call on the same input */
	size_t captured_bytes;
	/* Since 1970. Only 32 bits of the seconds are used, so that no difference overflows. */
	int64_t time_ns;
	int link_type;	    /* one of libpcap's DLT_ values */
	uint32_t interface; /* from 0, counted through all sections of a pcapng file */
};

struct dec_input {
	const char *name;      /* the path, or "standard input" */
	const char *link_name; /* the name of the first link type that the decoder knows, or NULL */
	off_t file_bytes;      /* 0 unless the input is a regular file */
	bool ends_mid_packet;
	char error[300]; /* why reading stopped early, or empty */

	/* The remaining members are for the readers of the formats. */
	struct dec_decompressor decompressor;
	FILE *file;
	bool (*next)(struct dec_input *input, struct dec_frame *frame);
	struct pcap *pcap;
	struct dec_pcapng *pcapng;
	uint8_t *buffer; /* DEC_INPUT_BUFFER_BYTES for a block or a record, unless libpcap reads */
};

/*
 * Open the capture at @path, or standard input if @path is "-". @path must outlive @input,
 * which must not move until it is closed.
 *
 * Calls dec_fatal() if the file cannot be read or is not a capture.
 */
void dec_input_open(struct dec_input *input, const char *path);

/*
 * Read the next frame of @input into @frame. Returns false at the end of the file, and at damage,
 * which sets @input->ends_mid_packet or @input->error.
 */
bool dec_input_next(struct dec_input *input, struct dec_frame *frame);

/* Return how much of @input has been read, in percent, or -1 if its size is unknown. */
int dec_input_percent(const struct dec_input *input);

/* Close @input. Its public members stay valid. */
void dec_input_close(struct dec_input *input);

/* The functions below are for the readers of the formats. */

/* Read exactly @len_bytes into @to. Returns false, and records why, if there are fewer. */
bool dec_input_read(struct dec_input *input, void *to, size_t len_bytes);

/* Return whether no further byte can be read from @input. */
bool dec_input_at_end(struct dec_input *input);

/* Store @why as the error of @input, and return false. */
bool dec_input_fail(struct dec_input *input, const char *why);

#endif
