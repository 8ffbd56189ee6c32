/* A plain UDP socket on loopback that speaks RoCEv2 to a NIC of the test's own, right or wrong. */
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

/* This process's. Its port is not 4791 when another user has that, so a test must ask. */
struct nic_socket find_nic_socket(void);

/* Bind 127.0.0.@host on the NIC's @port, where answers go. @host is 2 or more. */
void raw_peer_open(struct raw_peer *raw_peer, uint8_t host, uint16_t port);
void raw_peer_close(struct raw_peer *raw_peer);

/* Build @packet in ->bytes, with a payload of @fill and the right ICRC. Returns its length. */
size_t raw_peer_build(struct raw_peer *raw_peer, struct sn_packet packet, uint8_t fill);

/* Send the first @len_bytes of ->bytes to 127.0.0.1. */
void raw_peer_send(struct raw_peer *raw_peer, size_t len_bytes);

/* Wait for a packet, which must be well formed and have the right ICRC. */
struct sn_packet raw_peer_receive(struct raw_peer *raw_peer);

#endif
