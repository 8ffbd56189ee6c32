#include "softnic/util/dma_copy.h"

#include <stdatomic.h>
#include <string.h>

enum {
	WORD_BYTES = sizeof(uint64_t),
	BLOCK_BYTES = 32, /* the widest vector */
	LINE_BYTES = 64
};

/* The width of the largest aligned word that starts at @addr and fits in @len_bytes. */
static size_t word_bytes_at(const uint8_t *addr, size_t len_bytes)
{
	size_t fitting_bytes = len_bytes >= WORD_BYTES ? WORD_BYTES
			       : len_bytes >= 4	       ? 4
			       : len_bytes >= 2	       ? 2
						       : 1;

	return (size_t)1 << __builtin_ctzl((uintptr_t)addr | fitting_bytes);
}

#define LOAD_WORD(type, to, from)                                                                \
	do {                                                                                     \
		type word = atomic_load_explicit((_Atomic(type) *)(from), memory_order_relaxed); \
		memcpy(to, &word, sizeof(word));                                                 \
	} while (0)

#define STORE_WORD(type, to, from)                                                        \
	do {                                                                              \
		type word;                                                                \
		memcpy(&word, from, sizeof(word));                                        \
		atomic_store_explicit((_Atomic(type) *)(to), word, memory_order_release); \
	} while (0)

/* Copy the largest word that is aligned at @from and fits in @len_bytes. Returns its width. */
static inline size_t load_word(uint8_t *to, const uint8_t *from, size_t len_bytes)
{
	size_t width_bytes = word_bytes_at(from, len_bytes);

	if (width_bytes == 8)
		LOAD_WORD(uint64_t, to, from);
	else if (width_bytes == 4)
		LOAD_WORD(uint32_t, to, from);
	else if (width_bytes == 2)
		LOAD_WORD(uint16_t, to, from);
	else
		LOAD_WORD(uint8_t, to, from);
	return width_bytes;
}

/* Copy the largest word that is aligned at @to and fits in @len_bytes. Returns its width. */
static inline size_t store_word(uint8_t *to, const uint8_t *from, size_t len_bytes)
{
	size_t width_bytes = word_bytes_at(to, len_bytes);

	if (width_bytes == 8)
		STORE_WORD(uint64_t, to, from);
	else if (width_bytes == 4)
		STORE_WORD(uint32_t, to, from);
	else if (width_bytes == 2)
		STORE_WORD(uint16_t, to, from);
	else
		STORE_WORD(uint8_t, to, from);
	return width_bytes;
}

/*
 * Define a function that copies whole blocks from an aligned address. x86-64 and arm64 split
 * an aligned vector load, if at all, only at multiples of 8 bytes. The loads are volatile so that
 * the compiler cannot turn the loop into memcpy().
 */
#define DEFINE_LOAD_BLOCKS(name, vector_bytes, isa)                                               \
	__attribute__((isa)) static void name(uint8_t *to, const uint8_t *from, size_t len_bytes) \
	{                                                                                         \
		typedef uint64_t vector __attribute__((vector_size(vector_bytes), may_alias));    \
		typedef vector unaligned_vector __attribute__((aligned(1)));                      \
                                                                                                  \
		_Pragma("GCC unroll 4") for (size_t at = 0; at < len_bytes;                       \
					     at += sizeof(vector)) *                              \
			(unaligned_vector *)(to + at) = *(const volatile vector *)(from + at);    \
	}

DEFINE_LOAD_BLOCKS(load_blocks_by_16, 16, noinline)

#ifdef __x86_64__
DEFINE_LOAD_BLOCKS(load_blocks_by_32, 32, target("avx2"))
#endif

static void load_blocks(uint8_t *to, const uint8_t *from, size_t len_bytes)
{
#ifdef __x86_64__
	if (__builtin_cpu_supports("avx2")) {
		load_blocks_by_32(to, from, len_bytes);
		return;
	}
#endif
	load_blocks_by_16(to, from, len_bytes);
}

void sn_dma_copy_from(void *to, const void *from, size_t len_bytes)
{
	const uint8_t *source = from;
	uint8_t *target = to;
	size_t at = 0;

	while (at < len_bytes && (uintptr_t)(source + at) % WORD_BYTES)
		at += load_word(target + at, source + at, len_bytes - at);
	if (len_bytes - at > 2 * (size_t)BLOCK_BYTES) {
		for (; (uintptr_t)(source + at) % BLOCK_BYTES; at += WORD_BYTES)
			LOAD_WORD(uint64_t, target + at, source + at);

		size_t blocks_bytes = (len_bytes - at) / BLOCK_BYTES * BLOCK_BYTES;

		load_blocks(target + at, source + at, blocks_bytes);
		at += blocks_bytes;
	}
	for (; len_bytes - at >= WORD_BYTES; at += WORD_BYTES)
		LOAD_WORD(uint64_t, target + at, source + at);
	while (at < len_bytes)
		at += load_word(target + at, source + at, len_bytes - at);
}

/*
 * Store whole cache lines at the aligned address @to, with the widest stores that keep the order,
 * and return how many bytes that were. Intel and AMD promise that a processor with AVX stores 16
 * aligned bytes at once, and promise nothing about the parts of a wider store.
 */
static size_t store_lines(uint8_t *to, const uint8_t *from, size_t len_bytes)
{
#ifdef __x86_64__
	typedef uint64_t vector __attribute__((vector_size(16), may_alias));
	typedef vector unaligned_vector __attribute__((aligned(1)));

	if (!__builtin_cpu_supports("avx"))
		return 0;
	len_bytes -= len_bytes % LINE_BYTES;
	atomic_signal_fence(memory_order_seq_cst);
#pragma GCC unroll 8
	for (size_t at = 0; at < len_bytes; at += sizeof(vector))
		*(volatile vector *)(to + at) = *(const unaligned_vector *)(from + at);
	return len_bytes;
#else
	(void)to, (void)from, (void)len_bytes;
	return 0;
#endif
}

void sn_dma_copy_to(void *to, const void *from, size_t len_bytes)
{
	const uint8_t *source = from;
	uint8_t *target = to;
	size_t at = 0;

	while (at < len_bytes && (uintptr_t)(target + at) % WORD_BYTES)
		at += store_word(target + at, source + at, len_bytes - at);
	if (len_bytes - at > 2 * (size_t)LINE_BYTES) {
		for (; (uintptr_t)(target + at) % LINE_BYTES; at += WORD_BYTES)
			STORE_WORD(uint64_t, target + at, source + at);
		at += store_lines(target + at, source + at, len_bytes - at);
	}

	size_t word_count = (len_bytes - at) / WORD_BYTES;

#pragma GCC unroll 8
	for (size_t i = 0; i < word_count; i++, at += WORD_BYTES)
		STORE_WORD(uint64_t, target + at, source + at);
	while (at < len_bytes)
		at += store_word(target + at, source + at, len_bytes - at);
}
