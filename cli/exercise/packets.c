#include "cli/exercise/packets.h"

#include <strings.h>

#include "cli/cli.h"
#include "decode/fatal.h"
#include "decode/input.h"
#include "wire/frame.h"
#include "wire/packet.h"

/* Return the name of the lowest enum sn_request_kind bit in @kinds. */
static const char *name_of_kind(unsigned int kinds)
{
	static const char *const names[] = {
		"SEND",
		"RDMA WRITE without immediate data",
		"RDMA WRITE with immediate data",
		"RDMA READ",
		"compare-and-swap",
		"fetch-and-add",
	};

	return names[ffs(kinds) - 1];
}

/* Returns 0 for a response. Only a WRITE's last packet shows whether it has immediate data. */
static unsigned int kind_of_packet(const struct sn_packet *packet)
{
	unsigned int flags = sn_packet_flags(packet);

	if (flags & SN_IS_RESPONSE)
		return 0;
	if (flags & SN_IS_SEND)
		return SN_REQUEST_SEND;
	if (flags & SN_IS_READ)
		return SN_REQUEST_READ;
	if (flags & SN_IS_ATOMIC)
		return packet->opcode == SN_OP_COMPARE_SWAP ? SN_REQUEST_COMPARE_SWAP
							    : SN_REQUEST_FETCH_ADD;
	if (flags & SN_IS_WRITE && flags & SN_IS_LAST)
		return flags & SN_HAS_IMM ? SN_REQUEST_WRITE_IMM : SN_REQUEST_WRITE;
	return 0;
}

static unsigned int kinds_in_capture(const char *path)
{
	struct dec_frame captured;
	struct dec_input input;
	unsigned int kinds = 0;

	if (sn_cli_classify_file(path) != SN_HOLDS_CAPTURE)
		return 0;
	dec_set_fatal_handler(sn_cli_die);
	dec_input_open(&input, path);
	while (dec_input_next(&input, &captured)) {
		struct sn_packet packet;
		struct sn_frame frame;

		if (sn_frame_dissect(&frame, captured.link_type, captured.bytes,
				     captured.captured_bytes) == SN_FRAME_UDP &&
		    !sn_packet_parse(&packet, frame.payload, frame.captured_bytes))
			kinds |= kind_of_packet(&packet);
	}
	dec_input_close(&input);
	return kinds;
}

bool sn_packets_obey(const struct sn_exercise *exercise, const char *path, bool has_finished,
		     struct sn_why *why)
{
	unsigned int kinds = kinds_in_capture(path);
	unsigned int forbidden =
		kinds & ~(exercise->required_requests | exercise->optional_requests);
	unsigned int missing = has_finished ? exercise->required_requests & ~kinds : 0;

	if (forbidden)
		snprintf(why->text, sizeof(why->text),
			 "The packets show a request that this exercise does not allow: %s.\n%s\n",
			 name_of_kind(forbidden), exercise->request_hint);
	else if (missing)
		snprintf(why->text, sizeof(why->text), "The packets show no %s.\n%s\n",
			 name_of_kind(missing), exercise->request_hint);
	return !forbidden && !missing;
}
