/* A memory region. Its key is random, and serves as both lkey and rkey. */
#ifndef SOFTNIC_CORE_OBJECTS_MR_H
#define SOFTNIC_CORE_OBJECTS_MR_H

#include "softnic/core/objects/pd.h"

/* The top 24 bits of a key find its region, as on hardware; the low 8 only have to match. */
enum {
	SN_KEY_INDEX_SHIFT = 8
};

struct sn_mr {
	struct sn_pd *pd;
	uint8_t *addr;
	uint64_t len_bytes;
	uint64_t iova; /* the address that work requests use for @addr */
	unsigned int access;
	bool populated; /* by sn_mr_populate() */
	bool is_mw;	/* it is the view of a struct sn_mw */
	uint32_t lkey;
	uint32_t rkey; /* differs from @lkey only under --check, and either works for both uses */
	uint32_t mw_count;    /* bound to it */
	struct sn_pin *pin;   /* NULL with IBV_ACCESS_ON_DEMAND, and in a window */
	bool was_found_stale; /* its use after an unmapping has been explained */
	struct sn_interval in_pd;
};

static inline struct sn_mr *sn_key_holder(const struct sn_nic *nic, uint32_t key)
{
	return sn_map_get(&nic->keys, key >> SN_KEY_INDEX_SHIFT);
}

/* Whether @mr, which may be NULL or a window, is an MR that has @key. */
static inline bool sn_mr_has_key(const struct sn_mr *mr, uint32_t key)
{
	return mr && !mr->is_mw && (key == mr->lkey || key == mr->rkey);
}

static inline bool sn_mr_covers(const struct sn_mr *mr, uint64_t va, uint64_t len_bytes)
{
	return va >= mr->iova && len_bytes <= mr->len_bytes &&
	       va - mr->iova <= mr->len_bytes - len_bytes;
}

/* An implicit MR starts at NULL, from which C allows no pointer arithmetic. */
static inline uint8_t *sn_mr_at(const struct sn_mr *mr, uint64_t va)
{
	return (uint8_t *)((uintptr_t)mr->addr + (va - mr->iova));
}

/*
 * Fault the pages in, as pinning would. That takes seconds for a large region, so it needs no lock.
 * sn_mr_init() does it unless it has succeeded.
 */
void sn_mr_populate(struct sn_mr *mr);

/* Register @mr, in which the caller has set all but the keys. Returns 0 or an errno. */
int sn_mr_init(struct sn_mr *mr);

/* Returns 0, or EBUSY while a window is bound to it. */
int sn_mr_free(struct sn_mr *mr);

/*
 * Give @mr the PD, range and access of @changed. It keeps its keys. It also keeps its pages if
 * @changed has its @pin; with NULL there, it gets those that are now at the address. Returns 0 or
 * an errno, and then @mr is as it was.
 */
int sn_mr_change(struct sn_mr *mr, struct sn_mr *changed);

/*
 * Check one piece of a prefetch. Returns 0 or an errno. @pages is then what sn_mr_populate() must
 * fault in.
 */
int sn_mr_plan_prefetch(struct sn_pd *pd, const struct ibv_sge *sge, bool for_writing,
			struct sn_mr *pages);

/* Draw a free @key, and enter @mr under it. Returns 0 or ENOMEM. */
int sn_mr_draw_key(struct sn_mr *mr, uint32_t *key);

#endif
