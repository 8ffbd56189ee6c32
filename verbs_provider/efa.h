/*
 * The efadv_*() calls, for softnic's devices under an EFA profile. libefa serves only its own
 * devices, so the preload defines these functions, and passes the calls on a softnic device here.
 *
 * Their structs grow at the end from release to release, and each call is told the caller's size.
 * The header may be old or absent, so efa.c declares the structs and constants itself.
 */
#ifndef VERBS_PROVIDER_EFA_H
#define VERBS_PROVIDER_EFA_H

#include <infiniband/verbs.h>
#include <stdbool.h>

struct efadv_cq;

/* Each member but the first implements the libefa function efadv_NAME(). */
struct sn_efa_calls {
	/* Whether @context, which may be any provider's, is softnic's and has an EFA profile. */
	bool (*is_efa_context)(struct ibv_context *context);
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

/* This has the layout of struct efadv_cq. */
struct sn_efa_cq {
	uint64_t comp_mask;
	int (*read_sgid)(struct sn_efa_cq *cq, union ibv_gid *sgid);
	bool (*is_unsolicited)(struct sn_efa_cq *cq);
};

extern const struct sn_efa_calls sn_efa_calls;

#endif
