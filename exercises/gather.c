/*
 * Send a message that lies in pieces, without copying it.
 *
 * A header, a body and a trailer lie in three different memory regions (MRs). Write gather_send(),
 * which sends them as one message, by a list of scatter/gather elements (SGEs).
 *
 * - Post one SEND on side->qp, and return once it has completed.
 * - Copy no data. The NIC reads each piece where it lies.
 * - A piece may be empty. Some devices read an SGE of length 0 as 2 GiB, so post no such SGE.
 *
 * Read first: gather.h, common.h, and softnic demo sge-lists
 * Check with: softnic exercise gather --check
 */
#include "gather.h"

void gather_send(struct side *side, const struct piece pieces[GATHER_PIECES])
{
	/* BEGIN SOLUTION */
	struct ibv_sge sges[GATHER_PIECES];
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = sges,
	};
	struct ibv_send_wr *refused;

	for (int i = 0; i < GATHER_PIECES; i++) {
		if (pieces[i].len_bytes == 0)
			continue;
		sges[wr.num_sge++] = (struct ibv_sge){
			.addr = (uintptr_t)pieces[i].data,
			.length = pieces[i].len_bytes,
			.lkey = pieces[i].mr->lkey, /* each SGE has the key of its own MR */
		};
	}
	require(!ibv_post_send(side->qp, &wr, &refused), "cannot post the SEND");
	await_completion(side->cq, IBV_WC_SUCCESS);
	/* END SOLUTION */
}
