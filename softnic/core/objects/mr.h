/* A memory region (MR). Its key is random, and serves as both its lkey and its rkey. */
#ifndef SOFTNIC_CORE_OBJECTS_MR_H
#define SOFTNIC_CORE_OBJECTS_MR_H

#include "softnic/core/objects/pd.h"

/* The top 24 bits of a key find its region, as on hardware; the low 8 only have to match. */
enum {
	SN_KEY_INDEX_SHIFT = 8
};

/*
 * Where an MR's bytes are. Behind all but the first kind is a mapping that the program cannot see.
 */
enum sn_mr_kind {
	SN_MR_PROCESS_MEMORY,
	SN_MR_DEVICE_MEMORY,
	SN_MR_DMABUF
};

struct sn_mr {
	struct sn_pd *pd;
	uint8_t *addr;
	uint64_t len_bytes;
	uint64_t iova; /* the address that work requests use for @addr */
	unsigned int access;
	bool populated;	     /* sn_mr_populate() has succeeded */
	bool maps_disk_file; /* sn_mr_populate() has failed because the range maps a disk file */
	uint8_t kind;	     /* enum sn_mr_kind */
	bool is_mw;	     /* this is the @view of a struct sn_mw */
	uint32_t lkey;
	uint32_t rkey; /* differs from @lkey only under --check, and either works for both uses */
	uint32_t mw_count;    /* the MWs that are bound to it */
	struct sn_pin *pin;   /* NULL unless sn_mr_needs_pin(), and in an MW */
	bool was_found_stale; /* its use after an unmapping has been explained */
	struct sn_interval in_pd;
};

/* Return the MR, or the view of an MW, whose key has the same top 24 bits as @key, or NULL. */
static inline struct sn_mr *sn_key_holder(const struct sn_nic *nic, uint32_t key)
{
	return sn_map_get(&nic->keys, key >> SN_KEY_INDEX_SHIFT);
}

/* Return whether @mr, which may be NULL or the view of an MW, is an MR that has @key. */
static inline bool sn_mr_has_key(const struct sn_mr *mr, uint32_t key)
{
	return mr && !mr->is_mw && (key == mr->lkey || key == mr->rkey);
}

/* Return whether the @len_bytes at the I/O virtual address @va lie within @mr. */
static inline bool sn_mr_covers(const struct sn_mr *mr, uint64_t va, uint64_t len_bytes)
{
	return va >= mr->iova && len_bytes <= mr->len_bytes &&
	       va - mr->iova <= mr->len_bytes - len_bytes;
}

/*
 * Return the address in this process of the I/O virtual address @va of @mr. It computes with
 * integers, because an implicit MR starts at NULL, from which C allows no pointer arithmetic.
 */
static inline uint8_t *sn_mr_at(const struct sn_mr *mr, uint64_t va)
{
	return (uint8_t *)((uintptr_t)mr->addr + (va - mr->iova));
}

/* Return whether hardware would pin pages of the process for @mr. */
static inline bool sn_mr_needs_pin(const struct sn_mr *mr)
{
	return mr->kind == SN_MR_PROCESS_MEMORY && !(mr->access & IBV_ACCESS_ON_DEMAND);
}

/* Return whether the kernel pins pages for writing if an MR has @access. An MW may grant writes. */
static inline bool sn_access_is_writable(unsigned int access)
{
	return access & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
}

/*
 * Fault in the pages of @mr, as pinning would, and set @mr->populated if that succeeds. It needs no
 * lock, because it takes seconds for a large region. sn_mr_init() calls it again unless it has
 * succeeded.
 */
void sn_mr_populate(struct sn_mr *mr);

/*
 * Register @mr, in which the caller has set the PD, the kind, the range, the iova and the access
 * flags, and give it its keys. Returns 0, EFAULT if the range is not mapped for that access, or
 * EINVAL, EOPNOTSUPP, ENOMEM or EPERM.
 */
int sn_mr_init(struct sn_mr *mr);

/* Deregister @mr and unpin its pages. Returns 0, or EBUSY while an MW is bound to it. */
int sn_mr_free(struct sn_mr *mr);

/*
 * Give @mr the PD, range and access flags of @changed. It keeps its keys, unless the
 * profile's driver would replace it. It keeps its pages if @changed has the same @pin; if that is
 * NULL, it gets the pages that are now at the address.
 * @moves says that the program has given a range. Returns 0, or an errno with @mr unchanged.
 */
int sn_mr_change(struct sn_mr *mr, struct sn_mr *changed, bool moves);

/*
 * Check one SGE of ibv_advise_mr() on @pd. Returns 0 and sets *@addr to where its bytes are, or
 * returns an errno.
 */
int sn_mr_plan_prefetch(struct sn_pd *pd, const struct ibv_sge *sge, bool for_writing,
			uintptr_t *addr);

/*
 * Set *@key to a random key that is free, and enter @mr under it. Returns 0, or ENOMEM, which the
 * caller explains.
 */
int sn_mr_draw_key(struct sn_mr *mr, uint32_t *key);

#endif
