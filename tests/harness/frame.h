/* Writing a packet as an Ethernet frame, and reading it back. */
#ifndef TESTS_HARNESS_FRAME_H
#define TESTS_HARNESS_FRAME_H

#include <pcap/dlt.h>
#include <string.h>

#include "wire/frame.h"

/*
 * Write @packet to @out as an Ethernet frame with valid IP and UDP checksums. @out must have room
 * for @packet_bytes + SN_MAX_FRAMING_BYTES. Returns the length of the frame.
 */
static inline size_t frame_of_packet(uint8_t *out, const struct sn_ip_udp_info *ip_udp,
				     const uint8_t *packet, size_t packet_bytes)
{
	memcpy(out + sn_framing_bytes(ip_udp), packet, packet_bytes);
	sn_frame_encode_headers(out, ip_udp, packet_bytes, true);
	return sn_framing_bytes(ip_udp) + packet_bytes;
}

/*
 * Return the UDP payload of the Ethernet frame at @frame, and store its length in @packet_bytes and
 * its IP and UDP fields in @ip_udp. Returns NULL if the frame has no UDP payload, or only part of
 * one.
 */
static inline const uint8_t *payload_of_frame(struct sn_ip_udp_info *ip_udp, size_t *packet_bytes,
					      const uint8_t *frame, size_t frame_bytes)
{
	struct sn_frame udp;

	if (sn_frame_dissect(&udp, DLT_EN10MB, frame, frame_bytes) != SN_FRAME_UDP ||
	    udp.captured_bytes < udp.len_bytes)
		return NULL;
	*ip_udp = udp.ip_udp;
	*packet_bytes = udp.len_bytes;
	return udp.payload;
}

#endif
