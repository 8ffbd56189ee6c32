/*
 * The two calls of libefa that SRD needs. They are looked up when an EFA device is found, so the
 * provider builds and loads where there is no libefa. The structures are those of its ABI.
 */
#ifndef FABRIC_PROV_COMMON_EFA_H
#define FABRIC_PROV_COMMON_EFA_H

#include <infiniband/verbs.h>

#include "fabric_prov/common/base.h"

#define SF_EFA_VENDOR_ID 0x1d0f

enum {
	SF_EFA_CAN_READ = 1 << 0,
	SF_EFA_CAN_LIMIT_RNR_RETRIES = 1 << 1,
};

struct sf_efa_attr {
	uint64_t comp_mask;
	uint32_t max_sq_wr, max_rq_wr;
	uint16_t max_sq_sge, max_rq_sge, inline_bytes, reserved;
	uint32_t caps;
	uint32_t max_rdma_bytes;
};

/* Fill in @attr for the EFA device @context. Returns 0 or an errno, ELIBACC without libefa. */
int sf_efa_query_device(struct ibv_context *context, struct sf_efa_attr *attr);

/*
 * Create an SRD QP on @context, for which sf_efa_query_device() has succeeded. Returns NULL, and
 * sets errno, on failure.
 */
struct ibv_qp *sf_efa_create_srd_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);

#endif
