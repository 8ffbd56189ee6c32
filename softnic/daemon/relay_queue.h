/*
 * The queue of packets that the daemon forwards to one device. A packet that the device's
 * connection cannot take now waits in memory, so a device that has fallen behind loses none.
 */
#ifndef SOFTNIC_DAEMON_RELAY_QUEUE_H
#define SOFTNIC_DAEMON_RELAY_QUEUE_H

#include "softnic/host/host_shm.h"
#include "softnic/host/protocol.h"

/* A zeroed queue is empty and has no connection. */
struct sn_relay_queue {
	bool is_connected;
	int fd;
	struct sn_queued_relay *first, *last;
	uint32_t len_bytes;
};

/*
 * Send @relay on the connection of @queue, or queue a copy. @receiver is the state of the device's
 * QPN block, where senders see the queue's length. Returns false, and drops the packet, if memory
 * has run out or the queue already holds twice SN_RELAY_QUEUE_BYTES.
 */
bool sn_relay_queue_push(struct sn_relay_queue *queue, struct sn_block_state *receiver,
			 const struct sn_relay *relay);

/*
 * Send as many queued packets as the connection takes, and publish the queue's length in @receiver.
 * Call this when the connection is new or has become writable.
 */
void sn_relay_queue_flush(struct sn_relay_queue *queue, struct sn_block_state *receiver);

/*
 * Drop every packet of @queue and forget its connection, because the device of @receiver has gone.
 */
void sn_relay_queue_clear(struct sn_relay_queue *queue, struct sn_block_state *receiver);

#endif
