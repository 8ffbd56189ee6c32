/*
 * A shared receive queue (SRQ). A QP moves the oldest receive into a queue of its own when a
 * message needs one, so messages on different QPs may interleave, and complete in any order.
 */
#ifndef SOFTNIC_CORE_OBJECTS_SRQ_H
#define SOFTNIC_CORE_OBJECTS_SRQ_H

#include "softnic/core/objects/event_ops.h"
#include "softnic/core/objects/pd.h"
#include "softnic/core/objects/wq.h"

struct sn_srq {
	struct sn_pd *pd;
	struct sn_event_ops *event_ops;
	/* Here a request counts as completed once a QP has taken it. */
	struct sn_wq wq;
	uint32_t limit; /* 0 while the limit event is not armed */
	uint32_t qp_count;
	uint64_t pinned_bytes; /* kept by memlock.h */
};

/*
 * Create @srq in @pd. It ignores @attr->srq_limit, as ibv_create_srq() does. Returns 0, EOPNOTSUPP
 * if the device has no SRQs, EINVAL for a bad size, or ENOMEM.
 */
int sn_srq_init(struct sn_srq *srq, struct sn_pd *pd, const struct ibv_srq_attr *attr,
		struct sn_event_ops *event_ops);

/* Destroy @srq. Returns 0, or EBUSY while a QP uses it. */
int sn_srq_free(struct sn_srq *srq);

/* Resize @srq or set its limit, as @mask says. Returns 0, or an errno with nothing changed. */
int sn_srq_modify(struct sn_srq *srq, const struct ibv_srq_attr *attr, unsigned int mask);

/* Return the real sizes and the current limit of @srq. */
struct ibv_srq_attr sn_srq_query(const struct sn_srq *srq);

/*
 * Check and queue the receive @wr, and ignore @wr->next. Returns 0, ENOMEM if @srq is full, or
 * EINVAL.
 */
int sn_srq_post(struct sn_srq *srq, const struct ibv_recv_wr *wr);

/*
 * Move the oldest receive of @srq to a QP's @rq, which must have none pending, and raise the limit
 * event if it is due. Returns false if the SRQ is empty.
 */
bool sn_srq_take(struct sn_srq *srq, struct sn_wq *rq);

#endif
