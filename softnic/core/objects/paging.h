/*
 * The limits of on-demand paging. mlx5 resolves a page fault only for RC and for UD's sends, so any
 * other use of an on-demand MR fails.
 */
#ifndef SOFTNIC_CORE_OBJECTS_PAGING_H
#define SOFTNIC_CORE_OBJECTS_PAGING_H

#include "softnic/core/objects/qp.h"

/*
 * Return whether @qp cannot use an on-demand MR for storing bytes if @stores, or else for sending.
 */
static inline bool sn_qp_lacks_paging(const struct sn_qp *qp, bool stores)
{
	return (qp->type == IBV_QPT_UC || (qp->type == IBV_QPT_UD && stores)) &&
	       !sn_profile_can(qp->nic->profile, SN_CAN_PAGE_ANY_QP);
}

/*
 * Return false, with the cause in @why, if @key is that of an on-demand MR, which @qp cannot use.
 */
bool sn_paging_check_key(const struct sn_qp *qp, uint32_t key, struct sn_why *why);

/* Do sn_paging_check_key() for the SGEs that hold the first @len_bytes of @sges. */
bool sn_paging_check_sges(const struct sn_qp *qp, const struct ibv_sge *sges, uint64_t len_bytes,
			  struct sn_why *why);

#endif
