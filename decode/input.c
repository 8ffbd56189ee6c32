#include "decode/input.h"

#include <errno.h>
#include <fcntl.h>
#include <pcap/pcap.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "decode/decode.h"
#include "decode/erf.h"
#include "decode/fatal.h"
#include "decode/pcapng.h"
#include "wire/frame.h"

/* Formats that are refused by name. @expander is the command that makes one readable. */
static const struct other_format {
	const char *magic, *name, *expander;
} other_formats[] = {
	{ "\xfd\x37\x7a\x58", "xz", "xz -dc" },
	{ "\x04\x22\x4d\x18", "lz4", "lz4 -dc" },
	{ "BZh", "bzip2", "bzip2 -dc" },
	{ "PK\x03\x04", "zip", "unzip -p" },
	{ "\x1f\x8b", "gzip", "gzip -dc" },
	{ "\x28\xb5\x2f\xfd", "zstd", "zstd -dc" },
	{ "snoop", "snoop", NULL },
	{ "GMBU", "Network Monitor", NULL },
	{ "XCP", "NetXray", NULL },
	{ "TRSNIFF", "Sniffer", NULL },
};

bool dec_input_fail(struct dec_input *input, const char *why)
{
	snprintf(input->error, sizeof(input->error), "%s", why);
	return false;
}

/* Record why the stream of @input gave fewer bytes than were asked for. */
static bool stop_reading(struct dec_input *input)
{
	if (ferror(input->file))
		return dec_input_fail(input, input->decompressor.error ? input->decompressor.error
								       : strerror(errno));
	input->ends_mid_packet = true;
	return false;
}

bool dec_input_read(struct dec_input *input, void *to, size_t len_bytes)
{
	return fread(to, 1, len_bytes, input->file) == len_bytes || stop_reading(input);
}

bool dec_input_at_end(struct dec_input *input)
{
	if (ungetc(getc(input->file), input->file) != EOF)
		return false;
	if (ferror(input->file))
		stop_reading(input);
	return true;
}

/* The header of an appended file reads as an empty frame whose time is the magic number. */
static bool is_file_header(const struct pcap_pkthdr *header)
{
	uint32_t seconds = (uint32_t)header->ts.tv_sec;

	return !header->len && (seconds == 0xa1b2c3d4 || seconds == 0xa1b23c4d);
}

static bool next_from_libpcap(struct dec_input *input, struct dec_frame *frame)
{
	struct pcap_pkthdr *header;
	const uint8_t *bytes;
	int status = pcap_next_ex(input->pcap, &header, &bytes);

	if (status == PCAP_ERROR && (feof(input->file) || ferror(input->file)))
		return stop_reading(input);
	if (status != 1)
		return status == PCAP_ERROR && dec_input_fail(input, pcap_geterr(input->pcap));
	if (is_file_header(header))
		return dec_input_fail(input, "another pcap file begins there; join files with "
					     "mergecap, not with cat");
	*frame = (struct dec_frame){ .bytes = bytes,
				     .captured_bytes = header->caplen,
				     .time_ns = (uint32_t)header->ts.tv_sec * SN_SECOND_NS +
						(uint64_t)header->ts.tv_usec % SN_SECOND_NS,
				     .link_type = pcap_datalink(input->pcap) };
	return true;
}

static bool knows_link(int type)
{
	return type == DLT_ERF || sn_frame_knows_link(type);
}

static void open_with_libpcap(struct dec_input *input)
{
	char error[PCAP_ERRBUF_SIZE];

	input->next = next_from_libpcap;
	input->pcap = pcap_fopen_offline_with_tstamp_precision(input->file,
							       PCAP_TSTAMP_PRECISION_NANO, error);
	if (!input->pcap && input->decompressor.format)
		dec_fatal("%s is compressed with %s, but holds no readable pcap, pcapng or ERF "
			  "file: %s",
			  input->name, input->decompressor.format, error);
	if (!input->pcap)
		dec_fatal("%s is not a readable pcap or pcapng file: %s", input->name, error);

	int type = pcap_datalink(input->pcap);

	input->link_name = pcap_datalink_val_to_name(type);
	if (!knows_link(type))
		dec_fatal("%s has link type %d (%s); softnic reads Ethernet, InfiniBand, ERF, "
			  "Linux cooked and raw IP",
			  input->name, type, input->link_name ? input->link_name : "unknown");
}

