/*
 * A lock in another host's memory, by atomics.
 *
 * The lock is a 64-bit word at a server. It holds LOCK_FREE, or the id of the client that has the
 * lock. Other clients compete with you for it, and may take it between any two of your requests.
 *
 * - lock_acquire() tries until it has changed the word from LOCK_FREE to lock->id.
 * - lock_release() changes the word from lock->id to LOCK_FREE. If the word holds anything else, it
 *   leaves the word alone and returns false.
 * - Change the word only by compare-and-swap. Its result needs 8 bytes of registered memory, such
 *   as the start of side->buffer.
 *
 * Read first: lock.h, common.h, and softnic demo atomics
 * Check with: softnic exercise lock --check
 */
#include "lock.h"

/* BEGIN SOLUTION */
/* Returns whether the word held @expected, and so now holds @wanted. */
static bool swap_word(struct side *side, const struct lock *lock, uint64_t expected,
		      uint64_t wanted)
{
	struct ibv_sge sge = { (uintptr_t)side->buffer, sizeof(uint64_t), side->mr->lkey };
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_ATOMIC_CMP_AND_SWP,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = &sge,
		.num_sge = 1,
		.wr.atomic.remote_addr = lock->addr,
		.wr.atomic.rkey = lock->rkey,
		.wr.atomic.compare_add = expected,
		.wr.atomic.swap = wanted,
	};
	struct ibv_send_wr *refused;
	uint64_t held;

	require(!ibv_post_send(side->qp, &wr, &refused), "cannot post a compare-and-swap");
	/* The request succeeds even if it swaps nothing. Only the returned word tells. */
	await_completion(side->cq, IBV_WC_SUCCESS);
	memcpy(&held, side->buffer, sizeof(held));
	return held == expected;
}

/* END SOLUTION */
void lock_acquire(struct side *side, const struct lock *lock)
{
	/* BEGIN SOLUTION */
	while (!swap_word(side, lock, LOCK_FREE, lock->id))
		continue;
	/* END SOLUTION */
}

bool lock_release(struct side *side, const struct lock *lock)
{
	/* BEGIN SOLUTION */
	return swap_word(side, lock, lock->id, LOCK_FREE);
	/* END SOLUTION */
}
