/*
 * A flow is the traffic of one QP. The rules count packets for each flow separately, so that one
 * QP's traffic does not change which packets of another QP are hit.
 *
 * QP numbers and PSNs differ in every run. For a seed to repeat a run, a QP is therefore identified
 * by its position in the order of creation, and a packet by its distance from the first PSN.
 */
#ifndef SOFTNIC_NETEM_FLOW_H
#define SOFTNIC_NETEM_FLOW_H

#include "softnic/core/objects/qp.h"
#include "softnic/netem/rule.h"
#include "softnic/util/random.h"

enum sn_direction {
	SN_OUTBOUND,
	SN_INBOUND,
	SN_DIRECTIONS
};

/* The requests, or the responses, of one QP in one direction. */
struct sn_sequence {
	uint32_t first_psn;
	uint64_t next_index; /* the index, from @first_psn, of the first packet not yet seen */
	uint64_t repeats;
};

/* What one rule has counted in one flow. */
struct sn_rule_state {
	uint64_t skipped_count;
	uint64_t matched_count;
	uint64_t since_ns; /* when the rule began to apply; 0 until then */
};

struct sn_held;

struct sn_flow {
	uint32_t qpn;	 /* 0 for QP1, and for packets that belong to no QP */
	uint32_t nth_qp; /* the position in the order of creation, from 1; 0 if @qpn is 0 */
	bool must_fail;	 /* the QP is about to fail, and its packets are dropped */
	struct sn_sequence sequences[SN_DIRECTIONS][2];
	uint64_t cnp_counts[SN_DIRECTIONS];
	struct sn_held *reordered[SN_DIRECTIONS]; /* waits for the next packet to overtake it */
	struct sn_rule_state rules[SN_MAX_FAULT_RULES];
};

/* The flows of one NIC. The device's lock protects them. */
struct sn_flow_table {
	struct sn_nic *nic;
	struct sn_map by_qpn;
	/* A cache, because RC and UC packets do not name their source QP. */
	struct sn_map by_peer_qpn;
	struct sn_flow of_no_qp;
};

/* Make an empty table for @nic. */
void sn_flow_table_init(struct sn_flow_table *flows, struct sn_nic *nic);

/* Make every flow in @flows forget what the rules have counted. */
void sn_flow_table_restart_rules(struct sn_flow_table *flows);

/* Free every flow in @flows. */
void sn_flow_table_free(struct sn_flow_table *flows);

/* Return the position of @qp in the order in which its NIC's QPs were created, from 1. */
uint32_t sn_qp_position(const struct sn_qp *qp);

/*
 * Return the flow of @qp, and create it if needed. If @qp is NULL or memory runs out, this returns
 * the flow of the packets that belong to no QP.
 */
struct sn_flow *sn_flow_of_qp(struct sn_flow_table *flows, const struct sn_qp *qp);

/* One packet, as the rules see it. */
struct sn_packet_ctx {
	struct sn_flow *flow;
	enum sn_direction direction;
	unsigned int packet_class;
	const struct in6_addr *peer;
	uint64_t identity; /* the same in every run, unless the packet is a retransmission */
};

/*
 * Find the flow, the class and the identity of @packet. This advances the flow, so call it exactly
 * once for each packet.
 */
struct sn_packet_ctx sn_flow_classify(struct sn_flow_table *flows, enum sn_direction direction,
				      const struct sn_ip_udp_info *ip_udp,
				      const struct sn_packet *packet);

/* Return a well-mixed hash of @a and @b. */
static inline uint64_t sn_mix(uint64_t a, uint64_t b)
{
	uint64_t seed = sn_random_next(&a) ^ b;

	return sn_random_next(&seed);
}

#endif
