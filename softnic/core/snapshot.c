#include "softnic/core/snapshot.h"

#include <stdio.h>

#include "softnic/core/efa/path.h"
#include "softnic/core/objects/completion.h"
#include "softnic/core/objects/names.h"

static struct sn_cq_status of_cq(const struct sn_cq *cq, sn_describe_channel *describe_channel)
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

static struct sn_wq_status of_queue(const struct sn_wq *wq)
{
	return (struct sn_wq_status){ .depth = wq->depth,
				      .posted = wq->posted,
				      .pending = sn_wq_pending(wq),
				      .unsignaled = wq->completed - wq->reported,
				      .unpolled = wq->reported - wq->freed };
}

static struct sn_wq_status of_receives(const struct sn_qp *qp)
{
	if (!qp->srq)
		return of_queue(&qp->rq);

	const struct sn_wq *wq = &qp->srq->wq;

	return (struct sn_wq_status){ .depth = wq->depth,
				      .posted = wq->posted,
				      .pending = sn_wq_pending(wq) + sn_wq_pending(&qp->rq),
				      .unpolled =
					      wq->completed - wq->freed - sn_wq_pending(&qp->rq) };
}

static void describe_transport(struct sn_qp_status *status, const struct sn_qp *qp)
{
	const struct sn_requester *req = &qp->requester;
	uint32_t first_psn = qp->attr.sq_psn & SN_24_BITS;

	status->next_psn = req->sent_seq & SN_24_BITS;
	status->unacked_psn = req->acked_seq & SN_24_BITS;
	status->expected_psn = qp->responder.expected_psn;
	status->sent_packets = req->sent_seq - sn_min(first_psn, req->sent_seq);
	status->unacked_packets = req->sent_seq - req->acked_seq;
	status->retries_left = req->retries_left;
	status->never_times_out = !qp->attr.timeout;
	status->ever_answered = req->ever_answered;
	status->waits_for_receive = req->rnr_since_ns || req->rnr_until_ns;
	status->has_sent_nak = qp->responder.nak_sent;
	status->oldest_wr_id = sn_wq_pending(&qp->sq) ? sn_oldest_send(qp)->wr_id : 0;
}

/* Requests go to many peers and end in any order, so any that is pending stands for them. */
static void describe_srd(struct sn_qp_status *status, const struct sn_qp *qp)
{
	for (uint32_t i = 0; i < qp->sq.depth; i++) {
		const struct sn_srd_path *path = qp->srd->requests[i].path;

		if (!path)
			continue;
		status->peer_is_local = path->route.is_on_host;
		status->peer_qpn = path->qpn;
		status->peer_addr = path->route.dst;
		status->unacked_packets = __builtin_popcount(path->open_lanes);
		status->ever_answered = path->ever_answered;
		status->waits_for_receive = path->rnr_delay_ns;
		status->oldest_wr_id = qp->srd->requests[i].wqe->wr_id;
		return;
	}
}

static void describe_qp(struct sn_qp_status *status, const struct sn_qp *qp,
			sn_describe_channel *describe_channel)
{
	status->qpn = qp->qpn;
	status->state = sn_qp_state(qp);
	snprintf(status->type_name, sizeof(status->type_name), "%s", sn_qp_type_name(qp->type));
	status->is_reliable = qp->type == IBV_QPT_RC;
	status->has_srq = qp->srq;
	status->mtu_bytes = qp->peer ? qp->mtu_bytes : 0;
	status->has_peer = qp->peer && (qp->type == IBV_QPT_RC || qp->type == IBV_QPT_UC);
	status->peer_is_local = status->has_peer && qp->route.is_on_host;
	status->peer_qpn = qp->attr.dest_qp_num;
	status->addr = qp->route.src;
	status->peer_addr = qp->route.dst;
	status->has_psns = !qp->srd;
	(qp->srd ? describe_srd : describe_transport)(status, qp);
	status->sq = of_queue(&qp->sq);
	status->rq = of_receives(qp);
	status->send_cq = of_cq(qp->send_cq, describe_channel);
	status->recv_cq = of_cq(qp->recv_cq, describe_channel);
}

void sn_snapshot_take(struct sn_process_status *status, const struct sn_nic *nic,
		      sn_describe_channel *describe_channel)
{
	status->version = SN_SNAPSHOT_VERSION;
	status->pd_count = nic->pd_count;
	status->mr_count = nic->mr_count;
	status->cq_count = nic->cq_count;
	status->srq_count = nic->srq_count;
	snprintf(status->profile, sizeof(status->profile), "%s", nic->profile->name);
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
				(struct sn_cm_id_status){ id->local_id, id->state, id->src, id->dst,
							  id->local_qpn };
	}
}
