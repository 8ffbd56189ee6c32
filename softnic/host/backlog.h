/*
 * A socket drops what exceeds its buffer, so fast senders would make a receiver lose packets
 * merely because it waits for a core. Within one host, senders therefore count in shared memory
 * what they have queued for each process, and wait when that is too much. It is what PFC does for
 * a lossless fabric.
 *
 * A packet costs its bytes and SN_PACKET_COST_BYTES. No function here needs a lock.
 */
#ifndef SOFTNIC_HOST_BACKLOG_H
#define SOFTNIC_HOST_BACKLOG_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* The totals wrap. Zeroed, it is empty. */
struct sn_backlog {
	/* The senders': all that was ever queued, above the part that has not left them yet. */
	_Alignas(64) _Atomic uint64_t queued;
	_Alignas(64) _Atomic uint32_t taken_bytes; /* the receiver's: all that was read or lost */
};

/* Forget all that is queued, because the socket has a new owner. */
void sn_backlog_clear(struct sn_backlog *backlog);

/* Whether less than @limit_bytes waits for the receiver. */
bool sn_backlog_has_room(const struct sn_backlog *backlog, uint32_t limit_bytes);

/* A sender calls the first when it builds a packet, and the second once the kernel has had it. */
void sn_backlog_add(struct sn_backlog *backlog, uint32_t cost_bytes);
void sn_backlog_mark_sent(struct sn_backlog *backlog, uint32_t cost_bytes);

/* The receiver has read packets of @cost_bytes. */
void sn_backlog_take(struct sn_backlog *backlog, uint32_t cost_bytes);

/*
 * Write off the packets that were lost on the way. The receiver notes sn_backlog_sent_bytes(),
 * reads all that its socket then holds, and gives that number to sn_backlog_settle().
 */
uint32_t sn_backlog_sent_bytes(const struct sn_backlog *backlog);
void sn_backlog_settle(struct sn_backlog *backlog, uint32_t sent_bytes);

/*
 * Count as sent what a killed or stopped sender never sent. The receiver calls this once a second,
 * and keeps *@last_queued between calls.
 */
void sn_backlog_expire(struct sn_backlog *backlog, uint64_t *last_queued);

#endif
