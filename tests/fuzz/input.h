/* What the libFuzzer targets share. Past its end, an input reads as zeros. */
#ifndef TESTS_FUZZ_INPUT_H
#define TESTS_FUZZ_INPUT_H

#include <string.h>

#include "softnic/util/util.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len_bytes);

struct input {
	const uint8_t *bytes;
	size_t left_bytes;
};

static inline void take_bytes(struct input *input, void *to, size_t len_bytes)
{
	size_t there_bytes = sn_min(len_bytes, input->left_bytes);

	memset(to, 0, len_bytes);
	if (there_bytes)
		memcpy(to, input->bytes, there_bytes);
	input->bytes += there_bytes;
	input->left_bytes -= there_bytes;
}

static inline uint8_t take_byte(struct input *input)
{
	uint8_t byte;

	take_bytes(input, &byte, 1);
	return byte;
}

/* Change a few of the first @len_bytes, so that most inputs stay near what is valid. */
static inline void take_changes(struct input *input, void *bytes, size_t len_bytes)
{
	for (int count = take_byte(input) % 8; count && len_bytes; count--) {
		size_t at = take_byte(input) % len_bytes;

		((uint8_t *)bytes)[at] ^= take_byte(input);
	}
}

#endif
