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
struct sn_call {
	struct sn_relay relay;
	struct sn_cm_message message;
	uint32_t sender_range; /* only a hint */
	uint64_t refuse_at_ns;
};

struct sn_switchboard {
	struct sn_group *group;
	struct sn_line {
		struct sn_relay_queue queue;
		unsigned int netdev_index;
	} lines[SN_RANGES];
	struct sn_call early[SN_EARLY_REQUESTS]; /* oldest first */
	unsigned int early_count;
	struct sn_teardown teardown;
};

void sn_switchboard_connect(struct sn_switchboard *switchboard, uint32_t range, int fd,
			    unsigned int netdev_index);

/* The holder of @range has gone: free its ports, and tell its peers what it could not. */
void sn_switchboard_hang_up(struct sn_switchboard *switchboard, uint32_t range);

/* Send on what waits for the holder of @range, whose connection has become writable. */
void sn_switchboard_flush(struct sn_switchboard *switchboard, uint32_t range);

/* Pass on @relay, which the holder of @range has sent. */
void sn_switchboard_forward(struct sn_switchboard *switchboard, uint32_t range,
			    struct sn_relay *relay);

/* Pass on, or count and drop, what has come to the daemon's own socket. */
void sn_switchboard_relay(struct sn_switchboard *switchboard);

/* Try the requests that wait for a listener, and resend. Returns when to call it again. */
uint64_t sn_switchboard_retry(struct sn_switchboard *switchboard);

#endif
