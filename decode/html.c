/*
 * Writes the report as one web page: page/page.html, with the style sheet, the scripts and the
 * JSON inserted. The JSON is compressed with gzip and encoded in base64. That keeps the file small,
 * and no byte of a capture can ever be read as markup.
 */
#include <isa-l/igzip_lib.h>
#include <stdlib.h>
#include <string.h>

#include "decode/describe.h"
#include "decode/page.h"

enum {
	MAX_PACKETS = 250000,
	BLOCK_BYTES = 3 << 14, /* Base64 encodes three bytes at a time. */
};

struct compressor {
	FILE *out;
	struct isal_zstream zip;
	uint8_t tables[ISAL_DEF_LVL1_DEFAULT];
	uint8_t block[BLOCK_BYTES];
};

static void put_base64(FILE *out, const uint8_t *bytes, size_t len_bytes)
{
	static const char digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

	for (size_t at = 0; at < len_bytes; at += 3) {
		uint32_t group = 0;

		for (size_t i = 0; i < 3; i++)
			group = group << 8 | (at + i < len_bytes ? bytes[at + i] : 0);
		for (size_t i = 0; i < 4; i++)
			fputc(at + i <= len_bytes ? digits[group >> (18 - 6 * i) & 63] : '=', out);
	}
	fputc('\n', out);
}

static void flush_block(struct compressor *compressor)
{
	put_base64(compressor->out, compressor->block,
		   compressor->zip.next_out - compressor->block);
	compressor->zip.next_out = compressor->block;
	compressor->zip.avail_out = BLOCK_BYTES;
}

static ssize_t compress_bytes(void *cookie, const char *bytes, size_t len_bytes)
{
	struct compressor *compressor = cookie;
	struct isal_zstream *zip = &compressor->zip;

	zip->next_in = (uint8_t *)bytes;
	zip->avail_in = len_bytes;
	while (zip->avail_in || (zip->end_of_stream && zip->internal_state.state != ZSTATE_END)) {
		if (isal_deflate(zip))
			dec_fatal("cannot compress the page's data");
		if (!zip->avail_out)
			flush_block(compressor);
	}
	return len_bytes;
}

static void put_data(FILE *out, struct dec_analysis *analysis)
{
	struct compressor *compressor = dec_alloc(1, sizeof(*compressor));
	FILE *json = dec_check_alloc(
		fopencookie(compressor, "w", (cookie_io_functions_t){ .write = compress_bytes }));

	compressor->out = out;
	isal_deflate_init(&compressor->zip);
	compressor->zip.gzip_flag = IGZIP_GZIP;
	compressor->zip.level = 1;
	compressor->zip.level_buf = compressor->tables;
	compressor->zip.level_buf_size = sizeof(compressor->tables);
	compressor->zip.next_out = compressor->block;
	compressor->zip.avail_out = BLOCK_BYTES;

	dec_write_json(json, analysis, true);
	fclose(json);
	compressor->zip.end_of_stream = true;
	compress_bytes(compressor, "", 0);
	flush_block(compressor);
	free(compressor);
}

/* Copy the template from @at up to @mark, and return the text that follows the mark. */
static const char *put_until(FILE *out, const char *at, const char *mark)
{
	const char *found = strstr(at, mark);

	fwrite(at, 1, found - at, out);
	return found + strlen(mark);
}

static void put_page(FILE *out, struct dec_analysis *analysis)
{
	const char *at = put_until(out, (const char *)dec_page_html, "/* page.css */");

	fputs((const char *)dec_page_css, out);
	at = put_until(out, at, "/* data */");
	put_data(out, analysis);
	at = put_until(out, at, "/* scripts */");
	fputs((const char *)dec_page_js, out);
	fputs(at, out);
}

void dec_write_html(const char *path, struct dec_analysis *analysis)
{
	if (analysis->counts.packets > MAX_PACKETS)
		dec_fatal("a page holds at most %s packets, and the selection has %s; choose fewer "
			  "with "
			  "--connection, --qp, --host, --from or --to",
			  dec_number(MAX_PACKETS).text, dec_number(analysis->counts.packets).text);

	FILE *out = strcmp(path, "-") ? fopen(path, "we") : stdout;

	if (out)
		put_page(out, analysis);
	if (!out || ferror(out) || (out != stdout && fclose(out)))
		dec_fatal("cannot write %s: %m", path);
}
