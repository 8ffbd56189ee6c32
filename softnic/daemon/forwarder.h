/*
 * The packets that pass the daemon. The kernel steers most packets to QP1 straight to their
 * process. Requests name only a port, so they come here, as does all that is for no process. The
 * daemon also carries the packets of link/relay.h, and sends what an ended process owed its peers.
 */
#ifndef SOFTNIC_DAEMON_FORWARDER_H
#define SOFTNIC_DAEMON_FORWARDER_H

#include "softnic/daemon/relay_queue.h"
#include "softnic/daemon/reuseport.h"
#include "softnic/daemon/teardown.h"
#include "softnic/host/protocol.h"

enum {
	SN_EARLY_REQUESTS = 256
};

/* A packet to QP1, as it came and as it reads. */
struct sn_cm_forward {
	struct sn_relay relay;
	struct sn_cm_message message;
	uint32_t sender_block; /* only a hint */
	uint64_t refuse_at_ns;
};

struct sn_forwarder {
	struct sn_reuseport *reuseport;
	struct sn_forward_client {
		struct sn_relay_queue queue;
		unsigned int netdev_index;
	} clients[SN_QPN_BLOCKS];
	struct sn_cm_forward early[SN_EARLY_REQUESTS]; /* oldest first */
	unsigned int early_count;
	struct sn_teardown teardown;
};

void sn_forwarder_connect(struct sn_forwarder *forwarder, uint32_t qpn_block, int fd,
			  unsigned int netdev_index);

/* The holder of @qpn_block has gone: free its ports, and tell its peers what it could not. */
void sn_forwarder_disconnect(struct sn_forwarder *forwarder, uint32_t qpn_block);

/* Send on what waits for the holder of @qpn_block, whose connection has become writable. */
void sn_forwarder_flush(struct sn_forwarder *forwarder, uint32_t qpn_block);

/* Pass on @relay, which the holder of @qpn_block has sent. */
void sn_forwarder_forward(struct sn_forwarder *forwarder, uint32_t qpn_block,
			  struct sn_relay *relay);

/* Pass on, or count and drop, what has come to the daemon's own socket. */
void sn_forwarder_read_socket(struct sn_forwarder *forwarder);

/* Try the requests that wait for a listener, and resend. Returns when to call it again. */
uint64_t sn_forwarder_retry(struct sn_forwarder *forwarder);

#endif
