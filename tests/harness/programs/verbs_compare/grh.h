/* The 40 bytes that come before the data of a UD receive. */
#ifndef TESTS_HARNESS_PROGRAMS_VERBS_COMPARE_GRH_H
#define TESTS_HARNESS_PROGRAMS_VERBS_COMPARE_GRH_H

#include "tests/harness/client_server/side.h"

enum {
	GRH_BYTES = sizeof(struct ibv_grh),
};

/* Fails unless this is the network header of such a datagram from the peer to this side. */
void grh_check(const struct link *link, const struct ibv_grh *grh, uint32_t payload_bytes,
	       bool has_immediate);

#endif
