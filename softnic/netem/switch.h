/*
 * The model of a switch. Times and sizes go in, and verdicts come out: it does no I/O, reads no
 * clock and holds no packet.
 *
 * A queue that is served in order at a fixed rate is fully described by the time until which it is
 * busy. A sender advances that time by the length of its packet, and so learns how deep the queue
 * is and when the packet arrives. It then holds the packet itself until that time.
 *
 * The state is plain atomics, which start zeroed and may lie in shared memory. No lock guards them,
 * so a sender that is stopped or killed delays no other.
 */
#ifndef SOFTNIC_NETEM_SWITCH_H
#define SOFTNIC_NETEM_SWITCH_H

#include <stdatomic.h>

#include "softnic/netem/network_spec.h"

enum {
	/* An Ethernet frame also takes the time of its FCS, a preamble and the gap after it. */
	SN_ETHERNET_OVERHEAD_BYTES = 4 + 8 + 12
};

/* The switch's end of one device's cable. */
struct sn_switch_port {
	/* The link from the device, which all its processes share. */
	_Alignas(64) _Atomic uint64_t link_busy_until_ns;
	_Atomic uint64_t paused_until_ns;
	_Atomic uint64_t link_bytes;
	_Atomic uint64_t link_pauses;
	_Atomic uint64_t link_paused_ns; /* includes what is left of the present pause */

	/* The queue to the device, which all senders share. */
	_Alignas(64) _Atomic uint64_t busy_until_ns;
	_Atomic uint64_t latest_ns; /* the latest present time that any sender has given */
	_Atomic uint64_t xon_ns;    /* Until then, a packet pauses its sender. */
	_Atomic uint64_t packets, bytes;
	_Atomic uint64_t max_queue_bytes;
	_Atomic uint64_t drops, marks;
	_Atomic uint64_t pauses; /* how often this queue has paused a sender's link */
};

/* One NIC that sends into the switch. It is private, and @sending_until_ns starts at 0. */
struct sn_switch_sender {
	struct sn_switch_port *port; /* of its own device */
	uint64_t chances_ppm;	     /* the sum of its chances of a mark; may start anywhere */
	uint64_t sending_until_ns;   /* when the link has carried its last packet */
};

struct sn_switch_packet {
	uint32_t frame_bytes; /* from the Ethernet header to the ICRC */
	bool is_ect;	      /* It may be marked. */
	bool is_cnp;	      /* It has a priority of its own, and neither queues nor pauses. */
	/* How much earlier it would have been sent, had the sender's thread run on time. */
	uint64_t late_ns;
};

struct sn_switch_verdict {
	bool is_dropped;
	bool is_marked;
	uint64_t arrival_ns;  /* when the receiver has all of it; it may be past if it was late */
	uint64_t queue_bytes; /* what it found in the queue */
	/*
	 * It has caused an XOFF for the sender's link, whose XON is at the port's @paused_until_ns.
	 */
	bool starts_pause;
};

/*
 * Return the time before which @sender must send nothing but CNPs, because its last packet is still
 * on the link or the link is paused. The senders of one device thus take turns, a packet at a time.
 */
static inline uint64_t sn_switch_ready_at_ns(const struct sn_switch_sender *sender)
{
	return sn_max(sender->sending_until_ns, sender->port->paused_until_ns);
}

/*
 * Send @packet from @sender to the port @to at @now_ns, and return what happens to it. The packets
 * of one sender to one port, other than CNPs, arrive in the order of the calls. A packet that is
 * sent before sn_switch_ready_at_ns() waits for the link.
 */
struct sn_switch_verdict sn_switch_send(const struct sn_network_spec *spec,
					struct sn_switch_sender *sender, struct sn_switch_port *to,
					const struct sn_switch_packet *packet, uint64_t now_ns);

/* Return how many bytes wait in the queue of @port at @now_ns. */
uint64_t sn_switch_queue_bytes(const struct sn_network_spec *spec,
			       const struct sn_switch_port *port, uint64_t now_ns);

#endif
