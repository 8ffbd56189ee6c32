/* The attributes with which librdmacm takes an id's QP to INIT, RTR and RTS. */
#include <errno.h>

#include "softnic/core/cm/exchange.h"
#include "softnic/core/objects/names.h"

enum {
	TO_INIT = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT,
	TO_RTR = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	TO_RTS = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
		 IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
};

static unsigned int access_flags(const struct sn_cm_id *id)
{
	if (id->state < SN_CM_REQ_SENT)
		return 0;
	if (!id->qp.max_dest_rd_atomic)
		return IBV_ACCESS_REMOTE_WRITE;
	return IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC |
	       (sn_profile_can(id->nic->profile, SN_CAN_FLUSH) ? SN_IBV_ACCESS_FLUSH : 0);
}

int sn_cm_qp_attr(const struct sn_cm_id *id, enum ibv_qp_state state, struct ibv_qp_attr *attr,
		  unsigned int *mask)
{
	if (!id->on_device)
		return sn_cm_refuse_state(id, "rdma_init_qp_attr");
	*attr = id->qp;
	attr->qp_state = state;
	attr->ah_attr = id->path;
	attr->qp_access_flags = access_flags(id);
	if (id->has_ack_timeout)
		attr->timeout = id->ack_timeout;

	if (sn_cm_is_datagram(id)) {
		*mask = TO_INIT | IBV_QP_QKEY;
	} else if (id->state > SN_CM_ESTABLISHED) {
		sn_log_verbose(
			id->nic,
			"rdma_cm: the QP cannot be set up, as %s has given up the connection",
			sn_cm_address_text(&id->dst).text);
		return EINVAL;
	} else if (state == IBV_QPS_INIT || id->state < SN_CM_REQ_SENT) {
		*mask = TO_INIT | IBV_QP_ACCESS_FLAGS;
	} else if (id->state == SN_CM_REQ_SENT) {
		return sn_cm_refuse_state(id, "rdma_init_qp_attr");
	} else if (state == IBV_QPS_RTR || state == IBV_QPS_RTS) {
		*mask = state == IBV_QPS_RTR ? TO_RTR : TO_RTS;
	} else {
		return sn_refuse(id->nic, EINVAL,
				 "rdma_init_qp_attr: qp_state is %s; it must be INIT, RTR or RTS",
				 sn_state_name(state));
	}
	return 0;
}
