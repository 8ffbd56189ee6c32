#include "softnic/core/objects/mr_rules.h"

#include <errno.h>
#include <inttypes.h>

#include "softnic/core/objects/names.h"

#define REREG "ibv_rereg_mr"

enum {
	NEEDS_LOCAL_WRITE = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
	DATA_ACCESS = IBV_ACCESS_LOCAL_WRITE | NEEDS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ,
	KNOWN_ACCESS = DATA_ACCESS | IBV_ACCESS_MW_BIND | IBV_ACCESS_ZERO_BASED |
		       IBV_ACCESS_ON_DEMAND | IBV_ACCESS_HUGETLB | SN_IBV_ACCESS_FLUSH |
		       IBV_ACCESS_OPTIONAL_RANGE,
	MIN_TABLE_PAGES = 4,
};

/* The flags that an MR of each kind may have. */
static const unsigned int allowed_access[] = {
	[SN_MR_PROCESS_MEMORY] = KNOWN_ACCESS,
	[SN_MR_DEVICE_MEMORY] = DATA_ACCESS | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_OPTIONAL_RANGE,
	[SN_MR_DMABUF] = DATA_ACCESS | IBV_ACCESS_RELAXED_ORDERING,
};

static unsigned int lacking_access(const struct sn_profile *profile)
{
	return (sn_profile_can(profile, SN_CAN_READ) ? 0 : IBV_ACCESS_REMOTE_READ) |
	       (sn_profile_can(profile, SN_CAN_WRITE) ? 0 : IBV_ACCESS_REMOTE_WRITE) |
	       (sn_profile_can(profile, SN_CAN_PAGE) ? 0
						     : IBV_ACCESS_ON_DEMAND | IBV_ACCESS_HUGETLB) |
	       (sn_profile_can(profile, SN_CAN_FLUSH) ? 0 : SN_IBV_ACCESS_FLUSH) |
	       (profile->max_read_depth ? 0 : IBV_ACCESS_REMOTE_ATOMIC) |
	       (profile->max_mw ? 0 : IBV_ACCESS_MW_BIND | IBV_ACCESS_ZERO_BASED);
}

static int check_access(const struct sn_mr *mr, const char *verb)
{
	struct sn_nic *nic = mr->pd->nic;

	if (mr->access & ~KNOWN_ACCESS)
		return sn_refuse(nic, EINVAL, "%s: access has the unknown flags %#x", verb,
				 mr->access & ~KNOWN_ACCESS);
	if (mr->access & ~allowed_access[mr->kind])
		return sn_refuse(nic, EINVAL,
				 "%s: access has the flags %#x, which only ibv_reg_mr takes", verb,
				 mr->access & ~allowed_access[mr->kind]);
	if (mr->kind == SN_MR_DEVICE_MEMORY && !(mr->access & IBV_ACCESS_ZERO_BASED))
		return sn_refuse(nic, EINVAL, "%s: access must have IBV_ACCESS_ZERO_BASED", verb);
	if (mr->access & NEEDS_LOCAL_WRITE && !(mr->access & IBV_ACCESS_LOCAL_WRITE))
		return sn_refuse(nic, EINVAL,
				 "%s: remote write and remote atomic access also need "
				 "IBV_ACCESS_LOCAL_WRITE",
				 verb);

	unsigned int lacking = mr->access & lacking_access(nic->profile);

	if (lacking)
		return sn_refuse(nic, EOPNOTSUPP, "%s: the device lacks %s", verb,
				 sn_access_name(lacking & -lacking));
	return 0;
}

uint64_t sn_mr_page_count(const struct sn_mr *mr)
{
	size_t page_bytes = mr->pd->nic->memory->page_bytes();
	uintptr_t addr = (uintptr_t)mr->addr;

	return (addr + mr->len_bytes - 1) / page_bytes - addr / page_bytes + 1;
}

static bool is_implicit(const struct sn_mr *mr)
{
	return mr->access & IBV_ACCESS_ON_DEMAND && mr->len_bytes == SIZE_MAX;
}

