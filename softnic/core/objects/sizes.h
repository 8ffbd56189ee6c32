/* How the profile's device rounds up the queue sizes that a program asks for. */
#ifndef SOFTNIC_CORE_OBJECTS_SIZES_H
#define SOFTNIC_CORE_OBJECTS_SIZES_H

#include "softnic/core/objects/qp.h"

/* Fill @granted with the sizes that a QP gets for @params. Returns 0, or EINVAL above a limit. */
int sn_size_qp(struct sn_nic *nic, const struct sn_qp_params *params, struct ibv_qp_cap *granted);

/* Return the capacity of a CQ for @asked entries, which is from 1 to the profile's limit. */
uint32_t sn_size_cq(const struct sn_profile *profile, uint32_t asked);

/* Return the depth of an SRQ for @asked receives, which is from 1 to the profile's limit. */
uint32_t sn_size_srq(const struct sn_profile *profile, uint32_t asked);

/* Return how many SGEs each receive of an SRQ may have, if the program asks for @asked. */
uint32_t sn_size_srq_sges(const struct sn_profile *profile, uint32_t asked);

/*
 * Return the bytes of the buffer that libmlx5 would allocate for a QP with the valid @params, for a
 * CQ of @capacity entries, and for an SRQ of @asked receives with @max_sge SGEs each.
 */
uint64_t sn_mlx5_qp_bytes(const struct sn_qp_params *params);
uint64_t sn_mlx5_cq_bytes(uint32_t capacity);
uint64_t sn_mlx5_srq_bytes(const struct sn_profile *profile, uint32_t asked, uint32_t max_sge);

#endif
