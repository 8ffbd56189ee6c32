/* Building a packet that the daemon or a device sends on behalf of another device. */
#ifndef SOFTNIC_HOST_RELAY_PACKET_H
#define SOFTNIC_HOST_RELAY_PACKET_H

#include "softnic/host/protocol.h"

/*
 * Fill @out with a packet that is sent on behalf of another device. It has the headers of @packet,
 * the addresses of @route, @port as both UDP ports, and a valid ICRC. @payload is NULL for an ACK,
 * or else the first SN_TEARDOWN_MAD_BYTES of a MAD whose other bytes are zeros.
 */
void sn_relay_build(uint16_t port, const struct sn_route *route, const struct sn_packet *packet,
		    const uint8_t *payload, struct sn_relay *out);

#endif
