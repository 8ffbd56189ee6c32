/*
 * Connect a queue pair.
 *
 * Write connect_qp(), which takes a reliable connected (RC) queue pair (QP) from RESET through INIT
 * and RTR (ready to receive) to RTS (ready to send), with three calls of ibv_modify_qp().
 *
 * - Use the port PORT and a path MTU of 1024 bytes. RoCE needs a global route in ah_attr.
 * - The peer will WRITE to your memory and READ from it, and you will READ from the peer's.
 * - The connection must survive lost packets, and resend them within about a second.
 * - A SEND must wait for as long as the peer has no receive posted.
 *
 * Read first: connect.h, man ibv_modify_qp, and softnic demo qp-states
 * Check with: softnic exercise connect --check
 */
#include "connect.h"

void connect_qp(struct ibv_qp *qp, uint8_t gid_index, const struct qp_address *local,
		const struct qp_address *remote)
{
	/* BEGIN SOLUTION */
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = PORT,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
	};
	int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;

	require(!ibv_modify_qp(qp, &attr, mask), "cannot move the QP to INIT");

	/* To receive, a QP must know who sends to it, and which PSN comes first. */
	attr.qp_state = IBV_QPS_RTR;
	attr.ah_attr.port_num = PORT;
	attr.ah_attr.is_global = 1;
	attr.ah_attr.grh.dgid = remote->gid;
	attr.ah_attr.grh.sgid_index = gid_index;
	attr.ah_attr.grh.hop_limit = 64;
	attr.path_mtu = IBV_MTU_1024;
	attr.dest_qp_num = remote->qp_num;
	attr.rq_psn = remote->first_psn;
	attr.max_dest_rd_atomic = 1;
	attr.min_rnr_timer = 12; /* 0.64 ms */
	mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
	       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	require(!ibv_modify_qp(qp, &attr, mask), "cannot move the QP to RTR");

	/* To send, it must know its own first PSN, and what to do if no answer comes. */
	attr.qp_state = IBV_QPS_RTS;
	attr.sq_psn = local->first_psn;
	attr.timeout = 14; /* 4.096 us * 2^14, or 67 ms */
	attr.retry_cnt = 7;
	attr.rnr_retry = 7; /* 7 means without limit */
	attr.max_rd_atomic = 1;
	mask = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
	       IBV_QP_MAX_QP_RD_ATOMIC;
	require(!ibv_modify_qp(qp, &attr, mask), "cannot move the QP to RTS");
	/* END SOLUTION */
}
