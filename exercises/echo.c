/*
 * An echo server, by SEND and receive.
 *
 * A client sends messages of 1 to ECHO_MAX_BYTES bytes, one at a time, and waits for each to come
 * back. Your queue pair, side->qp, is already connected. side->mr covers side->buffer.
 *
 * - echo_start() posts QUEUE_DEPTH receives, each for its own part of side->buffer.
 * - echo_one() waits for a message, and sends the same bytes back.
 * - When echo_one() returns, its SEND has completed, and QUEUE_DEPTH receives are posted again.
 *
 * await_completion(side->cq, IBV_WC_SUCCESS) waits for the next completion of either queue.
 *
 * Read first: echo.h, common.h, and softnic demo send-recv
 * Check with: softnic exercise echo --check
 */
#include "echo.h"

/* BEGIN SOLUTION */
static struct ibv_sge slot_sge(struct side *side, uint64_t slot, uint32_t len_bytes)
{
	return (struct ibv_sge){ (uintptr_t)side->buffer + slot * ECHO_MAX_BYTES, len_bytes,
				 side->mr->lkey };
}

/* A completion does not say where its message is, so the wr_id carries the slot's number. */
static void receive_into_slot(struct side *side, uint64_t slot)
{
	struct ibv_sge sge = slot_sge(side, slot, ECHO_MAX_BYTES);
	struct ibv_recv_wr wr = { .wr_id = slot, .sg_list = &sge, .num_sge = 1 }, *refused;

	require(!ibv_post_recv(side->qp, &wr, &refused), "cannot post a receive");
}

/* END SOLUTION */
void echo_start(struct side *side)
{
	/* BEGIN SOLUTION */
	for (int slot = 0; slot < QUEUE_DEPTH; slot++)
		receive_into_slot(side, slot);
	/* END SOLUTION */
}

void echo_one(struct side *side)
{
	/* BEGIN SOLUTION */
	struct ibv_wc wc = await_completion(side->cq, IBV_WC_SUCCESS);
	struct ibv_sge sge = slot_sge(side, wc.wr_id, wc.byte_len);
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = &sge,
		.num_sge = 1,
	};
	struct ibv_send_wr *refused;

	require(!ibv_post_send(side->qp, &wr, &refused), "cannot post the reply");
	await_completion(side->cq, IBV_WC_SUCCESS);
	/* The NIC may read the slot until the SEND completes, so only now is the slot free. */
	receive_into_slot(side, wc.wr_id);
	/* END SOLUTION */
}
