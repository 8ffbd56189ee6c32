/* What EFA's library and driver refuse, although those of a RoCE device accept it. */
#ifndef SOFTNIC_CORE_EFA_RULES_H
#define SOFTNIC_CORE_EFA_RULES_H

#include "softnic/core/objects/qp.h"

/*
 * Check the arguments of ibv_modify_qp(). Returns 0, EOPNOTSUPP for an attribute that EFA lacks, or
 * EPERM for a Q_Key that needs privilege.
 */
int sn_efa_validate_modify(struct sn_qp *qp, const struct ibv_qp_attr *attr, unsigned int mask);

/* Check the send request @posting against EFA's own rules. Returns 0 or EINVAL. */
int sn_efa_validate_send(struct sn_qp *qp, const struct sn_posting *posting);

#endif
