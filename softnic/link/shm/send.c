/* Sending on the shared-memory link: choosing a ring or UDP for each peer, and waking the peer. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "softnic/link/shm/shm.h"

/* While the kernel takes no ring, a device tries this often, and packets wait this long. */
#define SETUP_RETRY_NS SN_MS_NS
#define SETUP_TIMEOUT_NS (500 * SN_MS_NS)

/*
 * Return the size of the tx ring at @index. A large ring streams faster, but many large rings no
 * longer fit in the caches. The smaller sizes also bound the memory of a large job.
 */
static uint32_t ring_bytes_at(uint32_t index)
{
	if (index < 2)
		return SN_SHM_MAX_RING_BYTES;
	if (index < 16)
		return SN_SHM_MAX_RING_BYTES / 4;
	return index < 64 ? SN_SHM_MAX_RING_BYTES / 8 : SN_SHM_MIN_RING_BYTES;
}

void sn_shm_drop_tx_ring(struct sn_shm *shm, struct sn_shm_tx_ring *tx_ring)
{
	munmap(tx_ring->writer.map.ring, sn_ring_footprint(tx_ring->writer.map.size_bytes));
	tx_ring->writer.map.ring = NULL;
	for (uint32_t i = 0; tx_ring->is_unflushed; i++) {
		if (&shm->tx_rings[shm->unflushed[i]] != tx_ring)
			continue;
		shm->unflushed[i] = shm->unflushed[--shm->unflushed_count];
		tx_ring->is_unflushed = false;
	}
	shm->paths[tx_ring->peer.qpn_block].tx_ring = NULL;
}

/*
 * Set up a ring to @peer in a free element of @shm->tx_rings, and store it in @path. Returns 0 or
 * an errno, which is EUSERS if no element is free.
 */
static int open_tx_ring(struct sn_shm *shm, struct sn_shm_path *path, struct sn_shm_peer peer)
{
	for (uint32_t i = 0; i < SN_QPN_BLOCKS; i++) {
		struct sn_shm_tx_ring *tx_ring = &shm->tx_rings[i];

		if (tx_ring->writer.map.ring && !sn_shm_is_peer_sharing(shm, tx_ring->peer))
			sn_shm_drop_tx_ring(shm, tx_ring);
		if (tx_ring->writer.map.ring)
			continue;
		*tx_ring = (struct sn_shm_tx_ring){ .writer.long_stage = &shm->long_stage,
						    .peer = peer };
		tx_ring->writer.hides_until_flush = shm->nic->ops->flush_tap;
		tx_ring->writer.map.size_bytes = ring_bytes_at(i);
		shm->tx_ring_limit = sn_max(shm->tx_ring_limit, i + 1);

		int err = sn_shm_set_up_ring(shm, tx_ring);

		path->tx_ring = err ? NULL : tx_ring;
		return err;
	}
	return EUSERS;
}

static bool has_setup_timed_out(const struct sn_shm *shm)
{
	return shm->setup_timeout_ns && shm->nic->now_ns >= shm->setup_timeout_ns;
}

/*
 * Decide whether @peer is reached by a ring or by UDP. Returns false if that must be tried again.
 *
 * A user may have only RLIMIT_NOFILE descriptors in transit, which 33 processes that all connect to
 * each other can exceed. That passes as soon as the receivers have run.
 */
static SN_COLD bool choose_path(struct sn_shm *shm, struct sn_shm_path *path,
				struct sn_shm_peer peer)
{
	if (path->tx_ring)
		sn_shm_drop_tx_ring(shm, path->tx_ring);
	if (peer.key && shm->nic->now_ns < shm->setup_retry_ns)
		return false;

	int err = peer.key ? open_tx_ring(shm, path, peer) : 0;

	if (err == ETOOMANYREFS && !has_setup_timed_out(shm)) {
		shm->setup_retry_ns = shm->nic->now_ns + SETUP_RETRY_NS;
		return false;
	}
	if (path->tx_ring)
		shm->setup_timeout_ns = 0;
	if (err)
		sn_log_verbose(
			shm->nic,
			"cannot share memory with the process of the QPs from %#08x, so UDP is "
			"used: %s",
			peer.qpn_block << SN_QPN_BLOCK_SHIFT, strerror(err));
	path->key = peer.key;
	return true;
}

/*
 * Return the path to the holder of @qpn_block, or NULL while it is undecided. The path is chosen
 * once for each holder, so that the packets to it stay in order.
 */
static const struct sn_shm_path *path_to(struct sn_shm *shm, const struct sn_route *route,
					 uint32_t qpn_block)
{
	static const struct sn_shm_path by_udp;

	if (!shm->key || !route->is_on_host)
		return &by_udp;

	struct sn_shm_path *path = &shm->paths[qpn_block];
	uint32_t key = atomic_load_explicit(&sn_lease_block(shm->lease, qpn_block)->ring_key,
					    memory_order_acquire);

	if (path->key != key && !choose_path(shm, path, (struct sn_shm_peer){ qpn_block, key }))
		return NULL;
	return path;
}

