/* A work queue: a ring of WQEs of one size. Its indexes run freely, and wrap at 2^32. */
#ifndef SOFTNIC_CORE_OBJECTS_WQ_H
#define SOFTNIC_CORE_OBJECTS_WQ_H

#include <infiniband/verbs.h>

#include "softnic/core/gids.h"
#include "softnic/util/util.h"

/* A bind names its objects by key, because they may be gone when its turn comes. */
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
	/* A failure that was found early, and waits for the requests before it to complete. */
	enum ibv_wc_status status;
	uint32_t len_bytes;
	uint32_t imm;
	uint32_t packets;
	uint64_t first_seq;
	union {
		struct {
			uint64_t va;
			uint32_t rkey; /* or the key to invalidate */
			uint64_t swap_add;
			uint64_t compare;
		} remote;
		struct {
			struct sn_route route;
			uint32_t qpn;
			uint32_t qkey;
		} datagram;
		struct sn_bind bind;
	};
	struct ibv_sge sges[]; /* or with IBV_SEND_INLINE the data itself */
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
	/* freed <= reported <= completed <= posted */
	uint32_t freed;
	uint32_t reported; /* by a completion, which stands for the unsignaled ones before it too */
	uint32_t completed;
	uint32_t posted;
	bool was_full; /* a request has been refused for lack of room */
};

/* Make room for @depth WQEs. Returns 0 or ENOMEM. */
int sn_wq_init(struct sn_wq *wq, uint32_t depth, uint32_t max_sge, size_t slot_bytes);
void sn_wq_free(struct sn_wq *wq);

/* Forget every request. */
void sn_wq_clear(struct sn_wq *wq);

/* Add @wr to a queue of receives, which must have room for it. */
void sn_wq_add_receive(struct sn_wq *wq, const struct ibv_recv_wr *wr);

static inline size_t sn_recv_wqe_bytes(uint32_t max_sge)
{
	return sizeof(struct sn_recv_wqe) + max_sge * sizeof(struct ibv_sge);
}

static inline void *sn_wq_at(const struct sn_wq *wq, uint32_t index)
{
	return wq->slots + (size_t)(index & wq->index_mask) * wq->slot_bytes;
}

static inline bool sn_wq_is_full(const struct sn_wq *wq)
{
	return wq->posted - wq->freed == wq->depth;
}

/* The number of requests that have not completed. */
static inline uint32_t sn_wq_pending(const struct sn_wq *wq)
{
	return wq->posted - wq->completed;
}

#endif
