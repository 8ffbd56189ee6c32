#include "softnic/core/objects/full_queue.h"

#include <errno.h>
#include <inttypes.h>

#define REQUEST "%s: wr_id %" PRIu64
#define SIZE_LEFT_AT_0 \
	": the QP was created with cap.%s 0, so it has no %s queue; set that in ibv_qp_init_attr"
#define SQ_IS_FULL REQUEST ": the send queue is full, with %u request%s not yet polled"
#define RECEIVES_ARE_FULL \
	REQUEST ": the %s is full: %s is %u, with %u waiting for a message and %u not yet polled"

/* Each of the next three counts changes when the program continues after a full queue. */
static uint32_t count_send_calls(const void *source)
{
	const struct sn_qp *qp = source;

	return qp->sq.posted + qp->sq.freed;
}

static uint32_t count_qp_calls(const void *source)
{
	const struct sn_qp *qp = source;

	return count_send_calls(qp) + qp->rq.posted + qp->rq.freed;
}

static uint32_t count_taken_receives(const void *srq)
{
	return ((const struct sn_srq *)srq)->wq.completed;
}

/* Return the key of the held line of @srq. SRQs have no number, and lie over 16 bytes apart. */
static uint32_t key_of(const struct sn_srq *srq)
{
	return (uintptr_t)srq >> 4;
}

/* Only the first full queue gets a held line. A program that handled it can handle the next. */
static bool is_full_for_first_time(struct sn_wq *wq)
{
	bool is_first = !wq->was_full;

	wq->was_full = true;
	return is_first;
}

int sn_refuse_full_sq(struct sn_qp *qp, const char *verb, uint64_t wr_id)
{
	struct sn_wq *sq = &qp->sq;
	uint32_t unpolled = sq->posted - sq->freed;

	qp->nic->counters.queue_full++;
	if (!sq->depth)
		return sn_refuse(qp, ENOMEM, REQUEST SIZE_LEFT_AT_0, verb, wr_id, "max_send_wr",
				 "send");
	if (qp->is_abandoned)
		return sn_refuse(qp, ENOMEM,
				 SQ_IS_FULL ", and will stay so: the QP was lost with its device, "
					    "which was injected by %s",
				 verb, wr_id, unpolled, sn_plural_s(unpolled),
				 qp->nic->loss_source);
	if (sn_qp_state(qp) == IBV_QPS_RTS && !sn_qp_count_signaled(qp, 1))
		return sn_refuse(qp, ENOMEM,
				 REQUEST
				 ": the send queue is full of %u unsignaled request%s and will "
				 "stay so; a slot is freed only when its own or a later completion "
				 "is polled, so signal at least one request in every %u",
				 verb, wr_id, unpolled, sn_plural_s(unpolled), sq->depth);
	if (!is_full_for_first_time(sq)) {
		sn_log_verbose(qp, SQ_IS_FULL, verb, wr_id, unpolled, sn_plural_s(unpolled));
		return ENOMEM;
	}
	sn_log_hold(qp->subject.log, SN_TOPIC_SQ_FULL, qp->qpn,
		    "QP %#08x: " SQ_IS_FULL "; only ibv_poll_cq frees their slots, so poll and "
		    "post again, or raise max_send_wr, which is %u",
		    qp->qpn, verb, wr_id, unpolled, sn_plural_s(unpolled), sq->depth);
	sn_log_watch(qp->subject.log, SN_TOPIC_SQ_FULL, qp->qpn, count_send_calls, qp);
	return ENOMEM;
}

/* Middleware that has begun to receive tops the queue up without counting, as libfabric does. */
int sn_refuse_full_rq(struct sn_qp *qp, uint64_t wr_id)
{
	const char *verb = "ibv_post_recv", *kind = "receive queue", *size = "max_recv_wr";
	struct sn_wq *rq = &qp->rq;
	uint32_t unpolled = rq->completed - rq->freed;

	qp->nic->counters.queue_full++;
	if (!rq->depth)
		return sn_refuse(qp, ENOMEM, REQUEST SIZE_LEFT_AT_0, verb, wr_id, size, "receive");
	if (!is_full_for_first_time(rq) || rq->freed) {
		sn_log_verbose(qp, RECEIVES_ARE_FULL, verb, wr_id, kind, size, rq->depth,
			       sn_wq_pending(rq), unpolled);
		return ENOMEM;
	}
	sn_log_hold(qp->subject.log, SN_TOPIC_RQ_FULL, qp->qpn, "QP %#08x: " RECEIVES_ARE_FULL,
		    qp->qpn, verb, wr_id, kind, size, rq->depth, sn_wq_pending(rq), unpolled);
	sn_log_watch(qp->subject.log, SN_TOPIC_RQ_FULL, qp->qpn, count_qp_calls, qp);
	return ENOMEM;
}

/* Programs top an SRQ up until it refuses, since they cannot tell how much its QPs have taken. */
int sn_refuse_full_srq(struct sn_srq *srq, uint64_t wr_id)
{
	const char *verb = "ibv_post_srq_recv", *kind = "SRQ", *size = "max_wr";
	struct sn_nic *nic = srq->pd->nic;
	struct sn_wq *wq = &srq->wq;

	nic->counters.queue_full++;
	if (!is_full_for_first_time(wq) || wq->completed) {
		sn_log_verbose(nic, RECEIVES_ARE_FULL, verb, wr_id, kind, size, wq->depth,
			       sn_wq_pending(wq), wq->completed - wq->freed);
		return ENOMEM;
	}
	sn_log_hold(nic->subject.log, SN_TOPIC_SRQ_FULL, key_of(srq), RECEIVES_ARE_FULL, verb,
		    wr_id, kind, size, wq->depth, sn_wq_pending(wq), 0);
	sn_log_watch(nic->subject.log, SN_TOPIC_SRQ_FULL, key_of(srq), count_taken_receives, srq);
	return ENOMEM;
}

void sn_full_receives_drop_held(const struct sn_qp *qp)
{
	if (qp->srq)
		sn_log_drop_held(qp->subject.log, SN_TOPIC_SRQ_FULL, key_of(qp->srq));
	else
		sn_log_drop_held(qp->subject.log, SN_TOPIC_RQ_FULL, qp->qpn);
}

void sn_full_srq_unwatch(const struct sn_srq *srq)
{
	sn_log_unwatch(srq->pd->nic->subject.log, SN_TOPIC_SRQ_FULL, key_of(srq));
}
