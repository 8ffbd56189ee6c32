/* The shared-memory link's way out. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "softnic/link/shm/shm.h"

#define RING_SETUP_TIMEOUT_NS (50 * SN_MS_NS)

static uint32_t bit_of(const struct sn_shm *shm, const struct sn_shm_tx_ring *tx_ring)
{
	return 1U << (tx_ring - shm->tx_rings);
}

void sn_shm_drop_tx_ring(struct sn_shm *shm, struct sn_shm_tx_ring *tx_ring)
{
	munmap(tx_ring->writer.map.ring, sn_ring_footprint(tx_ring->writer.map.size_bytes));
	tx_ring->writer.map.ring = NULL;
	shm->unflushed &= ~bit_of(shm, tx_ring);
	shm->paths[tx_ring->peer.qpn_block].tx_ring = NULL;
}

/* Returns 0 with @path->outlet set, or an errno. */
static int open_tx_ring(struct sn_shm *shm, struct sn_shm_path *path, struct sn_shm_peer peer)
{
	for (int i = 0; i < SN_SHM_MAX_TX_RINGS; i++) {
		struct sn_shm_tx_ring *tx_ring = &shm->tx_rings[i];

		if (tx_ring->writer.map.ring && !sn_shm_is_present(shm, tx_ring->peer))
			sn_shm_drop_tx_ring(shm, tx_ring);
		if (tx_ring->writer.map.ring)
			continue;
		*tx_ring = (struct sn_shm_tx_ring){ .peer = peer };
		tx_ring->writer.map.size_bytes =
			i < SN_SHM_LARGE_RINGS ? SN_SHM_LARGE_RING_BYTES : SN_SHM_SMALL_RING_BYTES;

		int err = sn_shm_set_up_ring(shm, tx_ring);

		path->tx_ring = err ? NULL : tx_ring;
		return err;
	}
	return EUSERS;
}

bool sn_shm_is_setup_pending(const struct sn_shm *shm, uint32_t qpn_block)
{
	uint64_t since_ns = shm->paths[qpn_block].busy_since_ns;

	return since_ns && shm->nic->now_ns - since_ns < RING_SETUP_TIMEOUT_NS;
}

/* Returns false if the process has too many offers queued, and should be asked again. */
static bool choose_path(struct sn_shm *shm, struct sn_shm_path *path, struct sn_shm_peer peer)
{
	if (path->tx_ring)
		sn_shm_drop_tx_ring(shm, path->tx_ring);

	int err = peer.key ? open_tx_ring(shm, path, peer) : 0;

	if (err == EAGAIN && !path->busy_since_ns)
		path->busy_since_ns = shm->nic->now_ns;
	if (err == EAGAIN && sn_shm_is_setup_pending(shm, peer.qpn_block))
		return false;
	if (err)
		sn_log_verbose(
			shm->nic,
			"cannot share memory with the process of the QPs from %#08x, so UDP is "
			"used: %s",
			peer.qpn_block << SN_QPN_BLOCK_SHIFT, strerror(err));
	path->key = peer.key;
	path->busy_since_ns = 0;
	return true;
}

/* The way to a process is chosen once, so that its packets stay in order. NULL while it is not. */
static const struct sn_shm_path *path_to(struct sn_shm *shm, const struct sn_route *route,
					 uint32_t qpn_block)
{
	static const struct sn_shm_path by_udp;

	if (!shm->key || !route->is_on_host)
		return &by_udp;

	struct sn_shm_path *path = &shm->paths[qpn_block];
	uint32_t key = atomic_load_explicit(&sn_lease_block(shm->lease, qpn_block)->ring_key,
					    memory_order_acquire);

	return path->key == key || choose_path(shm, path, (struct sn_shm_peer){ qpn_block, key })
		       ? path
		       : NULL;
}

static uint8_t *reserve(struct sn_link *link, const struct sn_route *route,
			const struct sn_packet *packet, struct sn_ip_udp_info *ip_udp)
{
	struct sn_shm *shm = sn_container_of(link, struct sn_shm, link);
	const struct sn_shm_path *path = path_to(shm, route, sn_qpn_block(packet->dest_qpn));

	if (!path)
		return NULL;
	shm->reserved_tx_ring = path->tx_ring;
	if (!path->tx_ring)
		return shm->udp->reserve(shm->udp, route, packet, ip_udp);
	ip_udp->src_port = ip_udp->dst_port = shm->lease->port;
	return sn_ring_reserve(&path->tx_ring->writer, route, sn_packet_bytes(packet));
}

/* Each sender knocks for itself, so one that dies or stops here keeps no other's packets waiting.
 */
static void wake(struct sn_shm *shm, struct sn_shm_tx_ring *tx_ring)
{
	uint32_t sleep_number = atomic_load_explicit(
		&sn_lease_block(shm->lease, tx_ring->peer.qpn_block)->sleep_number,
		memory_order_relaxed);

	if (sleep_number && sleep_number != tx_ring->woken_sleep &&
	    sn_shm_send_wakeup(tx_ring->peer, shm->control_fd))
		tx_ring->woken_sleep = sleep_number;
}

static void commit(struct sn_link *link)
{
	struct sn_shm *shm = sn_container_of(link, struct sn_shm, link);
	struct sn_shm_tx_ring *tx_ring = shm->reserved_tx_ring;

	if (!tx_ring) {
		shm->udp->commit(shm->udp);
		return;
	}
	sn_ring_commit(&tx_ring->writer);
	shm->unflushed |= bit_of(shm, tx_ring);
	shm->nic->counters.shared_packets++;
}

void sn_shm_flush(struct sn_shm *shm)
{
	for (uint32_t left = shm->unflushed; left; left &= left - 1)
		sn_ring_flush(&shm->tx_rings[__builtin_ctz(left)].writer);
	/* A receiver asks for a knock and then looks at its rings, so one of us sees the other. */
	atomic_thread_fence(memory_order_seq_cst);
	for (; shm->unflushed; shm->unflushed &= shm->unflushed - 1)
		wake(shm, &shm->tx_rings[__builtin_ctz(shm->unflushed)]);
}

/* Half a ring leaves the other half to responses and datagrams. */
static uint32_t buffer_bytes_to(struct sn_link *link, const struct sn_route *route,
				uint32_t qpn_block)
{
	struct sn_shm *shm = sn_container_of(link, struct sn_shm, link);
	const struct sn_shm_path *path = path_to(shm, route, qpn_block);

	if (!path)
		return SN_SHM_SMALL_RING_BYTES / 2;
	return path->tx_ring ? path->tx_ring->writer.map.size_bytes / 2 : link->buffer_bytes;
}

void sn_shm_init_sending(struct sn_shm *shm)
{
	shm->link = (struct sn_link){ .reserve = reserve,
				      .commit = commit,
				      .buffer_bytes_to = buffer_bytes_to,
				      .buffer_bytes = shm->udp->buffer_bytes };
}
