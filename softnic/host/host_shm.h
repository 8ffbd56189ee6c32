/*
 * The host's shared memory: a memfd that the daemon creates and every process with a device maps.
 * It has the controls, the state of each QPN block, the rdma_cm registry and the NAK reasons.
 *
 * For each QPN block that its devices hold, a process also holds a POSIX lock on the byte of the
 * file whose offset is the block's number. The kernel drops those locks when the process ends,
 * however it ends, so they show even across PID namespaces whether a holder is alive.
 */
#ifndef SOFTNIC_HOST_HOST_SHM_H
#define SOFTNIC_HOST_HOST_SHM_H

#include <stdatomic.h>

#include "softnic/core/cm/registry.h"
#include "softnic/core/counters.h"
#include "softnic/core/port/nak_reasons.h"
#include "softnic/core/port/pending_acks.h"
#include "softnic/core/qpn.h"
#include "softnic/host/backlog.h"
#include "softnic/host/controls.h"
#include "softnic/host/partition.h"
#include "softnic/util/util.h"

enum {
	SN_DELAY_COUNTERS = 1024,
	SN_HOST_PORTS_BYTES = 48 << 10
};

/*
 * The state of one QPN block. Its holder is the device that has leased the block. No lock guards
 * the members, and a reader must not trust any value to be in bounds.
 */
struct sn_block_state {
	/*
	 * The index of the holder's socket in the reuseport group, or 0 while the block is free.
	 * The daemon writes it.
	 */
	_Alignas(64) _Atomic uint32_t socket_index;
	_Atomic uint32_t lease_count; /* How many devices have held the block so far. */
	/*
	 * Identifies the holder's capture file. It stays set after the holder has gone, because the
	 * holder's packets may still be unread.
	 */
	_Atomic uint64_t capture_identity;
	/* A random number for each holder, which is part of its control socket's name. */
	_Atomic uint32_t control_key;
	/*
	 * Equals @control_key while the holder accepts rings (link/shm/shm.h), and is otherwise 0.
	 */
	_Atomic uint32_t ring_key;
	/* It is 0 while the holder needs no wakeup, and has a new value for each sleep. */
	_Atomic uint32_t sleep_number;
	/* A ring setup message to the holder must contain this number. */
	_Atomic uint64_t control_secret;
	_Atomic uint32_t socket_overflows;  /* Datagrams that the holder's socket has dropped. */
	_Atomic uint32_t device_index;	    /* The holder's index, which is 1 for softnic1. */
	_Atomic uint32_t relay_queue_bytes; /* What the daemon has queued for the holder. */

	/*
	 * Senders read the members above for every packet, so the members below, which change
	 * often, are on other cache lines.
	 */
	struct sn_backlog backlog;

	/*
	 * The tickets of the last heartbeat request, and of the last one that the holder has
	 * answered. See core/port/liveness.h.
	 */
	_Alignas(64) _Atomic uint64_t heartbeat_requests;
	_Atomic uint64_t heartbeat;

	/* Counts the packets that the holder has relayed through the daemon. See link/relay.h. */
	_Atomic uint32_t relay_count;
	/* How many of those the daemon has taken from its connection and passed on, modulo 2^31. */
	_Atomic uint32_t relays_forwarded;
	/* For each receiver's block, the number of the last such packet that has been read. */
	_Atomic uint32_t relays_read[SN_QPN_BLOCKS];
	/* How often a response to a QP of the holder was delayed, indexed by the QPN's low bits. */
	_Atomic uint16_t delayed_responses[SN_DELAY_COUNTERS];

	_Alignas(64) _Atomic uint64_t counters[SN_COUNTER_COUNT]; /* See host_counters.h. */
	struct sn_pending_ack pending_acks[SN_PENDING_ACKS];
	struct sn_partition partition;
};

/* What lasts as long as the daemon, which keeps it while no device is open. */
struct sn_lasting_state {
	/* For each device index, the totals of the devices that have been closed. */
	_Atomic uint64_t retired_counters[SN_MAX_DEVICES][SN_COUNTER_COUNT];
	_Alignas(64) struct sn_controls controls;
};

struct sn_host_shm {
	_Atomic uint64_t unclaimed_datagrams; /* Datagrams that were for no device. */
	struct sn_lasting_state lasting;
	struct sn_block_state blocks[SN_QPN_BLOCKS];
	struct sn_registry registry;
	struct sn_nak_reasons nak_reasons;
	/* The ports of --network, as netem/switch_table.h lays them out. */
	_Alignas(64) uint8_t switch_ports[SN_HOST_PORTS_BYTES];
};

/*
 * Record that the packets up to @number, which the holder of @sender relayed to @qpn_block, have
 * been read or never will be.
 */
static inline void sn_host_shm_mark_relay_read(struct sn_block_state *sender, uint32_t qpn_block,
					       uint32_t number)
{
	if ((int32_t)(number - sender->relays_read[qpn_block]) > 0)
		sender->relays_read[qpn_block] = number;
}

/* Count a delay of a response to the QP @qpn, which belongs to the holder of @requester. */
static inline void sn_host_shm_count_delayed_response(struct sn_block_state *requester,
						      uint32_t qpn)
{
	requester->delayed_responses[qpn % SN_DELAY_COUNTERS]++;
}

/*
 * Create a memfd of @len_bytes that is sealed against shrinking, so that no process can make
 * another's mapping fault. @name shows only in /proc. Returns the descriptor, or -1 with errno set,
 * which is EFBIG if RLIMIT_FSIZE is too low.
 */
int sn_shared_file_create(const char *name, size_t len_bytes);

/* Create the host's shared memory, zeroed. Returns its descriptor, or -1 with errno set. */
int sn_host_shm_create(void);

/* Map the host's shared memory from @fd. Returns NULL with errno set on failure. */
struct sn_host_shm *sn_host_shm_map(int fd);

/* Unmap @host_shm, unless it is NULL. */
void sn_host_shm_unmap(struct sn_host_shm *host_shm);

/*
 * Take or drop this process's lock on @qpn_block in the shared memory @fd, without waiting. Returns
 * 0, or -1 with errno set.
 */
int sn_host_shm_lock_block(int fd, uint32_t qpn_block, bool lock);

/*
 * Open the shared memory @fd again, and keep the @count QPN blocks at @qpn_blocks locked through
 * the new descriptor until sn_host_shm_restore_locks(). Without that, closing @fd would drop the
 * process's locks, and peers would take it for dead. Returns the descriptor, or -1 with errno set.
 */
int sn_host_shm_reopen_locked(int fd, const uint32_t *qpn_blocks, unsigned int count);

/* Make the locks that sn_host_shm_reopen_locked() left on @fd the process's own again. */
void sn_host_shm_restore_locks(int fd, const uint32_t *qpn_blocks, unsigned int count);

/*
 * Take or drop this process's lock on the rdma_cm registry in the shared memory @fd, without
 * waiting. Returns 0, or -1 with errno set, as when another process has the lock.
 */
int sn_host_shm_lock_registry(int fd, bool lock);

/*
 * Return whether another process has locked @qpn_block in the shared memory @fd. It does not see
 * the locks of the calling process, so a device must use sn_lease_is_block_held() instead.
 */
bool sn_host_shm_is_block_locked(int fd, uint32_t qpn_block);

#endif
