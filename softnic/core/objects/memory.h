/*
 * Every access to registered memory goes through sn_memory_access(). It checks the key, reaches the
 * pages that were registered, splits no aligned word, and stores a message's bytes in order.
 */
#ifndef SOFTNIC_CORE_OBJECTS_MEMORY_H
#define SOFTNIC_CORE_OBJECTS_MEMORY_H

#include "softnic/core/objects/pd.h"
#include "wire/packet.h"

enum sn_memory_op {
	SN_MEMORY_CHECK, /* checks the key and the range, and touches nothing */
	SN_MEMORY_LOAD,
	SN_MEMORY_STORE,
	/* The rest need an aligned word of 8 bytes. */
	SN_MEMORY_ATOMIC_STORE,
	SN_MEMORY_FETCH_ADD,
	SN_MEMORY_COMPARE_SWAP,
};

struct sn_access {
	enum sn_memory_op op;
	/*
	 * The IBV_ACCESS_* flags that it needs. @key is an rkey if they are remote, else an lkey.
	 */
	unsigned int right;
	uint32_t key;
	uint32_t qpn; /* the QP at which a remote access arrived */
	uint64_t va;
	uint32_t len_bytes;
	void *out;	/* for a load, and for the value that an atomic found */
	const void *in; /* for a store */
	uint64_t swap_add;
	uint64_t compare;
	bool is_duplicate; /* it repeats an answered request, so a stale MR is no mistake */
};

/*
 * Carry out @access for a QP of @pd. An access of 0 bytes needs no valid key. Returns false, with
 * the cause in @why, if the key, the rights or the range are wrong, or the pages cannot be reached.
 */
bool sn_memory_access(const struct sn_pd *pd, const struct sn_access *access, struct sn_why *why);

/*
 * Check the key, the rights and the range of @flush for a QP of @pd. The key must be valid even for
 * 0 bytes, and with @is_whole_mr the range is ignored. Returns false with the cause in @why.
 */
bool sn_memory_check_flush(const struct sn_pd *pd, struct sn_access flush, bool is_whole_mr,
			   struct sn_why *why);

/* Return the access flags that the flush request @packet needs, in its QP and in its MR. */
static inline unsigned int sn_flush_rights(const struct sn_packet *packet)
{
	return (packet->flush_type & SN_FLUSH_GLOBAL ? SN_IBV_ACCESS_FLUSH_GLOBAL : 0) |
	       (packet->flush_type & SN_FLUSH_PERSISTENT ? SN_IBV_ACCESS_FLUSH_PERSISTENT : 0);
}

/* A range of bytes in a work request's SGE list. It must lie within the list. */
struct sn_span {
	const struct ibv_sge *sges;
	uint32_t offset_bytes;
	uint32_t len_bytes;
};

/*
 * Copy the bytes of @from, whose SGEs must lie in MRs of @pd, to @to. Returns false, with the cause
 * in @why, if an SGE cannot be read; @to is then undefined.
 */
bool sn_memory_gather(const struct sn_pd *pd, struct sn_span from, void *to, struct sn_why *why);

/*
 * Copy bytes from @from to the span @to, whose SGEs must lie in writable MRs of @pd. Returns false,
 * with the cause in @why, if an SGE cannot be written; earlier SGEs may have been.
 */
bool sn_memory_scatter(const struct sn_pd *pd, struct sn_span to, const void *from,
		       struct sn_why *why);

/*
 * Return the access that checks the whole range of the RETH of @packet for @right, so that a
 * request that runs past its MR touches nothing. @qpn is the QP that has received @packet.
 */
static inline struct sn_access sn_reth_check(uint32_t qpn, const struct sn_packet *packet,
					     unsigned int right)
{
	return (struct sn_access){ .op = SN_MEMORY_CHECK,
				   .qpn = qpn,
				   .right = right,
				   .key = packet->rkey,
				   .va = packet->va,
				   .len_bytes = packet->dma_bytes };
}

#endif
