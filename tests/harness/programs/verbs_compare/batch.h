/*
 * RC operations that are in flight together on one QP, in one direction. Both sides add the same
 * operations and then run the batch, one as the requester and one as the responder. Only one thread
 * at a time may use a batch.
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
	/* Both sides must draw the same numbers from this generator, whatever their role. */
	uint64_t random;
	struct buffer buffer;
	uint32_t count;
	struct op ops[BATCH_MAX_OPS];
	uint64_t rkey;
	uint64_t remote_addresses[BATCH_MAX_OPS];
};

/* Return an empty batch on @endpoint. Both sides must give the same @seed. */
struct batch *batch_new(struct endpoint *endpoint, bool is_requester, uint64_t seed);

/* Free @batch and its buffer, but not its endpoint. */
void batch_free(struct batch *batch);

/*
 * Add an operation, with its SGE counts capped at the devices' limits and its length at -s. An
 * atomic always has 8 bytes. Fails if the batch is full.
 */
void batch_add(struct batch *batch, struct op_spec spec);

/*
 * Post all operations of @batch, which must have at least one, and check every completion and every
 * byte. The last operation is always signaled. Both sides must call this at the same point, and the
 * batch is empty afterwards.
 */
void batch_run(struct batch *batch);

/*
 * Run the @count @batches, which share one struct side, and check every completion and every byte.
 * All operations are posted before any is awaited. Both sides must call this at the same point, and
 * the batches are empty afterwards.
 */
void batch_run_together(struct batch *const *batches, size_t count);

#endif
