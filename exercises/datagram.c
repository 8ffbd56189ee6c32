/*
 * Answer datagrams from clients that you do not know.
 *
 * Several clients send to your unreliable datagram (UD) queue pair, side->qp. The driver posts a
 * receive at the start of side->buffer, polls its completion, and calls datagram_reply().
 *
 * - Send the client's bytes, and only those, back to the client that sent them.
 * - Every QP has the Q_Key DATAGRAM_QKEY. All else about the client is in the completion, and in
 *   the global route header (GRH) that the NIC has put at the start of the buffer.
 * - Return once the SEND has completed, and leave no address handle behind.
 *
 * Read first: datagram.h, common.h, man ibv_create_ah_from_wc, and softnic demo ud
 * Check with: softnic exercise datagram --check
 */
#include "datagram.h"

void datagram_reply(struct side *side, struct ibv_wc *wc)
{
	/* BEGIN SOLUTION */
	struct ibv_grh *grh = (struct ibv_grh *)side->buffer;
	struct ibv_ah *ah = ibv_create_ah_from_wc(side->pd, wc, grh, PORT);
	struct ibv_sge sge = {
		.addr = (uintptr_t)side->buffer + sizeof(*grh),
		.length = wc->byte_len - sizeof(*grh), /* byte_len counts the GRH too */
		.lkey = side->mr->lkey,
	};
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = &sge,
		.num_sge = 1,
		.wr.ud = { .ah = ah, .remote_qpn = wc->src_qp, .remote_qkey = DATAGRAM_QKEY },
	};
	struct ibv_send_wr *refused;

	require(ah, "cannot create an address handle");
	require(!ibv_post_send(side->qp, &wr, &refused), "cannot post the reply");
	await_completion(side->cq, IBV_WC_SUCCESS);
	/* The NIC needs the address handle until the SEND completes. */
	require(!ibv_destroy_ah(ah), "cannot destroy the address handle");
	/* END SOLUTION */
}
