/* What a QP keeps for congestion management. port/ecn.h and port/pacing.h work on it. */
#ifndef SOFTNIC_CORE_PORT_ECN_STATE_H
#define SOFTNIC_CORE_PORT_ECN_STATE_H

#include <netinet/in.h>

#include "softnic/core/port/dcqcn.h"

enum {
	SN_ECN_DESTINATIONS = 8,
	SN_ECN_DATAGRAM_SENDERS = 64
};

/* It is zeroed when the QP is reset. */
struct sn_ecn_state {
	/* The reaction point. */
	struct sn_dcqcn dcqcn;
	uint64_t seen_late_ns; /* the NIC's @late_ns at the last update of @dcqcn */
	bool is_waiting[2];    /* for credit, by enum sn_paced_side */
	uint8_t last_side;     /* the side that last got credit */

	/* The notification point of a connected QP. */
	bool owes_cnp; /* a marked packet has arrived since the last CNP */
	uint64_t next_cnp_ns;

	/* A UD QP accepts CNPs from the last few addresses that it has sent to with ECT. */
	struct in6_addr *destinations; /* SN_ECN_DESTINATIONS of them, or NULL */
	uint32_t next_destination;
};

#endif
