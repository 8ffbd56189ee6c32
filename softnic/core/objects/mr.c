#include "softnic/core/objects/mr.h"

#include <errno.h>
#include <inttypes.h>

#include "softnic/core/objects/injection.h"
#include "softnic/core/objects/names.h"

enum {
	NEEDS_LOCAL_WRITE = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
	KNOWN_ACCESS = IBV_ACCESS_LOCAL_WRITE | NEEDS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
		       IBV_ACCESS_MW_BIND | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_ON_DEMAND |
		       IBV_ACCESS_HUGETLB | SN_IBV_ACCESS_FLUSH | IBV_ACCESS_OPTIONAL_RANGE,
	/* Fewer than one index in four is taken, so all these draws fail once in 2^64 times. */
	KEY_DRAWS = 32,
};

static unsigned int lacking_access(const struct sn_profile *profile)
{
	return (sn_profile_can(profile, SN_CAN_READ) ? 0 : IBV_ACCESS_REMOTE_READ) |
	       (sn_profile_can(profile, SN_CAN_WRITE) ? 0 : IBV_ACCESS_REMOTE_WRITE) |
	       (sn_profile_can(profile, SN_CAN_PAGE) ? 0 : IBV_ACCESS_ON_DEMAND) |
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

/* This fails where hardware's registration fails. */
void sn_mr_populate(struct sn_mr *mr)
{
	if (!mr->populated && !(mr->access & IBV_ACCESS_ON_DEMAND))
		mr->populated = mr->pd->nic->memory->populate((uintptr_t)mr->addr, mr->len_bytes,
							      mr->access & IBV_ACCESS_LOCAL_WRITE);
}

static int check_range(struct sn_mr *mr, const char *verb)
{
	struct sn_nic *nic = mr->pd->nic;
	uintptr_t addr = (uintptr_t)mr->addr;
	size_t page_bytes = nic->memory->page_bytes();

	if (!mr->len_bytes)
		return sn_refuse(nic, EINVAL, "%s: the length is 0", verb);
	if (mr->len_bytes > UINTPTR_MAX - addr || mr->len_bytes - 1 > UINT64_MAX - mr->iova)
		return sn_refuse(nic, EINVAL, "%s: %" PRIu64 " bytes run past the last address",
				 verb, mr->len_bytes);
	if (mr->len_bytes > nic->profile->max_mr_bytes)
		return sn_refuse(nic, EINVAL,
				 "%s: the length is %" PRIu64 "; max_mr_size is %" PRIu64, verb,
				 mr->len_bytes, nic->profile->max_mr_bytes);
	if (addr % page_bytes != mr->iova % page_bytes)
		return sn_refuse(nic, EINVAL,
				 "%s: iova %#" PRIx64 " and address %p must have the same "
				 "offset in their page",
				 verb, mr->iova, mr->addr);
	sn_mr_populate(mr);
	if (!mr->populated && !(mr->access & IBV_ACCESS_ON_DEMAND))
		return sn_refuse(nic, EFAULT,
				 "%s: the %" PRIu64 " bytes at %p are not all mapped "
				 "and %s",
				 verb, mr->len_bytes, mr->addr,
				 mr->access & IBV_ACCESS_LOCAL_WRITE ? "writable" : "readable");
	return 0;
}

int sn_mr_draw_key(struct sn_mr *mr, uint32_t *key)
{
	struct sn_nic *nic = mr->pd->nic;

	for (int i = 0; i < KEY_DRAWS; i++) {
		uint32_t drawn = nic->ops->random(nic);
		uint32_t index = drawn >> SN_KEY_INDEX_SHIFT;

		if (index && index != SN_INJECTED_RKEY >> SN_KEY_INDEX_SHIFT &&
		    !sn_map_get(&nic->keys, index)) {
			*key = drawn;
			return sn_map_put(&nic->keys, index, mr);
		}
	}
	return ENOMEM;
}

static int validate_mr(struct sn_mr *mr, const char *verb)
{
	int err = check_access(mr, verb);

	if (!err)
		err = check_range(mr, verb);
	if (!err && mr->access & IBV_ACCESS_ZERO_BASED)
		mr->iova = 0;
	return err;
}

static int pin_pages(struct sn_mr *mr, const char *verb)
{
	struct sn_nic *nic = mr->pd->nic;

	nic->memory->prepare();
	if (mr->pin || mr->access & IBV_ACCESS_ON_DEMAND)
		return 0;
	mr->pin = nic->memory->pin((uintptr_t)mr->addr, mr->len_bytes);
	return mr->pin ? 0 : sn_refuse(nic, ENOMEM, "%s: out of memory", verb);
}

static void join_pd(struct sn_mr *mr, const char *verb)
{
	/* An MR may end at 2^64, which a range cannot. */
	uint64_t start = sn_min(mr->iova, UINT64_MAX - 1);

	mr->in_pd.range =
		(struct sn_range){ start, start + sn_min(mr->len_bytes, UINT64_MAX - start) };
	sn_intervals_add(&mr->pd->mrs, &mr->in_pd);
	mr->pd->mr_count++;
	if (mr->pd->nic->check)
		mr->pd->nic->check_ops->registered(mr, verb);
}

static void leave_pd(struct sn_mr *mr)
{
	sn_intervals_remove(&mr->pd->mrs, &mr->in_pd);
	mr->pd->mr_count--;
	if (mr->pd->nic->check)
		mr->pd->nic->check_ops->deregistered(mr);
}

/* Under --check the two keys differ, so that it can see which of them a program has used. */
static int draw_keys(struct sn_mr *mr)
{
	int err = sn_mr_draw_key(mr, &mr->lkey);

	mr->rkey = mr->lkey;
	if (!err && mr->pd->nic->check)
		err = sn_mr_draw_key(mr, &mr->rkey);
	return err ? sn_refuse(mr->pd->nic, err, "ibv_reg_mr: out of memory") : 0;
}

int sn_mr_init(struct sn_mr *mr)
{
	const char *verb = "ibv_reg_mr";
	struct sn_nic *nic = mr->pd->nic;
	int err = validate_mr(mr, verb);

	if (!err)
		err = sn_nic_count_object(nic, &nic->mr_count, nic->profile->max_mr, "MR");
	if (err)
		return err;

	mr->lkey = mr->rkey = 0;
	mr->pin = NULL;
	mr->was_found_stale = false;
	join_pd(mr, verb);
	err = pin_pages(mr, verb);
	if (!err)
		err = draw_keys(mr);
	if (err)
		sn_mr_free(mr);
	else
		sn_log_drop_held(nic->subject.log, SN_TOPIC_MR, 0);
	return err;
}

static int refuse_bound(const struct sn_mr *mr, const char *verb)
{
	return sn_refuse(mr->pd->nic, EBUSY,
			 "%s: %u memory windows are still bound to the MR of lkey %#x; invalidate "
			 "or deallocate them first",
			 verb, mr->mw_count, mr->lkey);
}

int sn_mr_change(struct sn_mr *mr, struct sn_mr *changed)
{
	const char *verb = "ibv_rereg_mr";
	int err = sn_nic_require(mr->pd->nic, SN_CAN_REREGISTER, verb, "cannot change an MR");

	if (!err)
		err = mr->mw_count ? refuse_bound(mr, verb) : validate_mr(changed, verb);
	if (!err)
		err = pin_pages(changed, verb);
	if (err)
		return err;
	changed->lkey = mr->lkey;
	changed->rkey = mr->rkey;
	changed->was_found_stale = mr->was_found_stale && changed->pin == mr->pin;
	if (mr->pin && mr->pin != changed->pin)
		mr->pd->nic->memory->unpin(mr->pin);
	leave_pd(mr);
	*mr = *changed;
	join_pd(mr, verb);
	return 0;
}

#define PREFETCH "ibv_advise_mr: lkey %#x"

int sn_mr_plan_prefetch(struct sn_pd *pd, const struct ibv_sge *sge, bool for_writing,
			struct sn_mr *pages)
{
	struct sn_nic *nic = pd->nic;
	const struct sn_mr *mr = sn_key_holder(nic, sge->lkey);

	if (!sn_mr_has_key(mr, sge->lkey))
		return sn_refuse(nic, ENOENT, PREFETCH " is no MR's", sge->lkey);
	if (nic->check)
		nic->check_ops->key(mr, sge->lkey, false);
	if (mr->pd != pd)
		return sn_refuse(nic, EPERM, PREFETCH " is of another PD", sge->lkey);
	if (!(mr->access & IBV_ACCESS_ON_DEMAND))
		return sn_refuse(nic, EINVAL, PREFETCH " lacks IBV_ACCESS_ON_DEMAND", sge->lkey);
	if (for_writing && !(mr->access & IBV_ACCESS_LOCAL_WRITE))
		return sn_refuse(nic, EPERM, PREFETCH " lacks IBV_ACCESS_LOCAL_WRITE", sge->lkey);
	if (!sn_mr_covers(mr, sge->addr, sge->length))
		return sn_refuse(nic, EFAULT, PREFETCH " does not cover the %u bytes at %#" PRIx64,
				 sge->lkey, sge->length, sge->addr);
	*pages = (struct sn_mr){ .pd = pd,
				 .addr = sn_mr_at(mr, sge->addr),
				 .len_bytes = sge->length,
				 .access = for_writing ? IBV_ACCESS_LOCAL_WRITE : 0 };
	return 0;
}

int sn_mr_free(struct sn_mr *mr)
{
	struct sn_nic *nic = mr->pd->nic;

	if (mr->mw_count)
		return refuse_bound(mr, "ibv_dereg_mr");

	sn_map_remove(&nic->keys, mr->lkey >> SN_KEY_INDEX_SHIFT);
	sn_map_remove(&nic->keys, mr->rkey >> SN_KEY_INDEX_SHIFT);
	if (mr->pin)
		nic->memory->unpin(mr->pin);
	leave_pd(mr);
	nic->mr_count--;
	return 0;
}
