#include "softnic/core/objects/cq.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "softnic/core/objects/memlock.h"
#include "softnic/core/objects/sizes.h"

/* It is added to the QP number of a stale entry, which a later QP of that number must not purge. */
enum {
	STALE_QPN = 1 << 24
};

static struct sn_cqe *cqe_at(const struct sn_cq *cq, uint32_t nth)
{
	return &cq->entries[(cq->head + nth) & cq->index_mask];
}

static void set_count(struct sn_cq *cq, uint32_t count)
{
	atomic_store_explicit(&cq->count, count, memory_order_relaxed);
}

static void drop_index(struct sn_cq *cq)
{
	cq->indexed = cq->holes = 0;
	sn_map_free(&cq->newest_of_qp);
}

static SN_COLD void close_holes(struct sn_cq *cq)
{
	for (uint32_t i = 0, kept = 0; kept < sn_cq_count(cq); i++)
		if (cqe_at(cq, i)->wq)
			*cqe_at(cq, kept++) = *cqe_at(cq, i);
	drop_index(cq);
}

static void skip_holes(struct sn_cq *cq)
{
	for (; cq->holes && !cqe_at(cq, 0)->wq; cq->head++) {
		cq->holes--;
		cq->indexed--;
	}
	if (!cq->indexed)
		drop_index(cq);
}

static int check_size(struct sn_nic *nic, int entries, const char *verb)
{
	if (entries < 1 || (uint32_t)entries > nic->profile->max_cqe)
		return sn_refuse(nic, EINVAL, "%s: cqe is %d; the device allows 1 to %u", verb,
				 entries, nic->profile->max_cqe);
	return 0;
}

int sn_cq_init(struct sn_cq *cq, struct sn_nic *nic, int entries, struct sn_event_ops *event_ops)
{
	int err = check_size(nic, entries, "ibv_create_cq");

	if (!err)
		err = sn_nic_count_object(nic, &nic->cq_count, nic->profile->max_cq, "CQ");
	if (err)
		return err;
	*cq = (struct sn_cq){ .nic = nic,
			      .event_ops = event_ops,
			      .capacity = sn_size_cq(nic->profile, entries) };
	cq->index_mask = sn_round_up_pow2(cq->capacity) - 1;
	cq->entries = calloc(cq->index_mask + 1, sizeof(*cq->entries));
	err = cq->entries ? sn_memlock_charge_queue(nic, &cq->pinned_bytes,
						    sn_mlx5_cq_bytes(cq->capacity), "ibv_create_cq")
			  : sn_refuse(nic, ENOMEM, "ibv_create_cq: no memory for %d %s", entries,
				      sn_plural(entries, "entry", "entries"));
	if (err) {
		nic->cq_count--;
		free(cq->entries);
		return err;
	}
	sn_log_drop_held(nic->subject.log, SN_TOPIC_CQ, 0);
	return 0;
}

int sn_cq_free(struct sn_cq *cq)
{
	if (cq->user_count)
		return sn_refuse(
			cq->nic, EBUSY, "ibv_destroy_cq: %u work %s to this CQ; destroy %s first",
			cq->user_count,
			sn_plural(cq->user_count, "queue still completes", "queues still complete"),
			sn_plural(cq->user_count, "its QP", "their QPs"));
	sn_memlock_release_queue(cq->nic, &cq->pinned_bytes);
	cq->nic->cq_count--;
	drop_index(cq);
	free(cq->entries);
	cq->entries = NULL;
	return 0;
}

int sn_cq_resize(struct sn_cq *cq, int entries)
{
	int err = sn_nic_require(cq->nic, SN_CAN_RESIZE_CQ, "ibv_resize_cq", "cannot resize a CQ");

	if (!err)
		err = check_size(cq->nic, entries, "ibv_resize_cq");
	if (err)
		return err;
	if ((uint32_t)entries < sn_cq_count(cq))
		return sn_refuse(cq->nic, EINVAL,
				 "ibv_resize_cq: cqe is %d, but the CQ holds %u completion%s",
				 entries, sn_cq_count(cq), sn_plural_s(sn_cq_count(cq)));

	uint32_t capacity = sn_size_cq(cq->nic->profile, entries);
	struct sn_cqe *resized = calloc(sn_round_up_pow2(capacity), sizeof(*resized));

	if (!resized)
		return sn_refuse(cq->nic, ENOMEM, "ibv_resize_cq: no memory for %d %s", entries,
				 sn_plural(entries, "entry", "entries"));
	err = sn_memlock_charge_queue(cq->nic, &cq->pinned_bytes, sn_mlx5_cq_bytes(capacity),
				      "ibv_resize_cq");
	if (err) {
		free(resized);
		return err;
	}
	close_holes(cq);
	for (uint32_t i = 0; i < sn_cq_count(cq); i++)
		resized[i] = *cqe_at(cq, i);
	free(cq->entries);
	cq->entries = resized;
	cq->capacity = capacity;
	cq->index_mask = sn_round_up_pow2(capacity) - 1;
	cq->head = 0;
	if (cq->nic->check)
		cq->nic->check_ops->cq_resized(cq);
	return 0;
}

