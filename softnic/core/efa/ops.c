/* The tables of SRD and of EFA's UD. */
#include <errno.h>

#include "softnic/core/efa/path.h"
#include "softnic/core/efa/rules.h"
#include "softnic/core/snapshot.h"

/* A program may choose another count on the way to RTS. */
static void srd_enter_rtr(struct sn_qp *qp)
{
	qp->attr.rnr_retry = SN_RNR_RETRY_FOREVER;
}

/* Requests go to many peers and end in any order, so any pending request stands for them all. */
static void efa_describe(const struct sn_qp *qp, struct sn_qp_status *status)
{
	for (uint32_t i = 0; i < qp->sq.depth; i++) {
		const struct sn_srd_request *request = &sn_srd_of(qp)->requests[i];
		const struct sn_srd_path *path = request->path;

		if (!path)
			continue;
		status->peer_is_local = path->route.is_on_host;
		status->peer_qpn = path->qpn;
		status->peer_addr = path->route.dst;
		status->unacked_packets = __builtin_popcount(path->open_slots);
		status->ever_answered = path->ever_answered;
		status->waits_for_receive = path->rnr_delay_ns;
		status->oldest_wr_id = request->wqe->wr_id;
		return;
	}
}

/* clang-format off */
#define SHARED_OPS                                  \
	.is_datagram = true,                        \
	.has_chunk_header = true,                   \
	.signals_every_send = true,                 \
	.refuses_receives_in_err = true,            \
	.empty_sge_is_portable = true,              \
	.too_large_errno = EINVAL,                  \
	.validate_send = sn_efa_validate_send,      \
	.post_send = sn_srd_post,                   \
	.send_requests = sn_srd_transmit,           \
	.receive = sn_srd_receive_response,         \
	.receive_request = sn_srd_receive_request,  \
	.on_timer = sn_srd_on_timer,                \
	.init = sn_srd_init,                        \
	.free = sn_srd_free,                        \
	.validate_modify = sn_efa_validate_modify,  \
	.enter_rts = sn_srd_wake,                   \
	.flush_sends = sn_srd_flush,                \
	.reset = sn_srd_reset,                      \
	.has_begun_send = sn_srd_is_busy,           \
	.flush_delayed = sn_srd_flush_delayed,      \
	.describe = efa_describe,                   \
	.free_flows = sn_srd_free_flows
/* clang-format on */

const struct sn_transport_ops sn_srd_ops = {
	SHARED_OPS,
	.qp_type = IBV_QPT_DRIVER,
	.service = SN_SRD,
	.is_reliable = true,
	.extra_rts_attrs = IBV_QP_RNR_RETRY,
	.enter_rtr = srd_enter_rtr,
	.repeat_acks = sn_srd_repeat_acks,
};

const struct sn_transport_ops sn_efa_ud_ops = {
	SHARED_OPS,
	.qp_type = IBV_QPT_UD,
	.service = SN_EFA_UD,
};
