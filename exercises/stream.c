/*
 * Stream blocks by RDMA WRITE, with few completions.
 *
 * Write stream_write(), which copies many blocks to the peer's memory. There are more blocks than
 * the send queue holds.
 *
 * - Post one RDMA WRITE for each block.
 * - Completions cost time, so signal at most a quarter of the requests.
 * - A request keeps its place in the send queue until you poll its completion, or the completion of
 *   a later request. Never have more than STREAM_QUEUE_DEPTH requests in the queue.
 * - Return only when you know that every block has arrived.
 *
 * Read first: stream.h, common.h, and softnic demo inline-signaling
 * Check with: softnic exercise stream --check
 */
#include "stream.h"

/* BEGIN SOLUTION */
enum {
	/* With two batches in the queue, the NIC works on one while we wait for the other. */
	BATCH = STREAM_QUEUE_DEPTH / 2,
};

/* END SOLUTION */
void stream_write(struct side *side, const struct stream *stream)
{
	/* BEGIN SOLUTION */
	uint64_t completed = 0;

	for (uint64_t posted = 0; posted < stream->blocks; posted++) {
		uint64_t offset = posted * STREAM_BLOCK_BYTES;
		bool is_last = posted + 1 == stream->blocks;
		struct ibv_sge sge = { (uintptr_t)stream->source->addr + offset, STREAM_BLOCK_BYTES,
				       stream->source->lkey };
		struct ibv_send_wr wr = {
			.wr_id = posted + 1, /* how many requests its completion stands for */
			.opcode = IBV_WR_RDMA_WRITE,
			.sg_list = &sge,
			.num_sge = 1,
			.wr.rdma = { stream->remote_addr + offset, stream->rkey },
		};
		struct ibv_send_wr *refused;

		if (wr.wr_id % BATCH == 0 || is_last)
			wr.send_flags = IBV_SEND_SIGNALED;
		if (posted - completed == STREAM_QUEUE_DEPTH)
			completed = await_completion(side->cq, IBV_WC_SUCCESS).wr_id;
		require(!ibv_post_send(side->qp, &wr, &refused), "cannot post a WRITE");
	}
	while (completed < stream->blocks)
		completed = await_completion(side->cq, IBV_WC_SUCCESS).wr_id;
	/* END SOLUTION */
}
