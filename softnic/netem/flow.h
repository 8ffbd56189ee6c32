/*
 * The rules keep their flows for each QP, so that one QP's packets do not shift another's fate.
 * QP numbers and PSNs differ in every run, so here a QP is the nth that was created, and a packet
 * has a index that counts from its connection's first PSN.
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

/* The requests or the responses of one QP in one direction. */
struct sn_sequence {
	uint32_t first_psn;
	uint64_t next_index; /* the first that has not passed */
	uint64_t repeats;
};

/* How far one rule has come with one QP. */
struct sn_rule_state {
	uint64_t skipped_count;
	uint64_t matched_count;
	uint64_t since_ns; /* when it began to apply; or 0 */
};

struct sn_held;

struct sn_flow {
	uint32_t qpn;	 /* 0 for QP1, and for the packets of no QP */
	uint32_t nth_qp; /* the same */
	bool must_fail;	 /* the QP is about to fail, and passes no more packets */
	struct sn_sequence sequences[SN_DIRECTIONS][2];
	struct sn_held *reordered[SN_DIRECTIONS]; /* waits for the next packet to pass it */
	struct sn_rule_state rules[SN_MAX_FAULT_RULES];
};

/* Under the NIC's lock. */
struct sn_flow_table {
	struct sn_nic *nic;
	uint32_t first_qpn;
	struct sn_map by_qpn;
	struct sn_map
		by_peer_qpn; /* a cache, as a connected QP's packets do not name their sender */
	struct sn_flow of_no_qp;
};

/* Before the NIC has any QP. */
void sn_flow_table_init(struct sn_flow_table *flows, struct sn_nic *nic);
void sn_flow_table_free(struct sn_flow_table *flows);

/* Never NULL. @qp may be. */
struct sn_flow *sn_flow_of_qp(struct sn_flow_table *flows, const struct sn_qp *qp);

/* One packet, as the rules see it. */
struct sn_packet_ctx {
	struct sn_flow *flow;
	enum sn_direction direction;
	unsigned int packet_class;
	uint64_t identity; /* the same in every run, unless the packet is a repeat */
};

struct sn_packet_ctx sn_flow_classify(struct sn_flow_table *flows, enum sn_direction direction,
				      const struct sn_ip_udp_info *ip_udp,
				      const struct sn_packet *packet);

static inline uint64_t sn_mix(uint64_t a, uint64_t b)
{
	uint64_t seed = sn_random_next(&a) ^ b;

	return sn_random_next(&seed);
}

#endif
