#include "decode/input.h"

#include <pcap/pcap.h>
#include <string.h>
#include <sys/stat.h>

#include "decode/fatal.h"
#include "wire/frame.h"

enum {
	MAGIC_BYTES = 4
};

static void refuse_compressed(struct dec_input *input)
{
	static const struct {
		const char *magic, *format;
	} formats[] = { { "\x1f\x8b", "gzip" },
			{ "\x28\xb5\x2f\xfd", "zstd" },
			{ "\xfd\x37\x7a\x58", "xz" },
			{ "\x04\x22\x4d\x18", "lz4" },
			{ "BZh", "bzip2" } };
	char magic[MAGIC_BYTES] = { 0 };
	size_t len_bytes = fread(magic, 1, sizeof(magic), input->file);

	if (ferror(input->file))
		dec_fatal("cannot read %s: %m", input->name);
	if (!len_bytes)
		dec_fatal("%s is empty", input->name);
	for (size_t i = 0; i < SN_ARRAY_SIZE(formats); i++)
		if (!memcmp(magic, formats[i].magic, strlen(formats[i].magic)))
			dec_fatal("%s is compressed; use %s -dc FILE | softnic decode -",
				  input->name, formats[i].format);
	while (len_bytes)
		ungetc((unsigned char)magic[--len_bytes], input->file);
}

static void check_link(struct dec_input *input)
{
	int type = pcap_datalink(input->pcap);
	const char *name = pcap_datalink_val_to_name(type);

	if (type == DLT_INFINIBAND || type == DLT_ERF)
		dec_fatal("%s has link type %s; softnic decodes RoCEv2, which is UDP over IP",
			  input->name,
			  type == DLT_ERF ? "ERF, in which ibdump keeps native InfiniBand"
					  : "INFINIBAND, which is native InfiniBand");
	if (!sn_frame_knows_link(type))
		dec_fatal(
			"%s has link type %d (%s); softnic reads Ethernet, Linux cooked and raw IP",
			input->name, type, name ? name : "unknown");
	input->link_name = name;
}

void dec_input_open(struct dec_input *input, const char *path)
{
	bool is_stdin = !strcmp(path, "-");
	char error[PCAP_ERRBUF_SIZE];
	struct stat status;

	*input = (struct dec_input){ .name = is_stdin ? "standard input" : path };
	input->file = is_stdin ? stdin : fopen(path, "rbe");
	if (!input->file || fstat(fileno(input->file), &status))
		dec_fatal("cannot open %s: %m", input->name);
	if (S_ISREG(status.st_mode))
		input->file_bytes = status.st_size;
	refuse_compressed(input);
	input->pcap = pcap_fopen_offline_with_tstamp_precision(input->file,
							       PCAP_TSTAMP_PRECISION_NANO, error);
	if (!input->pcap)
		dec_fatal("%s is not a readable pcap or pcapng file: %s", input->name, error);
	check_link(input);
}

bool dec_input_next(struct dec_input *input, struct dec_frame *frame)
{
	struct pcap_pkthdr *header;
	int status = pcap_next_ex(input->pcap, &header, &frame->bytes);

	if (status == PCAP_ERROR && feof(input->file))
		input->ends_mid_packet = true;
	else if (status == PCAP_ERROR)
		snprintf(input->error, sizeof(input->error), "%s", pcap_geterr(input->pcap));
	if (status != 1)
		return false;
	frame->captured_bytes = header->caplen;
	frame->time_ns = (uint32_t)header->ts.tv_sec * SN_SECOND_NS +
			 (uint64_t)header->ts.tv_usec % SN_SECOND_NS;
	frame->link_type = pcap_datalink(input->pcap);
	frame->interface = 0;
	return true;
}

int dec_input_percent(const struct dec_input *input)
{
	return input->file_bytes ? (int)(ftello(input->file) * 100 / input->file_bytes) : -1;
}

void dec_input_close(struct dec_input *input)
{
	pcap_close(input->pcap);
}
