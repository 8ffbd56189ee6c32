#include "decode/erf.h"

#include <pcap/dlt.h>

#include "wire/bytes.h"

enum {
	TYPE_AT = 8,
	RECORD_BYTES_AT = 10,
	WIRE_BYTES_AT = 14,
	HAS_EXTENSION = 0x80, /* in the type, and in the first byte of each extension header */
	EXTENSION_BYTES = 8,
	TYPE_METADATA = 27,
	TYPE_PAD = 48,
};

static const struct record_type {
	uint8_t type;
	uint8_t pad_bytes;
	int link_type;
} record_types[] = {
	{ 2, 2, DLT_EN10MB },  { 11, 2, DLT_EN10MB },	  { 16, 2, DLT_EN10MB },
	{ 20, 2, DLT_EN10MB }, { 21, 0, DLT_INFINIBAND }, { 22, 0, DLT_IPV4 },
	{ 23, 0, DLT_IPV6 },
};

static const struct record_type *find_type(const uint8_t *header)
{
	for (size_t i = 0; i < SN_ARRAY_SIZE(record_types); i++)
		if (record_types[i].type == (header[TYPE_AT] & ~HAS_EXTENSION))
			return &record_types[i];
	return NULL;
}

bool dec_erf_is_header(const uint8_t *header)
{
	return (find_type(header) || (header[TYPE_AT] & ~HAS_EXTENSION) == TYPE_METADATA) &&
	       sn_get16(header + RECORD_BYTES_AT) > DEC_ERF_HEADER_BYTES &&
	       sn_get16(header + WIRE_BYTES_AT);
}

bool dec_erf_next(struct dec_input *input, struct dec_frame *frame)
{
	uint8_t *record = input->buffer;
	size_t len_bytes;

	do {
		if (dec_input_at_end(input) || !dec_input_read(input, record, DEC_ERF_HEADER_BYTES))
			return false;
		len_bytes = sn_get16(record + RECORD_BYTES_AT);
		if (len_bytes < DEC_ERF_HEADER_BYTES)
			return dec_input_fail(input, "an ERF record is shorter than its header");
		if (!dec_input_read(input, record + DEC_ERF_HEADER_BYTES,
				    len_bytes - DEC_ERF_HEADER_BYTES))
			return false;
	} while ((record[TYPE_AT] & ~HAS_EXTENSION) == TYPE_PAD);
	*frame = (struct dec_frame){ .bytes = record,
				     .captured_bytes = len_bytes,
				     .link_type = DLT_ERF };
	return true;
}

void dec_erf_unwrap(struct dec_frame *frame)
{
	const uint8_t *record = frame->bytes;
	size_t at = DEC_ERF_HEADER_BYTES;

	if (frame->captured_bytes < at)
		return;

	/* The time is in seconds, little-endian, with 32 bits behind the binary point. */
	uint64_t time = __builtin_bswap64(sn_get64(record));
	const struct record_type *type = find_type(record);

	if (time)
		frame->time_ns =
			(int64_t)((time >> 32) * SN_SECOND_NS +
				  (((time & UINT32_MAX) * SN_SECOND_NS + (1U << 31)) >> 32));
	if (!type)
		return;
	for (uint8_t last = record[TYPE_AT]; last & HAS_EXTENSION; at += EXTENSION_BYTES)
		last = at < frame->captured_bytes ? record[at] : 0;
	at = sn_min(at + type->pad_bytes, frame->captured_bytes);
	frame->bytes += at;
	frame->captured_bytes =
		sn_min(frame->captured_bytes - at, sn_get16(record + WIRE_BYTES_AT));
	frame->link_type = type->link_type;
}
