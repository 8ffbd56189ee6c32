/*
 * The ibv_wr_*() calls. They collect requests without the device's lock, because a program may call
 * other verbs meanwhile. ibv_wr_complete() then posts all of the requests or none.
 */
#ifndef VERBS_PROVIDER_WR_H
#define VERBS_PROVIDER_WR_H

#include "verbs_provider/objects.h"

/* Return the bits of @send_ops_flags whose operations a QP of @type lacks on @profile. */
uint64_t sn_wr_unsupported_ops(const struct sn_profile *profile, enum ibv_qp_type type,
			       uint64_t send_ops_flags);

/*
 * Enable the ibv_wr_*() calls on the new @qp. The caller holds the device's lock. Returns 0, or
 * ENOMEM with a warning.
 */
int sn_wr_init(struct sn_verbs_qp *qp);

/* Free what sn_wr_init() has allocated. Does nothing if that was not called for @qp. */
void sn_wr_free(struct sn_verbs_qp *qp);

#endif
