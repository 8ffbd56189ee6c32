/*
 * A work queue is a ring of work queue entries (WQEs) of one size. Its indexes only grow, and wrap
 * at 2^32.
 */
#ifndef SOFTNIC_CORE_OBJECTS_WQ_H
#define SOFTNIC_CORE_OBJECTS_WQ_H

#include <infiniband/verbs.h>

#include "softnic/core/gids.h"
#include "softnic/util/util.h"

/* A bind names its MW and MR by key, because they may be gone when it is executed. */
struct sn_bind {
	uint32_t mw_key;
	uint32_t new_key;
	uint32_t mr_lkey;
	unsigned int access;
	uint64_t va;
	uint64_t len_bytes;
};

struct sn_send_wqe {
	uint64_t wr_id;
	enum ibv_wr_opcode opcode;
	unsigned int send_flags;
	/* A failure that was found early. It is reported once the earlier WQEs have completed. */
	enum ibv_wc_status status;
	uint32_t len_bytes;
	uint32_t imm;
	uint32_t packets;	   /* on RC, UC and UD, how many sequence numbers it takes */
	uint64_t first_seq;	   /* the first of those */
	const uint8_t *early_copy; /* see sn_payload_copy_early(); NULL if there is none */
	union {
		struct {
			uint64_t va;
			uint32_t rkey;	   /* or the key to invalidate */
			uint64_t swap_add; /* or the operand of a flush or an atomic write */
			uint64_t compare;
		} remote;
		struct {
			struct sn_route route;
			uint32_t qpn;
			uint32_t qkey;
			struct sn_group_name group;
		} datagram;
		struct sn_bind bind;
	};
	struct ibv_sge sges[]; /* with IBV_SEND_INLINE, the data itself */
};

struct sn_recv_wqe {
	uint64_t wr_id;
	uint64_t len_bytes;
	struct ibv_sge sges[];
};

struct sn_wq {
	uint8_t *slots;
	uint32_t slot_bytes;
	uint32_t depth;
	uint32_t index_mask; /* the ring is rounded up to a power of two */
	uint32_t asked;	     /* the depth that the program asked for; kept for --check */
	uint32_t max_sge;
	/* These count requests, and keep the order freed <= reported <= completed <= posted. */
	uint32_t freed;	   /* polled, so that their slots can be used again */
	uint32_t reported; /* covered by a completion, their own or a later one */
	uint32_t completed;
	uint32_t posted;
	bool was_full; /* a request has been refused for lack of room */
};

/*
 * Allocate @wq for @depth WQEs of @slot_bytes each. @depth may be 0. Returns 0, or ENOMEM, which
 * the caller explains.
 */
int sn_wq_init(struct sn_wq *wq, uint32_t depth, uint32_t max_sge, size_t slot_bytes);

/* Free the WQEs of @wq. */
void sn_wq_free(struct sn_wq *wq);

/* Discard every request of @wq without a completion. */
void sn_wq_clear(struct sn_wq *wq);

/* Add @wr to the receive queue @wq, which must have room for it and its SGEs. */
void sn_wq_add_receive(struct sn_wq *wq, const struct ibv_recv_wr *wr);

/* Return the size of a receive WQE that holds @max_sge SGEs. */
static inline size_t sn_recv_wqe_bytes(uint32_t max_sge)
{
	return sizeof(struct sn_recv_wqe) + max_sge * sizeof(struct ibv_sge);
}

/* Return the WQE of @wq at @index, which is taken modulo the ring's size. */
static inline void *sn_wq_at(const struct sn_wq *wq, uint32_t index)
{
	return wq->slots + (size_t)(index & wq->index_mask) * wq->slot_bytes;
}

/* Return whether every slot of @wq holds a request that has not been polled. */
static inline bool sn_wq_is_full(const struct sn_wq *wq)
{
	return wq->posted - wq->freed == wq->depth;
}

/* Return the number of requests in @wq that have not completed. */
static inline uint32_t sn_wq_pending(const struct sn_wq *wq)
{
	return wq->posted - wq->completed;
}

#endif
