/*
 * The entries of a completion queue. The ring grows as needed, so an operation never waits for room
 * in it. The caller of each function holds the domain's lock.
 */
#ifndef FABRIC_PROV_COMMON_CQ_RING_H
#define FABRIC_PROV_COMMON_CQ_RING_H

#include "fabric_prov/common/domain.h"

struct sf_completion {
	struct fi_cq_tagged_entry entry; /* Every other CQ format is a prefix of this one. */
	fi_addr_t source;
	size_t overflow_bytes; /* This many bytes did not fit the receive buffer. */
	enum sf_err err;
	struct sf_name sender; /* It is valid only with SF_UNKNOWN_SOURCE. */
};

struct sf_cq {
	struct fid_cq fid;
	struct sf_domain *domain;
	unsigned refcount;  /* It counts the bindings to contexts. */
	size_t entry_bytes; /* This is the size of an entry in the program's format. */
	struct sf_completion *ring;
	size_t head, count, capacity; /* The capacity is 0 or a power of two. */
	enum fi_wait_obj wait_obj;
	int fd; /* This is the eventfd for FI_WAIT_FD, or -1. */
	bool fd_armed, signaled, overrun;
	union sf_address err_data; /* A reader without a buffer of its own gets this one. */

	/*
	 * A remote write with CQ data consumes no receive, so nothing else bounds the number of its
	 * entries. Beyond a limit, the protocol makes the writers wait by delaying their DONE
	 * packets.
	 */
	size_t requested_size, remote_writes;
	struct sf_list delayed_dones;
};

/*
 * Append @completion to @cq, and wake the CQ's readers. If the ring cannot grow, the completion is
 * dropped and the CQ is marked as overrun.
 */
void sf_cq_add(struct sf_cq *cq, const struct sf_completion *completion);

/* Wake the threads that block on @cq, and make its descriptor readable if it is armed. */
void sf_cq_wake(struct sf_cq *cq);

/* Return the oldest entry of @cq, which must not be empty. */
static inline const struct sf_completion *sf_cq_first(const struct sf_cq *cq)
{
	return &cq->ring[cq->head & (cq->capacity - 1)];
}

/*
 * Remove the oldest entry of @cq, which must not be empty. Returns whether that entry reported a
 * remote write.
 */
bool sf_cq_remove_first(struct sf_cq *cq);

#endif
