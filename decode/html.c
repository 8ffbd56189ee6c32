/*
 * The story as one web page: page.html, with page.css and page.js in it, and the JSON as gzip in
 * base64. So no byte of a capture is ever markup, and a long story makes a small file.
 */
#include <isa-l/igzip_lib.h>
#include <stdlib.h>
#include <string.h>

#include "decode/page.h"
#include "decode/words.h"

enum {
	MAX_PACKETS = 250000,
	BLOCK_BYTES = 3 << 14, /* base64 takes three at a time */
};

struct packer {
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

static void empty_block(struct packer *packer)
{
	put_base64(packer->out, packer->block, packer->zip.next_out - packer->block);
	packer->zip.next_out = packer->block;
	packer->zip.avail_out = BLOCK_BYTES;
}

static ssize_t pack(void *cookie, const char *bytes, size_t len_bytes)
{
	struct packer *packer = cookie;
	struct isal_zstream *zip = &packer->zip;

	zip->next_in = (uint8_t *)bytes;
	zip->avail_in = len_bytes;
	while (zip->avail_in || (zip->end_of_stream && zip->internal_state.state != ZSTATE_END)) {
		if (isal_deflate(zip))
			dec_fatal("cannot compress the page's data");
		if (!zip->avail_out)
			empty_block(packer);
	}
	return len_bytes;
}

static void put_data(FILE *out, struct dec_story *story)
{
	struct packer *packer = dec_alloc(1, sizeof(*packer));
	FILE *json =
		dec_check_alloc(fopencookie(packer, "w", (cookie_io_functions_t){ .write = pack }));

	packer->out = out;
	isal_deflate_init(&packer->zip);
	packer->zip.gzip_flag = IGZIP_GZIP;
	packer->zip.level = 1;
	packer->zip.level_buf = packer->tables;
	packer->zip.level_buf_size = sizeof(packer->tables);
	packer->zip.next_out = packer->block;
	packer->zip.avail_out = BLOCK_BYTES;

	dec_tell_json(json, story, true);
	fclose(json);
	packer->zip.end_of_stream = true;
	pack(packer, "", 0);
	empty_block(packer);
	free(packer);
}

/* Copy the template from @at to @mark. Returns what follows the mark. */
static const char *put_until(FILE *out, const char *at, const char *mark)
{
	const char *found = strstr(at, mark);

	fwrite(at, 1, found - at, out);
	return found + strlen(mark);
}

static void put_page(FILE *out, struct dec_story *story)
{
	const char *at = put_until(out, (const char *)dec_page_html, "/* page.css */");

	fputs((const char *)dec_page_css, out);
	at = put_until(out, at, "/* data */");
	put_data(out, story);
	at = put_until(out, at, "/* page.js */");
	fputs((const char *)dec_page_js, out);
	fputs(at, out);
}

void dec_tell_html(const char *path, struct dec_story *story)
{
	if (story->census.packets > MAX_PACKETS)
		dec_fatal("a page holds %s packets, and these are %s; choose some with "
			  "--connection or "
			  "--qp, or with editcap -r",
			  dec_number(MAX_PACKETS).text, dec_number(story->census.packets).text);

	FILE *out = strcmp(path, "-") ? fopen(path, "we") : stdout;

	if (out)
		put_page(out, story);
	if (!out || ferror(out) || (out != stdout && fclose(out)))
		dec_fatal("cannot write %s: %m", path);
}
