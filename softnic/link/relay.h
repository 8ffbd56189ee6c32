/*
 * Every packet that a device sends enters the relay link, after any injected faults. The link
 * passes the packet to the inner link, which is shared memory (shm/) or UDP (udp/). If the receiver
 * is on this host and its ring or socket is full, the link instead relays the packet through the
 * daemon, which queues it in memory.
 *
 * An ACK, a CM message or a packet that the NIC marks as urgent does not wait for room, because its
 * sender may be about to exit. Other data is relayed after it has waited for a second, and
 * only while the daemon keeps up. Hardware would neither block a sender nor lose its packets
 * because the receiving process is stopped.
 *
 * Two rules keep the packets in order. First, a receiver empties its rings and its socket before it
 * reads a relayed packet, so a relayed packet overtakes no other. Second, a sender does not use the
 * inner link for a receiver that has yet to read its relayed data, and does not send a CM message
 * by UDP to a receiver that has yet to read any of its relayed packets.
 */
#ifndef SOFTNIC_LINK_RELAY_H
#define SOFTNIC_LINK_RELAY_H

#include "softnic/link/shm/shm.h"
#include "softnic/link/udp/udp.h"

/* The device's lock guards this struct, and the caller of each function below holds it. */
struct sn_relay_link {
	struct sn_link link;
	struct sn_link *inner;
	struct sn_udp *udp;
	struct sn_nic *nic;
	const struct sn_lease *lease;
	bool is_daemon_stuck; /* The last send to the daemon failed, so the next will not wait. */

	/* The state of each receiver, by its QPN block. */
	struct sn_relay_peer {
		/* The number of the last packet that was relayed to it, or 0 once that was read. */
		uint32_t unread_number;
		/* Like @unread_number, but it leaves out ACKs and CM messages. */
		uint32_t unread_data_number;
		/* The block's lease count at the last relay. It changes with the holder. */
		uint32_t lease_count;
		/* The number of the last packet that it had read at @full_since_ns. */
		uint32_t read_number;
		/* Since when it has had no room, or 0 if the last packet found room. */
		uint64_t full_since_ns;
	} peers[SN_QPN_BLOCKS];

	/*
	 * The packet between reserve() and commit(). @is_reserved is false if the inner link has
	 * it.
	 */
	bool is_reserved;
	struct sn_route route;
	struct sn_packet packet;
	struct sn_relay message;
};

/*
 * Set up the zeroed @relay in front of @inner, which is the link of @udp or the shared-memory link.
 * @udp must be initialised, and have its @shm set.
 */
void sn_relay_link_init(struct sn_relay_link *relay, struct sn_link *inner, struct sn_udp *udp);

/* Return whether the holder of @qpn_block has yet to read a packet that this device has relayed. */
bool sn_relay_link_has_unread(struct sn_relay_link *relay, uint32_t qpn_block);

/* Tell the device that relayed @message, if one did, that this device has read it. */
void sn_relay_link_mark_read(struct sn_relay_link *relay, const struct sn_relay *message);

/* Forget every relayed packet. Call this when the daemon has died, and its queues with it. */
void sn_relay_link_reset(struct sn_relay_link *relay);

#endif
