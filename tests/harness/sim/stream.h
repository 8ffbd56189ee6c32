/* Streams that keep a send queue full, as a bandwidth benchmark does. */
#ifndef TESTS_HARNESS_SIM_STREAM_H
#define TESTS_HARNESS_SIM_STREAM_H

#include "tests/harness/sim/end.h"

/* A member that is left 0 takes a default: RC, WRITE, 64 KiB, a depth of 16 and an MTU of 4096. */
struct sim_stream {
	unsigned int from, to; /* the nodes of the requester and the responder */
	enum ibv_qp_type type;
	enum ibv_wr_opcode opcode;
	uint32_t len_bytes;
	uint32_t depth;
	enum ibv_mtu mtu;
	uint8_t traffic_class;

	struct sim_end *end; /* the requester, which the first run creates */
	uint64_t completed;  /* the requests that completed in the last run */
	uint64_t mbps;	     /* their payload over the length of that run */
};

/*
 * Run the fabric for @duration_ns, and replace each request of the @count @streams as soon as it
 * has completed. Fails the test if a request fails.
 */
void sim_run_streams(struct sim *sim, struct sim_stream *streams, size_t count,
		     uint64_t duration_ns);

#endif
