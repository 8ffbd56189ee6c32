/*
 * Send requests under a profile that follows mlx5. Its library checks little, and copies the rest
 * into a WQE as it is. Many mistakes therefore pass the post, and fail in a completion.
 */
#ifndef SOFTNIC_CORE_OBJECTS_POST_MLX5_H
#define SOFTNIC_CORE_OBJECTS_POST_MLX5_H

#include "softnic/core/objects/qp.h"

/* Return whether mlx5's library posts @opcode, which may be any number, on every type of QP. */
static inline bool sn_mlx5_posts_opcode(enum ibv_wr_opcode opcode)
{
	return (unsigned int)opcode <= IBV_WR_DRIVER1;
}

/* Check the MW bind @posting as mlx5's library does. Returns 0, EINVAL or EOPNOTSUPP. */
int sn_mlx5_validate_bind(struct sn_qp *qp, const struct sn_posting *posting);

/*
 * Queue @posting, which has passed sn_qp_validate_send(), as mlx5's library would. A request that
 * the device cannot execute will complete with IBV_WC_LOC_QP_OP_ERR, which is explained now.
 */
void sn_mlx5_add_send(struct sn_qp *qp, const struct sn_posting *posting);

#endif