static int check_range(const struct sn_mr *mr, const char *verb)
{
	struct sn_nic *nic = mr->pd->nic;
	uintptr_t addr = (uintptr_t)mr->addr;
	size_t page_bytes = nic->memory->page_bytes();
	/* The kernel rounds the end up to a page, which must not wrap either. */
	uintptr_t last_end = is_implicit(mr) ? UINTPTR_MAX : -page_bytes;

	if (!mr->len_bytes)
		return sn_refuse(nic, EINVAL, "%s: the length is 0", verb);
	if (addr > last_end || mr->len_bytes > last_end - addr ||
	    mr->len_bytes - 1 > UINT64_MAX - mr->iova)
		return sn_refuse(nic, EINVAL, "%s: %" PRIu64 " %s past the last address", verb,
				 mr->len_bytes, sn_plural(mr->len_bytes, "byte runs", "bytes run"));
	if (mr->len_bytes > nic->profile->max_mr_bytes)
		return sn_refuse(nic, EINVAL,
				 "%s: the length is %" PRIu64 "; max_mr_size is %" PRIu64, verb,
				 mr->len_bytes, nic->profile->max_mr_bytes);
	if (sn_mr_needs_pin(mr) && sn_mr_page_count(mr) > UINT32_MAX)
		return sn_refuse(nic, EINVAL,
				 "%s: the length is %" PRIu64
				 ", and Linux pins fewer than 2^32 pages for one MR",
				 verb, mr->len_bytes);
	if (is_implicit(mr) && mr->access & IBV_ACCESS_HUGETLB)
		return sn_refuse(nic, EINVAL, "%s: an implicit MR cannot have IBV_ACCESS_HUGETLB",
				 verb);
	if (addr % page_bytes != mr->iova % page_bytes)
		return sn_refuse(nic, EINVAL,
				 "%s: iova %#" PRIx64
				 " and address %p must have the same offset in their page",
				 verb, mr->iova, mr->addr);
	return 0;
}

/* An MR of device memory may be empty, and the caller has checked its range. */
int sn_mr_validate(struct sn_mr *mr, const char *verb)
{
	int err = check_access(mr, verb);

	if (!err && mr->kind != SN_MR_DEVICE_MEMORY)
		err = check_range(mr, verb);
	if (err || !(mr->access & IBV_ACCESS_ZERO_BASED))
		return err;
	if (mr->kind == SN_MR_DEVICE_MEMORY || !sn_profile_follows_mlx5(mr->pd->nic->profile))
		mr->iova = 0;
	return 0;
}

static bool changes_fixed_flags(const struct sn_mr *mr, const struct sn_mr *changed)
{
	return (mr->access ^ changed->access) & ~(DATA_ACCESS | IBV_ACCESS_OPTIONAL_RANGE);
}

static int check_mlx5_change_in_place(const struct sn_mr *mr, const struct sn_mr *changed)
{
	struct sn_nic *nic = mr->pd->nic;
	bool needs_new_pages = is_implicit(mr) ? !(changed->access & IBV_ACCESS_ON_DEMAND)
					       : changes_fixed_flags(mr, changed);

	if (sn_access_is_writable(changed->access) && !sn_access_is_writable(mr->access))
		return sn_refuse(nic, EACCES,
				 REREG
				 ": the MR was registered without write access, and gets it only "
				 "together with IBV_REREG_MR_CHANGE_TRANSLATION");
	if (mr->access & IBV_ACCESS_ON_DEMAND && needs_new_pages)
		return sn_refuse(nic, EOPNOTSUPP,
				 REREG ": without IBV_REREG_MR_CHANGE_TRANSLATION, only the read, "
				       "write and atomic rights of an on-demand MR can change");
	return 0;
}

int sn_mr_validate_change(const struct sn_mr *mr, struct sn_mr *changed, bool moves)
{
	struct sn_nic *nic = mr->pd->nic;

	if (mr->kind != SN_MR_PROCESS_MEMORY)
		return sn_refuse(nic, EINVAL,
				 REREG ": an MR of device memory or of a dma-buf cannot change");

	int err = sn_mr_validate(changed, REREG);

	return err || moves || !sn_profile_follows_mlx5(nic->profile)
		       ? err
		       : check_mlx5_change_in_place(mr, changed);
}

/* mlx5 keeps a key only while its table of pages, whose size is a power of two, can be reused. */
bool sn_mr_is_replaced(const struct sn_mr *mr, const struct sn_mr *changed, bool moves)
{
	if (!sn_profile_follows_mlx5(mr->pd->nic->profile))
		return false;
	if (changes_fixed_flags(mr, changed) || is_implicit(mr))
		return true;
	if (!moves || mr->access & IBV_ACCESS_ON_DEMAND)
		return moves;

	uint64_t table_pages = MIN_TABLE_PAGES;

	while (table_pages < sn_mr_page_count(mr))
		table_pages *= 2;
	return sn_mr_page_count(changed) > table_pages;
}
