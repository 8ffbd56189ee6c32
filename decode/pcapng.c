#include "decode/pcapng.h"

#include <pcap/dlt.h>

#include "decode/fatal.h"
#include "wire/bytes.h"

enum {
	SECTION_HEADER = 0x0a0d0d0a,
	INTERFACE_DESCRIPTION = 1,
	OBSOLETE_PACKET = 2,
	SIMPLE_PACKET = 3,
	ENHANCED_PACKET = 6,
	BYTE_ORDER_MAGIC = 0x1a2b3c4d,
	OPTION_RESOLUTION = 9,
	OPTION_OFFSET = 14,
	LINKTYPE_RAW =
		101, /* Of the link types that we read, only this differs from its DLT_ value. */
};

enum {
	/* A block has its type and its length before its body, and its length again behind it. */
	HEADER_BYTES = 8,
	TRAILER_BYTES = 4,
	PACKET_HEADER_BYTES = 20,
	MAX_INTERFACES = 4096,
};

struct interface {
	int link_type;
	uint32_t snap_bytes;
	uint64_t ticks_per_second;
	uint64_t offset_seconds;
};

struct dec_pcapng {
	bool is_little_endian;
	uint32_t earlier_interfaces; /* those of the sections before this one */
	uint32_t interface_count;
	struct interface interfaces[MAX_INTERFACES];
	int64_t time_ns; /* of the last frame, since a simple packet block has no time */
	uint32_t type;	 /* of the block whose body is in dec_input.buffer */
	size_t body_bytes;
};

struct dec_pcapng *dec_pcapng_new(void)
{
	return dec_alloc(1, sizeof(struct dec_pcapng));
}

static uint16_t get16(const struct dec_pcapng *pcapng, const uint8_t *at)
{
	return pcapng->is_little_endian ? __builtin_bswap16(sn_get16(at)) : sn_get16(at);
}

static uint32_t get32(const struct dec_pcapng *pcapng, const uint8_t *at)
{
	return pcapng->is_little_endian ? __builtin_bswap32(sn_get32(at)) : sn_get32(at);
}

static uint64_t get64(const struct dec_pcapng *pcapng, const uint8_t *at)
{
	return pcapng->is_little_endian ? __builtin_bswap64(sn_get64(at)) : sn_get64(at);
}

/* Read the next block. Of a body that does not fit the buffer, only the start is kept. */
static bool read_block(struct dec_input *input)
{
	struct dec_pcapng *pcapng = input->pcapng;
	uint8_t header[HEADER_BYTES], rest[4096];
	size_t have_bytes = 0;

	if (dec_input_at_end(input) || !dec_input_read(input, header, sizeof(header)))
		return false;
	pcapng->type = get32(pcapng, header);
	if (pcapng->type == SECTION_HEADER) {
		have_bytes = sizeof(uint32_t);
		if (!dec_input_read(input, input->buffer, have_bytes))
			return false;
		pcapng->is_little_endian = sn_get32(input->buffer) != BYTE_ORDER_MAGIC;
		if (get32(pcapng, input->buffer) != BYTE_ORDER_MAGIC)
			return dec_input_fail(input, "a pcapng section has no byte-order magic");
	}

	uint32_t len_bytes = get32(pcapng, header + 4);

	if (len_bytes % 4 || len_bytes < HEADER_BYTES + have_bytes + TRAILER_BYTES)
		return dec_input_fail(input, "a pcapng block has an impossible length");

	size_t body_bytes = len_bytes - HEADER_BYTES - TRAILER_BYTES;

	pcapng->body_bytes = sn_min(body_bytes, DEC_INPUT_BUFFER_BYTES);
	if (!dec_input_read(input, input->buffer + have_bytes, pcapng->body_bytes - have_bytes))
		return false;
	for (size_t at = pcapng->body_bytes; at < body_bytes; at += sizeof(rest))
		if (!dec_input_read(input, rest, sn_min(sizeof(rest), body_bytes - at)))
			return false;
	return dec_input_read(input, rest, TRAILER_BYTES) &&
	       (get32(pcapng, rest) == len_bytes ||
		dec_input_fail(input, "the two lengths of a pcapng block differ"));
}

static bool begin_section(struct dec_input *input)
{
	struct dec_pcapng *pcapng = input->pcapng;

	if (pcapng->body_bytes < 16 || get16(pcapng, input->buffer + 4) != 1)
		return dec_input_fail(input, "a pcapng section is not of version 1");
	pcapng->earlier_interfaces += pcapng->interface_count;
	pcapng->interface_count = 0;
	return true;
}

