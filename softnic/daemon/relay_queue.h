/*
 * The packets that the daemon passes on to each process. Those that the process's connection cannot
 * take now wait in memory, so a process that is behind loses none.
 */
#ifndef SOFTNIC_DAEMON_RELAY_QUEUE_H
#define SOFTNIC_DAEMON_RELAY_QUEUE_H

#include "softnic/host/host_shm.h"
#include "softnic/host/protocol.h"

/* Zeroed, it is empty and has no connection. */
struct sn_relay_queue {
	bool is_connected;
	int fd;
	struct sn_queued_relay *first, *last;
	uint32_t len_bytes;
};

/*
 * Pass @relay on, now or later, to the process whose entry is @receiver. Returns false, and drops
 * the packet, if memory has run out or twice SN_RELAY_QUEUE_BYTES wait already.
 */
bool sn_relay_queue_push(struct sn_relay_queue *queue, struct sn_block_state *receiver,
			 const struct sn_relay *relay);

/* Send as much as the connection takes. Call it when that is new or has become writable. */
void sn_relay_queue_flush(struct sn_relay_queue *queue, struct sn_block_state *receiver);

/* Drop every packet and forget the connection, because the process has ended. */
void sn_relay_queue_clear(struct sn_relay_queue *queue, struct sn_block_state *receiver);

#endif
