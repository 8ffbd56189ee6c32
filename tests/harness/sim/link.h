/*
 * The simulator's link: it records each packet that a node sends, applies the faults and the
 * switch, and queues the packet at its receivers. Tests use it through sim.h.
 */
#ifndef TESTS_HARNESS_SIM_LINK_H
#define TESTS_HARNESS_SIM_LINK_H

#include "tests/harness/sim/sim.h"

enum {
	SIM_FIRST_QPN_BLOCK = 0x40 /* of node 0; the other nodes have the next blocks */
};

/* A packet or a burst on its way to a node. */
struct sim_packet {
	struct sn_list node;
	uint64_t at_ns;
	struct sn_ip_udp_info ip_udp;
	size_t len_bytes;
	uint32_t burst_mtu_bytes;
	uint8_t bytes[];
};

/* Return the packet whose entry in a node's rx_buffers is @node. */
static inline struct sim_packet *sim_packet_of(const struct sn_list *node)
{
	return sn_container_of(node, struct sim_packet, node);
}

/* Set up @node->link. */
void sim_link_init(struct sim_node *node);

#endif
