/* Reads a file as a stream of bytes, and expands it on the way if it is in gzip or zstd format. */
#ifndef DECODE_DECOMPRESS_H
#define DECODE_DECOMPRESS_H

#include <stdio.h>

#include "wire/base.h"

struct dec_decompressor {
	uint64_t read_bytes; /* how much of the file itself has been used */
	const char *format;  /* "gzip" or "zstd", or NULL for any other file */
	const char *error;   /* why the compressed data cannot be expanded further, or NULL */
	bool is_truncated;   /* The file ended within compressed data. */
	struct dec_expansion *expansion; /* private */
};

/*
 * Return a stream of the expanded contents of @fd. It yields all that precedes any damage, and then
 * ends or fails. @decompressor must not move until fclose(), which closes @fd too.
 */
FILE *dec_decompress(struct dec_decompressor *decompressor, int fd);

/* Return whether the four bytes at @start begin a zstd file. */
bool dec_is_zstd(const uint8_t *start);

#endif
