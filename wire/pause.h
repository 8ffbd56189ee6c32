/* Builds the pause frames of priority flow control (PFC, IEEE 802.1Qbb). */
#ifndef WIRE_PAUSE_H
#define WIRE_PAUSE_H

#include "wire/ip.h"

enum {
	SN_PFC_FRAME_BYTES = 60,
	SN_QUANTUM_BYTES = 64, /* A quantum is the time that this many bytes take on the link. */
	SN_MAX_QUANTA = 0xffff
};

/* A frame from a switch, which pauses or resumes one priority of the device at its port. */
struct sn_pfc_frame {
	struct in6_addr paused; /* an address of that device */
	uint8_t priority;	/* from 0 to 7 */
	uint16_t quanta;	/* 0 ends the pause */
};

/*
 * Write the SN_PFC_FRAME_BYTES of @frame to @out. Its source is the switch's port, whose MAC
 * address is 02:01 and the last four bytes of the paused address.
 */
void sn_pfc_frame_encode(uint8_t *out, const struct sn_pfc_frame *frame);

/*
 * Return whether @pauser_mac is the source of such a frame, and @sender_mac is the address that
 * sn_frame_encode_headers() gives a device other than the one that the frame pauses.
 */
bool sn_pfc_is_for_other_device(const uint8_t *pauser_mac, const uint8_t *sender_mac);

#endif
