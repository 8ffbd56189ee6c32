/*
 * The forwarder handles the packets that pass through the daemon. There are three kinds.
 *
 * The kernel steers most CM messages straight to their device. A REQ or a SIDR_REQ names only an
 * rdma_cm port, so it arrives at the daemon's own UDP socket, as does any packet that is for no
 * device. The forwarder looks the listener up in the registry (core/cm/registry.h), and sends the
 * request on the connection of the listener's device.
 *
 * A device relays a packet through the daemon when its receiver has no room (link/relay.h).
 *
 * When a device has gone, the forwarder sends its pending ACKs and its teardown MADs, which
 * are the CM messages that end its connections.
 */
#ifndef SOFTNIC_DAEMON_FORWARDER_H
#define SOFTNIC_DAEMON_FORWARDER_H

#include "softnic/daemon/relay_queue.h"
#include "softnic/daemon/reuseport.h"
#include "softnic/daemon/teardown.h"
#include "softnic/host/protocol.h"

enum {
	SN_MAX_WAITING_REQUESTS = 256
};

/* A CM message, both as a packet and parsed. */
struct sn_parsed_mad {
	struct sn_relay relay;
	struct sn_cm_message message;
	uint32_t sender_block; /* It comes from the PSN, and is only a hint. */
	uint64_t refuse_at_ns; /* Until this time a request may wait for a listener. */
};

struct sn_forwarder {
	bool is_in_lab;
	struct sn_reuseport *reuseport;
	/* The device that holds each QPN block. */
	struct sn_forwarder_client {
		struct sn_relay_queue queue;
		unsigned int netdev_index;
	} clients[SN_QPN_BLOCKS];
	/* The requests that wait for a listener, the oldest first. */
	struct sn_parsed_mad waiting[SN_MAX_WAITING_REQUESTS];
	unsigned int waiting_count;
	struct sn_teardown teardown;
};

/*
 * Record that the holder of @qpn_block is connected on @fd and uses the interface @netdev_index,
 * and send it the packets that are queued for it. The caller still owns @fd.
 */
void sn_forwarder_connect(struct sn_forwarder *forwarder, uint32_t qpn_block, int fd,
			  unsigned int netdev_index);

/*
 * Clean up after the holder of @qpn_block, which has gone: send its pending ACKs and its teardown
 * MADs, free its rdma_cm ids and ports, and drop the packets that are queued for it.
 */
void sn_forwarder_disconnect(struct sn_forwarder *forwarder, uint32_t qpn_block);

/* Send the queued packets to the holder of @qpn_block, whose connection has become writable. */
void sn_forwarder_flush(struct sn_forwarder *forwarder, uint32_t qpn_block);

/*
 * Forward @relay, which the holder of @qpn_block has sent, to the block that it names. If that
 * block cannot take it, a CM message is routed by the registry and any other packet is counted and
 * dropped. This modifies @relay.
 */
void sn_forwarder_forward(struct sn_forwarder *forwarder, uint32_t qpn_block,
			  struct sn_relay *relay);

/*
 * Read the daemon's own UDP socket without waiting. Forward the CM messages, and count and drop
 * everything else. The reuseport group must exist.
 */
void sn_forwarder_read_socket(struct sn_forwarder *forwarder);

/*
 * Retry the requests that wait for a listener, and send the teardown MADs that are due. Returns the
 * time at which to call this again, or SN_NEVER.
 */
uint64_t sn_forwarder_run_timers(struct sn_forwarder *forwarder);

#endif
