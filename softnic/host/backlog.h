/*
 * Flow control for UDP between the devices of one host.
 *
 * A socket drops what exceeds its buffer, so a receiver would lose packets merely because it is
 * waiting for a core. Senders therefore count, in the host's shared memory, the bytes that they
 * have queued for each device's socket, and wait while that backlog is too large. PFC does the same
 * for a lossless fabric.
 *
 * The cost of a packet is its length plus SN_PACKET_COST_BYTES. No function here needs a lock.
 */
#ifndef SOFTNIC_HOST_BACKLOG_H
#define SOFTNIC_HOST_BACKLOG_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* The backlog of one socket. A zeroed backlog is empty. The totals wrap around. */
struct sn_backlog {
	/*
	 * Senders write this. The upper 32 bits are the cost of all packets that were ever queued,
	 * and the lower 32 bits are the cost of those that the kernel has not been given yet.
	 */
	_Alignas(64) _Atomic uint64_t queued;
	/* The receiver writes this. It is the cost of all packets that were read or lost. */
	_Alignas(64) _Atomic uint32_t read_bytes;
};

/* Empty @backlog. The daemon calls this when it gives the socket to another device. */
void sn_backlog_clear(struct sn_backlog *backlog);

/* Return whether the packets that wait for the receiver cost less than @limit_bytes. */
bool sn_backlog_has_room(const struct sn_backlog *backlog, uint32_t limit_bytes);

/* Count packets of @cost_bytes that a sender has built but has not sent yet. */
void sn_backlog_add(struct sn_backlog *backlog, uint32_t cost_bytes);

/*
 * Record that the sender has given the kernel packets of @cost_bytes, which it had counted with
 * sn_backlog_add().
 */
void sn_backlog_mark_sent(struct sn_backlog *backlog, uint32_t cost_bytes);

/* Record that packets of @cost_bytes have been read. Only the receiver may call this. */
void sn_backlog_mark_read(struct sn_backlog *backlog, uint32_t cost_bytes);

/* Return the cost of all packets that senders have ever given to the kernel. */
uint32_t sn_backlog_sent_bytes(const struct sn_backlog *backlog);

/*
 * Remove from @backlog the packets that were sent but never arrived. The receiver first gets
 * @sent_bytes from sn_backlog_sent_bytes(), then reads all that its socket holds, and then calls
 * this.
 */
void sn_backlog_write_off(struct sn_backlog *backlog, uint32_t sent_bytes);

/*
 * Count as sent the packets that a killed or stopped sender built and never sent, so that they can
 * be written off. It does so only if no sender has changed @backlog since the previous call. The
 * receiver calls this once a second, and keeps *@last_queued between calls.
 */
void sn_backlog_expire(struct sn_backlog *backlog, uint64_t *last_queued);

#endif