static void poll_cqe(const struct sn_cqe *cqe, struct ibv_wc *wc)
{
	*wc = cqe->wc;
	cqe->wq->freed += cqe->slots;
}

static SN_COLD void poll_indexed(struct sn_cq *cq, uint32_t count, struct ibv_wc *wcs)
{
	for (uint32_t i = 0; i < count; i++) {
		poll_cqe(cqe_at(cq, 0), &wcs[i]);
		cq->head++;
		cq->indexed -= !!cq->indexed;
		skip_holes(cq);
	}
}

static inline int poll_completions(struct sn_cq *cq, int max, struct ibv_wc *wcs)
{
	uint32_t count = sn_cq_count(cq);
	uint32_t taken = max > 0 ? sn_min(count, max) : 0;

	if (!count && cq->overrun)
		return -EOVERFLOW;
	if (wcs == &cq->cursor.wc) {
		cq->cursor.at_ns = cqe_at(cq, 0)->at_ns;
		cq->cursor.source = cqe_at(cq, 0)->source;
	}
	if (cq->indexed) {
		poll_indexed(cq, taken, wcs);
	} else {
		for (uint32_t i = 0; i < taken; i++)
			poll_cqe(cqe_at(cq, i), &wcs[i]);
		/* Starting over keeps a large, mostly empty CQ in a few pages. */
		cq->head = taken == count ? 0 : cq->head + taken;
	}
	set_count(cq, count - taken);
	if (taken && cq->nic->check)
		cq->nic->check_ops->polled(cq->nic->check, wcs, taken);
	return (int)taken;
}

/*
 * Poll as EFA's library does. A careful program polls through the errors until the CQ is empty, so
 * the explanation is held until then. CQs have no number, and lie over 16 bytes apart.
 */
static SN_COLD int poll_with_stale(struct sn_cq *cq, int max, struct ibv_wc *wcs)
{
	uint32_t key = (uintptr_t)cq >> 4, count = sn_cq_count(cq);
	uint32_t wanted = max > 0 ? sn_min(count, max) : 0, valid = 0;

	if (!count) {
		cq->has_stale = false;
		sn_log_drop_held(cq->nic->subject.log, SN_TOPIC_STALE_CQE, key);
	}
	if (cq->indexed)
		close_holes(cq);
	while (valid < wanted && cqe_at(cq, valid)->wq != &cq->stale_wq)
		valid++;

	int taken = poll_completions(cq, (int)valid, wcs);

	if (valid == wanted)
		return taken;
	if (!taken)
		sn_log_hold(cq->nic->subject.log, SN_TOPIC_STALE_CQE, key,
			    "polling a CQ gave EINVAL: wr_id %" PRIu64
			    " belongs to QP %#08x, which is destroyed. This device leaves such "
			    "completions in the CQ; poll them before ibv_destroy_qp, or go on "
			    "polling after the error",
			    cqe_at(cq, 0)->wc.wr_id, cqe_at(cq, 0)->wc.qp_num - STALE_QPN);
	cq->head++;
	set_count(cq, sn_cq_count(cq) - 1);
	return taken ? taken : -EINVAL;
}

int sn_cq_poll(struct sn_cq *cq, int max, struct ibv_wc *wcs)
{
	return sn_cq_has_stale(cq) ? poll_with_stale(cq, max, wcs) : poll_completions(cq, max, wcs);
}

void sn_cq_orphan(struct sn_cq *cq, uint32_t qpn)
{
	close_holes(cq);
	for (uint32_t i = 0; i < sn_cq_count(cq); i++) {
		struct sn_cqe *cqe = cqe_at(cq, i);

		if (cqe->wc.qp_num != qpn)
			continue;
		cqe->wc.qp_num += STALE_QPN;
		cqe->wq = &cq->stale_wq;
		cq->has_stale = true;
	}
}

void sn_cq_arm(struct sn_cq *cq, bool solicited_only)
{
	cq->arming = sn_max(cq->arming, solicited_only ? SN_CQ_ARMED_SOLICITED : SN_CQ_ARMED);
}

