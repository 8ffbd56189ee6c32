/* The sizes that a queue gets for those that were asked, by the rules of the profile's device. */
#ifndef SOFTNIC_CORE_OBJECTS_SIZES_H
#define SOFTNIC_CORE_OBJECTS_SIZES_H

#include "softnic/core/objects/qp.h"

/* Fill @granted. Returns 0, or EINVAL with a sentence. */
int sn_size_qp(struct sn_nic *nic, const struct sn_qp_params *params, struct ibv_qp_cap *granted);

/* @asked is from 1 to the profile's limit. */
uint32_t sn_size_cq(const struct sn_profile *profile, uint32_t asked);
uint32_t sn_size_srq(const struct sn_profile *profile, uint32_t asked);

#endif
