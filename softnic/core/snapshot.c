#include "softnic/core/snapshot.h"

#include <stdio.h>

#include "softnic/core/objects/mr.h"
#include "softnic/core/objects/names.h"
#include "softnic/core/port/pacing.h"

static struct sn_cq_status cq_status(const struct sn_cq *cq, sn_describe_channel *describe_channel)
{
	struct sn_cq_status status = { .identity = (uintptr_t)cq,
				       .oldest_at_ns = sn_cq_oldest_ns(cq),
				       .capacity = cq->capacity,
				       .count = sn_cq_count(cq),
				       .arming = cq->arming,
				       .overrun = cq->overrun };

	describe_channel(cq, &status);
	return status;
}

static struct sn_wq_status wq_status(const struct sn_wq *wq)
{
	return (struct sn_wq_status){ .depth = wq->depth,
				      .posted = wq->posted,
				      .pending = sn_wq_pending(wq),
				      .unsignaled = wq->completed - wq->reported,
				      .unpolled = wq->reported - wq->freed };
}

static struct sn_wq_status rq_status(const struct sn_qp *qp)
{
	if (!qp->srq)
		return wq_status(&qp->rq);

	const struct sn_wq *wq = &qp->srq->wq;

	return (struct sn_wq_status){ .depth = wq->depth,
				      .posted = wq->posted,
				      .pending = sn_wq_pending(wq) + sn_wq_pending(&qp->rq),
				      .unpolled =
					      wq->completed - wq->freed - sn_wq_pending(&qp->rq) };
}

/* An abandoned QP drops its requests without a completion, so to the program they are pending. */
static void count_unreported_as_pending(struct sn_wq_status *wq)
{
	wq->pending += wq->unsignaled;
	wq->unsignaled = 0;
}

static void describe_qp(struct sn_qp_status *status, const struct sn_qp *qp,
			sn_describe_channel *describe_channel)
{
	status->qpn = qp->qpn;
	status->state = sn_qp_state(qp);
	status->type = qp->type;
	snprintf(status->type_name, sizeof(status->type_name), "%s", sn_qp_type_name(qp->type));
	status->has_srq = qp->srq;
	status->mtu_bytes = qp->peer ? qp->mtu_bytes : 0;
	status->has_peer = qp->peer && !sn_qp_is_datagram(qp);
	status->peer_is_local = status->has_peer && qp->route.is_on_host;
	status->peer_qpn = qp->attr.dest_qp_num;
	status->addr = qp->route.src;
	status->peer_addr = qp->route.dst;
	status->is_abandoned = qp->is_abandoned;
	status->rate_bps = sn_pacing_rate_bps(qp);
	qp->transport->describe(qp, status);
	status->sq = wq_status(&qp->sq);
	status->rq = rq_status(qp);
	if (qp->is_abandoned) {
		count_unreported_as_pending(&status->sq);
		count_unreported_as_pending(&status->rq);
	}
	status->send_cq = cq_status(qp->send_cq, describe_channel);
	status->recv_cq = cq_status(qp->recv_cq, describe_channel);
}

/* Under --check an MR is in the table twice, once for each of its keys. */
static void describe_mrs(struct sn_process_status *status, const struct sn_nic *nic)
{
	for (uint32_t i = 0; i < nic->keys.capacity; i++) {
		const struct sn_mr *mr = nic->keys.slots[i].value;

		if (mr && !mr->is_mw && nic->keys.slots[i].key == mr->lkey >> SN_KEY_INDEX_SHIFT)
			sn_snapshot_mrs(status)[status->mr_count++].len_bytes = mr->len_bytes;
	}
}

void sn_snapshot_take(struct sn_process_status *status, const struct sn_nic *nic,
		      sn_describe_channel *describe_channel)
{
	status->version = SN_SNAPSHOT_VERSION;
	status->pd_count = nic->pd_count;
	status->cq_count = nic->cq_count;
	status->srq_count = nic->srq_count;
	snprintf(status->profile, sizeof(status->profile), "%s", nic->profile->name);
	if (nic->is_port_down && nic->port_down_source)
		snprintf(status->port_down_source, sizeof(status->port_down_source), "%s",
			 nic->port_down_source);
	status->loss = nic->loss;
	if (nic->loss_source)
		snprintf(status->loss_source, sizeof(status->loss_source), "%s", nic->loss_source);
	if (nic->has_faults)
		snprintf(status->fault_source, sizeof(status->fault_source), "%s",
			 nic->fault_source);
	status->now_ns = nic->now_ns;
	status->counters = nic->counters;
	for (uint32_t i = 0; i < nic->qps.capacity; i++)
		if (nic->qps.slots[i].value)
			describe_qp(&status->qps[status->qp_count++], nic->qps.slots[i].value,
				    describe_channel);
	for (uint32_t i = 0; i < nic->cm.ids.capacity; i++) {
		const struct sn_cm_id *id = nic->cm.ids.slots[i].value;

		if (id)
			sn_snapshot_cm_ids(status)[status->cm_id_count++] =
				(struct sn_cm_id_status){ id->local_id, id->state,     id->src,
							  id->dst,	id->local_qpn, id->space };
	}
	describe_mrs(status, nic);
}
