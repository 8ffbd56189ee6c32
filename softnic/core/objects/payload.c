#include "softnic/core/objects/payload.h"

#include <stdlib.h>
#include <string.h>

#include "softnic/core/objects/memory.h"

void sn_payload_copy_early(struct sn_qp *qp, struct sn_send_wqe *wqe, uint32_t slot)
{
	/* A QP in SQD does not begin a send, on hardware either. */
	if (wqe->status || wqe->send_flags & IBV_SEND_INLINE || !wqe->len_bytes ||
	    wqe->len_bytes > SN_MAX_MTU_BYTES || sn_qp_state(qp) != IBV_QPS_RTS)
		return;
	if (!qp->early_copies)
		qp->early_copies = malloc((size_t)qp->sq.depth * SN_MAX_MTU_BYTES);
	if (!qp->early_copies)
		return;

	uint8_t *copy = qp->early_copies + (size_t)slot * SN_MAX_MTU_BYTES;
	struct sn_why why;

	if (sn_payload_read(qp, wqe, 0, wqe->len_bytes, copy, &why))
		wqe->early_copy = copy;
}

bool sn_payload_read(const struct sn_qp *qp, const struct sn_send_wqe *wqe, uint32_t offset_bytes,
		     uint32_t len_bytes, uint8_t *to, struct sn_why *why)
{
	const uint8_t *copy =
		wqe->send_flags & IBV_SEND_INLINE ? (const uint8_t *)wqe->sges : wqe->early_copy;

	if (!copy)
		return sn_memory_gather(
			qp->pd, (struct sn_span){ wqe->sges, offset_bytes, len_bytes }, to, why);
	memcpy(to, copy + offset_bytes, len_bytes);
	return true;
}
