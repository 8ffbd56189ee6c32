/* Patterns are filled and compared a word at a time, so that a gigabyte takes under a second. */
#include "tests/harness/verbs/pattern.h"

#include <endian.h>
#include <string.h>

#include "tests/harness/verbs/fail.h"

#define WORD_BYTES sizeof(uint64_t)

/* No two values give the same result. */
static uint64_t scramble(uint64_t value)
{
	value *= 0x9e3779b97f4a7c15; /* 2^64 divided by the golden ratio; odd */
	return value ^ (value >> 29);
}

struct pattern pattern_from_seed(uint64_t seed)
{
	return (struct pattern){ .start = random_next(&seed) };
}

struct pattern pattern_inverse(struct pattern pattern)
{
	pattern.flipped_bits = ~pattern.flipped_bits;
	return pattern;
}

static uint64_t word_at(struct pattern pattern, size_t offset)
{
	return scramble(pattern.start + offset / WORD_BYTES) ^ pattern.flipped_bits;
}

uint8_t pattern_byte(struct pattern pattern, size_t offset)
{
	return word_at(pattern, offset) >> (offset % WORD_BYTES * 8);
}

void pattern_fill(struct pattern pattern, size_t offset, uint8_t *data, size_t len_bytes)
{
	size_t i = 0;

	for (; i < len_bytes && (offset + i) % WORD_BYTES; i++)
		data[i] = pattern_byte(pattern, offset + i);
	for (; i + WORD_BYTES <= len_bytes; i += WORD_BYTES) {
		uint64_t word = htole64(word_at(pattern, offset + i));

		memcpy(data + i, &word, WORD_BYTES);
	}
	for (; i < len_bytes; i++)
		data[i] = pattern_byte(pattern, offset + i);
}

static void check_bytes(const char *what, struct pattern pattern, size_t offset,
			const uint8_t *data, size_t len_bytes)
{
	for (size_t i = 0; i < len_bytes; i++) {
		uint8_t expected = pattern_byte(pattern, offset + i), found = data[i];

		if (found != expected)
			test_fail("%s, offset %zu: expected 0x%02x, found 0x%02x", what, offset + i,
				  expected, found);
	}
}

void pattern_check(const char *what, struct pattern pattern, size_t offset, const uint8_t *data,
		   size_t len_bytes)
{
	size_t to_boundary = -offset % WORD_BYTES;
	size_t i = to_boundary < len_bytes ? to_boundary : len_bytes;

	check_bytes(what, pattern, offset, data, i);
	for (; i + WORD_BYTES <= len_bytes; i += WORD_BYTES) {
		uint64_t word;

		/* Report from this copy: a byte that came late may be right when it is read again.
		 */
		memcpy(&word, data + i, WORD_BYTES);
		if (le64toh(word) != word_at(pattern, offset + i))
			check_bytes(what, pattern, offset + i, (uint8_t *)&word, WORD_BYTES);
	}
	check_bytes(what, pattern, offset + i, data + i, len_bytes - i);
}

void expect_filled(const uint8_t *bytes, size_t len_bytes, uint8_t value)
{
	for (size_t at = 0; at < len_bytes; at++)
		if (bytes[at] != value)
			test_fail("byte %zu is %#x, not %#x", at, bytes[at], value);
}
