/*
 * The ibv_wr_*() calls. They gather requests without the device's lock, since a program may call
 * other verbs meanwhile, and ibv_wr_complete() then posts all of them or none.
 */
#ifndef VERBS_PROVIDER_WR_H
#define VERBS_PROVIDER_WR_H

#include "verbs_provider/objects.h"

/* Those of @send_ops_flags that QPs of @type lack. */
uint64_t sn_wr_unsupported_ops(const struct sn_profile *profile, enum ibv_qp_type type,
			       uint64_t send_ops_flags);

/* Give a new QP the calls. Returns 0 or ENOMEM. */
int sn_wr_init(struct sn_verbs_qp *qp);

/* @qp may lack them. */
void sn_wr_free(struct sn_verbs_qp *qp);

#endif
