/*
 * A shared receive queue. A QP moves the oldest receive into a queue of its own when a message
 * needs one, so messages on different QPs may interleave, and complete in any order.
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
};

/* Returns 0 or an errno. It ignores @attr->srq_limit, as ibv_create_srq() does. */
int sn_srq_init(struct sn_srq *srq, struct sn_pd *pd, const struct ibv_srq_attr *attr,
		struct sn_event_ops *event_ops);

/* Returns 0, or EBUSY while a QP uses it. */
int sn_srq_free(struct sn_srq *srq);

/* Returns 0, or an errno with nothing changed. */
int sn_srq_modify(struct sn_srq *srq, const struct ibv_srq_attr *attr, unsigned int mask);
struct ibv_srq_attr sn_srq_query(const struct sn_srq *srq);

/* Queue one request, and ignore @wr->next. Returns 0 or an errno. */
int sn_srq_post(struct sn_srq *srq, const struct ibv_recv_wr *wr);

/* Move the oldest receive to a QP's @rq, which has none pending. Returns false if there is none. */
bool sn_srq_take(struct sn_srq *srq, struct sn_wq *rq);

#endif
