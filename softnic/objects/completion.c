#include "softnic/objects/completion.h"

#include <inttypes.h>
#include <stdio.h>

#include "softnic/objects/names.h"
#include "softnic/objects/operation.h"
#include "softnic/transport/drain.h"

enum {
	OUTCOME_BYTES = 160
};

static void push(struct sn_qp *qp, struct sn_wq *wq, const struct ibv_wc *wc, bool solicited)
{
	bool shared = qp->srq && wq == &qp->rq;
	struct sn_cqe cqe = { .wc = *wc,
			      .wq = shared ? &qp->srq->wq : wq,
			      .slots = ++wq->completed - wq->reported };

	wq->reported = wq->completed;
	cqe.wc.qp_num = qp->qpn;
	if (sn_cq_push(wq == &qp->sq ? qp->send_cq : qp->recv_cq, &cqe, solicited))
		return;
	/* The SRQ's other QPs must not lose a slot with this completion. */
	if (shared)
		cqe.wq->freed++;
	/* The caller is in the middle of a packet, so the QP fails a moment later. */
	if (sn_qp_state(qp) != IBV_QPS_ERR)
		sn_list_append(&qp->nic->overrun, &qp->overrun_node);
}

/* Unsignaled requests complete too when they fail. Only these fields are defined then. */
static void push_failure(struct sn_qp *qp, struct sn_wq *wq, enum ibv_wc_status status)
{
	uint64_t wr_id = wq == &qp->sq ? sn_oldest_send(qp)->wr_id : sn_oldest_receive(qp)->wr_id;

	if (status == IBV_WC_WR_FLUSH_ERR)
		qp->nic->counters.flushed++;
	else
		qp->nic->counters.failed_completions++;
	push(qp, wq, &(struct ibv_wc){ .wr_id = wr_id, .status = status }, false);
}

void sn_complete_send(struct sn_qp *qp)
{
	const struct sn_send_wqe *wqe = sn_oldest_send(qp);
	struct ibv_wc wc = { .wr_id = wqe->wr_id,
			     .opcode = sn_operations[wqe->opcode].wc_opcode,
			     .byte_len = wqe->len_bytes };

	if (wqe->send_flags & IBV_SEND_SIGNALED)
		push(qp, &qp->sq, &wc, false);
	else
		qp->sq.completed++;
}

void sn_complete_receive(struct sn_qp *qp, const struct ibv_wc *wc, bool solicited)
{
	struct ibv_wc whole = *wc;

	whole.wr_id = sn_oldest_receive(qp)->wr_id;
	push(qp, &qp->rq, &whole, solicited);
}

void sn_doom_send(struct sn_qp *qp, struct sn_send_wqe *wqe, enum ibv_wc_status status,
		  const char *format, ...)
{
	char outcome[OUTCOME_BYTES];
	va_list args;

	wqe->status = status;
	snprintf(outcome, sizeof(outcome),
		 "wr_id %" PRIu64 " (%s of %u bytes) fails with %s, which flushes all after it",
		 wqe->wr_id, sn_operations[wqe->opcode].name, wqe->len_bytes,
		 sn_status_name(status));
	va_start(args, format);
	sn_vsay(&qp->subject, SN_NORMAL, outcome, format, args);
	va_end(args);
}

void sn_fail_if_doomed(struct sn_qp *qp)
{
	if (!sn_wq_pending(&qp->sq) || !sn_oldest_send(qp)->status ||
	    sn_drain_holds(qp, sn_oldest_send(qp)))
		return;
	push_failure(qp, &qp->sq, sn_oldest_send(qp)->status);
	if (qp->type == IBV_QPT_RC) {
		sn_qp_enter_error(qp);
		return;
	}
	sn_requester_stop(qp);
	qp->attr.qp_state = IBV_QPS_SQE;
	sn_flush_sends(qp);
}

void sn_fail_receive(struct sn_qp *qp, enum ibv_wc_status status, const char *format, ...)
{
	char outcome[OUTCOME_BYTES];
	va_list args;

	if (sn_qp_state(qp) == IBV_QPS_ERR)
		return;
	snprintf(outcome, sizeof(outcome),
		 "receive wr_id %" PRIu64 " fails with %s, which flushes all after it",
		 sn_oldest_receive(qp)->wr_id, sn_status_name(status));
	va_start(args, format);
	sn_vsay(&qp->subject, SN_NORMAL, outcome, format, args);
	va_end(args);
	push_failure(qp, &qp->rq, status);
	sn_qp_enter_error(qp);
}

static void flush(struct sn_qp *qp, struct sn_wq *wq, const char *kind)
{
	if (sn_wq_pending(wq))
		sn_note(qp, "%u %s end in IBV_WC_WR_FLUSH_ERR, because the QP is in %s",
			sn_wq_pending(wq), kind, sn_state_name(sn_qp_state(qp)));
	while (sn_wq_pending(wq))
		push_failure(qp, wq, IBV_WC_WR_FLUSH_ERR);
}

void sn_flush_sends(struct sn_qp *qp)
{
	flush(qp, &qp->sq, "sends");
}

void sn_flush_receives(struct sn_qp *qp)
{
	flush(qp, &qp->rq, "receives");
}
