/*
 * The efadv_*() calls, for our device under an EFA profile. libefa serves only its own devices, so
 * the preload defines these and hands us the calls that name ours.
 *
 * Their structs grow at the end from release to release, and each call is told the size in use.
 * Fields that the oldest header lacks are therefore reached by structs of our own.
 */
#ifndef VERBS_PROVIDER_EFA_H
#define VERBS_PROVIDER_EFA_H

#include <infiniband/verbs.h>
#include <stdbool.h>

struct efadv_cq;

struct sn_efa_calls {
	bool (*serves)(struct ibv_context *context);
	int (*query_device)(struct ibv_context *context, void *attr, uint32_t len_bytes);
	int (*get_max_sq_depth)(struct ibv_context *context, void *attr, uint32_t len_bytes);
	int (*get_max_rq_depth)(struct ibv_context *context, void *attr, uint32_t len_bytes);
	int (*query_ah)(struct ibv_ah *ah, void *attr, uint32_t len_bytes);
	int (*query_mr)(struct ibv_mr *mr, void *attr, uint32_t len_bytes);
	struct ibv_qp *(*create_driver_qp)(struct ibv_pd *pd, struct ibv_qp_init_attr *attr,
					   uint32_t type);
	struct ibv_qp *(*create_qp_ex)(struct ibv_context *context,
				       struct ibv_qp_init_attr_ex *attr, void *efa_attr,
				       uint32_t len_bytes);
	struct ibv_cq_ex *(*create_cq)(struct ibv_context *context,
				       struct ibv_cq_init_attr_ex *attr, void *efa_attr,
				       uint32_t len_bytes);
	struct efadv_cq *(*cq_from_ibv_cq_ex)(struct ibv_cq_ex *cq);
};

/* As struct efadv_cq. */
struct sn_efa_cq {
	uint64_t comp_mask;
	int (*read_sgid)(struct sn_efa_cq *cq, union ibv_gid *sgid);
	bool (*is_unsolicited)(struct sn_efa_cq *cq);
};

extern const struct sn_efa_calls sn_efa_calls;

#endif
