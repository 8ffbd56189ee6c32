#include "softnic/core/port/peer.h"

#include <stdlib.h>

#include "softnic/core/nic.h"
#include "softnic/core/qpn.h"

enum {
	FULL_PACKET = SN_MAX_MTU_BYTES + SN_PACKET_COST_BYTES,
	MIN_CWND = 4 * FULL_PACKET,
	FIRST_CWND = 128 << 10,
	/* With more in flight than this, the data only falls out of the CPU's caches. */
	MAX_CWND = 4 * SN_MAX_QUANTUM_BYTES,
	/* Without a window, this keeps a QP's unacknowledged PSNs within half of their space. */
	UNLIMITED_CWND = 1 << 30,
};

#define LOSSY_FOR_NS (10 * SN_SECOND_NS)
#define MIN_PROBE_DELAY_NS (300 * SN_US_NS)

static void init_peer(struct sn_peer *peer, struct sn_nic *nic, uint32_t buffer_bytes)
{
	/* The last quantum may exceed cwnd by a quarter. */
	uint32_t fits = buffer_bytes / 5 * 4;

	*peer = (struct sn_peer){ .nic = nic, .has_window = sn_cc_has_window(nic->network.cc) };
	if (peer->has_window)
		peer->congestion =
			sn_congestion_start(MIN_CWND, FIRST_CWND, sn_min(fits, MAX_CWND));
	else
		peer->congestion =
			sn_congestion_start(UNLIMITED_CWND, UNLIMITED_CWND, UNLIMITED_CWND);
	sn_list_init(&peer->sending);
	sn_list_init(&peer->ready_node);
}

void sn_peer_init(struct sn_peer *peer, struct sn_nic *nic)
{
	init_peer(peer, nic, nic->link->buffer_bytes);
}

/*
 * Peers whose hashes collide take the following keys. If the first of them is freed, a later search
 * creates a second peer for one buffer. The only cost is that they do not share a cwnd.
 */
struct sn_peer *sn_peer_get(struct sn_nic *nic, const struct sn_route *route, uint32_t qpn)
{
	struct in6_addr addr = route->is_on_host ? in6addr_loopback : route->dst;
	uint32_t qpn_block = sn_qpn_block(qpn);
	uint32_t key = qpn_block;
	struct sn_peer *peer;

	for (int i = 0; i < 4; i++)
		key = (key ^ addr.s6_addr32[i]) * 0x01000193U;
	while ((peer = sn_map_get(&nic->peers, key)) &&
	       !(peer->qpn_block == qpn_block && sn_addr_equal(&peer->addr, &addr)))
		key++;
	if (!peer) {
		peer = malloc(sizeof(*peer));
		if (!peer || sn_map_put(&nic->peers, key, peer)) {
			free(peer);
			return NULL;
		}
		init_peer(peer, nic, sn_link_buffer_bytes_to(nic->link, route, qpn_block));
		peer->addr = addr;
		peer->qpn_block = qpn_block;
		peer->key = key;
	}
	peer->qp_count++;
	return peer;
}

void sn_peer_put(struct sn_peer *peer)
{
	if (peer == &peer->nic->datagram_peer || --peer->qp_count)
		return;
	sn_list_remove(&peer->ready_node);
	sn_map_remove(&peer->nic->peers, peer->key);
	free(peer);
}

void sn_peer_wake(struct sn_peer *peer)
{
	if (sn_peer_has_room(peer) && !sn_list_is_empty(&peer->sending))
		sn_list_append(&peer->nic->ready_peers, &peer->ready_node);
}

void sn_peer_release(struct sn_peer *peer, uint32_t bytes, bool arrived)
{
	if (arrived && sn_congestion_is_cwnd_in_use(&peer->congestion))
		sn_congestion_grow(&peer->congestion, bytes, FULL_PACKET);
	peer->congestion.inflight_bytes -= bytes;
	sn_peer_wake(peer);
}

void sn_peer_cut_cwnd(struct sn_peer *peer)
{
	sn_congestion_cut(&peer->congestion, peer->nic->now_ns, 0);
}

void sn_peer_mark_lossy(struct sn_peer *peer)
{
	peer->lossy_until_ns = peer->nic->now_ns + LOSSY_FOR_NS;
}

uint64_t sn_peer_probe_delay_ns(const struct sn_peer *peer)
{
	if (peer->nic->now_ns >= peer->lossy_until_ns || !peer->has_window)
		return SN_NEVER;
	return sn_congestion_round_trips_ns(&peer->congestion, 3,
					    MIN_PROBE_DELAY_NS + peer->nic->network.max_rtt_ns);
}
