/* A completion queue. */
#ifndef SOFTNIC_CORE_OBJECTS_CQ_H
#define SOFTNIC_CORE_OBJECTS_CQ_H

#include <stdatomic.h>

#include "softnic/core/nic.h"
#include "softnic/core/objects/event_ops.h"
#include "softnic/core/objects/wq.h"

struct sn_cqe {
	struct ibv_wc wc;
	/* Polling frees this many slots of @wq: as on hardware, nothing else does. */
	struct sn_wq *wq;
	uint32_t slots;
	uint32_t gap;	/* if it is indexed: how far back its QP's previous entry is, or 0 */
	uint64_t at_ns; /* set by sn_cq_push() */
	struct in6_addr source; /* of a receive on EFA */
};

enum sn_cq_arming {
	SN_CQ_UNARMED,
	SN_CQ_ARMED_SOLICITED,
	SN_CQ_ARMED
};

struct sn_cq {
	struct sn_nic *nic;
	struct sn_event_ops *event_ops;
	struct sn_cqe *entries;
	uint32_t capacity;
	uint32_t index_mask;
	uint32_t head;
	_Atomic uint32_t count; /* may be read without the lock, as a hint */
	/*
	 * Removing the completions of many QPs must not take a scan for each. So sn_cq_purge()
	 * indexes the entries that are new to it, and leaves holes, whose wq is NULL. The first
	 * entry is never a hole.
	 */
	uint32_t indexed; /* entries from the head on, holes included */
	uint32_t holes;	  /* among those; @count leaves them out */
	uint32_t user_count;
	enum sn_cq_arming arming;
	bool overrun;
	bool ignores_overrun; /* it loses its oldest completion instead */
	/* A poll of one completion into @cursor.wc also gives the rest. The poller guards it. */
	struct {
		struct ibv_wc wc;
		uint64_t at_ns;
		struct in6_addr source;
	} cursor;
	struct sn_map newest_of_qp; /* its indexed entry, which may have been polled since */
	/* For --check: the depths of the queues that use it. */
	uint64_t asked_by_qps;
	uint32_t asked_by_srq;
};

/* Returns 0 or an errno. @cq->capacity is then at least @entries. */
int sn_cq_init(struct sn_cq *cq, struct sn_nic *nic, int entries, struct sn_event_ops *event_ops);

/* Returns 0, or EBUSY while a QP uses it. */
int sn_cq_free(struct sn_cq *cq);

/* Returns 0, or an errno with nothing changed. */
int sn_cq_resize(struct sn_cq *cq, int entries);

/* Returns the number taken, or -EOVERFLOW once a CQ that overran has given what it held. */
int sn_cq_poll(struct sn_cq *cq, int max, struct ibv_wc *wcs);

void sn_cq_arm(struct sn_cq *cq, bool solicited_only);

/* Returns false if the completion is lost, because the CQ has overrun. */
bool sn_cq_push(struct sn_cq *cq, const struct sn_cqe *cqe, bool solicited);

/* Remove the completions of one QP, and free their slots. */
void sn_cq_purge(struct sn_cq *cq, uint32_t qpn);

static inline uint32_t sn_cq_count(const struct sn_cq *cq)
{
	return atomic_load_explicit(&cq->count, memory_order_relaxed);
}

/* When its oldest completion came, or SN_NEVER. */
static inline uint64_t sn_cq_oldest_ns(const struct sn_cq *cq)
{
	return sn_cq_count(cq) ? cq->entries[cq->head & cq->index_mask].at_ns : SN_NEVER;
}

#endif
