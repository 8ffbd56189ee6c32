/* Cutting a message into guarded pieces. */
#include "tests/harness/client_server/layout.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

enum {
	GUARD_BYTES = 32,
	ALIGN_BYTES = 8,
	TINY_PIECE_BYTES = 9,
};

static uint32_t piece_count(struct shape shape)
{
	uint32_t count = MIN(shape.pieces, shape.len_bytes);

	return count ? count : 1;
}

size_t layout_footprint(struct shape shape)
{
	return (size_t)shape.len_bytes + piece_count(shape) * 2 * (GUARD_BYTES + ALIGN_BYTES);
}

/*
 * Each later piece keeps at least a byte. One piece in four is tiny, so that a packet spans several
 * pieces.
 */
static uint32_t next_piece_bytes(uint64_t *random, uint32_t left_bytes, uint32_t left_pieces)
{
	uint32_t usual_bytes;

	if (left_pieces == 1)
		return left_bytes;
	usual_bytes = random_next(random) % 4 ? left_bytes / left_pieces * 2 : TINY_PIECE_BYTES;
	return random_between(random, 1, MIN(usual_bytes, left_bytes - (left_pieces - 1)));
}

/* Every guard has its own bytes, so that one guard copied over another shows. */
static struct pattern guard_pattern(const struct layout *layout, uint32_t index, bool after)
{
	return pattern_from_seed(layout->guard.start + 2 * index + after);
}

static uint8_t *guard_data(const struct piece *piece, bool after)
{
	return after ? piece->data + piece->len_bytes : piece->data - GUARD_BYTES;
}

void layout_place(struct layout *layout, struct buffer *buffer, struct shape shape, uint64_t seed)
{
	uint64_t random = random_next(&seed);
	uint32_t offset = 0;

	layout->buffer = buffer;
	layout->guard = pattern_from_seed(random_next(&random));
	layout->count = piece_count(shape);
	for (uint32_t i = 0; i < layout->count; i++) {
		struct piece *piece = &layout->pieces[i];
		size_t lead =
			GUARD_BYTES + (shape.aligned ? 0 : random_next(&random) % ALIGN_BYTES);

		piece->offset = offset;
		piece->len_bytes =
			next_piece_bytes(&random, shape.len_bytes - offset, layout->count - i);
		piece->data = buffer_take(buffer, lead + piece->len_bytes + GUARD_BYTES) + lead;
		offset += piece->len_bytes;
		for (int after = 0; after < 2; after++)
			pattern_fill(guard_pattern(layout, i, after), 0, guard_data(piece, after),
				     GUARD_BYTES);
	}
}

int layout_sges(const struct layout *layout, struct ibv_sge sges[SIDE_MAX_SGE])
{
	if (!layout->pieces[0].len_bytes)
		return 0;
	for (uint32_t i = 0; i < layout->count; i++)
		sges[i] = (struct ibv_sge){
			.addr = buffer_address(layout->buffer, layout->pieces[i].data),
			.length = layout->pieces[i].len_bytes,
			.lkey = layout->buffer->mr->lkey,
		};
	return layout->count;
}

/*
 * Return the part of @piece that lies in the @len_bytes at @from, with its offset counted from
 * @from.
 */
static struct piece overlap(const struct piece *piece, uint32_t from, uint32_t len_bytes)
{
	uint32_t start = MAX(piece->offset, from);
	uint32_t end = MIN(piece->offset + piece->len_bytes, from + len_bytes);

	if (start >= end)
		return (struct piece){ .data = piece->data };
	return (struct piece){ piece->data + (start - piece->offset), start - from, end - start };
}

void layout_fill(const struct layout *layout, uint32_t from, uint32_t len_bytes,
		 struct pattern pattern)
{
	for (uint32_t i = 0; i < layout->count; i++) {
		struct piece part = overlap(&layout->pieces[i], from, len_bytes);

		pattern_fill(pattern, part.offset, part.data, part.len_bytes);
	}
}

void layout_check(const char *what, const struct layout *layout, uint32_t from, uint32_t len_bytes,
		  struct pattern pattern)
{
	for (uint32_t i = 0; i < layout->count; i++) {
		struct piece part = overlap(&layout->pieces[i], from, len_bytes);

		pattern_check(what, pattern, part.offset, part.data, part.len_bytes);
	}
}

void layout_read(const struct layout *layout, void *out, uint32_t len_bytes)
{
	for (uint32_t i = 0; i < layout->count; i++) {
		struct piece part = overlap(&layout->pieces[i], 0, len_bytes);

		memcpy((uint8_t *)out + part.offset, part.data, part.len_bytes);
	}
}

void layout_check_guards(const struct layout *layout)
{
	for (uint32_t i = 0; i < layout->count; i++) {
		for (int after = 0; after < 2; after++) {
			char what[40];

			snprintf(what, sizeof(what), "guard %s SGE %u", after ? "after" : "before",
				 i);
			pattern_check(what, guard_pattern(layout, i, after), 0,
				      guard_data(&layout->pieces[i], after), GUARD_BYTES);
		}
	}
}
