/*
 * What the responder remembers of one requester. It belongs to the NIC, as on EFA, so a QP that is
 * destroyed right after a message still acknowledges it.
 */
#ifndef SOFTNIC_CORE_EFA_FLOWS_H
#define SOFTNIC_CORE_EFA_FLOWS_H

#include "softnic/core/efa/srd.h"

struct sn_srd_slot {
	uint64_t seq;
	uint64_t heard_ns;
	uint64_t arrived; /* a bit for each fragment */
	uint8_t *message; /* a SEND of several fragments, until it is whole */
	uint32_t psn;
	bool is_done;
	enum sn_srd_outcome outcome;
};

/* The slot of a request, or NULL if there is no room to remember another requester. */
struct sn_srd_slot *sn_srd_slot_of(struct sn_nic *nic, const struct sn_ip_udp_info *ip_udp,
				   const struct sn_packet *packet);

typedef void sn_srd_ack_fn(struct sn_nic *nic, const struct sn_ip_udp_info *ip_udp,
			   const struct sn_packet *request, enum sn_srd_outcome outcome);

/*
 * Call @visit for each slot's newest chunk, if it is answered and was heard within @within_ns.
 * The request has only its addresses, its QP numbers, its PSN and its sequence number.
 */
void sn_srd_for_each_recent_ack(struct sn_nic *nic, uint64_t within_ns, sn_srd_ack_fn *visit);

#endif
