/*
 * A key-value lookup, by RDMA READ.
 *
 * A server keeps a hash table in registered memory, and its CPU takes no part in a lookup. Write
 * the client's lookup_value().
 *
 * - The search for a key starts at bucket key % LOOKUP_BUCKETS. If that holds another key, it goes
 *   on with the next bucket, and after the last bucket with the first. An empty bucket ends the
 *   search. The table always has an empty bucket.
 * - A bucket does not hold the value, but its address and its length.
 * - Use only RDMA READ, and fetch only what the search needs: not the whole table.
 * - The caller's @value is not in registered memory, but side->buffer is.
 *
 * Read first: lookup.h, common.h, and softnic demo read
 * Check with: softnic exercise lookup --check
 */
#include "lookup.h"

/* BEGIN SOLUTION */
static void fetch(struct side *side, uint32_t rkey, void *to, uint64_t from, uint32_t len_bytes)
{
	struct ibv_sge sge = { (uintptr_t)side->buffer, len_bytes, side->mr->lkey };
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_RDMA_READ,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = &sge,
		.num_sge = 1,
		.wr.rdma = { .remote_addr = from, .rkey = rkey },
	};
	struct ibv_send_wr *refused;

	require(!ibv_post_send(side->qp, &wr, &refused), "cannot post a READ");
	await_completion(side->cq, IBV_WC_SUCCESS); /* only now is the data in the buffer */
	memcpy(to, side->buffer, len_bytes);
}

/* END SOLUTION */
int lookup_value(struct side *side, const struct table *table, uint64_t key, void *value)
{
	/* BEGIN SOLUTION */
	struct bucket bucket;

	for (uint64_t index = key % LOOKUP_BUCKETS;; index = (index + 1) % LOOKUP_BUCKETS) {
		uint64_t bucket_addr = table->buckets_addr + index * sizeof(bucket);

		fetch(side, table->rkey, &bucket, bucket_addr, sizeof(bucket));
		if (bucket.key == 0)
			return -1;
		if (bucket.key == key)
			break;
	}
	fetch(side, table->rkey, value, bucket.value_addr, bucket.value_bytes);
	return (int)bucket.value_bytes;
	/* END SOLUTION */
}
