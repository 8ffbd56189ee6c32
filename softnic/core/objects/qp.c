/* A QP's creation, error state, reset and destruction. */
#include "softnic/core/objects/qp.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "softnic/core/objects/completion.h"
#include "softnic/core/objects/memlock.h"
#include "softnic/core/objects/names.h"
#include "softnic/core/objects/sizes.h"
#include "softnic/core/qpn.h"

/* Return the QP types of @profile as a list for a message, such as "RC, UC and UD". */
static struct sn_why list_qp_types(const struct sn_profile *profile)
{
	struct sn_why list = { "" };

	for (unsigned int left = profile->transports; left; left &= left - 1) {
		const char *separator = left & (left - 1) ? ", " : " and ";
		size_t used = strlen(list.text);

		snprintf(list.text + used, sizeof(list.text) - used, "%s%s", used ? separator : "",
			 sn_qp_type_name(sn_transports[__builtin_ctz(left)]->qp_type));
	}
	return list;
}

static bool is_type_known_to_linux(enum ibv_qp_type type)
{
	return (type >= IBV_QPT_RC && type <= IBV_QPT_UD) ||
	       (type >= IBV_QPT_RAW_PACKET && type <= IBV_QPT_XRC_RECV) || type == IBV_QPT_DRIVER;
}

static int check_params(struct sn_nic *nic, const struct sn_qp_params *params)
{
	if (sn_profile_follows_mlx5(nic->profile) && !is_type_known_to_linux(params->type))
		return sn_refuse(nic, EINVAL,
				 "ibv_create_qp: qp_type is %d, which is not a QP type; set it to "
				 "IBV_QPT_RC, IBV_QPT_UC or IBV_QPT_UD",
				 params->type);
	if (!sn_transport_for_type(nic->profile, params->type)) {
		sn_log_hold(nic->subject.log, SN_TOPIC_QP_TYPE, 0,
			    "ibv_create_qp: the device has no QPs of type %d (%s), only %s",
			    params->type, sn_qp_type_name(params->type),
			    list_qp_types(nic->profile).text);
		return EOPNOTSUPP;
	}
	if (!params->send_cq || !params->recv_cq)
		return sn_refuse(nic, EINVAL,
				 "ibv_create_qp: %s is NULL; create a CQ for it. rdma_create_qp "
				 "does that only if cap.%s is above 0",
				 params->send_cq ? "recv_cq" : "send_cq",
				 params->send_cq ? "max_recv_wr" : "max_send_wr");
	if (nic->qps.count >= nic->profile->max_qp)
		return sn_refuse(nic, ENOMEM, "this device has %u QP%s, which is its limit",
				 nic->qps.count, sn_plural_s(nic->qps.count));
	return 0;
}

/* Numbers are used in rotation, so that each is reused as late as possible. One must be free. */
static uint32_t next_free_qpn(struct sn_nic *nic)
{
	unsigned int shift =
		nic->profile->has_short_qpns ? SN_SHORT_QPN_BLOCK_SHIFT : SN_QPN_BLOCK_SHIFT;
	uint32_t qpn;

	do
		qpn = nic->qpn_block << shift | nic->next_qpn++ % (1U << shift);
	while (sn_map_get(&nic->qps, qpn));
	return qpn;
}

static int alloc_sq(struct sn_qp *qp)
{
	const struct ibv_qp_cap *cap = &qp->attr.cap;
	const size_t sge_bytes = sizeof(struct ibv_sge);
	size_t sges = sn_max(cap->max_send_sge, (cap->max_inline_data + sge_bytes - 1) / sge_bytes);

	return sn_wq_init(&qp->sq, cap->max_send_wr, cap->max_send_sge,
			  sizeof(struct sn_send_wqe) + sges * sge_bytes);
}

static int alloc_rq(struct sn_qp *qp)
{
	const struct ibv_qp_cap *cap = &qp->attr.cap;

	if (qp->srq)
		return sn_wq_init(&qp->rq, 1, qp->srq->wq.max_sge, qp->srq->wq.slot_bytes);
	return sn_wq_init(&qp->rq, cap->max_recv_wr, cap->max_recv_sge,
			  sn_recv_wqe_bytes(cap->max_recv_sge));
}

