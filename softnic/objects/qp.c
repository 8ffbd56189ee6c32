/* A QP's life: creation, the error state, reset and destruction. */
#include "softnic/objects/qp.h"

#include <errno.h>

#include "softnic/objects/completion.h"
#include "softnic/objects/names.h"
#include "softnic/qpn.h"
#include "softnic/transport/replies.h"

static int check_caps(struct sn_nic *nic, const struct ibv_qp_cap *cap)
{
	const struct sn_profile *profile = nic->profile;
	const struct {
		const char *name;
		uint32_t asked, limit;
	} caps[] = {
		{ "max_send_wr", cap->max_send_wr, profile->max_qp_wr },
		{ "max_recv_wr", cap->max_recv_wr, profile->max_qp_wr },
		{ "max_send_sge", cap->max_send_sge, profile->max_sge },
		{ "max_recv_sge", cap->max_recv_sge, profile->max_sge },
	};

	for (size_t i = 0; i < SN_ARRAY_SIZE(caps); i++)
		if (caps[i].asked > caps[i].limit)
			return sn_refuse(nic, EINVAL,
					 "ibv_create_qp: cap.%s is %u; the device's limit is %u",
					 caps[i].name, caps[i].asked, caps[i].limit);
	if (cap->max_inline_data > profile->max_inline_bytes) {
		sn_log_hold(nic->subject.log,
			    "ibv_create_qp: cap.max_inline_data is %u; the device's limit is %u",
			    cap->max_inline_data, profile->max_inline_bytes);
		return EINVAL;
	}
	return 0;
}

static int check_params(struct sn_nic *nic, const struct sn_qp_params *params)
{
	if (params->type != IBV_QPT_RC && params->type != IBV_QPT_UC &&
	    params->type != IBV_QPT_UD) {
		sn_log_hold(
			nic->subject.log,
			"ibv_create_qp: the device has no QPs of type %d (%s), only RC, UC and UD",
			params->type, sn_qp_type_name(params->type));
		return EOPNOTSUPP;
	}
	if (!params->send_cq || !params->recv_cq)
		return sn_refuse(nic, EINVAL, "ibv_create_qp: %s is NULL",
				 params->send_cq ? "recv_cq" : "send_cq");
	if (nic->qps.count >= nic->profile->max_qp)
		return sn_refuse(nic, ENOMEM, "this process has %u QPs, the device's limit",
				 nic->qps.count);

	struct ibv_qp_cap cap = params->cap;

	if (params->srq)
		cap.max_recv_wr = cap.max_recv_sge = 0;
	return check_caps(nic, &cap);
}

/* Numbers go round, so that one is reused as late as possible. A free one must exist. */
static uint32_t free_qpn(struct sn_nic *nic)
{
	uint32_t qpn;

	do
		qpn = nic->range << SN_RANGE_SHIFT | nic->next_qpn++ % SN_QPNS_PER_RANGE;
	while (sn_map_get(&nic->qps, qpn));
	return qpn;
}

static int alloc_sq(struct sn_qp *qp, const struct ibv_qp_cap *asked)
{
	const size_t sge_bytes = sizeof(struct ibv_sge);
	struct ibv_qp_cap *cap = &qp->attr.cap;

	cap->max_send_sge = sn_max(asked->max_send_sge, 1);
	cap->max_inline_data = (asked->max_inline_data + sge_bytes - 1) / sge_bytes * sge_bytes;

	size_t send_bytes = sn_max(cap->max_send_sge * sge_bytes, cap->max_inline_data);
	int err = sn_wq_init(&qp->sq, asked->max_send_wr, cap->max_send_sge,
			     sizeof(struct sn_send_wqe) + send_bytes);

	cap->max_send_wr = qp->sq.depth;
	return err;
}

static int alloc_rq(struct sn_qp *qp, const struct ibv_qp_cap *asked)
{
	if (qp->srq)
		return sn_wq_init(&qp->rq, 1, qp->srq->wq.max_sge, qp->srq->wq.slot_bytes);

	uint32_t max_sge = sn_max(asked->max_recv_sge, 1);
	int err = sn_wq_init(&qp->rq, asked->max_recv_wr, max_sge, sn_recv_wqe_bytes(max_sge));

	qp->attr.cap.max_recv_sge = max_sge;
	qp->attr.cap.max_recv_wr = qp->rq.depth;
	return err;
}

