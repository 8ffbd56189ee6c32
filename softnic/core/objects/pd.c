#include "softnic/core/objects/pd.h"

#include <errno.h>

int sn_pd_init(struct sn_pd *pd, struct sn_nic *nic)
{
	*pd = (struct sn_pd){ .nic = nic };
	return sn_nic_count_object(nic, &nic->pd_count, nic->profile->max_pd, "PD");
}

int sn_pd_free(struct sn_pd *pd)
{
	if (pd->mr_count || pd->qp_count || pd->ah_count || pd->srq_count || pd->mw_count)
		return sn_refuse(pd->nic, EBUSY,
				 "ibv_dealloc_pd: the PD still has %u MR%s, %u QP%s and %u AH%s, "
				 "besides %u SRQ%s and %u MW%s",
				 pd->mr_count, sn_plural_s(pd->mr_count), pd->qp_count,
				 sn_plural_s(pd->qp_count), pd->ah_count, sn_plural_s(pd->ah_count),
				 pd->srq_count, sn_plural_s(pd->srq_count), pd->mw_count,
				 sn_plural_s(pd->mw_count));
	pd->nic->pd_count--;
	return 0;
}
