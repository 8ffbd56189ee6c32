/*
 * The board is memory that the daemon shares with its clients: one entry for each range of
 * QP numbers. A client also holds a POSIX lock on byte number `range` of the board's file. The
 * kernel drops that lock when the process ends, in whichever PID namespace and however it ends.
 */
#ifndef SOFTNIC_HOST_HOST_SHM_H
#define SOFTNIC_HOST_HOST_SHM_H

#include <stdatomic.h>

#include "softnic/core/cm/registry.h"
#include "softnic/core/counters.h"
#include "softnic/core/port/nak_reasons.h"
#include "softnic/core/qpn.h"
#include "softnic/core/rc/owed_acks.h"
#include "softnic/host/backlog.h"
#include "softnic/host/names.h"
#include "softnic/util/util.h"

enum {
	SN_DELAY_COUNTERS = 1024
};

/* Atomics only, and no lock. A reader trusts no value to be in bounds. */
struct sn_block_state {
	/* The daemon's: the holder's place in the socket group, or 0 while the range is free. */
	_Alignas(64) _Atomic uint32_t socket_index;
	_Atomic uint32_t lease_count; /* how many processes have held the range */
	/* The holder's capture file. It stays when the holder leaves, as its packets may. */
	_Atomic uint64_t capture_identity;
	/* link/shm/shm.h: @control_key is new for each holder, and @ring_key equals it or is 0. */
	_Atomic uint32_t control_key;
	_Atomic uint32_t ring_key;
	_Atomic uint32_t sleep_number; /* 0 while it needs no knock, and new for each sleep */
	_Atomic uint64_t control_secret;
	_Atomic uint32_t socket_overflows;
	_Atomic uint32_t device_index;	    /* the holder's, as in softnic1 */
	_Atomic uint32_t relay_queue_bytes; /* what the daemon has yet to pass on to the holder */

	/* The rest is apart from those, which senders read for every packet. */
	struct sn_backlog backlog;

	/* core/port/liveness.h: the tickets of the last request, and of the last one answered. */
	_Alignas(64) _Atomic uint64_t heartbeat_requests;
	_Atomic uint64_t heartbeat;

	/* link/relay.h: the number of the holder's last relayed packet, and of the last one that
	 * each receiver has read. */
	_Atomic uint32_t relay_number;
	_Atomic uint32_t relays_read[SN_QPN_BLOCKS];
	_Atomic uint16_t delayed_answers[SN_DELAY_COUNTERS]; /* by the holder's QP numbers */

	_Alignas(64) _Atomic uint64_t counters[SN_COUNTER_COUNT]; /* tally.h */
	struct sn_owed_ack owed_acks[SN_OWED_ACKS];
};

struct sn_host_shm {
	_Atomic uint64_t unclaimed_datagrams; /* that were for no process's range */
	_Atomic uint64_t retired_counters[SN_MAX_DEVICES][SN_COUNTER_COUNT];
	struct sn_block_state blocks[SN_QPN_BLOCKS];
	struct sn_registry registry;
	struct sn_nak_reasons nak_reasons;
};

/* The packets up to @number that @sender relayed to @qpn_block have been read, or never will be. */
static inline void sn_host_shm_mark_relay_read(struct sn_block_state *sender, uint32_t qpn_block,
					       uint32_t number)
{
	if ((int32_t)(number - sender->relays_read[qpn_block]) > 0)
		sender->relays_read[qpn_block] = number;
}

/* Memory with no name, which nobody can shrink under another's mapping; or -1 with errno set. */
int sn_shared_file_create(const char *name, size_t len_bytes);

/* These return NULL or -1 with errno set. */
int sn_host_shm_create(void);
struct sn_host_shm *sn_host_shm_map(int fd);
void sn_host_shm_unmap(struct sn_host_shm *host_shm);

/* Take or drop this process's lock on @qpn_block. Returns 0, or -1 with errno set. */
int sn_host_shm_lock_block(int fd, uint32_t qpn_block, bool lock);

/*
 * Open the shared memory @fd again, and keep the @count QPN blocks at @qpn_blocks locked through
 * the new descriptor until sn_host_shm_restore_locks(). Without that, closing @fd would drop the
 * process's locks, and peers would take it for dead. Returns the descriptor, or -1 with errno set.
 */
int sn_host_shm_reopen_locked(int fd, const uint32_t *qpn_blocks, unsigned int count);

/* Make the locks that sn_host_shm_reopen_locked() left on @fd the process's own again. */
void sn_host_shm_restore_locks(int fd, const uint32_t *qpn_blocks, unsigned int count);

/* Take or drop the lock under which ports are bound. It does not wait. */
int sn_host_shm_lock_registry(int fd, bool lock);

/* Whether another process than this one holds @qpn_block. */
bool sn_host_shm_is_block_locked(int fd, uint32_t qpn_block);

#endif
