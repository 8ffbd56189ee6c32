/* A completion queue. */
#ifndef SOFTNIC_CORE_OBJECTS_CQ_H
#define SOFTNIC_CORE_OBJECTS_CQ_H

#include <stdatomic.h>

#include "softnic/core/nic.h"
#include "softnic/core/objects/event_ops.h"
#include "softnic/core/objects/wq.h"

struct sn_cqe {
	struct ibv_wc wc;
	/* Polling this entry frees @slots slots of @wq. As on hardware, nothing else frees them. */
	struct sn_wq *wq;
	uint32_t slots;
	uint32_t gap;		/* once indexed, the distance to its QP's previous entry, or 0 */
	uint64_t at_ns;		/* set by sn_cq_push() */
	struct in6_addr source; /* the sender's GID, for a receive on EFA */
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
	 * Removing the completions of many QPs must not take a scan for each. sn_cq_purge()
	 * therefore indexes by QP the entries that it has not seen before, and turns those that it
	 * removes into holes, whose @wq is NULL. The first entry is never a hole.
	 */
	uint32_t indexed; /* how many entries from the head on are indexed, holes included */
	uint32_t holes;	  /* the holes among them, which @count leaves out */
	uint32_t user_count;
	enum sn_cq_arming arming;
	bool overrun;
	bool ignores_overrun; /* a full CQ drops its oldest completion instead */
	/*
	 * sn_cq_orphan() has left entries, and no poll has found the CQ empty since. It may be read
	 * without the lock, as a hint.
	 */
	_Atomic bool has_stale;
	/*
	 * Polling one completion into @cursor.wc also sets the other fields of @cursor. The caller
	 * must keep other threads from doing so until it has read them.
	 */
	struct {
		struct ibv_wc wc;
		uint64_t at_ns;
		struct in6_addr source;
	} cursor;
	struct sn_map newest_of_qp; /* each QP's newest indexed entry, perhaps polled since */
	struct sn_wq stale_wq;	    /* the @wq of the entries whose QP is destroyed */
	/* --check keeps here the depths of the queues that use this CQ. */
	uint64_t asked_by_qps;
	const struct sn_srq *largest_srq; /* NULL unless a QP receives from it into this CQ */
	uint32_t largest_srq_qps;
	uint64_t pinned_bytes; /* kept by memlock.h */
};

/*
 * Create @cq with room for at least @entries completions; @cq->capacity has the real size. Returns
 * 0, EINVAL for a bad size, or ENOMEM.
 */
int sn_cq_init(struct sn_cq *cq, struct sn_nic *nic, int entries, struct sn_event_ops *event_ops);

/* Destroy @cq. Returns 0, or EBUSY while a QP uses it. */
int sn_cq_free(struct sn_cq *cq);

/*
 * Give @cq room for at least @entries completions. Returns 0, or with nothing changed EINVAL,
 * ENOMEM or EOPNOTSUPP.
 */
int sn_cq_resize(struct sn_cq *cq, int entries);

/*
 * Move up to @max completions from @cq to @wcs, and free their slots in the work queues. Returns
 * their number, or -EOVERFLOW if the CQ has overrun and is now empty. A poll that reaches an entry
 * which sn_cq_orphan() has left removes it and stops, and returns -EINVAL if that was its first.
 */
int sn_cq_poll(struct sn_cq *cq, int max, struct ibv_wc *wcs);

/*
 * Request one event for the next completion, or with @solicited_only for the next that is solicited
 * or has failed. A request for every completion is never narrowed.
 */
void sn_cq_arm(struct sn_cq *cq, bool solicited_only);

/* Add @cqe to @cq, and raise no event. Returns false if it is lost because the CQ has overrun. */
bool sn_cq_push_silently(struct sn_cq *cq, const struct sn_cqe *cqe);

/*
 * Raise the completion event and disarm @cq if it is armed for every completion, or if it is armed
 * for solicited completions and @solicited is set.
 */
void sn_cq_notify(struct sn_cq *cq, bool solicited);

/*
 * Add @cqe to @cq, and raise the completion event if the CQ is armed for it. Returns false if the
 * completion is lost because the CQ has overrun.
 */
bool sn_cq_push(struct sn_cq *cq, const struct sn_cqe *cqe, bool solicited);

/* Remove the completions of the QP @qpn from @cq, and free their slots in the work queues. */
void sn_cq_purge(struct sn_cq *cq, uint32_t qpn);

/* Leave the completions of the QP @qpn, which is being destroyed, in @cq as stale entries. */
void sn_cq_orphan(struct sn_cq *cq, uint32_t qpn);

/* Return whether the next poll of @cq must run even if the CQ is empty. */
static inline bool sn_cq_has_stale(const struct sn_cq *cq)
{
	return atomic_load_explicit(&cq->has_stale, memory_order_relaxed);
}

/* Return the number of completions in @cq. Without the lock, the result is only a hint. */
static inline uint32_t sn_cq_count(const struct sn_cq *cq)
{
	return atomic_load_explicit(&cq->count, memory_order_relaxed);
}

/* Return when the oldest completion of @cq was added, or SN_NEVER if it is empty. */
static inline uint64_t sn_cq_oldest_ns(const struct sn_cq *cq)
{
	return sn_cq_count(cq) ? cq->entries[cq->head & cq->index_mask].at_ns : SN_NEVER;
}

#endif
