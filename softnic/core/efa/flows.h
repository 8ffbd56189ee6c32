/*
 * A flow is what the responder remembers about the requests from one remote QP to one of ours.
 * Flows belong to the NIC, as on EFA, so a QP that is destroyed right after a message still
 * acknowledges it.
 */
#ifndef SOFTNIC_CORE_EFA_FLOWS_H
#define SOFTNIC_CORE_EFA_FLOWS_H

#include "softnic/core/efa/srd.h"

struct sn_srd_slot {
	uint64_t seq; /* the sequence number of the slot's newest chunk */
	uint64_t heard_ns;
	uint64_t responding_until_ns; /* when a port that has a rate has sent the READ response */
	uint64_t arrived;	      /* a bit for each fragment that has arrived */
	uint8_t *message;	      /* collects a SEND of several fragments until it is whole */
	uint32_t psn;
	bool is_done; /* the chunk has been acknowledged with @outcome */
	enum sn_srd_outcome outcome;
};

/*
 * Return the slot of the request @packet, and create its flow if needed. Returns NULL if there is
 * no memory or room for another flow.
 */
struct sn_srd_slot *sn_srd_slot_of(struct sn_nic *nic, const struct sn_ip_udp_info *ip_udp,
				   const struct sn_packet *packet);

/*
 * Handle a chunk that was acknowledged with @outcome. @ip_udp and @request hold only its addresses,
 * its QP numbers, its PSN and its sequence number.
 */
typedef void sn_srd_ack_fn(struct sn_nic *nic, const struct sn_ip_udp_info *ip_udp,
			   const struct sn_packet *request, enum sn_srd_outcome outcome);

/*
 * Call @visit for the newest chunk of each slot, if that chunk has been acknowledged and a packet
 * of it has arrived within the last @within_ns.
 */
void sn_srd_for_each_recent_ack(struct sn_nic *nic, uint64_t within_ns, sn_srd_ack_fn *visit);

#endif