/* @resolution is a negative power of 10, or of 2 if its top bit is set. Returns 0 on overflow. */
static uint64_t ticks_per_second(uint8_t resolution)
{
	uint64_t ticks = 1;

	for (int power = resolution & 0x7f; power; power--)
		if (__builtin_mul_overflow(ticks, resolution & 0x80 ? 2 : 10, &ticks))
			return 0;
	return ticks;
}

static bool add_interface(struct dec_input *input)
{
	struct dec_pcapng *pcapng = input->pcapng;
	const uint8_t *body = input->buffer;

	if (pcapng->body_bytes < 8)
		return dec_input_fail(input, "a pcapng interface block is too short");
	if (pcapng->interface_count == MAX_INTERFACES)
		return dec_input_fail(input, "a pcapng section has over 4,096 interfaces");

	struct interface *interface = &pcapng->interfaces[pcapng->interface_count++];
	int link_type = get16(pcapng, body);

	*interface = (struct interface){ link_type == LINKTYPE_RAW ? DLT_RAW : link_type,
					 get32(pcapng, body + 4), 1000000, 0 };
	for (size_t at = 8; at + 4 < pcapng->body_bytes;) {
		unsigned int code = get16(pcapng, body + at),
			     len_bytes = get16(pcapng, body + at + 2);

		at += 4;
		if (!code || len_bytes > pcapng->body_bytes - at)
			break;
		if (code == OPTION_RESOLUTION && len_bytes == 1)
			interface->ticks_per_second = ticks_per_second(body[at]);
		else if (code == OPTION_OFFSET && len_bytes == 8)
			interface->offset_seconds = get64(pcapng, body + at);
		at += (len_bytes + 3) & ~3U;
	}
	return interface->ticks_per_second ||
	       dec_input_fail(input, "a pcapng interface has an impossible time resolution");
}

static int64_t time_of(const struct interface *interface, uint64_t ticks)
{
	uint64_t rate = interface->ticks_per_second, fraction = ticks % rate;
	uint32_t seconds = (uint32_t)(ticks / rate + interface->offset_seconds);

	for (; rate > UINT64_MAX / SN_SECOND_NS; rate /= 10)
		fraction /= 10;
	return (int64_t)(seconds * SN_SECOND_NS + fraction * SN_SECOND_NS / rate);
}

static bool parse_packet(struct dec_input *input, struct dec_frame *frame)
{
	struct dec_pcapng *pcapng = input->pcapng;
	const uint8_t *body = input->buffer;
	bool is_simple = pcapng->type == SIMPLE_PACKET;
	size_t header_bytes = is_simple ? 4 : PACKET_HEADER_BYTES;
	uint32_t number = 0;

	if (pcapng->body_bytes < header_bytes)
		return dec_input_fail(input, "a pcapng packet block is too short");
	if (!is_simple)
		number =
			pcapng->type == ENHANCED_PACKET ? get32(pcapng, body) : get16(pcapng, body);
	if (number >= pcapng->interface_count)
		return dec_input_fail(
			input, "a packet names an interface that the file does not describe");

	const struct interface *interface = &pcapng->interfaces[number];
	size_t captured_bytes = get32(pcapng, is_simple ? body : body + 12);

	if (is_simple && interface->snap_bytes)
		captured_bytes = sn_min(captured_bytes, interface->snap_bytes);
	if (captured_bytes > pcapng->body_bytes - header_bytes)
		return dec_input_fail(input,
				      "a packet is longer than its pcapng block, or than 1 MiB");
	if (!is_simple)
		pcapng->time_ns = time_of(interface, (uint64_t)get32(pcapng, body + 4) << 32 |
							     get32(pcapng, body + 8));
	*frame = (struct dec_frame){ .bytes = body + header_bytes,
				     .captured_bytes = captured_bytes,
				     .time_ns = pcapng->time_ns,
				     .link_type = interface->link_type,
				     .interface = pcapng->earlier_interfaces + number };
	return true;
}

bool dec_pcapng_next(struct dec_input *input, struct dec_frame *frame)
{
	while (read_block(input)) {
		uint32_t type = input->pcapng->type;

		if (type == ENHANCED_PACKET || type == SIMPLE_PACKET || type == OBSOLETE_PACKET)
			return parse_packet(input, frame);
		if ((type == SECTION_HEADER && !begin_section(input)) ||
		    (type == INTERFACE_DESCRIPTION && !add_interface(input)))
			break;
	}
	return false;
}
