/* Reading back an Ethernet frame. */
#ifndef TESTS_UNIT_FRAME_H
#define TESTS_UNIT_FRAME_H

#include <pcap/dlt.h>

#include "wire/frame.h"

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
