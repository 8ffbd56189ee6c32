/* What EFA's library and driver refuse, and a RoCE device's do not. Each returns 0 or an errno. */
#ifndef SOFTNIC_CORE_EFA_RULES_H
#define SOFTNIC_CORE_EFA_RULES_H

#include "softnic/core/objects/qp.h"

int sn_efa_validate_modify(struct sn_qp *qp, const struct ibv_qp_attr *attr, unsigned int mask);
int sn_efa_validate_send(struct sn_qp *qp, const struct sn_posting *posting);

#endif
