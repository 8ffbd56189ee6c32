/*
 * A peer stands for one receive buffer: a device on this host or on another.
 *
 * All connected QPs that send to a peer share one congestion window (cwnd), so a small buffer slows
 * a transfer down where go-back-N alone would collapse. The QPs are served round robin, and each
 * may send one quantum at a time.
 */
#ifndef SOFTNIC_CORE_PORT_PEER_H
#define SOFTNIC_CORE_PORT_PEER_H

#include "softnic/core/gids.h"
#include "softnic/core/port/congestion.h"
#include "softnic/util/list.h"

struct sn_nic;

enum {
	SN_MAX_QUANTUM_BYTES = 256 << 10
};

struct sn_peer {
	struct sn_nic *nic;
	struct in6_addr addr;
	uint32_t qpn_block;
	uint32_t key; /* its key in the NIC's @peers */
	uint32_t qp_count;

	struct sn_list sending;	   /* the QPs that wait to send a quantum */
	struct sn_list ready_node; /* in the NIC's @ready_peers */

	bool has_window; /* otherwise cwnd is too large to matter, and never changes */
	struct sn_congestion congestion;
	uint32_t wanted_bytes;	 /* the room that the first waiting QP needs for a READ, or 0 */
	uint64_t lossy_until_ns; /* until then, QPs send loss probes */
};

/* Initialize @peer, which is the @datagram_peer of @nic, for the link's usual buffer size. */
void sn_peer_init(struct sn_peer *peer, struct sn_nic *nic);

/*
 * Take a reference to the peer that has the QP @qpn at the end of @route, and create that peer if
 * needed. Returns NULL if there is no memory.
 */
struct sn_peer *sn_peer_get(struct sn_nic *nic, const struct sn_route *route, uint32_t qpn);

/* Drop a reference to @peer, and free it with the last. The @datagram_peer is not counted. */
void sn_peer_put(struct sn_peer *peer);

/* Make the next sn_nic_transmit() serve the QPs of @peer, if any wait and its cwnd has room. */
void sn_peer_wake(struct sn_peer *peer);

/* Take @bytes out of flight, and wake the peer. If they have @arrived, cwnd may grow. */
void sn_peer_release(struct sn_peer *peer, uint32_t bytes, bool arrived);

/* Halve the cwnd of @peer, at most once in a round trip, because packets may have been lost. */
void sn_peer_cut_cwnd(struct sn_peer *peer);

/* Record that @peer is alive and that packets were lost, which turns loss probes on for 10 s. */
void sn_peer_mark_lossy(struct sn_peer *peer);

/*
 * Return how long a QP waits before a loss probe, which is a resend that spends no retry. Returns
 * SN_NEVER unless @peer was recently marked as lossy.
 */
uint64_t sn_peer_probe_delay_ns(const struct sn_peer *peer);

/* Return the quantum: how much one QP may send before the next QP is served. */
static inline uint32_t sn_peer_quantum_bytes(const struct sn_peer *peer)
{
	return sn_min(peer->congestion.cwnd / 4, SN_MAX_QUANTUM_BYTES);
}

/*
 * Return whether @bytes more would exceed cwnd by at most one quantum. Any request fits while
 * nothing is in flight.
 */
static inline bool sn_peer_fits(const struct sn_peer *peer, uint32_t bytes)
{
	const struct sn_congestion *congestion = &peer->congestion;

	return !congestion->inflight_bytes ||
	       congestion->inflight_bytes + bytes <= congestion->cwnd + sn_peer_quantum_bytes(peer);
}

/* Return whether the first waiting QP of @peer may send now. */
static inline bool sn_peer_has_room(const struct sn_peer *peer)
{
	return sn_congestion_has_room(&peer->congestion) && sn_peer_fits(peer, peer->wanted_bytes);
}

#endif
