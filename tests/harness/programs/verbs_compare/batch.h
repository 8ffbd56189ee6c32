/*
 * RC operations that are in flight together on one QP, in one direction. Both sides add the same
 * operations and then run the batch, one as requester and one as responder. One thread each.
 */
#ifndef TESTS_HARNESS_PROGRAMS_VERBS_COMPARE_BATCH_H
#define TESTS_HARNESS_PROGRAMS_VERBS_COMPARE_BATCH_H

#include "tests/harness/client_server/endpoint.h"
#include "tests/harness/programs/verbs_compare/op.h"

enum {
	BATCH_MAX_OPS = 250,
};

struct batch {
	struct endpoint *endpoint;
	bool is_requester;
	uint64_t random; /* in step on both sides, so draw from it whatever the role */
	struct buffer buffer;
	uint32_t count;
	struct op ops[BATCH_MAX_OPS];
	uint64_t rkey;
	uint64_t remote_addresses[BATCH_MAX_OPS];
};

struct batch *batch_new(struct endpoint *endpoint, bool is_requester, uint64_t seed);
void batch_free(struct batch *batch);

/* Caps the SGE counts at the devices' limits, and the length at -s. An atomic's is always 8. */
void batch_add(struct batch *batch, struct op_spec spec);

/*
 * Posts everything, the last operation always signaled, then checks every completion and every
 * byte on both sides. The batch is empty afterwards.
 */
void batch_run(struct batch *batch);
/* The same for batches of one link, all posted before any is awaited. */
void batch_run_together(struct batch *const *batches, size_t count);

#endif
