#include "softnic/core/objects/paging.h"

#include "softnic/core/objects/mr.h"

bool sn_paging_check_key(const struct sn_qp *qp, uint32_t key, struct sn_why *why)
{
	const struct sn_mr *mr = sn_key_holder(qp->nic, key);

	if (!sn_mr_has_key(mr, key) || !(mr->access & IBV_ACCESS_ON_DEMAND))
		return true;
	return sn_because(why,
			  "the MR of key %#x has IBV_ACCESS_ON_DEMAND, and the device has no "
			  "on-demand paging for %s; odp_caps lists what it has",
			  key, qp->type == IBV_QPT_UC ? "UC" : "UD's receives");
}

bool sn_paging_check_sges(const struct sn_qp *qp, const struct ibv_sge *sges, uint64_t len_bytes,
			  struct sn_why *why)
{
	for (uint64_t at = 0; at < len_bytes; at += sges++->length)
		if (sges->length && !sn_paging_check_key(qp, sges->lkey, why))
			return false;
	return true;
}
