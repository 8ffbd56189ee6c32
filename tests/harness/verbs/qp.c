#include "tests/harness/verbs/qp.h"

#include "tests/harness/verbs/fail.h"

enum {
	HOP_LIMIT = 64,
	RNR_TIMER = 12, /* 0.64 ms */
	MOST_RETRIES = 7
};

struct ibv_qp *qp_try_create(struct ibv_pd *pd, struct qp_config *config)
{
	struct ibv_qp_init_attr_ex attr = {
		.comp_mask = IBV_QP_INIT_ATTR_PD |
			     (config->send_ops ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0) |
			     (config->create_flags ? IBV_QP_INIT_ATTR_CREATE_FLAGS : 0),
		.pd = pd,
		.create_flags = config->create_flags,
		.send_ops_flags = config->send_ops,
		.qp_type = config->type,
		.send_cq = config->send_cq,
		.recv_cq = config->recv_cq,
		.srq = config->srq,
		.cap = { .max_send_wr = config->depth,
			 .max_recv_wr = config->depth,
			 .max_send_sge = config->max_sge,
			 .max_recv_sge = config->max_sge,
			 .max_inline_data = config->inline_bytes },
	};
	struct ibv_qp *qp = ibv_create_qp_ex(pd->context, &attr);

	if (qp)
		config->inline_bytes = attr.cap.max_inline_data;
	return qp;
}

struct ibv_qp_attr qp_default_attr(void)
{
	return (struct ibv_qp_attr){ .port_num = DEVICE_PORT,
				     .qkey = QKEY,
				     .min_rnr_timer = RNR_TIMER,
				     .retry_cnt = MOST_RETRIES,
				     .rnr_retry = MOST_RETRIES };
}

struct ibv_ah_attr path_to_gid(int gid_index, union ibv_gid gid, uint16_t lid)
{
	return (struct ibv_ah_attr){
		.grh = { .dgid = gid, .sgid_index = gid_index, .hop_limit = HOP_LIMIT },
		.dlid = lid,
		.is_global = 1,
		.port_num = DEVICE_PORT,
	};
}

void qp_move_to(struct ibv_qp *qp, enum ibv_qp_state state, struct ibv_qp_attr attr)
{
	/* The masks are those of the table in ibv_modify_qp(3). */
	static const struct transition {
		const char *call;
		int ud_mask, connected_mask, rc_only_mask;
	} transitions[] = {
		[IBV_QPS_INIT] = { "ibv_modify_qp to INIT",
				   IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
				   IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS, 0 },
		[IBV_QPS_RTR] = { "ibv_modify_qp to RTR", 0,
				  IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
				  IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER },
		[IBV_QPS_RTS] = { "ibv_modify_qp to RTS", IBV_QP_SQ_PSN, IBV_QP_SQ_PSN,
				  IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
					  IBV_QP_MAX_QP_RD_ATOMIC },
	};
	const struct transition *step = &transitions[state];
	int mask = qp->qp_type == IBV_QPT_UD ? step->ud_mask : step->connected_mask;

	if (qp->qp_type == IBV_QPT_RC)
		mask |= step->rc_only_mask;
	attr.qp_state = state;
	must_succeed(step->call, ibv_modify_qp(qp, &attr, IBV_QP_STATE | mask));
}
