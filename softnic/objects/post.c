/* Work requests become WQEs here, or are refused. */
#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "softnic/objects/completion.h"
#include "softnic/objects/names.h"
#include "softnic/objects/operation.h"

#define SEND_WR "ibv_post_send: wr_id %" PRIu64
#define RECV_WR "ibv_post_recv: wr_id %" PRIu64
#define CONTROLLED_QKEY 0x80000000U

enum {
	KNOWN_FLAGS = IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED | IBV_SEND_INLINE
};

static uint64_t total_bytes(const struct ibv_sge *sges, int count)
{
	uint64_t total = 0;

	for (int i = 0; i < count; i++)
		total += sges[i].length;
	return total;
}

static bool is_atomic(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

/* A full queue is how a correct program learns to poll, as long as a completion will come. */
static int refuse_full_sq(struct sn_qp *qp, const struct ibv_send_wr *wr)
{
	struct sn_wq *sq = &qp->sq;
	bool will_free = sn_qp_state(qp) != IBV_QPS_RTS;

	qp->nic->counters.queue_full++;
	for (uint32_t i = sq->freed; i != sq->posted && !will_free; i++)
		will_free = ((struct sn_send_wqe *)sn_wq_at(sq, i))->send_flags & IBV_SEND_SIGNALED;
	if (will_free && sq->depth) {
		sn_note(qp, SEND_WR ": the send queue is full, with %u requests not yet polled",
			wr->wr_id, sq->depth);
		return ENOMEM;
	}
	return sn_refuse(qp, ENOMEM,
			 SEND_WR ": the send queue is full of %u unsignaled requests and will stay "
				 "so; a slot is freed only when its own or a later completion is "
				 "polled, so signal at least one request in every %u",
			 wr->wr_id, sq->depth, sq->depth);
}

static int check_send(struct sn_qp *qp, const struct ibv_send_wr *wr, const struct sn_ah *ah)
{
	if (sn_qp_state(qp) < IBV_QPS_RTS)
		return sn_refuse(qp, EINVAL, SEND_WR ": the QP is in %s; sending needs RTS",
				 wr->wr_id, sn_state_name(sn_qp_state(qp)));
	if (!sn_operation_find(qp->type, wr->opcode))
		return sn_refuse(qp, EINVAL, SEND_WR " has opcode %d (%s), which %s QPs lack",
				 wr->wr_id, wr->opcode, sn_operation_name(wr->opcode),
				 sn_qp_type_name(qp->type));
	if (wr->send_flags & ~KNOWN_FLAGS)
		return sn_refuse(qp, EINVAL, SEND_WR " has send_flags %#x, which the device lacks",
				 wr->wr_id, wr->send_flags & ~KNOWN_FLAGS);
	if ((uint32_t)wr->num_sge > qp->sq.max_sge)
		return sn_refuse(qp, ENOMEM, SEND_WR " has %d SGEs; this QP was created for %u",
				 wr->wr_id, wr->num_sge, qp->sq.max_sge);
	if (qp->type == IBV_QPT_UD && !ah)
		return sn_refuse(qp, EINVAL, SEND_WR " has no wr.ud.ah", wr->wr_id);
	if (qp->type == IBV_QPT_UD && ah->pd != qp->pd)
		return sn_refuse(qp, EINVAL, SEND_WR ": its AH is in another PD than the QP",
				 wr->wr_id);
	return sn_wq_is_full(&qp->sq) ? refuse_full_sq(qp, wr) : 0;
}

static int copy_inline(struct sn_qp *qp, struct sn_send_wqe *wqe, const struct ibv_send_wr *wr)
{
	uint64_t len_bytes = total_bytes(wr->sg_list, wr->num_sge);
	uint8_t *at = (uint8_t *)wqe->sges;

	if (sn_operations[wr->opcode].fetches)
		return sn_refuse(qp, EINVAL, SEND_WR ": %s cannot be inline", wr->wr_id,
				 sn_operations[wr->opcode].name);
	if (len_bytes > qp->attr.cap.max_inline_data)
		return sn_refuse(qp, ENOMEM,
				 SEND_WR " has %" PRIu64 " inline bytes; this QP's "
					 "max_inline_data is %u",
				 wr->wr_id, len_bytes, qp->attr.cap.max_inline_data);
	for (const struct ibv_sge *sge = wr->sg_list; sge < wr->sg_list + wr->num_sge; sge++)
		if (sge->length)
			at = mempcpy(at, (const void *)(uintptr_t)sge->addr, sge->length);
	return 0;
}

static void copy_sges(struct sn_qp *qp, struct sn_send_wqe *wqe, const struct ibv_send_wr *wr)
{
	for (int i = 0; i < wr->num_sge; i++) {
		wqe->sges[i] = wr->sg_list[i];
		if (!wqe->sges[i].length)
			sn_explain(qp,
				   SEND_WR ": SGE %d has length 0. That is empty here, but not "
					   "portable: some devices read it as 2 GiB",
				   wr->wr_id, i);
	}
}

static void copy_target(struct sn_qp *qp, struct sn_send_wqe *wqe, const struct ibv_send_wr *wr,
			const struct sn_ah *ah)
{
	if (qp->type == IBV_QPT_UD) {
		uint32_t qkey = wr->wr.ud.remote_qkey;

		wqe->datagram.route = ah->route;
		wqe->datagram.qpn = wr->wr.ud.remote_qpn & SN_24_BITS;
		wqe->datagram.qkey = qkey & CONTROLLED_QKEY ? qp->attr.qkey : qkey;
	} else if (is_atomic(wr->opcode)) {
		bool swaps = wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP;

		wqe->remote.va = wr->wr.atomic.remote_addr;
		wqe->remote.rkey = wr->wr.atomic.rkey;
		wqe->remote.swap_add = swaps ? wr->wr.atomic.swap : wr->wr.atomic.compare_add;
		wqe->remote.compare = swaps ? wr->wr.atomic.compare_add : 0;
	} else {
		wqe->remote.va = wr->wr.rdma.remote_addr;
		wqe->remote.rkey = wr->wr.rdma.rkey;
	}
}

/* Hardware finds a bad length only when it reads the WQE, so that is a failed completion. */
static void set_length(struct sn_qp *qp, struct sn_send_wqe *wqe, uint64_t len_bytes)
{
	bool datagram = qp->type == IBV_QPT_UD;
	uint32_t limit_bytes = datagram ? qp->mtu_bytes : qp->nic->profile->max_message_bytes;

	wqe->len_bytes = sn_min(len_bytes, UINT32_MAX);
	if (sn_qp_state(qp) != IBV_QPS_RTS)
		return;
	if (len_bytes > limit_bytes)
		sn_doom_send(qp, wqe, IBV_WC_LOC_LEN_ERR, "the limit is %s, %u bytes",
			     datagram ? "the port's MTU" : "max_msg_sz", limit_bytes);
	else if (is_atomic(wqe->opcode) && len_bytes != SN_ATOMIC_BYTES)
		sn_doom_send(qp, wqe, IBV_WC_LOC_LEN_ERR, "an atomic's SGEs must hold 8 bytes");
}

int sn_qp_post_send(struct sn_qp *qp, const struct ibv_send_wr *wr, const struct sn_ah *ah)
{
	int err = check_send(qp, wr, ah);

	if (err)
		return err;

	struct sn_send_wqe *wqe = sn_wq_at(&qp->sq, qp->sq.posted);

	if (wr->send_flags & IBV_SEND_INLINE)
		err = copy_inline(qp, wqe, wr);
	else
		copy_sges(qp, wqe, wr);
	if (err)
		return err;
	wqe->wr_id = wr->wr_id;
	wqe->opcode = wr->opcode;
	wqe->send_flags = wr->send_flags | (qp->signal_all ? IBV_SEND_SIGNALED : 0);
	wqe->status = IBV_WC_SUCCESS;
	wqe->imm = be32toh(wr->imm_data);
	copy_target(qp, wqe, wr, ah);
	set_length(qp, wqe, total_bytes(wr->sg_list, wr->num_sge));
	qp->sq.posted++;

	if (sn_qp_state(qp) == IBV_QPS_RTS)
		sn_requester_enqueue(qp, wqe);
	else
		sn_flush_sends(qp);
	return 0;
}

static int refuse_full_rq(struct sn_qp *qp, const struct ibv_recv_wr *wr)
{
	struct sn_wq *rq = &qp->rq;
	uint32_t unpolled = rq->completed - rq->freed;

	qp->nic->counters.queue_full++;
	sn_say(&qp->subject, unpolled ? SN_VERBOSE : SN_NORMAL,
	       RECV_WR ": the receive queue is full: max_recv_wr is %u, with %u waiting for a "
		       "message and %u not yet polled",
	       wr->wr_id, rq->depth, sn_wq_pending(rq), unpolled);
	return ENOMEM;
}

int sn_qp_post_recv(struct sn_qp *qp, const struct ibv_recv_wr *wr)
{
	if (qp->srq)
		return sn_refuse(qp, EINVAL, RECV_WR ": the QP has an SRQ; use ibv_post_srq_recv",
				 wr->wr_id);
	if (sn_qp_state(qp) == IBV_QPS_RESET)
		return sn_refuse(qp, EINVAL, RECV_WR ": the QP is in RESET; move it to INIT first",
				 wr->wr_id);
	if ((uint32_t)wr->num_sge > qp->rq.max_sge)
		return sn_refuse(qp, EINVAL, RECV_WR " has %d SGEs; this QP was created for %u",
				 wr->wr_id, wr->num_sge, qp->rq.max_sge);
	if (sn_wq_is_full(&qp->rq))
		return refuse_full_rq(qp, wr);
	sn_wq_add_receive(&qp->rq, wr);
	if (sn_qp_state(qp) == IBV_QPS_ERR)
		sn_flush_receives(qp);
	return 0;
}
