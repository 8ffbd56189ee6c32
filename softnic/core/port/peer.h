/*
 * A peer is one receive buffer: a process on this host or another. All the QPs that send to it
 * share one window, and take turns. The window grows while packets arrive and halves on loss, so
 * a small buffer slows a transfer where go-back-N alone would collapse.
 */
#ifndef SOFTNIC_CORE_PORT_PEER_H
#define SOFTNIC_CORE_PORT_PEER_H

#include "softnic/core/gids.h"
#include "softnic/util/list.h"

struct sn_nic;

struct sn_peer {
	struct sn_nic *nic;
	struct in6_addr addr;
	uint32_t qpn_block;
	uint32_t key; /* in the NIC's map */
	uint32_t qp_count;

	struct sn_list sending; /* QPs that wait for their turn */
	struct sn_list ready_node;

	/* In bytes, with SN_PACKET_COST_BYTES added for each packet. */
	uint32_t in_flight;
	uint32_t window;
	uint32_t threshold; /* the window doubles each round trip below this, and creeps above */
	uint32_t max_window;
	uint32_t wanted; /* by the first QP in line, for a READ that did not fit; or 0 */

	uint64_t rtt_ns; /* smoothed; 0 before the first sample */
	uint64_t next_cut_ns;
	uint64_t lossy_until_ns;
};

void sn_peer_init(struct sn_peer *peer, struct sn_nic *nic);

/* The peer that holds @qpn at the end of @route, or NULL without memory. */
struct sn_peer *sn_peer_get(struct sn_nic *nic, const struct sn_route *route, uint32_t qpn);
void sn_peer_put(struct sn_peer *peer);

/* Have the next sn_nic_transmit() serve the peer's QPs, if any wait and the window has room. */
void sn_peer_wake(struct sn_peer *peer);

/* Take bytes out of flight. If they are known to have @arrived, the window grows. */
void sn_peer_release(struct sn_peer *peer, uint32_t bytes, bool arrived);

void sn_peer_sample_rtt(struct sn_peer *peer, uint64_t rtt_ns);

/* Packets may have been lost. */
void sn_peer_cut_window(struct sn_peer *peer);

/* The peer is alive, and packets were lost for certain. */
void sn_peer_mark_lossy(struct sn_peer *peer);

/* How long to wait before a resend that spends no retry: SN_NEVER unless loss was seen lately. */
uint64_t sn_peer_probe_delay_ns(const struct sn_peer *peer);

/* How much one QP may send in one turn. */
static inline uint32_t sn_peer_turn_bytes(const struct sn_peer *peer)
{
	return peer->window / 4;
}

/* Whether @bytes more overshoot the window by no more than a turn may. One request always fits. */
static inline bool sn_peer_fits(const struct sn_peer *peer, uint32_t bytes)
{
	return !peer->in_flight ||
	       peer->in_flight + bytes <= peer->window + sn_peer_turn_bytes(peer);
}

static inline bool sn_peer_has_room(const struct sn_peer *peer)
{
	return peer->in_flight < peer->window && sn_peer_fits(peer, peer->wanted);
}

#endif
