#include "softnic/core/objects/completion.h"

#include <inttypes.h>
#include <stdio.h>

#include "softnic/core/objects/names.h"
#include "softnic/core/objects/operation.h"

void sn_qp_begin_destroy(struct sn_qp *qp)
{
	qp->is_being_destroyed = true;
}

void sn_qp_cancel_destroy(struct sn_qp *qp)
{
	qp->is_being_destroyed = false;
	if (!qp->has_withheld_event)
		return;
	qp->has_withheld_event = false;
	if (sn_cq_count(qp->send_cq))
		sn_cq_notify(qp->send_cq, true);
	if (sn_cq_count(qp->recv_cq))
		sn_cq_notify(qp->recv_cq, true);
}

static bool add_to_cq(struct sn_qp *qp, struct sn_cq *cq, const struct sn_cqe *cqe, bool solicited)
{
	if (!atomic_load_explicit(&qp->is_being_destroyed, memory_order_relaxed))
		return sn_cq_push(cq, cqe, solicited);
	qp->has_withheld_event = true;
	return sn_cq_push_silently(cq, cqe);
}

/* Count one request of @wq as completed, and add @cqe, whose @wc and @source are set, to the CQ. */
static void push_cqe(struct sn_qp *qp, struct sn_wq *wq, struct sn_cqe *cqe, bool solicited)
{
	bool shared = qp->srq && wq == &qp->rq;

	/* A flush is the device's work, and libmlx5 does not stand in for a device that is lost. */
	if (qp->is_abandoned) {
		wq->completed++;
		return;
	}
	cqe->wq = shared ? &qp->srq->wq : wq;
	cqe->slots = ++wq->completed - wq->reported;
	cqe->wc.qp_num = qp->qpn;
	wq->reported = wq->completed;
	if (add_to_cq(qp, wq == &qp->sq ? qp->send_cq : qp->recv_cq, cqe, solicited))
		return;
	/* The CQ has overrun. The SRQ's other QPs must not lose a slot with this completion. */
	if (shared)
		cqe->wq->freed++;
	/* The caller is in the middle of a packet, so the next transmit fails the QP. */
	if (sn_qp_state(qp) != IBV_QPS_ERR)
		sn_list_append(&qp->nic->overrun, &qp->overrun_node);
}

static void count_failure(struct sn_qp *qp, enum ibv_wc_status status)
{
	if (status == IBV_WC_WR_FLUSH_ERR)
		qp->nic->counters.flushed += !qp->is_abandoned;
	else if (status)
		qp->nic->counters.failed_completions++;
	if (status && status != IBV_WC_WR_FLUSH_ERR && qp->nic->totals)
		sn_totals_count(qp->nic, SN_TOTAL_FAILED_COMPLETIONS);
}

/* Fail the oldest request of @wq, signaled or not. The other fields of its wc are undefined. */
static void push_failure(struct sn_qp *qp, struct sn_wq *wq, enum ibv_wc_status status)
{
	uint64_t wr_id = wq == &qp->sq ? sn_oldest_send(qp)->wr_id : sn_oldest_receive(qp)->wr_id;

	if (qp->nic->check && wq == &qp->sq)
		qp->nic->check_ops->send_ended(qp, sn_oldest_send(qp), false);
	count_failure(qp, status);
	push_cqe(qp, wq, &(struct sn_cqe){ .wc = { .wr_id = wr_id, .status = status } }, false);
}

void sn_complete_send(struct sn_qp *qp)
{
	const struct sn_send_wqe *wqe = sn_oldest_send(qp);

	if (qp->nic->check)
		qp->nic->check_ops->send_ended(qp, wqe, true);
	if (qp->nic->totals)
		sn_totals_add_as_requester(
			qp, wqe, sn_qp_is_datagram(qp) ? wqe->datagram.qpn : qp->attr.dest_qp_num);
	if (!(wqe->send_flags & IBV_SEND_SIGNALED)) {
		qp->sq.completed++;
		return;
	}

	struct sn_cqe cqe = { .wc = { .wr_id = wqe->wr_id,
				      .opcode = sn_operations[wqe->opcode].wc_opcode,
				      .byte_len = wqe->len_bytes } };

	/* Programs that take this flag for the mark of a receive fail on ConnectX. */
	if ((wqe->opcode == IBV_WR_SEND_WITH_IMM || wqe->opcode == IBV_WR_RDMA_WRITE_WITH_IMM) &&
	    sn_profile_follows_mlx5(qp->nic->profile))
		cqe.wc.wc_flags = IBV_WC_WITH_IMM;
	push_cqe(qp, &qp->sq, &cqe, false);
}

void sn_complete_any_send(struct sn_qp *qp, const struct ibv_wc *wc)
{
	count_failure(qp, wc->status);
	push_cqe(qp, &qp->sq, &(struct sn_cqe){ .wc = *wc }, false);
}

void sn_complete_receive(struct sn_qp *qp, const struct ibv_wc *wc, bool solicited)
{
	struct sn_cqe cqe = { .wc = *wc };

	cqe.wc.wr_id = sn_oldest_receive(qp)->wr_id;
	/* Only a connected QP has these bits. */
	if (sn_encap_is_ib(qp->route.encap)) {
		cqe.wc.slid = qp->attr.ah_attr.dlid;
		cqe.wc.pkey_index = qp->attr.pkey_index;
	}
	push_cqe(qp, &qp->rq, &cqe, solicited);
}

void sn_complete_receive_from(struct sn_qp *qp, const struct ibv_wc *wc,
			      const struct in6_addr *source)
{
	struct sn_cqe cqe = { .wc = *wc, .source = *source };

	cqe.wc.wr_id = sn_oldest_receive(qp)->wr_id;
	push_cqe(qp, &qp->rq, &cqe, false);
}

void sn_complete_failed_send(struct sn_qp *qp)
{
	push_failure(qp, &qp->sq, sn_oldest_send(qp)->status);
}

void sn_fail_receive(struct sn_qp *qp, enum ibv_wc_status status, const char *format, ...)
{
	char outcome[SN_OUTCOME_BYTES];
	va_list args;

	if (sn_qp_state(qp) == IBV_QPS_ERR)
		return;
	snprintf(outcome, sizeof(outcome),
		 "receive wr_id %" PRIu64 " fails with %s, which flushes all later requests",
		 sn_oldest_receive(qp)->wr_id, sn_status_name(status));
	va_start(args, format);
	sn_vlog_at(&qp->subject, SN_NORMAL, outcome, format, args);
	va_end(args);
	push_failure(qp, &qp->rq, status);
	sn_qp_enter_error(qp);
}

static void flush_queue(struct sn_qp *qp, struct sn_wq *wq, const char *kind)
{
	if (sn_wq_pending(wq) && !qp->is_abandoned)
		sn_log_verbose(qp, "%u %s%s %s in IBV_WC_WR_FLUSH_ERR, because the QP is in %s",
			       sn_wq_pending(wq), kind, sn_plural_s(sn_wq_pending(wq)),
			       sn_plural(sn_wq_pending(wq), "ends", "end"),
			       sn_state_name(sn_qp_state(qp)));
	while (sn_wq_pending(wq))
		push_failure(qp, wq, IBV_WC_WR_FLUSH_ERR);
}

void sn_flush_sends(struct sn_qp *qp)
{
	flush_queue(qp, &qp->sq, "send");
}

void sn_flush_receives(struct sn_qp *qp)
{
	flush_queue(qp, &qp->rq, "receive");
}
