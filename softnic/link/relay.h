/*
 * The way to a local process whose ring or socket is full: through the daemon, which queues packets
 * in its own memory. It stands in front of the other links, and passes on all that they have room
 * for.
 *
 * An ACK, a CM message or a packet that the NIC calls urgent takes this way at once, because its
 * sender may be about to end. Other data first waits a second for room. Hardware would not hold a
 * sender up for a receiver that is stopped, and would not lose the packets either.
 *
 * A relayed packet overtakes none, as a receiver empties its rings and its socket before it reads
 * one. No packet overtakes relayed data, and no CM message overtakes any relayed packet: the sender
 * uses no other way for them until that packet has been read.
 */
#ifndef SOFTNIC_LINK_RELAY_H
#define SOFTNIC_LINK_RELAY_H

#include "softnic/link/shm/shm.h"
#include "softnic/link/udp/udp.h"

/* Under the NIC's lock. */
struct sn_relay_link {
	struct sn_link link;
	struct sn_link *inner;
	struct sn_udp *udp;
	struct sn_nic *nic;
	const struct sn_lease *lease;
	bool is_daemon_stuck; /* it has not read our packets for seconds */

	struct sn_relay_peer {
		uint32_t unread_number; /* of our last relayed packet, or 0 once that was read */
		uint32_t unread_data;	/* the same of our last one that was no ACK or CM message */
		uint32_t lease_count;	/* the receiver's at that time */
		uint32_t read_number;	/* of the last that it had read at @full_since_ns */
		uint64_t full_since_ns; /* 0 if the last packet found room */
	} peers[SN_QPN_BLOCKS];

	/* The packet between reserve() and commit(), unless that is in the inner link. */
	bool is_reserved;
	struct sn_route route;
	struct sn_packet packet;
	struct sn_relay message;
};

/* Step in front of @inner, which is @udp or the shared-memory link. @relay must be zeroed. */
void sn_relay_link_init(struct sn_relay_link *relay, struct sn_link *inner, struct sn_udp *udp);

/* Whether the process of @qpn_block has yet to read a packet that we relayed. */
bool sn_relay_link_has_unread(struct sn_relay_link *relay, uint32_t qpn_block);

/* Tell the sender of @message, which the daemon passed on to us, that it has been read. */
void sn_relay_link_mark_read(struct sn_relay_link *relay, const struct sn_relay *message);

/* The daemon has died, and the packets that it held are lost. */
void sn_relay_link_reset(struct sn_relay_link *relay);

#endif
