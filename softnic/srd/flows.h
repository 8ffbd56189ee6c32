/*
 * What the responder remembers of one requester. It belongs to the NIC, as on EFA, so a QP that is
 * destroyed right after a message still acknowledges it.
 */
#ifndef SOFTNIC_SRD_FLOWS_H
#define SOFTNIC_SRD_FLOWS_H

#include "softnic/srd/srd.h"

struct sn_srd_lane {
	uint64_t seq;
	uint64_t heard_ns;
	uint64_t arrived; /* a bit for each fragment */
	uint8_t *message; /* a SEND of several fragments, until it is whole */
	bool is_done;
	enum sn_srd_outcome outcome;
};

/* The lane of a request, or NULL if there is no room to remember another requester. */
struct sn_srd_lane *sn_srd_lane_of(struct sn_nic *nic, const struct sn_envelope *envelope,
				   const struct sn_packet *packet);

#endif
