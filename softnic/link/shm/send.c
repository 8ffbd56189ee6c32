/* The shared-memory link's way out. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "softnic/link/shm/shm.h"

#define DOOR_PATIENCE_NS (50 * SN_MS_NS)

static uint32_t bit_of(const struct sn_shm *shm, const struct sn_shm_outlet *outlet)
{
	return 1U << (outlet - shm->outlets);
}

void sn_shm_drop_outlet(struct sn_shm *shm, struct sn_shm_outlet *outlet)
{
	munmap(outlet->writer.map.ring, sn_ring_footprint(outlet->writer.map.size_bytes));
	outlet->writer.map.ring = NULL;
	shm->unflushed &= ~bit_of(shm, outlet);
	shm->ways[outlet->peer.range].outlet = NULL;
}

/* Returns 0 with @way->outlet set, or an errno. */
static int open_outlet(struct sn_shm *shm, struct sn_shm_way *way, struct sn_shm_peer peer)
{
	for (int i = 0; i < SN_SHM_MAX_OUTLETS; i++) {
		struct sn_shm_outlet *outlet = &shm->outlets[i];

		if (outlet->writer.map.ring && !sn_shm_is_present(shm, outlet->peer))
			sn_shm_drop_outlet(shm, outlet);
		if (outlet->writer.map.ring)
			continue;
		*outlet = (struct sn_shm_outlet){ .peer = peer };
		outlet->writer.map.size_bytes =
			i < SN_SHM_LARGE_RINGS ? SN_SHM_LARGE_RING_BYTES : SN_SHM_SMALL_RING_BYTES;

		int err = sn_shm_offer_ring(shm, outlet);

		way->outlet = err ? NULL : outlet;
		return err;
	}
	return EUSERS;
}

bool sn_shm_is_offer_pending(const struct sn_shm *shm, uint32_t range)
{
	uint64_t since_ns = shm->ways[range].busy_since_ns;

	return since_ns && shm->nic->now_ns - since_ns < DOOR_PATIENCE_NS;
}

/* Returns false if the process has too many offers queued, and should be asked again. */
static bool choose_way(struct sn_shm *shm, struct sn_shm_way *way, struct sn_shm_peer peer)
{
	if (way->outlet)
		sn_shm_drop_outlet(shm, way->outlet);

	int err = peer.key ? open_outlet(shm, way, peer) : 0;

	if (err == EAGAIN && !way->busy_since_ns)
		way->busy_since_ns = shm->nic->now_ns;
	if (err == EAGAIN && sn_shm_is_offer_pending(shm, peer.range))
		return false;
	if (err)
		sn_note(shm->nic,
			"cannot share memory with the process of the QPs from %#08x, so UDP is "
			"used: %s",
			peer.range << SN_RANGE_SHIFT, strerror(err));
	way->key = peer.key;
	way->busy_since_ns = 0;
	return true;
}

/* The way to a process is chosen once, so that its packets stay in order. NULL while it is not. */
static const struct sn_shm_way *way_to(struct sn_shm *shm, const struct sn_route *route,
				       uint32_t range)
{
	static const struct sn_shm_way by_udp;

	if (!shm->key || !route->local)
		return &by_udp;

	struct sn_shm_way *way = &shm->ways[range];
	uint32_t key =
		atomic_load_explicit(&sn_shm_entry(shm, range)->ring_key, memory_order_acquire);

	return way->key == key || choose_way(shm, way, (struct sn_shm_peer){ range, key }) ? way
											   : NULL;
}

static uint8_t *reserve(struct sn_link *link, const struct sn_route *route,
			const struct sn_packet *packet, struct sn_envelope *envelope)
{
	struct sn_shm *shm = sn_container_of(link, struct sn_shm, link);
	const struct sn_shm_way *way = way_to(shm, route, sn_qpn_range(packet->dest_qpn));

	if (!way)
		return NULL;
	shm->reserved_outlet = way->outlet;
	if (!way->outlet)
		return shm->udp->reserve(shm->udp, route, packet, envelope);
	envelope->src_port = envelope->dst_port = shm->lease->port;
	return sn_ring_reserve(&way->outlet->writer, route, sn_packet_bytes(packet));
}

/* Each sender knocks for itself, so one that dies or stops here keeps no other's packets waiting.
 */
static void wake(struct sn_shm *shm, struct sn_shm_outlet *outlet)
{
	uint32_t sleep_number = atomic_load_explicit(
		&sn_shm_entry(shm, outlet->peer.range)->sleep_number, memory_order_relaxed);

	if (sleep_number && sleep_number != outlet->knocked_for &&
	    sn_shm_knock(outlet->peer, shm->door_fd))
		outlet->knocked_for = sleep_number;
}

static void commit(struct sn_link *link)
{
	struct sn_shm *shm = sn_container_of(link, struct sn_shm, link);
	struct sn_shm_outlet *outlet = shm->reserved_outlet;

	if (!outlet) {
		shm->udp->commit(shm->udp);
		return;
	}
	sn_ring_commit(&outlet->writer);
	shm->unflushed |= bit_of(shm, outlet);
	shm->nic->counters.shared_packets++;
}

void sn_shm_flush(struct sn_shm *shm)
{
	for (uint32_t left = shm->unflushed; left; left &= left - 1)
		sn_ring_flush(&shm->outlets[__builtin_ctz(left)].writer);
	/* A receiver asks for a knock and then looks at its rings, so one of us sees the other. */
	atomic_thread_fence(memory_order_seq_cst);
	for (; shm->unflushed; shm->unflushed &= shm->unflushed - 1)
		wake(shm, &shm->outlets[__builtin_ctz(shm->unflushed)]);
}

/* Half a ring leaves the other half to responses and datagrams. */
static uint32_t buffer_bytes_to(struct sn_link *link, const struct sn_route *route, uint32_t range)
{
	struct sn_shm *shm = sn_container_of(link, struct sn_shm, link);
	const struct sn_shm_way *way = way_to(shm, route, range);

	if (!way)
		return SN_SHM_SMALL_RING_BYTES / 2;
	return way->outlet ? way->outlet->writer.map.size_bytes / 2 : link->buffer_bytes;
}

void sn_shm_init_sending(struct sn_shm *shm)
{
	shm->link = (struct sn_link){ .reserve = reserve,
				      .commit = commit,
				      .buffer_bytes_to = buffer_bytes_to,
				      .buffer_bytes = shm->udp->buffer_bytes };
}
