/*
 * One side's view of a test: its open device, its side channel, and the limits that both devices
 * can meet. Nothing changes after link_open(), so threads may share all but the channel.
 */
#ifndef TESTS_HARNESS_CLIENT_SERVER_SIDE_H
#define TESTS_HARNESS_CLIENT_SERVER_SIDE_H

#include <infiniband/verbs.h>

#include "tests/harness/client_server/oob.h"
#include "tests/harness/client_server/options.h"

enum {
	LINK_PORT = 1,
	LINK_MAX_SGE = 30,
};

struct link {
	struct options options;
	struct channel channel;
	struct ibv_context *context;
	struct ibv_pd *pd;
	union ibv_gid gid, peer_gid;
	uint16_t peer_lid;
	bool is_roce_v2;

	/* The same on both sides. */
	uint32_t mtu_bytes;
	uint32_t max_sge, max_read_sge;
	uint32_t read_depth;
	bool has_atomics;
};

/* Opens the device, meets the peer, and fails if it was given other options. */
struct link link_open(const struct options *options);
void link_close(struct link *link);

bool link_is_client(const struct link *link);
struct ibv_ah_attr link_path_to_peer(const struct link *link);

#endif
