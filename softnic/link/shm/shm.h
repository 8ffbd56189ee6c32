/*
 * The shared-memory link. A device has a tx ring (ring.h) to each device of this host that it sends
 * to, and an rx ring from each device that sends to it. It makes no difference whether the two are
 * in one process. A packet that has no ring goes on to the UDP link.
 *
 * A sender creates a ring in a sealed memfd. It connects to the receiver's setup socket, and passes
 * the ring together with a secret from the host's shared memory. The connection waits in the listen
 * queue, which has room for all peers, so a receiver that is off its core holds up no sender.
 *
 * When the host's shared memory says that the receiver is asleep, the sender also sends a wakeup to
 * the receiver's control socket, which is a Unix datagram socket.
 */
#ifndef SOFTNIC_LINK_SHM_SHM_H
#define SOFTNIC_LINK_SHM_SHM_H

#include "softnic/core/nic.h"
#include "softnic/host/lease.h"
#include "softnic/link/shm/ring.h"

enum {
	SN_SHM_MAX_RING_BYTES = 1 << 20,
	SN_SHM_MIN_RING_BYTES = 32 << 10
};

/*
 * Identifies one device. The key tells it from other devices that hold the block before or after.
 */
struct sn_shm_peer {
	uint32_t qpn_block;
	uint32_t key;
};

struct sn_shm_tx_ring {
	struct sn_ring_writer writer; /* Its ring is NULL while this tx ring is unused. */
	struct sn_shm_peer peer;
	uint32_t woken_sleep_number; /* The peer's sleep number when it was last sent a wakeup. */
	bool is_unflushed;
};

struct sn_shm_rx_ring {
	struct sn_ring_reader reader;
	struct sn_shm_peer peer;
};

/*
 * The device's lock guards this struct. Once the device has started, the caller of each function
 * below that takes the struct holds that lock.
 */
struct sn_shm {
	struct sn_link link;
	struct sn_ring_sink sink;
	struct sn_link *udp;
	struct sn_nic *nic;
	const struct sn_lease *lease;
	int control_fd; /* It is -1 if the socket could not be opened. */
	int setup_fd;	/* It is -1 if this device accepts no rings. */
	uint32_t key;	/* This device's ring key, or 0 if it does not use rings. */

	/* How the holder of each QPN block is reached. */
	struct sn_shm_path {
		uint32_t key; /* The ring key of the holder that the path was chosen for. */
		struct sn_shm_tx_ring *tx_ring; /* It is NULL for UDP. */
	} paths[SN_QPN_BLOCKS];
	uint64_t setup_retry_ns;   /* No ring is set up before this time. */
	uint64_t setup_timeout_ns; /* Packets wait for a ring until then. It is 0 if none has had
				      to. */
	uint32_t sleep_count;

	/* The ring of the reserved packet, or NULL if the UDP link has that packet. */
	struct sn_shm_tx_ring *reserved_tx_ring;
	uint32_t reserved_packets; /* It is more than 1 for a burst. */

	/* The indexes of the tx rings that have packets to flush. */
	uint32_t unflushed_count;
	uint16_t unflushed[SN_QPN_BLOCKS];

	struct sn_ring_long_stage long_stage;
	uint32_t tx_ring_limit; /* No tx ring from this index on has ever been used. */
	struct sn_shm_tx_ring tx_rings[SN_QPN_BLOCKS];

	uint32_t rx_ring_count;
	struct sn_shm_rx_ring rx_rings[SN_QPN_BLOCKS];
};

/*
 * Set up the zeroed @shm for @nic, whose @lease is held, in front of the link @udp. Until
 * sn_shm_open() enables rings, it passes every packet on to @udp.
 */
void sn_shm_init(struct sn_shm *shm, struct sn_nic *nic, const struct sn_lease *lease,
		 struct sn_link *udp);

/*
 * Open the control socket, through which other devices can wake this one. With @uses_rings, also
 * open the setup socket, and send and accept rings. If a socket cannot be opened, the device goes
 * on with UDP alone.
 */
void sn_shm_open(struct sn_shm *shm, bool uses_rings);

/* Unmap every ring and close the sockets. @shm may be zeroed, or closed already. */
void sn_shm_close(struct sn_shm *shm);

/* Make every committed packet visible to its receiver, and wake the receivers that are asleep. */
void sn_shm_flush(struct sn_shm *shm);

/* Return whether any rx ring has packets. */
bool sn_shm_has_batch(const struct sn_shm *shm);

/* Give the NIC up to about 32 KiB of packets from each rx ring. Returns the number of batches. */
unsigned int sn_shm_receive(struct sn_shm *shm);

/*
 * Accept any new rings, and give the NIC all the packets that the rx rings hold. Call this before
 * handling a packet that came by another path and must not overtake them.
 */
void sn_shm_drain(struct sn_shm *shm);

/* Discard the wakeups that the control socket holds. */
void sn_shm_read_control(struct sn_shm *shm);

/* Map the new rings that wait at the setup socket. This may give packets to the NIC. */
void sn_shm_accept_rings(struct sn_shm *shm);

/*
 * Tell senders whether a wakeup is @wanted after their next packet. Returns false if one is wanted
 * but an rx ring already has packets. The caller must then not sleep.
 */
bool sn_shm_request_wakeup(struct sn_shm *shm, bool wanted);

/* Wake the background thread of the device that holds @qpn_block, which may be this device. */
void sn_shm_wake(struct sn_shm *shm, uint32_t qpn_block);

/*
 * Unmap the rings of peers that have gone or stopped using rings. An rx ring stays until it is
 * empty.
 */
void sn_shm_drop_stale_rings(struct sn_shm *shm);

/* Only the files of this folder use the functions below. */

/* Fill in the operations of @shm->link. @shm->udp must be set. */
void sn_shm_init_sending(struct sn_shm *shm);

/* Return whether another rx ring fits. To make room, this may give packets to the NIC. */
bool sn_shm_make_room_for_rx_ring(struct sn_shm *shm);

/* Unmap @tx_ring, which must be mapped, and mark it unused. Its unflushed packets are lost. */
void sn_shm_drop_tx_ring(struct sn_shm *shm, struct sn_shm_tx_ring *tx_ring);

/*
 * Create and map the memory of @tx_ring, whose peer and size are set, and send it to the peer.
 * Returns 0 or an errno, which is ESRCH if the peer has gone.
 */
int sn_shm_set_up_ring(struct sn_shm *shm, struct sn_shm_tx_ring *tx_ring);

/*
 * Send a wakeup from the socket @from_fd to the control socket of @peer. Returns false on failure.
 */
bool sn_shm_send_wakeup(struct sn_shm_peer peer, int from_fd);

/* Return whether the host's shared memory shows that @peer still holds its block and uses rings. */
static inline bool sn_shm_is_peer_sharing(const struct sn_shm *shm, struct sn_shm_peer peer)
{
	return atomic_load_explicit(&sn_lease_block(shm->lease, peer.qpn_block)->ring_key,
				    memory_order_acquire) == peer.key;
}

#endif
