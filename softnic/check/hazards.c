/* The warnings about pinned memory, CQ sizes, overlapping receives and leaked objects. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "softnic/check/check.h"
#include "softnic/util/intervals.h"

enum {
	/* A new receive is compared with this many earlier ones. */
	MAX_COMPARED = 1024,
};

void sn_check_count_pinned(struct sn_check *check, int64_t change_bytes, const char *verb)
{
	struct rlimit limit;

	/* What a forked child has inherited is not in its total. */
	if (check->pid != sn_check_process.pid)
		return;

	uint64_t pinned_bytes =
		atomic_fetch_add(&sn_check_process.pinned_bytes, change_bytes) + change_bytes;

	if (change_bytes <= 0 || getrlimit(RLIMIT_MEMLOCK, &limit) ||
	    pinned_bytes <= limit.rlim_cur)
		return;
	sn_check_warn(
		check, &check->nic->subject, SN_WARN_MEMLOCK,
		"%s: hardware would now pin %" PRIu64 " KiB for MRs and queues, and ulimit -l "
		"is %" PRIu64 " KiB, so without CAP_IPC_LOCK this call would fail with ENOMEM",
		verb, (pinned_bytes + 1023) >> 10, (uint64_t)limit.rlim_cur >> 10);
}

static void check_cq_capacity(const struct sn_cq *cq)
{
	uint64_t needed = cq->asked_by_qps + (cq->largest_srq ? cq->largest_srq->wq.asked : 0);

	if (needed > cq->capacity && !cq->ignores_overrun)
		sn_check_warn(cq->nic->check, &cq->nic->subject, SN_WARN_CQ_TOO_SMALL,
			      "a CQ of %u %s serves queues of %" PRIu64
			      " requests. It overruns if more complete at once, as they all do "
			      "when a QP fails",
			      cq->capacity, sn_plural(cq->capacity, "entry", "entries"), needed);
}

void sn_check_cq_resized(const struct sn_cq *cq)
{
	check_cq_capacity(cq);
}

static void count_srq(struct sn_cq *cq, const struct sn_srq *srq)
{
	if (!cq->largest_srq || srq->wq.asked > cq->largest_srq->wq.asked) {
		cq->largest_srq = srq;
		cq->largest_srq_qps = 0;
	}
	cq->largest_srq_qps += srq == cq->largest_srq;
}

/*
 * The requested sizes count, because a program rarely fills the queue that the device rounded up.
 */
void sn_check_qp_created(struct sn_qp *qp, const struct ibv_qp_cap *asked)
{
	qp->sq.asked = asked->max_send_wr;
	qp->rq.asked = qp->srq ? 0 : asked->max_recv_wr;
	qp->send_cq->asked_by_qps += qp->sq.asked;
	qp->recv_cq->asked_by_qps += qp->rq.asked;
	if (qp->srq)
		count_srq(qp->recv_cq, qp->srq);
}

/* The CQs are not checked at creation, because middleware creates QPs only to probe limits. */
void sn_check_qp_left_reset(const struct sn_qp *qp)
{
	check_cq_capacity(qp->send_cq);
	check_cq_capacity(qp->recv_cq);
}

void sn_check_qp_destroyed(struct sn_qp *qp)
{
	qp->send_cq->asked_by_qps -= qp->sq.asked;
	qp->recv_cq->asked_by_qps -= qp->rq.asked;
	if (qp->srq && qp->srq == qp->recv_cq->largest_srq && !--qp->recv_cq->largest_srq_qps)
		qp->recv_cq->largest_srq = NULL;
}

/*
 * Whether two SGEs overlap in memory. An SGE's address is relative to the iova of its MR, so SGEs
 * with different keys are first translated to virtual addresses.
 */
static bool share_bytes(const struct sn_nic *nic, const struct ibv_sge *a, const struct ibv_sge *b)
{
	uint64_t a_start = a->addr, b_start = b->addr;

	if (a->lkey != b->lkey) {
		const struct sn_mr *a_mr = sn_key_holder(nic, a->lkey);
		const struct sn_mr *b_mr = sn_key_holder(nic, b->lkey);

		if (!a_mr || !b_mr)
			return false;
		a_start = (uintptr_t)sn_mr_at(a_mr, a->addr);
		b_start = (uintptr_t)sn_mr_at(b_mr, b->addr);
	}
	return sn_ranges_overlap((struct sn_range){ a_start, a_start + a->length },
				 (struct sn_range){ b_start, b_start + b->length });
}

static const struct ibv_sge *find_overlap(const struct sn_nic *nic, const struct sn_recv_wqe *wqe,
					  const struct ibv_recv_wr *wr)
{
	/* UD programs let all their receives share one buffer for the GRH, which they ignore. */
	int first = wr->num_sge > 1 && wr->sg_list[0].length == SN_GRH_BYTES;
	const struct ibv_sge *earlier = wqe->sges;

	for (uint64_t left_bytes = wqe->len_bytes; left_bytes; left_bytes -= earlier++->length)
		for (int i = first; i < wr->num_sge; i++)
			if (share_bytes(nic, earlier, &wr->sg_list[i]))
				return &wr->sg_list[i];
	return NULL;
}

void sn_check_receive(struct sn_check *check, const struct sn_subject *subject,
		      const struct sn_wq *wq, const struct ibv_recv_wr *wr)
{
	uint32_t count = sn_min(sn_wq_pending(wq), MAX_COMPARED);

	for (uint32_t age = 1; age <= count && !sn_check_has_warned(SN_WARN_RECEIVES_OVERLAP);
	     age++) {
		const struct sn_recv_wqe *wqe = sn_wq_at(wq, wq->posted - age);
		const struct ibv_sge *sge = find_overlap(check->nic, wqe, wr);

		if (sge)
			sn_check_warn(check, subject, SN_WARN_RECEIVES_OVERLAP,
				      "receive wr_id %" PRIu64 " has %u byte%s at %#" PRIx64
				      " that %s wr_id %" PRIu64
				      ", which is still posted, so one message may overwrite "
				      "another before it is read",
				      wr->wr_id, sge->length, sn_plural_s(sge->length),
				      (uint64_t)sge->addr,
				      sn_plural(sge->length, "overlaps", "overlap"), wqe->wr_id);
	}
}

struct sn_object_counts sn_check_count_objects(const struct sn_nic *nic)
{
	return (struct sn_object_counts){ { nic->qps.count, nic->cq_count, nic->srq_count,
					    nic->mr_count, nic->mw_count, nic->ah_count,
					    nic->pd_count, nic->cm.ids.count, nic->dm_count } };
}

void sn_check_leaks(struct sn_check *check, const struct sn_object_counts *before,
		    const struct sn_object_counts *after, const char *when)
{
	static const char *const kinds[SN_ARRAY_SIZE(before->counts)] = {
		"QP", "CQ", "SRQ", "MR", "MW", "AH", "PD", "rdma_cm id", "device memory buffer"
	};
	char list[SN_ARRAY_SIZE(kinds) * 40] = "";

	for (size_t i = 0; i < SN_ARRAY_SIZE(kinds); i++) {
		uint32_t count = before->counts[i] - after->counts[i];

		if (count)
			snprintf(list + strlen(list), sizeof(list) - strlen(list), "%s%u %s%s",
				 list[0] ? ", " : "", count, kinds[i], sn_plural_s(count));
	}
	if (list[0])
		sn_check_warn(check, &check->nic->subject, SN_WARN_OBJECTS_LEFT,
			      "not destroyed by %s: %s", when, list);
}