static uint32_t burst_bytes_on(const struct sn_shm_path *path)
{
	return path && path->tx_ring ? sn_ring_burst_bytes(path->tx_ring->writer.map.size_bytes)
				     : 0;
}

static uint32_t shm_burst_bytes_to(struct sn_link *link, const struct sn_route *route,
				   uint32_t qpn_block)
{
	return burst_bytes_on(
		path_to(sn_container_of(link, struct sn_shm, link), route, qpn_block));
}

static uint8_t *shm_reserve(struct sn_link *link, const struct sn_route *route,
			    const struct sn_packet *packet, struct sn_ip_udp_info *ip_udp)
{
	struct sn_shm *shm = sn_container_of(link, struct sn_shm, link);
	const struct sn_shm_path *path = path_to(shm, route, sn_qpn_block(packet->dest_qpn));

	if (!path) {
		if (!shm->setup_timeout_ns)
			shm->setup_timeout_ns = shm->nic->now_ns + SETUP_TIMEOUT_NS;
		return NULL;
	}
	shm->reserved_tx_ring = path->tx_ring;
	if (packet->burst_mtu_bytes && packet->payload_bytes > burst_bytes_on(path))
		return NULL;
	if (!path->tx_ring)
		return shm->udp->reserve(shm->udp, route, packet, ip_udp);
	ip_udp->src_port = ip_udp->dst_port = shm->lease->port;
	/* Only an injected fault can damage a packet in a ring. */
	ip_udp->lacks_icrc = !shm->nic->link->intercept;
	shm->reserved_packets = packet->burst_mtu_bytes ? sn_burst_packets(packet) : 1;

	struct sn_ring_entry entry = { sn_packet_bytes(packet), packet->burst_mtu_bytes,
				       ip_udp->lacks_icrc };

	return sn_ring_reserve(&path->tx_ring->writer, route, entry);
}

/*
 * Wake the receiver of @tx_ring, once for each of its sleeps. Every sender sends its own wakeup, so
 * a sender that dies or stops here does not delay the packets of the others.
 */
static void wake_receiver(struct sn_shm *shm, struct sn_shm_tx_ring *tx_ring)
{
	uint32_t sleep_number = atomic_load_explicit(
		&sn_lease_block(shm->lease, tx_ring->peer.qpn_block)->sleep_number,
		memory_order_relaxed);

	if (sleep_number && sleep_number != tx_ring->woken_sleep_number &&
	    sn_shm_send_wakeup(tx_ring->peer, shm->control_fd))
		tx_ring->woken_sleep_number = sleep_number;
}

static void shm_commit(struct sn_link *link)
{
	struct sn_shm *shm = sn_container_of(link, struct sn_shm, link);
	struct sn_shm_tx_ring *tx_ring = shm->reserved_tx_ring;

	if (!tx_ring) {
		shm->udp->commit(shm->udp);
		return;
	}
	sn_ring_commit(&tx_ring->writer);
	if (!tx_ring->is_unflushed)
		shm->unflushed[shm->unflushed_count++] = tx_ring - shm->tx_rings;
	tx_ring->is_unflushed = true;
	shm->nic->counters.shared_packets += shm->reserved_packets;
}

void sn_shm_flush(struct sn_shm *shm)
{
	if (shm->nic->ops->flush_tap)
		shm->nic->ops->flush_tap(shm->nic);
	for (uint32_t i = 0; i < shm->unflushed_count; i++)
		sn_ring_flush(&shm->tx_rings[shm->unflushed[i]].writer);
	/*
	 * A receiver requests a wakeup and then checks its rings, with a fence in between. So
	 * either it sees these packets, or this sender sees its request.
	 */
	atomic_thread_fence(memory_order_seq_cst);
	while (shm->unflushed_count) {
		struct sn_shm_tx_ring *tx_ring =
			&shm->tx_rings[shm->unflushed[--shm->unflushed_count]];

		tx_ring->is_unflushed = false;
		wake_receiver(shm, tx_ring);
	}
}

/* Limit cwnd to half of a ring, which leaves the other half to responses and datagrams. */
static uint32_t shm_buffer_bytes_to(struct sn_link *link, const struct sn_route *route,
				    uint32_t qpn_block)
{
	struct sn_shm *shm = sn_container_of(link, struct sn_shm, link);
	const struct sn_shm_path *path = path_to(shm, route, qpn_block);

	if (!path)
		return SN_SHM_MIN_RING_BYTES / 2;
	return path->tx_ring ? path->tx_ring->writer.map.size_bytes / 2 : link->buffer_bytes;
}

void sn_shm_init_sending(struct sn_shm *shm)
{
	shm->link = (struct sn_link){ .reserve = shm_reserve,
				      .burst_bytes_to = shm_burst_bytes_to,
				      .commit = shm_commit,
				      .buffer_bytes_to = shm_buffer_bytes_to,
				      .buffer_bytes = shm->udp->buffer_bytes };
}
