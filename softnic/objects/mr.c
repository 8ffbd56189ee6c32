#include "softnic/objects/mr.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "softnic/objects/guard.h"

enum {
	NEEDS_LOCAL_WRITE = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
	KNOWN_ACCESS = IBV_ACCESS_LOCAL_WRITE | NEEDS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
		       IBV_ACCESS_MW_BIND | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_ON_DEMAND |
		       IBV_ACCESS_HUGETLB | IBV_ACCESS_OPTIONAL_RANGE,
	/* At most one index in eight is taken, so this many draws all fail once in 2^96 times. */
	KEY_DRAWS = 32,
};

static int check_access(const struct sn_mr *mr)
{
	struct sn_nic *nic = mr->pd->nic;

	if (mr->access & ~KNOWN_ACCESS)
		return sn_refuse(nic, EINVAL, "ibv_reg_mr: access has the unknown flags %#x",
				 mr->access & ~KNOWN_ACCESS);
	if (mr->access & NEEDS_LOCAL_WRITE && !(mr->access & IBV_ACCESS_LOCAL_WRITE))
		return sn_refuse(nic, EINVAL,
				 "ibv_reg_mr: remote write and remote atomic access also need "
				 "IBV_ACCESS_LOCAL_WRITE");
	if (mr->access & IBV_ACCESS_ON_DEMAND) {
		sn_note(nic, "ibv_reg_mr: the device has no on-demand paging");
		return EOPNOTSUPP;
	}
	return 0;
}

/* This fails where hardware's registration fails. */
void sn_mr_populate(struct sn_mr *mr)
{
	size_t lead_bytes = (uintptr_t)mr->addr % getpagesize();
	void *start = (void *)((uintptr_t)mr->addr - lead_bytes);
	int advice = mr->access & IBV_ACCESS_LOCAL_WRITE ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;

	if (mr->populated || mr->access & IBV_ACCESS_ON_DEMAND)
		return;
	/* Kernels before 5.14 lack the advice, and can only tell whether the pages are mapped. */
	if (madvise(start, 0, advice))
		mr->populated = !msync(start, lead_bytes + mr->len_bytes, MS_ASYNC);
	else
		mr->populated = !madvise(start, lead_bytes + mr->len_bytes, advice);
}

static int check_range(struct sn_mr *mr)
{
	struct sn_nic *nic = mr->pd->nic;
	uintptr_t addr = (uintptr_t)mr->addr;
	size_t page_bytes = getpagesize();

	if (!mr->len_bytes)
		return sn_refuse(nic, EINVAL, "ibv_reg_mr: the length is 0");
	if (mr->len_bytes > UINTPTR_MAX - addr || mr->len_bytes - 1 > UINT64_MAX - mr->iova)
		return sn_refuse(nic, EINVAL,
				 "ibv_reg_mr: %" PRIu64 " bytes run past the last address",
				 mr->len_bytes);
	if (addr % page_bytes != mr->iova % page_bytes)
		return sn_refuse(nic, EINVAL,
				 "ibv_reg_mr: iova %#" PRIx64 " and address %p must have the same "
				 "offset in their page",
				 mr->iova, mr->addr);
	sn_mr_populate(mr);
	if (!mr->populated)
		return sn_refuse(nic, EFAULT,
				 "ibv_reg_mr: the %" PRIu64 " bytes at %p are not all mapped "
				 "and %s",
				 mr->len_bytes, mr->addr,
				 mr->access & IBV_ACCESS_LOCAL_WRITE ? "writable" : "readable");
	return 0;
}

static int draw_key(struct sn_mr *mr, uint32_t *key)
{
	struct sn_nic *nic = mr->pd->nic;

	for (int i = 0; i < KEY_DRAWS; i++) {
		uint32_t drawn = nic->ops->random(nic);
		uint32_t index = drawn >> SN_KEY_INDEX_SHIFT;

		if (index && !sn_map_get(&nic->keys, index)) {
			*key = drawn;
			return sn_map_put(&nic->keys, index, mr);
		}
	}
	return ENOMEM;
}

int sn_mr_init(struct sn_mr *mr)
{
	struct sn_nic *nic = mr->pd->nic;
	int err = check_access(mr);

	if (!err)
		err = check_range(mr);
	if (!err)
		err = sn_nic_count_object(nic, &nic->mr_count, nic->profile->max_mr, "MR");
	if (err)
		return err;

	sn_guard_install();
	if (mr->access & IBV_ACCESS_ZERO_BASED)
		mr->iova = 0;
	mr->pd->mr_count++;
	mr->lkey = mr->rkey = 0;
	if (draw_key(mr, &mr->lkey) || draw_key(mr, &mr->rkey)) {
		sn_mr_free(mr);
		return sn_refuse(nic, ENOMEM, "ibv_reg_mr: out of memory");
	}
	return 0;
}

void sn_mr_free(struct sn_mr *mr)
{
	struct sn_nic *nic = mr->pd->nic;

	sn_map_remove(&nic->keys, mr->lkey >> SN_KEY_INDEX_SHIFT);
	sn_map_remove(&nic->keys, mr->rkey >> SN_KEY_INDEX_SHIFT);
	nic->mr_count--;
	mr->pd->mr_count--;
}
