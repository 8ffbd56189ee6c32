/*
 * One side of a client-server test: its open device, its out-of-band connection, and the limits
 * that both devices can meet. Nothing changes after side_open(), so threads may share everything
 * but the connection.
 */
#ifndef TESTS_HARNESS_CLIENT_SERVER_SIDE_H
#define TESTS_HARNESS_CLIENT_SERVER_SIDE_H

#include "tests/harness/client_server/oob.h"
#include "tests/harness/client_server/options.h"
#include "tests/harness/verbs/qp.h"

enum {
	SIDE_MAX_SGE = 30,
};

struct side {
	struct options options;
	struct oob oob;
	struct ibv_context *context;
	struct ibv_pd *pd;
	union ibv_gid gid, peer_gid;
	uint16_t peer_lid;
	bool is_roce_v2;

	/* These are the same on both sides. */
	uint32_t mtu_bytes;
	uint32_t max_sge, max_read_sge;
	uint32_t read_depth;
	bool has_atomics;
	int access; /* every right that both devices can grant to an MR */
};

/*
 * Open the device that @options names, connect to the peer, and agree with it on the limits. Fails
 * if the peer was given other options, or if a device cannot meet them.
 */
struct side side_open(const struct options *options);

/* Free the PD, and close the device and the connection. No other object may remain in the PD. */
void side_close(struct side *side);

/* Return whether this side is the client. */
bool side_is_client(const struct side *side);

/* Return the address vector that leads to the peer's port. */
struct ibv_ah_attr side_path_to_peer(const struct side *side);

#endif
