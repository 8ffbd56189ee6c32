/*
 * A plain UDP socket on loopback that exchanges RoCEv2 packets, valid or not, with the NIC in the
 * test's own process.
 */
#ifndef TESTS_HARNESS_VERBS_RAW_PEER_H
#define TESTS_HARNESS_VERBS_RAW_PEER_H

#include "tests/harness/verbs/fixture.h"
#include "wire/packet.h"

struct nic_socket {
	uint16_t port;
	int buffer_bytes;
};

struct raw_peer {
	int fd;
	uint16_t port;
	union ibv_gid gid;
	uint8_t bytes[SN_MAX_PACKET_BYTES]; /* the last packet built or received */
};

/*
 * Return the port and the receive buffer size of this process's NIC socket, or fail if there is
 * none. A test must ask, because the port is not 4791 when another user holds that one.
 */
struct nic_socket find_nic_socket(void);

/*
 * Bind @raw_peer to 127.0.0.@host and the NIC's @port, to which the NIC sends its answers. @host
 * must be 2 or more.
 */
void raw_peer_open(struct raw_peer *raw_peer, uint8_t host, uint16_t port);

/* Close @raw_peer's socket. */
void raw_peer_close(struct raw_peer *raw_peer);

/*
 * Build @packet in ->bytes, with @fill in each byte of its payload and a valid ICRC. A P_Key of 0
 * becomes the default one. Returns the packet's length.
 */
size_t raw_peer_build(struct raw_peer *raw_peer, struct sn_packet packet, uint8_t fill);

/* Send the first @len_bytes of ->bytes to the NIC at 127.0.0.1. */
void raw_peer_send(struct raw_peer *raw_peer, size_t len_bytes);

/*
 * Wait for a packet, and return it. Its payload lies in ->bytes. Fails unless one comes in time, is
 * well formed and has a valid ICRC.
 */
struct sn_packet raw_peer_receive(struct raw_peer *raw_peer);

/*
 * Return whether the packet of @len_bytes that was last built, if cut short, can end in a valid
 * ICRC. A receiver must accept any IPv4 ID, so one cut in 65,536 does.
 */
bool raw_peer_has_valid_prefix(const struct raw_peer *raw_peer, size_t len_bytes);

#endif
