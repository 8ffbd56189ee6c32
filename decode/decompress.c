#include "decode/decompress.h"

#include <errno.h>
#include <isa-l/igzip_lib.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "decode/fatal.h"

enum {
	BUFFER_BYTES = 1 << 16,
	MAGIC_BYTES = 4,
	/* This bounds the memory. zstd needs more than 32 MiB only with --long or --ultra. */
	MAX_WINDOW_LOG = 25,
};

/* Use some of the buffered input. Returns how many bytes were written to @out, which may be 0. */
typedef size_t expand_function(struct dec_decompressor *decompressor, char *out, size_t room_bytes);

struct dec_expansion {
	int fd;
	expand_function *expand; /* NULL until the format is known */
	size_t at, end;		 /* the unused part of @in */
	bool is_within_member;	 /* A gzip member or a zstd frame has begun, and has not ended. */
	bool has_gzip_header;
	struct isal_gzip_header gzip_header;
	struct inflate_state gzip;
	ZSTD_DCtx *zstd;
	uint8_t in[BUFFER_BYTES];
};

static size_t copy_plain(struct dec_decompressor *decompressor, char *out, size_t room_bytes)
{
	struct dec_expansion *state = decompressor->expansion;
	size_t len_bytes = sn_min(room_bytes, state->end - state->at);

	memcpy(out, state->in + state->at, len_bytes);
	state->at += len_bytes;
	return len_bytes;
}

/* Begin the next member of a gzip file, if there is one. Like gzip, ignore zeros before it. */
static bool begin_gzip_member(struct dec_expansion *state)
{
	while (state->at < state->end && !state->in[state->at])
		state->at++;
	if (state->at == state->end)
		return false;
	isal_inflate_init(&state->gzip);
	state->gzip.crc_flag = ISAL_GZIP_NO_HDR_VER;
	state->gzip_header = (struct isal_gzip_header){ 0 };
	state->has_gzip_header = false;
	return true;
}

static size_t expand_gzip(struct dec_decompressor *decompressor, char *out, size_t room_bytes)
{
	struct dec_expansion *state = decompressor->expansion;
	struct inflate_state *gzip = &state->gzip;
	int status = ISAL_DECOMP_OK;

	if (!state->is_within_member && !begin_gzip_member(state))
		return 0;
	gzip->next_in = state->in + state->at;
	gzip->avail_in = state->end - state->at;
	gzip->next_out = (uint8_t *)out;
	gzip->avail_out = sn_min(room_bytes, BUFFER_BYTES);
	if (!state->has_gzip_header)
		status = isal_read_gzip_header(gzip, &state->gzip_header);
	state->has_gzip_header = status == ISAL_DECOMP_OK;
	if (state->has_gzip_header)
		status = isal_inflate(gzip);
	if (status != ISAL_DECOMP_OK && status != ISAL_END_INPUT)
		decompressor->error = status == ISAL_INCORRECT_CHECKSUM
					      ? "its gzip checksum is wrong"
					      : "its gzip data is damaged";
	state->at = state->end - sn_min(gzip->avail_in, state->end);
	state->is_within_member = gzip->block_state != ISAL_BLOCK_FINISH;
	return (char *)gzip->next_out - out;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libzstd writes to @out. */
static size_t expand_zstd(struct dec_decompressor *decompressor, char *out, size_t room_bytes)
{
	struct dec_expansion *state = decompressor->expansion;
	ZSTD_inBuffer from = { state->in, state->end, state->at };
	ZSTD_outBuffer to = { out, room_bytes, 0 };

	/* A call that meets damage reports no output, so the buffered output is taken first. */
	ZSTD_inBuffer nothing = { state->in, 0, 0 };
	size_t status = ZSTD_decompressStream(state->zstd, &to, &nothing);

	if (!to.pos && from.pos < from.size && !ZSTD_isError(status)) {
		from.size = from.pos + sn_min(sn_max(status, 1), from.size - from.pos);
		status = ZSTD_decompressStream(state->zstd, &to, &from);
	}
	if (ZSTD_getErrorCode(status) == ZSTD_error_frameParameter_windowTooLarge)
		decompressor->error = "its zstd window is over 32 MiB; use zstd -dc --long=31 FILE "
				      "| softnic decode -";
	else if (ZSTD_isError(status))
		decompressor->error = "its zstd data is damaged";
	if (to.pos || from.pos > state->at)
		state->is_within_member = status != 0;
	state->at = from.pos;
	return to.pos;
}

/* Read more of the file into the buffer, and return the result of read(). */
static ssize_t fill_buffer(struct dec_expansion *state)
{
	if (state->at == state->end)
		state->at = state->end = 0;

	ssize_t len_bytes = read(state->fd, state->in + state->end, BUFFER_BYTES - state->end);

	if (len_bytes > 0)
		state->end += len_bytes;
	return len_bytes;
}

bool dec_is_zstd(const uint8_t *start)
{
	/* pzstd begins with a skippable frame. */
	return !memcmp(start, "\x28\xb5\x2f\xfd", 4) || !memcmp(start, "\x50\x2a\x4d\x18", 4);
}

/* Choose the format by the file's first bytes. Returns false if they cannot be read. */
static bool detect_format(struct dec_decompressor *decompressor)
{
	struct dec_expansion *state = decompressor->expansion;
	ssize_t status = 1;

	while (state->end < MAGIC_BYTES && status > 0)
		status = fill_buffer(state);
	state->expand = copy_plain;
	if (!memcmp(state->in, "\x1f\x8b", 2)) {
		decompressor->format = "gzip";
		state->expand = expand_gzip;
	} else if (dec_is_zstd(state->in)) {
		decompressor->format = "zstd";
		state->expand = expand_zstd;
		state->zstd = dec_check_alloc(ZSTD_createDCtx());
		ZSTD_DCtx_setParameter(state->zstd, ZSTD_d_windowLogMax, MAX_WINDOW_LOG);
	}
	return status >= 0;
}

static ssize_t read_expanded(void *cookie, char *out, size_t room_bytes)
{
	struct dec_decompressor *decompressor = cookie;

	if (!decompressor->expansion->expand && !detect_format(decompressor))
		return -1;

	struct dec_expansion *state = decompressor->expansion;

	while (!decompressor->error) {
		size_t from = state->at, len_bytes = state->expand(decompressor, out, room_bytes);

		decompressor->read_bytes += state->at - from;
		if (len_bytes)
			return (ssize_t)len_bytes;
		if (state->at < state->end || decompressor->error)
			continue;

		ssize_t status = fill_buffer(state);

		decompressor->is_truncated = !status && state->is_within_member;
		if (status <= 0)
			return status;
	}
	errno = EBADMSG;
	return -1;
}

static int close_expanded(void *cookie)
{
	struct dec_decompressor *decompressor = cookie;

	close(decompressor->expansion->fd);
	ZSTD_freeDCtx(decompressor->expansion->zstd);
	free(decompressor->expansion);
	decompressor->expansion = NULL;
	return 0;
}

FILE *dec_decompress(struct dec_decompressor *decompressor, int fd)
{
	cookie_io_functions_t functions = { .read = read_expanded, .close = close_expanded };
	FILE *file = dec_check_alloc(fopencookie(decompressor, "r", functions));

	*decompressor = (struct dec_decompressor){ .expansion = dec_alloc(
							   1, sizeof(struct dec_expansion)) };
	decompressor->expansion->fd = fd;
	__fsetlocking(file, FSETLOCKING_BYCALLER);
	return file;
}