int sn_qp_init(struct sn_qp *qp, const struct sn_qp_params *params)
{
	struct sn_nic *nic = params->pd->nic;
	int err = check_params(nic, params);

	if (err)
		return err;
	*qp = (struct sn_qp){ .nic = nic,
			      .pd = params->pd,
			      .listener = params->listener,
			      .qpn = free_qpn(nic),
			      .type = params->type,
			      .signal_all = params->signal_all,
			      .srq = params->srq,
			      .send_cq = params->send_cq,
			      .recv_cq = params->recv_cq };
	qp->subject = (struct sn_subject){ nic->subject.log, qp->qpn };
	sn_list_init(&qp->sending_node);
	sn_list_init(&qp->replying_node);
	sn_list_init(&qp->overrun_node);
	if (alloc_sq(qp, &params->cap) || alloc_rq(qp, &params->cap) ||
	    sn_timers_reserve(&nic->timers, nic->qps.count + 1) ||
	    sn_map_put(&nic->qps, qp->qpn, qp)) {
		sn_wq_free(&qp->sq);
		sn_wq_free(&qp->rq);
		return sn_refuse(nic, ENOMEM, "ibv_create_qp: no memory for the queues");
	}
	qp->pd->qp_count++;
	qp->send_cq->user_count++;
	qp->recv_cq->user_count++;
	if (qp->srq)
		qp->srq->qp_count++;
	sn_log_drop_held(nic->subject.log);
	return 0;
}

/* The peer must still hear of what we executed, or a send that we received would fail there. */
static void stop_transport(struct sn_qp *qp)
{
	sn_requester_stop(qp);
	sn_timer_stop(&qp->nic->timers, &qp->timer);
	sn_replies_finish(qp);
}

void sn_qp_enter_error(struct sn_qp *qp)
{
	if (sn_qp_state(qp) != IBV_QPS_ERR)
		stop_transport(qp);

	/* Stopping may itself have failed the QP. */
	bool is_news = sn_qp_state(qp) != IBV_QPS_ERR;

	qp->attr.qp_state = IBV_QPS_ERR;
	sn_flush_sends(qp);
	sn_flush_receives(qp);
	if (is_news && qp->srq)
		sn_qp_raise(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
}

void sn_qp_reset(struct sn_qp *qp)
{
	stop_transport(qp);
	/* In ERR an answer may wait for room on the link. Here it cannot. */
	sn_timer_stop(&qp->nic->timers, &qp->timer);
	if (qp->peer)
		sn_peer_put(qp->peer);
	qp->peer = NULL;
	sn_list_remove(&qp->overrun_node);
	sn_cq_purge(qp->send_cq, qp->qpn);
	sn_cq_purge(qp->recv_cq, qp->qpn);
	if (qp->srq)
		qp->srq->wq.freed += sn_wq_pending(&qp->rq);
	sn_wq_clear(&qp->sq);
	sn_wq_clear(&qp->rq);
	qp->requester = (struct sn_requester){ 0 };
	qp->responder = (struct sn_responder){ 0 };
	qp->attr = (struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET, .cap = qp->attr.cap };
}

int sn_qp_free(struct sn_qp *qp)
{
	if (qp->group_count)
		return sn_refuse(qp, EBUSY,
				 "ibv_destroy_qp: it is still attached to %u multicast groups; "
				 "call ibv_detach_mcast or rdma_leave_multicast first",
				 qp->group_count);
	sn_qp_reset(qp);
	sn_map_remove(&qp->nic->qps, qp->qpn);
	sn_wq_free(&qp->sq);
	sn_wq_free(&qp->rq);
	qp->pd->qp_count--;
	qp->send_cq->user_count--;
	qp->recv_cq->user_count--;
	if (qp->srq)
		qp->srq->qp_count--;
	return 0;
}

void sn_qp_query(const struct sn_qp *qp, struct ibv_qp_attr *attr)
{
	*attr = qp->attr;
	attr->cur_qp_state = sn_qp_state(qp);
	attr->sq_draining = sn_qp_state(qp) == IBV_QPS_SQD && qp->attr.sq_draining;
	attr->sq_psn = qp->requester.sent_seq & SN_24_BITS;
	attr->rq_psn = qp->responder.expected_psn;
}