static void free_queues(struct sn_qp *qp)
{
	if (qp->transport_state)
		qp->transport->free(qp);
	sn_memlock_release_queue(qp->nic, &qp->pinned_bytes);
	sn_wq_free(&qp->sq);
	free(qp->early_copies);
	qp->early_copies = NULL;
	sn_wq_free(&qp->rq);
}

/* The program has got a QP, so the calls that failed before were only probing the device. */
static void drop_held_probes(const struct sn_qp *qp)
{
	struct sn_log *log = qp->subject.log;

	sn_log_drop_held(log, SN_TOPIC_QP_TYPE, 0);
	sn_log_drop_held(log, SN_TOPIC_QP_SIZE, 0);
	sn_log_drop_held(log, SN_TOPIC_CM_DEVICE, 0);
	if (!qp->srq)
		sn_log_drop_held(log, SN_TOPIC_SRQ, 0);
}

int sn_qp_init(struct sn_qp *qp, const struct sn_qp_params *params)
{
	struct sn_nic *nic = params->pd->nic;
	struct ibv_qp_cap cap;
	int err = check_params(nic, params);

	if (!err)
		err = sn_size_qp(nic, params, &cap);
	if (err)
		return err;
	*qp = (struct sn_qp){ .nic = nic,
			      .transport = sn_transport_for_type(nic->profile, params->type),
			      .pd = params->pd,
			      .event_ops = params->event_ops,
			      .qpn = next_free_qpn(nic),
			      .type = params->type,
			      .send_ops = params->send_ops,
			      .attr.cap = cap,
			      .signal_all = params->signal_all,
			      .srq = params->srq,
			      .send_cq = params->send_cq,
			      .recv_cq = params->recv_cq };
	qp->subject = (struct sn_subject){ .log = nic->subject.log, .qpn = qp->qpn };
	sn_list_init(&qp->sending_node);
	sn_list_init(&qp->responding_node);
	sn_list_init(&qp->overrun_node);
	err = sn_memlock_charge_queue(nic, &qp->pinned_bytes, sn_mlx5_qp_bytes(params),
				      "ibv_create_qp");
	if (err)
		return err;
	if (alloc_sq(qp) || alloc_rq(qp) || qp->transport->init(qp) ||
	    sn_timers_reserve(&nic->timers, nic->qps.count + 1) ||
	    sn_map_put(&nic->qps, qp->qpn, qp)) {
		free_queues(qp);
		return sn_refuse(nic, ENOMEM, "ibv_create_qp: no memory for the queues");
	}
	qp->pd->qp_count++;
	qp->send_cq->user_count++;
	qp->recv_cq->user_count++;
	if (qp->srq)
		qp->srq->qp_count++;
	drop_held_probes(qp);
	if (nic->totals)
		sn_totals_add_qp(qp);
	if (nic->check)
		nic->check_ops->qp_created(qp, &params->cap);
	return 0;
}

/* Stop sending requests, and let the transport send its last responses. */
static void stop_transport(struct sn_qp *qp)
{
	sn_list_remove(&qp->sending_node);
	sn_timer_stop(&qp->nic->timers, &qp->timer);
	if (qp->transport->stop)
		qp->transport->stop(qp);
}