static void report_overrun(struct sn_cq *cq, const struct ibv_wc *wc)
{
	cq->overrun = true;
	sn_log_warn(cq->nic,
		    "IBV_EVENT_CQ_ERR: a CQ of %u %s was full when wr_id %" PRIu64
		    " of QP %#08x completed, and is now unusable; poll sooner, or make it as large "
		    "as the queues that use it",
		    cq->capacity, sn_plural(cq->capacity, "entry", "entries"), wc->wr_id,
		    wc->qp_num);
	cq->event_ops->async_event(cq->event_ops, IBV_EVENT_CQ_ERR);
}

/* Make room for one entry in a ring that may be full of completions or holes, or overrun. */
static SN_COLD void make_room(struct sn_cq *cq, const struct ibv_wc *wc)
{
	if (sn_cq_count(cq) == cq->capacity && cq->ignores_overrun)
		sn_cq_poll(cq, 1, &(struct ibv_wc){ 0 });
	if (sn_cq_count(cq) == cq->capacity && !cq->overrun)
		report_overrun(cq, wc);
	if (cq->holes && sn_cq_count(cq) + cq->holes > cq->index_mask)
		close_holes(cq);
}

bool sn_cq_push_silently(struct sn_cq *cq, const struct sn_cqe *cqe)
{
	if (sn_cq_count(cq) + cq->holes >= cq->capacity)
		make_room(cq, &cqe->wc);
	if (cq->overrun)
		return false;

	uint32_t count = sn_cq_count(cq);
	struct sn_cqe *last = cqe_at(cq, count + cq->holes);

	*last = *cqe;
	last->at_ns = cq->nic->now_ns;
	if (cq->nic->check)
		cq->nic->check_ops->poison(cq->nic, &last->wc);
	set_count(cq, count + 1);
	return true;
}

void sn_cq_notify(struct sn_cq *cq, bool solicited)
{
	if (cq->arming >= (solicited ? SN_CQ_ARMED_SOLICITED : SN_CQ_ARMED)) {
		cq->arming = SN_CQ_UNARMED;
		cq->event_ops->completion_event(cq->event_ops);
	}
}

bool sn_cq_push(struct sn_cq *cq, const struct sn_cqe *cqe, bool solicited)
{
	if (!sn_cq_push_silently(cq, cqe))
		return false;
	/* A failure counts as solicited. */
	sn_cq_notify(cq, solicited || cqe->wc.status);
	return true;
}

/* Return the position of the newest indexed entry of @qpn from the head, or UINT32_MAX. */
static uint32_t find_newest(const struct sn_cq *cq, uint32_t qpn)
{
	const struct sn_cqe *cqe = sn_map_get(&cq->newest_of_qp, qpn);

	if (!cqe)
		return UINT32_MAX;

	uint32_t nth = (cqe - cq->entries - cq->head) & cq->index_mask;

	return nth < cq->indexed && cqe->wc.qp_num == qpn ? nth : UINT32_MAX;
}

/* Index the entries that are new. Without memory it stops, and the rest stay outside the index. */
static void extend_index(struct sn_cq *cq)
{
	for (; cq->indexed < sn_cq_count(cq) + cq->holes; cq->indexed++) {
		struct sn_cqe *cqe = cqe_at(cq, cq->indexed);
		uint32_t previous = find_newest(cq, cqe->wc.qp_num);

		cqe->gap = previous == UINT32_MAX ? 0 : cq->indexed - previous;
		if (sn_map_set(&cq->newest_of_qp, cqe->wc.qp_num, cqe))
			return;
	}
}

static void make_hole(struct sn_cq *cq, struct sn_cqe *cqe)
{
	cqe->wq->freed += cqe->slots;
	cqe->wq = NULL;
	cq->holes++;
	set_count(cq, sn_cq_count(cq) - 1);
}

void sn_cq_purge(struct sn_cq *cq, uint32_t qpn)
{
	uint32_t span = sn_cq_count(cq) + cq->holes;

	extend_index(cq);
	/* An entry that was polled lies before the head, where the unsigned distance wraps. */
	for (uint32_t nth = find_newest(cq, qpn); nth < cq->indexed; nth -= cqe_at(cq, nth)->gap) {
		make_hole(cq, cqe_at(cq, nth));
		if (!cqe_at(cq, nth)->gap)
			break;
	}
	sn_map_remove(&cq->newest_of_qp, qpn);
	for (uint32_t nth = cq->indexed; nth < span; nth++)
		if (cqe_at(cq, nth)->wc.qp_num == qpn)
			make_hole(cq, cqe_at(cq, nth));
	if (cq->indexed < span)
		close_holes(cq);
	else
		skip_holes(cq);
}
