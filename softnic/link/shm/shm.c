/* Setting up and closing the shared-memory link, and receiving on it. */
#include "softnic/link/shm/shm.h"

#include <sys/mman.h>

#include "softnic/core/port/port.h"

/* After this much from one ring, the device reads the other rings and sends its ACKs. */
enum {
	QUANTUM_BYTES = 32 << 10
};

static void shm_receive_packet(struct sn_ring_sink *sink, struct sn_ip_udp_info *ip_udp,
			       const uint8_t *bytes, size_t len_bytes, uint32_t burst_mtu_bytes)
{
	struct sn_nic *nic = sn_container_of(sink, struct sn_shm, sink)->nic;

	if (burst_mtu_bytes)
		sn_link_hand_in_burst(nic, ip_udp, bytes, len_bytes, burst_mtu_bytes);
	else
		sn_link_hand_in(nic, ip_udp, bytes, len_bytes);
}

void sn_shm_init(struct sn_shm *shm, struct sn_nic *nic, const struct sn_lease *lease,
		 struct sn_link *udp)
{
	shm->nic = nic;
	shm->lease = lease;
	shm->udp = udp;
	shm->control_fd = shm->setup_fd = -1;
	shm->sink.receive = shm_receive_packet;
	sn_shm_init_sending(shm);
}

static void drop_rx_ring(struct sn_shm *shm, struct sn_shm_rx_ring *rx_ring)
{
	munmap(rx_ring->reader.map.ring, sn_ring_footprint(rx_ring->reader.map.size_bytes));
	*rx_ring = shm->rx_rings[--shm->rx_ring_count];
}

/* This may run in a forked child, so it leaves the host's shared memory for the daemon to clear. */
void sn_shm_close(struct sn_shm *shm)
{
	for (uint32_t i = 0; i < shm->tx_ring_limit; i++)
		if (shm->tx_rings[i].writer.map.ring)
			sn_shm_drop_tx_ring(shm, &shm->tx_rings[i]);
	while (shm->rx_ring_count)
		drop_rx_ring(shm, &shm->rx_rings[0]);
	shm->key = 0;
	if (shm->nic) {
		sn_close(&shm->control_fd);
		sn_close(&shm->setup_fd);
	}
}

static unsigned int read_rings(struct sn_shm *shm, uint32_t limit_bytes)
{
	unsigned int batches = 0;

	for (uint32_t i = 0; i < shm->rx_ring_count; i++)
		batches += sn_ring_read(&shm->rx_rings[i].reader, limit_bytes, &shm->sink);
	return batches;
}

bool sn_shm_has_batch(const struct sn_shm *shm)
{
	for (uint32_t i = 0; i < shm->rx_ring_count; i++)
		if (sn_ring_has_batch(&shm->rx_rings[i].reader))
			return true;
	return false;
}

unsigned int sn_shm_receive(struct sn_shm *shm)
{
	return read_rings(shm, QUANTUM_BYTES);
}

void sn_shm_drain(struct sn_shm *shm)
{
	sn_shm_accept_rings(shm);
	read_rings(shm, SN_SHM_MAX_RING_BYTES);
}

bool sn_shm_request_wakeup(struct sn_shm *shm, bool wanted)
{
	_Atomic uint32_t *sleep_number = &sn_lease_own_block(shm->lease)->sleep_number;

	/* Senders read this cache line constantly, so write to it only when the value changes. */
	if (wanted || *sleep_number)
		*sleep_number = wanted ? ++shm->sleep_count << 1 | 1 : 0;
	if (!wanted)
		return true;
	atomic_thread_fence(memory_order_seq_cst);
	return !sn_shm_has_batch(shm);
}

void sn_shm_drop_stale_rings(struct sn_shm *shm)
{
	for (uint32_t i = 0; i < shm->tx_ring_limit; i++)
		if (shm->tx_rings[i].writer.map.ring &&
		    !sn_shm_is_peer_sharing(shm, shm->tx_rings[i].peer))
			sn_shm_drop_tx_ring(shm, &shm->tx_rings[i]);
	for (uint32_t i = shm->rx_ring_count; i--;)
		if (!sn_shm_is_peer_sharing(shm, shm->rx_rings[i].peer) &&
		    !sn_ring_has_batch(&shm->rx_rings[i].reader))
			drop_rx_ring(shm, &shm->rx_rings[i]);
}

bool sn_shm_make_room_for_rx_ring(struct sn_shm *shm)
{
	/* While this device was stopped, any number of senders may have left a ring and ended. */
	if (shm->rx_ring_count == SN_QPN_BLOCKS)
		read_rings(shm, SN_SHM_MAX_RING_BYTES);
	sn_shm_drop_stale_rings(shm);
	return shm->rx_ring_count < SN_QPN_BLOCKS;
}