static const struct other_format *find_other_format(const uint8_t *start)
{
	for (size_t i = 0; i < SN_ARRAY_SIZE(other_formats); i++)
		if (!memcmp(start, other_formats[i].magic, strlen(other_formats[i].magic)))
			return &other_formats[i];
	return NULL;
}

static void refuse_other_format(const struct dec_input *input, const uint8_t *start)
{
	const struct other_format *format = find_other_format(start);

	if (!format)
		return;
	if (format->expander)
		dec_fatal("%s holds data compressed with %s; use %s FILE | softnic decode -",
			  input->name, format->name, format->expander);
	dec_fatal("%s is a %s capture; convert it with editcap -F pcapng", input->name,
		  format->name);
}

/* Every variant of pcap has a magic number that begins with 0xa1b2, in either byte order. */
static bool is_pcap(const uint8_t *start)
{
	return !memcmp(start, "\xa1\xb2", 2) || !memcmp(start + 2, "\xb2\xa1", 2);
}

static bool is_pcapng(const uint8_t *start)
{
	return !memcmp(start, "\n\r\r\n", 4);
}

bool dec_may_be_capture(const char *path)
{
	uint8_t start[DEC_ERF_HEADER_BYTES] = { 0 };
	struct stat status;
	FILE *file = !stat(path, &status) && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;

	if (!file)
		return false;

	bool has_bytes = fread(start, 1, sizeof(start), file) > 0;

	fclose(file);
	return has_bytes && (is_pcap(start) || is_pcapng(start) || dec_erf_is_header(start) ||
			     dec_is_zstd(start) || find_other_format(start));
}

static void choose_format(struct dec_input *input)
{
	uint8_t start[DEC_ERF_HEADER_BYTES] = { 0 };
	size_t len_bytes = fread(start, 1, sizeof(start), input->file);

	if (ferror(input->file) && !stop_reading(input))
		dec_fatal("cannot read %s: %s", input->name, input->error);
	if (!len_bytes && input->decompressor.is_truncated)
		dec_fatal("%s ends within its first block of %s data", input->name,
			  input->decompressor.format);
	if (!len_bytes)
		dec_fatal("%s is empty", input->name);
	refuse_other_format(input, start);
	while (len_bytes)
		ungetc(start[--len_bytes], input->file);
	if (is_pcapng(start)) {
		input->pcapng = dec_pcapng_new();
		input->next = dec_pcapng_next;
	} else if (!is_pcap(start) && dec_erf_is_header(start)) {
		input->next = dec_erf_next;
	} else {
		open_with_libpcap(input);
		return;
	}
	input->buffer = dec_alloc(1, DEC_INPUT_BUFFER_BYTES);
}

void dec_input_open(struct dec_input *input, const char *path)
{
	bool is_stdin = !strcmp(path, "-");
	int fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
			  : open(path, O_RDONLY | O_CLOEXEC);
	struct stat status;

	*input = (struct dec_input){ .name = is_stdin ? "standard input" : path };
	if (fd < 0 || fstat(fd, &status))
		dec_fatal("cannot open %s: %m", input->name);
	if (S_ISREG(status.st_mode))
		input->file_bytes = status.st_size;
	input->file = dec_decompress(&input->decompressor, fd);
	choose_format(input);
}

bool dec_input_next(struct dec_input *input, struct dec_frame *frame)
{
	if (!input->next(input, frame)) {
		input->ends_mid_packet |= input->decompressor.is_truncated && !input->error[0];
		return false;
	}
	if (!input->link_name && knows_link(frame->link_type))
		input->link_name = pcap_datalink_val_to_name(frame->link_type);
	if (frame->link_type == DLT_ERF)
		dec_erf_unwrap(frame);
	return true;
}

int dec_input_percent(const struct dec_input *input)
{
	return input->file_bytes
		       ? (int)sn_min(input->decompressor.read_bytes * 100 / input->file_bytes, 100)
		       : -1;
}

void dec_input_close(struct dec_input *input)
{
	if (input->pcap)
		pcap_close(input->pcap);
	else
		fclose(input->file);
	free(input->pcapng);
	free(input->buffer);
}
