#include "softnic/core/objects/wq.h"

#include <errno.h>
#include <stdlib.h>

int sn_wq_init(struct sn_wq *wq, uint32_t depth, uint32_t max_sge, size_t slot_bytes)
{
	*wq = (struct sn_wq){ .slot_bytes = slot_bytes, .max_sge = max_sge };
	if (!depth)
		return 0;
	wq->depth = depth;
	wq->index_mask = sn_round_up_pow2(depth) - 1;
	wq->slots = calloc(wq->index_mask + 1, slot_bytes);
	return wq->slots ? 0 : ENOMEM;
}

void sn_wq_free(struct sn_wq *wq)
{
	free(wq->slots);
	wq->slots = NULL;
}

void sn_wq_clear(struct sn_wq *wq)
{
	wq->freed = wq->reported = wq->completed = wq->posted = 0;
	wq->was_full = false;
}

void sn_wq_add_receive(struct sn_wq *wq, const struct ibv_recv_wr *wr)
{
	struct sn_recv_wqe *wqe = sn_wq_at(wq, wq->posted++);

	wqe->wr_id = wr->wr_id;
	wqe->len_bytes = 0;
	for (int i = 0; i < wr->num_sge; i++) {
		wqe->sges[i] = wr->sg_list[i];
		wqe->len_bytes += wr->sg_list[i].length;
	}
}
