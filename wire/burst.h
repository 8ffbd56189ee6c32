/*
 * A burst stands for two or more consecutive packets of one SEND, WRITE or READ response on RC or
 * UC. It exists only in shared memory, where one long copy is much faster than many short ones.
 *
 * It is encoded as one packet whose payload is longer than the MTU, and it has no ICRC. It has the
 * PSN of its first packet, and the AckReq and solicited bits of its last. Its opcode says whether
 * it begins and ends its message, so a whole message has an ONLY opcode.
 */
#ifndef WIRE_BURST_H
#define WIRE_BURST_H

#include "wire/packet.h"

enum {
	SN_MAX_BURST_PAYLOAD_BYTES = 32 << 10
};

/* Return how many packets @burst stands for. */
static inline uint32_t sn_burst_packets(const struct sn_packet *burst)
{
	return (burst->payload_bytes + burst->burst_mtu_bytes - 1) / burst->burst_mtu_bytes;
}

/* Return the sum of sn_packet_bytes() over the packets of @burst. */
size_t sn_burst_wire_bytes(const struct sn_packet *burst);

/*
 * Parse the @len_bytes at @bytes as a burst of packets of @mtu_bytes, as sn_packet_parse() does a
 * packet. Returns NULL on success, or a static text that says what is wrong.
 */
const char *sn_burst_parse(struct sn_packet *burst, const uint8_t *bytes, size_t len_bytes,
			   uint32_t mtu_bytes);

/*
 * Set @packet to what sn_packet_parse() gives for the packet of @burst whose payload starts at
 * @offset_bytes, which is a multiple of the burst's MTU. Its payload points into that of @burst.
 */
void sn_burst_packet_at(const struct sn_packet *burst, uint32_t offset_bytes,
			struct sn_packet *packet);

#endif
