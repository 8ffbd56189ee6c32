/* Creating a QP, and moving it from RESET to RTS. */
#ifndef TESTS_HARNESS_VERBS_QP_H
#define TESTS_HARNESS_VERBS_QP_H

#include "tests/harness/verbs/device.h"

enum {
	QKEY = 0x11223344
};

struct qp_config {
	enum ibv_qp_type type;
	struct ibv_cq *send_cq, *recv_cq;
	struct ibv_srq *srq; /* may be NULL */
	uint32_t depth;	     /* of each queue */
	uint32_t max_sge;    /* of each request */
	uint32_t inline_bytes;
	uint32_t create_flags;
	uint64_t send_ops; /* If this is not 0, the QP has the ibv_wr_*() calls. */
};

/*
 * Create a QP in @pd, and set @config->inline_bytes to what the device granted. Returns NULL and
 * sets errno if the device refuses the QP.
 */
struct ibv_qp *qp_try_create(struct ibv_pd *pd, struct qp_config *config);

/*
 * Return the attributes that most QPs share: DEVICE_PORT, QKEY, 7 retries, and RNR retries without
 * end, 0.64 ms apart. All other attributes are 0.
 */
struct ibv_qp_attr qp_default_attr(void);

/*
 * Return the address vector that leads from the local GID at @gid_index to @gid and @lid. RoCE
 * ignores @lid.
 */
struct ibv_ah_attr path_to_gid(int gid_index, union ibv_gid gid, uint16_t lid);

/*
 * Move @qp one step up to @state, which is INIT, RTR or RTS. It sets just those attributes of @attr
 * that this step requires for the QP's type. Fails if the device refuses.
 */
void qp_move_to(struct ibv_qp *qp, enum ibv_qp_state state, struct ibv_qp_attr attr);

#endif
