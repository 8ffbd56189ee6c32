/* The shared-memory link's life, and its way in. */
#include "softnic/link/shm/shm.h"

#include <sys/mman.h>

#include "softnic/core/port/port.h"

/* After this much from one ring, the others and the ACKs have their turn. */
enum {
	TURN_BYTES = 32 << 10
};

static void take_packet(struct sn_ring_sink *sink, struct sn_ip_udp_info *ip_udp,
			const uint8_t *bytes, size_t len_bytes)
{
	sn_link_hand_in(sn_container_of(sink, struct sn_shm, sink)->nic, ip_udp, bytes, len_bytes);
}

void sn_shm_init(struct sn_shm *shm, struct sn_nic *nic, const struct sn_lease *lease,
		 struct sn_link *udp)
{
	shm->nic = nic;
	shm->lease = lease;
	shm->udp = udp;
	shm->control_fd = -1;
	shm->sink.take = take_packet;
	sn_shm_init_sending(shm);
}

static void drop_rx_ring(struct sn_shm *shm, struct sn_shm_rx_ring *rx_ring)
{
	munmap(rx_ring->reader.map.ring, sn_ring_footprint(rx_ring->reader.map.size_bytes));
	*rx_ring = shm->rx_rings[--shm->rx_ring_count];
}

/* The board is left to the daemon, as this may be a forked child. */
void sn_shm_close(struct sn_shm *shm)
{
	for (int i = 0; i < SN_SHM_MAX_TX_RINGS; i++)
		if (shm->tx_rings[i].writer.map.ring)
			sn_shm_drop_tx_ring(shm, &shm->tx_rings[i]);
	while (shm->rx_ring_count)
		drop_rx_ring(shm, &shm->rx_rings[0]);
	shm->key = 0;
	if (shm->nic)
		sn_close(&shm->control_fd);
}

static unsigned int read_rings(struct sn_shm *shm, uint32_t limit_bytes)
{
	unsigned int batches = 0;

	for (uint32_t i = 0; i < shm->rx_ring_count; i++)
		batches += sn_ring_read(&shm->rx_rings[i].reader, limit_bytes, &shm->sink);
	return batches;
}

unsigned int sn_shm_receive(struct sn_shm *shm)
{
	return read_rings(shm, TURN_BYTES);
}

void sn_shm_catch_up(struct sn_shm *shm)
{
	sn_shm_read_control(shm);
	/* That may have taken the knock that was to wake the background thread. */
	if (sn_lease_own_block(shm->lease)->sleep_number)
		sn_shm_request_wakeup(shm, true);
	read_rings(shm, SN_SHM_LARGE_RING_BYTES);
}

bool sn_shm_request_wakeup(struct sn_shm *shm, bool wanted)
{
	_Atomic uint32_t *sleep_number = &sn_lease_own_block(shm->lease)->sleep_number;

	/* Senders read this line all the time, so write it only for a change. */
	if (wanted || *sleep_number)
		*sleep_number = wanted ? ++shm->sleep_count << 1 | 1 : 0;
	atomic_thread_fence(memory_order_seq_cst);
	for (uint32_t i = 0; wanted && i < shm->rx_ring_count; i++)
		if (sn_ring_has_batch(&shm->rx_rings[i].reader))
			return false;
	return true;
}

void sn_shm_sweep(struct sn_shm *shm)
{
	for (int i = 0; i < SN_SHM_MAX_TX_RINGS; i++)
		if (shm->tx_rings[i].writer.map.ring &&
		    !sn_shm_is_present(shm, shm->tx_rings[i].peer))
			sn_shm_drop_tx_ring(shm, &shm->tx_rings[i]);
	for (uint32_t i = shm->rx_ring_count; i--;)
		if (!sn_shm_is_present(shm, shm->rx_rings[i].peer) &&
		    !sn_ring_has_batch(&shm->rx_rings[i].reader))
			drop_rx_ring(shm, &shm->rx_rings[i]);
}
