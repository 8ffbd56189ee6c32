/* The 40 bytes that come before the data of a UD receive. */
#ifndef TESTS_HARNESS_PROGRAMS_VERBS_COMPARE_GRH_H
#define TESTS_HARNESS_PROGRAMS_VERBS_COMPARE_GRH_H

#include "tests/harness/client_server/side.h"

enum {
	GRH_BYTES = sizeof(struct ibv_grh),
};

/*
 * Fail unless @grh is the network header of a datagram from the peer to @side that has
 * @payload_bytes, and immediate data if @has_immediate.
 */
void grh_check(const struct side *side, const struct ibv_grh *grh, uint32_t payload_bytes,
	       bool has_immediate);

#endif