void sn_qp_enter_error(struct sn_qp *qp)
{
	if (sn_qp_state(qp) != IBV_QPS_ERR)
		stop_transport(qp);

	/* Stopping may itself have failed the QP. */
	bool is_news = sn_qp_state(qp) != IBV_QPS_ERR;

	qp->attr.qp_state = IBV_QPS_ERR;
	qp->transport->flush_sends(qp);
	sn_flush_receives(qp);
	if (is_news && qp->srq)
		sn_qp_raise(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
}

void sn_qp_abandon(struct sn_qp *qp)
{
	qp->is_abandoned = true;
	if (sn_qp_state(qp) >= IBV_QPS_RTR)
		sn_qp_enter_error(qp);
}

void sn_qp_reset(struct sn_qp *qp)
{
	if (qp->transport->flush_delayed)
		qp->transport->flush_delayed(qp);
	stop_transport(qp);
	/* Stopping may have set the timer for a full link, but a QP in RESET must not wait. */
	sn_timer_stop(&qp->nic->timers, &qp->timer);
	if (qp->peer)
		sn_peer_put(qp->peer);
	qp->peer = NULL;
	sn_list_remove(&qp->overrun_node);
	sn_log_unwatch(qp->subject.log, SN_TOPIC_SQ_FULL, qp->qpn);
	sn_log_unwatch(qp->subject.log, SN_TOPIC_RQ_FULL, qp->qpn);
	sn_cq_purge(qp->send_cq, qp->qpn);
	sn_cq_purge(qp->recv_cq, qp->qpn);
	if (qp->srq)
		qp->srq->wq.freed += sn_wq_pending(&qp->rq);
	if (qp->nic->check)
		qp->nic->check_ops->forget_sends(qp);
	sn_wq_clear(&qp->sq);
	sn_wq_clear(&qp->rq);
	qp->transport->reset(qp);
	free(qp->ecn.destinations);
	qp->ecn = (struct sn_ecn_state){ 0 };
	qp->attr = (struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET, .cap = qp->attr.cap };
}

int sn_qp_free(struct sn_qp *qp)
{
	if (qp->mcast_count)
		return sn_refuse(qp, EBUSY,
				 "ibv_destroy_qp: it is still attached to %u multicast group%s; "
				 "call ibv_detach_mcast or rdma_leave_multicast first",
				 qp->mcast_count, sn_plural_s(qp->mcast_count));
	/* Some programs reset a QP only in order to destroy it. */
	if (sn_qp_state(qp) == IBV_QPS_RESET)
		sn_log_drop_held(qp->subject.log, SN_TOPIC_RESET, qp->qpn);
	sn_log_unwatch(qp->subject.log, SN_TOPIC_RESET, qp->qpn);
	if (sn_profile_follows_efa(qp->nic->profile)) {
		sn_cq_orphan(qp->send_cq, qp->qpn);
		sn_cq_orphan(qp->recv_cq, qp->qpn);
	}
	sn_qp_reset(qp);
	if (qp->nic->check)
		qp->nic->check_ops->qp_destroyed(qp);
	sn_map_remove(&qp->nic->qps, qp->qpn);
	free_queues(qp);
	qp->pd->qp_count--;
	qp->send_cq->user_count--;
	qp->recv_cq->user_count--;
	if (qp->srq)
		qp->srq->qp_count--;
	return 0;
}

uint32_t sn_qp_count_signaled(const struct sn_qp *qp, uint32_t limit)
{
	const struct sn_wq *sq = &qp->sq;
	uint32_t count = 0;

	if (qp->transport->signals_every_send)
		return sn_min(sq->posted - sq->freed, limit);
	for (uint32_t i = sq->freed; i != sq->posted && count < limit; i++) {
		const struct sn_send_wqe *wqe = sn_wq_at(sq, i);

		count += !!(wqe->send_flags & IBV_SEND_SIGNALED);
	}
	return count;
}

struct sn_psns sn_qp_psns(const struct sn_qp *qp)
{
	uint32_t sq_psn = qp->attr.sq_psn & SN_24_BITS;

	if (qp->transport->get_psns)
		return qp->transport->get_psns(qp);
	return (struct sn_psns){ .next = sq_psn, .unacked = sq_psn };
}

void sn_qp_query(const struct sn_qp *qp, struct ibv_qp_attr *attr)
{
	struct sn_psns psns = sn_qp_psns(qp);

	*attr = qp->attr;
	attr->cur_qp_state = sn_qp_state(qp);
	attr->sq_draining = sn_qp_state(qp) == IBV_QPS_SQD && qp->attr.sq_draining;
	attr->sq_psn = psns.next;
	attr->rq_psn = psns.expected;
}
