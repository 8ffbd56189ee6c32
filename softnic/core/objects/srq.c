#include "softnic/core/objects/srq.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "softnic/core/objects/full_queue.h"
#include "softnic/core/objects/memlock.h"
#include "softnic/core/objects/sizes.h"

#define RECV_WR "ibv_post_srq_recv: wr_id %" PRIu64

static int alloc_queue(struct sn_srq *srq, struct sn_wq *wq, uint32_t depth, uint32_t max_sge,
		       const char *verb)
{
	struct sn_nic *nic = srq->pd->nic;

	if (!depth || depth > nic->profile->max_srq_wr)
		return sn_refuse(nic, EINVAL, "%s: max_wr is %u; the device allows 1 to %u", verb,
				 depth, nic->profile->max_srq_wr);
	if (sn_wq_init(wq, sn_size_srq(nic->profile, depth), max_sge, sn_recv_wqe_bytes(max_sge)))
		return sn_refuse(nic, ENOMEM, "%s: no memory for %u receive%s", verb, depth,
				 sn_plural_s(depth));

	int err = sn_memlock_charge_queue(nic, &srq->pinned_bytes,
					  sn_mlx5_srq_bytes(nic->profile, depth, max_sge), verb);

	if (err)
		sn_wq_free(wq);
	return err;
}

int sn_srq_init(struct sn_srq *srq, struct sn_pd *pd, const struct ibv_srq_attr *attr,
		struct sn_event_ops *event_ops)
{
	struct sn_nic *nic = pd->nic;

	/* Middleware probes for an SRQ and does without it, so the explanation is held. */
	if (!nic->profile->max_srq) {
		sn_log_hold(nic->subject.log, SN_TOPIC_SRQ, 0,
			    "ibv_create_srq: the device has no SRQs");
		return EOPNOTSUPP;
	}
	if (attr->max_sge > nic->profile->max_recv_sge)
		return sn_refuse(nic, EINVAL,
				 "ibv_create_srq: max_sge is %u; the device's limit is %u",
				 attr->max_sge, nic->profile->max_recv_sge);
	*srq = (struct sn_srq){ .pd = pd, .event_ops = event_ops };

	int err = alloc_queue(srq, &srq->wq, attr->max_wr,
			      sn_size_srq_sges(nic->profile, attr->max_sge), "ibv_create_srq");

	if (!err)
		err = sn_nic_count_object(nic, &nic->srq_count, nic->profile->max_srq, "SRQ");
	if (err) {
		sn_memlock_release_queue(nic, &srq->pinned_bytes);
		sn_wq_free(&srq->wq);
		return err;
	}
	pd->srq_count++;
	srq->wq.asked = attr->max_wr;
	sn_log_drop_held(nic->subject.log, SN_TOPIC_SRQ, 0);
	return 0;
}

int sn_srq_free(struct sn_srq *srq)
{
	if (srq->qp_count)
		return sn_refuse(srq->pd->nic, EBUSY,
				 "ibv_destroy_srq: %u %s this SRQ; destroy %s first", srq->qp_count,
				 sn_plural(srq->qp_count, "QP still uses", "QPs still use"),
				 sn_plural(srq->qp_count, "it", "them"));
	sn_full_srq_unwatch(srq);
	sn_memlock_release_queue(srq->pd->nic, &srq->pinned_bytes);
	sn_wq_free(&srq->wq);
	srq->pd->srq_count--;
	srq->pd->nic->srq_count--;
	return 0;
}

static int resize_queue(struct sn_srq *srq, uint32_t depth)
{
	struct sn_wq *wq = &srq->wq, resized;

	if (depth < wq->posted - wq->freed)
		return sn_refuse(srq->pd->nic, EINVAL,
				 "ibv_modify_srq: max_wr is %u, but %u %s outstanding", depth,
				 wq->posted - wq->freed,
				 sn_plural(wq->posted - wq->freed, "receive is", "receives are"));

	int err = alloc_queue(srq, &resized, depth, wq->max_sge, "ibv_modify_srq");

	if (err)
		return err;
	for (uint32_t i = wq->completed; i != wq->posted; i++)
		memcpy(sn_wq_at(&resized, i), sn_wq_at(wq, i), wq->slot_bytes);
	sn_wq_free(wq);
	wq->slots = resized.slots;
	wq->asked = depth;
	wq->depth = resized.depth;
	wq->index_mask = resized.index_mask;
	return 0;
}

int sn_srq_modify(struct sn_srq *srq, const struct ibv_srq_attr *attr, unsigned int mask)
{
	struct sn_nic *nic = srq->pd->nic;
	uint32_t depth = mask & IBV_SRQ_MAX_WR ? attr->max_wr : srq->wq.depth;
	uint32_t limit = mask & IBV_SRQ_LIMIT ? attr->srq_limit : srq->limit;

	if (mask & ~(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT) && !sn_profile_follows_mlx5(nic->profile))
		return sn_refuse(nic, EINVAL, "ibv_modify_srq: the mask, %#x, has unknown flags",
				 mask);
	if (mask & IBV_SRQ_MAX_WR && !sn_profile_can(nic->profile, SN_CAN_RESIZE_SRQ))
		return sn_refuse(nic, EINVAL, "ibv_modify_srq: the device cannot resize an SRQ");
	if (limit > depth)
		return sn_refuse(nic, EINVAL, "ibv_modify_srq: srq_limit, %u, is above max_wr, %u",
				 limit, depth);

	int err = mask & IBV_SRQ_MAX_WR ? resize_queue(srq, depth) : 0;

	if (!err)
		srq->limit = limit;
	return err;
}

struct ibv_srq_attr sn_srq_query(const struct sn_srq *srq)
{
	return (struct ibv_srq_attr){ srq->wq.depth, srq->wq.max_sge, srq->limit };
}

int sn_srq_post(struct sn_srq *srq, const struct ibv_recv_wr *wr)
{
	if ((uint32_t)wr->num_sge > srq->wq.max_sge)
		return sn_refuse(srq->pd->nic, EINVAL,
				 RECV_WR " has %d SGE%s; this SRQ was created for %u", wr->wr_id,
				 wr->num_sge, sn_plural_s(wr->num_sge), srq->wq.max_sge);
	if (sn_wq_is_full(&srq->wq))
		return sn_refuse_full_srq(srq, wr->wr_id);
	if (srq->pd->nic->check)
		srq->pd->nic->check_ops->receive(srq->pd->nic->check, &srq->pd->nic->subject,
						 &srq->wq, wr);
	sn_wq_add_receive(&srq->wq, wr);
	return 0;
}

bool sn_srq_take(struct sn_srq *srq, struct sn_wq *rq)
{
	struct sn_wq *wq = &srq->wq;

	if (!sn_wq_pending(wq))
		return false;
	/* Polling frees the SRQ's slot, so the QP's own is free already. */
	rq->freed = rq->posted;
	memcpy(sn_wq_at(rq, rq->posted++), sn_wq_at(wq, wq->completed++), wq->slot_bytes);
	if (sn_wq_pending(wq) < srq->limit) {
		srq->limit = 0;
		srq->event_ops->async_event(srq->event_ops, IBV_EVENT_SRQ_LIMIT_REACHED);
	}
	return true;
}
