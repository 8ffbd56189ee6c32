/* A protection domain (PD) groups the MRs, MWs, QPs, SRQs and AHs that may be used together. */
#ifndef SOFTNIC_CORE_OBJECTS_PD_H
#define SOFTNIC_CORE_OBJECTS_PD_H

#include "softnic/core/nic.h"
#include "softnic/util/intervals.h"

struct sn_pd {
	struct sn_nic *nic;
	struct sn_intervals mrs; /* by iova */
	uint32_t mr_count;
	uint32_t qp_count;
	uint32_t ah_count;
	uint32_t srq_count;
	uint32_t mw_count;
};

/* Create @pd on @nic. Returns 0, or ENOMEM at the device's limit. */
int sn_pd_init(struct sn_pd *pd, struct sn_nic *nic);

/* Destroy @pd. Returns 0, or EBUSY while it has objects. */
int sn_pd_free(struct sn_pd *pd);

#endif
