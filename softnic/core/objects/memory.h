/*
 * Every access to registered memory. It checks the key, reaches the pages that were registered,
 * splits no aligned word, and stores a message's bytes in order.
 */
#ifndef SOFTNIC_CORE_OBJECTS_MEMORY_H
#define SOFTNIC_CORE_OBJECTS_MEMORY_H

#include "softnic/core/objects/pd.h"

enum sn_memory_op {
	SN_MEMORY_CHECK, /* touches nothing */
	SN_MEMORY_LOAD,
	SN_MEMORY_STORE,
	SN_MEMORY_FETCH_ADD,
	SN_MEMORY_COMPARE_SWAP,
};

struct sn_access {
	enum sn_memory_op op;
	/* 0 or one IBV_ACCESS_ flag. A remote one makes @key an rkey, and any other an lkey. */
	unsigned int right;
	uint32_t key;
	uint32_t qpn; /* that a remote access came to */
	uint64_t va;
	uint32_t len_bytes;
	void *out;	/* for a load, and for the value that an atomic found */
	const void *in; /* for a store */
	uint64_t swap_add;
	uint64_t compare;
	bool is_duplicate; /* of a request that was answered; the program may have moved on */
};

/* These return true, or false with the cause. An access of 0 bytes needs no valid key. */
bool sn_memory_access(const struct sn_pd *pd, const struct sn_access *access, struct sn_why *why);

/* Part of a work request's buffers. It must lie within them. */
struct sn_span {
	const struct ibv_sge *sges;
	uint32_t offset_bytes;
	uint32_t len_bytes;
};

bool sn_memory_gather(const struct sn_pd *pd, struct sn_span from, void *to, struct sn_why *why);
bool sn_memory_scatter(const struct sn_pd *pd, struct sn_span to, const void *from,
		       struct sn_why *why);

#endif
