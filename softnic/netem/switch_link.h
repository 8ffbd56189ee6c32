/*
 * The link of --network. It sits behind any injected faults, asks the model of the switch what
 * happens to each packet, and holds the packet until it is due at its receiver. Like the core, it
 * does no I/O and reads no clock.
 *
 * Each device has its own struct sn_switch_link, and the caller of every function here holds that
 * device's lock.
 */
#ifndef SOFTNIC_NETEM_SWITCH_LINK_H
#define SOFTNIC_NETEM_SWITCH_LINK_H

#include "softnic/core/nic.h"
#include "softnic/netem/held.h"
#include "softnic/netem/lateness.h"
#include "softnic/netem/switch_table.h"
#include "wire/pause.h"

/* What a capture at the sender's port of the switch sees. */
struct sn_switch_tap_ops {
	/* Called for each packet as it enters the switch, with its mark, even if it is dropped. */
	void (*packet)(struct sn_nic *nic, const struct sn_tap_record *tap_record);
	/* Called for each pause frame that the switch sends to the device. */
	void (*pause)(struct sn_nic *nic, const struct sn_pfc_frame *frame);
};

enum sn_path_within_device {
	SN_PATH_UNKNOWN,
	SN_PATH_FORWARD,
	SN_PATH_RETURN
};

struct sn_switch_link {
	/* The owner sets the members down to @udp_port before it calls sn_switch_link_init(). */
	struct sn_nic *nic;
	const struct sn_network_spec *spec;
	struct sn_switch_table table;
	const struct sn_switch_tap_ops *tap; /* NULL without a capture */
	uint16_t udp_port;

	struct sn_link link;
	struct sn_link *inner;
	struct sn_switch_entry *device;
	struct sn_switch_sender sender;
	struct sn_switch_port *last_to; /* the port of the last packet */
	uint8_t paths[SN_QPN_BLOCKS];	/* to the other processes of the device */
	struct sn_lateness lateness;
	bool has_reported_lateness;

	/* The last pause frame, which is an XON unless the link is paused. */
	struct sn_pfc_frame pause;
	uint64_t pause_renewal_ns;

	struct sn_held_queue held;
	struct sn_held_queue stalled; /* They are due, but their receiver has no room. */
	bool is_stalled[SN_QPN_BLOCKS];
	uint64_t stalled_retry_ns;
	uint32_t held_acks; /* in both queues */
	bool holds_nothing; /* every held packet counts as due */

	/* The packet between reserve() and commit(). */
	struct sn_route route;
	struct sn_ip_udp_info ip_udp;
	struct sn_packet packet;
	uint8_t bytes[SN_MAX_PACKET_BYTES];
};

/* Insert @link in front of the link of its NIC, and tell the NIC about the network. */
void sn_switch_link_init(struct sn_switch_link *link);

/* Make the device's present addresses lead to its port. Call it whenever they have changed. */
void sn_switch_link_follow_gids(struct sn_switch_link *link);

/* Discard all held packets. */
void sn_switch_link_free(struct sn_switch_link *link);

/* Return the time at which sn_switch_link_release() next has work to do, or SN_NEVER. */
SN_COLD uint64_t sn_switch_link_deadline_ns(const struct sn_switch_link *link);

/* Pass the packets that are due to the inner link. Call it before each sn_nic_transmit(). */
SN_COLD void sn_switch_link_release(struct sn_switch_link *link);

/* Do the same after each sn_nic_transmit(), and warn once if the machine does not keep up. */
SN_COLD void sn_switch_link_end_transmit(struct sn_switch_link *link);

/*
 * Pass the next 64 KiB of held packets to the inner link, whether they are due or not, and return
 * how long their receivers need for them. Does nothing and returns 0 if no more than that is held.
 */
uint64_t sn_switch_link_release_early(struct sn_switch_link *link);

/*
 * Pass the held packets to the inner link now, whether they are due or not, as far as it has room.
 * Call it when the process may be about to end, because a packet in a real switch would still
 * arrive.
 */
void sn_switch_link_flush(struct sn_switch_link *link);

#endif
