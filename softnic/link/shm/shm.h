/*
 * The shared-memory link: a ring to each process of this host that we send to. It stands in front
 * of the UDP link, which gets every packet that has no ring.
 *
 * A sender makes a ring in a sealed memfd, and passes that through the receiver's door, a Unix
 * datagram socket, with a secret from the board. It knocks on the same door when the board says
 * that the receiver sleeps.
 */
#ifndef SOFTNIC_LINK_SHM_SHM_H
#define SOFTNIC_LINK_SHM_SHM_H

#include "softnic/core/nic.h"
#include "softnic/host/lease.h"
#include "softnic/link/shm/ring.h"

/*
 * A large ring streams faster, and many of them only fall out of the caches. More peers than
 * there are outlets are reached by UDP, which bounds the memory of a large job.
 */
enum {
	SN_SHM_LARGE_RING_BYTES = 1 << 20,
	SN_SHM_SMALL_RING_BYTES = 256 << 10,
	SN_SHM_LARGE_RINGS = 2,
	SN_SHM_MAX_TX_RINGS = 32
};

/* A process, as opposed to its range, which a later one may get. */
struct sn_shm_peer {
	uint32_t qpn_block;
	uint32_t key;
};

struct sn_shm_tx_ring {
	struct sn_ring_writer writer; /* its ring is NULL while the outlet is free */
	struct sn_shm_peer peer;
	uint32_t woken_sleep; /* the last of the peer's sleeps that we ended */
};

struct sn_shm_rx_ring {
	struct sn_ring_reader reader;
	struct sn_shm_peer peer;
};

/* Under the NIC's lock. */
struct sn_shm {
	struct sn_link link;
	struct sn_ring_sink sink;
	struct sn_link *udp;
	struct sn_nic *nic;
	const struct sn_lease *lease;
	int control_fd; /* -1 if it could not be made */
	uint32_t key;	/* as on the board; 0 if we do not share, or no longer */

	/* What was decided for the process that has @key: an outlet, or NULL for UDP. */
	struct sn_shm_path {
		uint32_t key;
		struct sn_shm_tx_ring *tx_ring;
		uint64_t busy_since_ns; /* undecided, as the door's queue was full */
	} paths[SN_QPN_BLOCKS];
	struct sn_shm_tx_ring tx_rings[SN_SHM_MAX_TX_RINGS];
	uint32_t sleep_count;
	uint32_t unflushed; /* a bit for each outlet */

	struct sn_shm_tx_ring
		*reserved_tx_ring; /* NULL if the reserved packet is in the UDP link */

	uint32_t rx_ring_count;
	struct sn_shm_rx_ring rx_rings[SN_QPN_BLOCKS];
};

/* @shm must be zeroed. Until sn_shm_open() succeeds, it passes everything on to @udp. */
void sn_shm_init(struct sn_shm *shm, struct sn_nic *nic, const struct sn_lease *lease,
		 struct sn_link *udp);

/* Open the door, through which others wake us. With @shares, also take and offer rings. */
void sn_shm_open(struct sn_shm *shm, bool shares);
void sn_shm_close(struct sn_shm *shm);

/* Let receivers see all that was committed, and wake those that sleep. */
void sn_shm_flush(struct sn_shm *shm);

/* Read some of each ring. Returns the number of batches. */
unsigned int sn_shm_receive(struct sn_shm *shm);

/* Read all that has been sent, so that a packet which came another way does not overtake it. */
void sn_shm_catch_up(struct sn_shm *shm);

/* Take the rings and the knocks that wait at the door. */
void sn_shm_read_control(struct sn_shm *shm);

/* Ask for a knock, or for none. Returns false if a ring has packets, so that sleep would be wrong.
 */
bool sn_shm_request_wakeup(struct sn_shm *shm, bool wanted);

/* Wake the background thread of the process of @qpn_block, which may be this one. */
void sn_shm_wake(struct sn_shm *shm, uint32_t qpn_block);

/* Whether a ring for the process of @qpn_block is put off, because its door was full a moment ago.
 */
bool sn_shm_is_setup_pending(const struct sn_shm *shm, uint32_t qpn_block);

/* Let go of the rings of processes that have ended. */
void sn_shm_sweep(struct sn_shm *shm);

/* Between the link's files. */
void sn_shm_init_sending(struct sn_shm *shm);
void sn_shm_drop_tx_ring(struct sn_shm *shm, struct sn_shm_tx_ring *tx_ring);
/* Returns 0 or an errno. */
int sn_shm_set_up_ring(struct sn_shm *shm, struct sn_shm_tx_ring *tx_ring);
bool sn_shm_send_wakeup(struct sn_shm_peer peer, int from_fd);

static inline bool sn_shm_is_present(const struct sn_shm *shm, struct sn_shm_peer peer)
{
	return atomic_load_explicit(&sn_lease_block(shm->lease, peer.qpn_block)->ring_key,
				    memory_order_acquire) == peer.key;
}

#endif
