/* What EFA's library and driver refuse, although those of a RoCE device accept it. */
#ifndef SOFTNIC_CORE_EFA_RULES_H
#define SOFTNIC_CORE_EFA_RULES_H

#include "softnic/core/objects/qp.h"

/* Check the @mask of ibv_modify_qp(). Returns 0, or EOPNOTSUPP for an attribute that EFA lacks. */
int sn_efa_validate_modify(struct sn_qp *qp, unsigned int mask);

/* Check the send request @posting against EFA's own rules. Returns 0 or EINVAL. */
int sn_efa_validate_send(struct sn_qp *qp, const struct sn_posting *posting);

#endif
