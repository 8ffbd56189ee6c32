#include "softnic/core/objects/mr.h"

#include <errno.h>
#include <inttypes.h>

#include "softnic/core/objects/injection.h"
#include "softnic/core/objects/memlock.h"
#include "softnic/core/objects/mr_rules.h"

enum {
	/* Fewer than one index in four is taken, so all these draws fail once in 2^64 times. */
	KEY_DRAWS = 32,
};

void sn_mr_populate(struct sn_mr *mr)
{
	const struct sn_memory_ops *memory = mr->pd->nic->memory;
	bool for_writing = sn_access_is_writable(mr->access);

	if (mr->populated || !sn_mr_needs_pin(mr))
		return;
	mr->maps_disk_file =
		for_writing && memory->maps_disk_file((uintptr_t)mr->addr, mr->len_bytes);
	mr->populated = !mr->maps_disk_file &&
			memory->populate((uintptr_t)mr->addr, mr->len_bytes, for_writing);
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

static uint64_t pinned_bytes(const struct sn_mr *mr)
{
	return sn_mr_page_count(mr) * mr->pd->nic->memory->page_bytes();
}

static int create_pin(struct sn_mr *mr, const char *verb)
{
	struct sn_nic *nic = mr->pd->nic;

	sn_mr_populate(mr);
	if (mr->maps_disk_file)
		return sn_refuse(nic, EFAULT,
				 "%s: the %" PRIu64
				 " byte%s at %p %s a shared, writable mapping of a file on a disk, "
				 "which Linux 6.5 and later do not pin. Put the file on tmpfs, or "
				 "register it without write access or with IBV_ACCESS_ON_DEMAND",
				 verb, mr->len_bytes, sn_plural_s(mr->len_bytes), mr->addr,
				 sn_plural(mr->len_bytes, "lies in", "include"));
	if (!mr->populated)
		return sn_refuse(nic, EFAULT, "%s: the %" PRIu64 " byte%s at %p %s mapped and %s",
				 verb, mr->len_bytes, sn_plural_s(mr->len_bytes), mr->addr,
				 sn_plural(mr->len_bytes, "is not", "are not all"),
				 sn_access_is_writable(mr->access) ? "writable" : "readable");
	mr->pin = nic->memory->pin((uintptr_t)mr->addr, mr->len_bytes);
	return mr->pin ? 0 : sn_refuse(nic, ENOMEM, "%s: out of memory", verb);
}

/* As in the kernel, the limit is checked before the pages are. */
static int pin_pages(struct sn_mr *mr, const char *verb)
{
	struct sn_nic *nic = mr->pd->nic;

	nic->memory->prepare();
	if (mr->pin || !sn_mr_needs_pin(mr))
		return 0;

	int err = sn_memlock_charge(nic, pinned_bytes(mr), verb);

	if (err)
		return err;
	err = create_pin(mr, verb);
	if (err)
		sn_memlock_release(nic, pinned_bytes(mr));
	return err;
}

static void unpin_pages(struct sn_mr *mr)
{
	if (!mr->pin)
		return;
	mr->pd->nic->memory->unpin(mr->pin);
	sn_memlock_release(mr->pd->nic, pinned_bytes(mr));
}

static void join_pd(struct sn_mr *mr)
{
	/* An MR may end at 2^64, which a range cannot. */
	uint64_t start = sn_min(mr->iova, UINT64_MAX - 1);

	mr->in_pd.range =
		(struct sn_range){ start, start + sn_min(mr->len_bytes, UINT64_MAX - start) };
	sn_intervals_add(&mr->pd->mrs, &mr->in_pd);
	mr->pd->mr_count++;
}

static void leave_pd(struct sn_mr *mr)
{
	sn_intervals_remove(&mr->pd->mrs, &mr->in_pd);
	mr->pd->mr_count--;
}

static void forget_keys(struct sn_nic *nic, uint32_t lkey, uint32_t rkey)
{
	sn_map_remove(&nic->keys, lkey >> SN_KEY_INDEX_SHIFT);
	sn_map_remove(&nic->keys, rkey >> SN_KEY_INDEX_SHIFT);
}

/*
 * Give @mr new keys in place of those that it has. Under --check the two differ, so that it can see
 * which of them a program has used. After a failure, @mr is unchanged.
 */
static int draw_keys(struct sn_mr *mr)
{
	struct sn_nic *nic = mr->pd->nic;
	uint32_t lkey = 0;
	int err = sn_mr_draw_key(mr, &lkey);
	uint32_t rkey = lkey;

	if (!err && nic->check)
		err = sn_mr_draw_key(mr, &rkey);
	if (err) {
		forget_keys(nic, lkey, rkey);
		return err;
	}
	forget_keys(nic, mr->lkey, mr->rkey);
	mr->lkey = lkey;
	mr->rkey = rkey;
	return 0;
}

int sn_mr_init(struct sn_mr *mr)
{
	static const char *const verbs[] = { [SN_MR_PROCESS_MEMORY] = "ibv_reg_mr",
					     [SN_MR_DEVICE_MEMORY] = "ibv_reg_dm_mr",
					     [SN_MR_DMABUF] = "ibv_reg_dmabuf_mr" };
	const char *verb = verbs[mr->kind];
	struct sn_nic *nic = mr->pd->nic;
	int err = sn_mr_validate(mr, verb);

	if (!err)
		err = sn_nic_count_object(nic, &nic->mr_count, nic->profile->max_mr, "MR");
	if (err)
		return err;

	mr->lkey = mr->rkey = 0;
	mr->pin = NULL;
	mr->was_found_stale = false;
	join_pd(mr);
	err = pin_pages(mr, verb);
	if (!err && draw_keys(mr))
		err = sn_refuse(nic, ENOMEM, "%s: out of memory", verb);
	if (err)
		sn_mr_free(mr);
	else
		sn_log_drop_held(nic->subject.log, SN_TOPIC_MR, 0);
	return err;
}

static int refuse_bound(const struct sn_mr *mr, const char *verb)
{
	return sn_refuse(mr->pd->nic, EBUSY,
			 "%s: %u memory %s still bound to the MR of lkey %#x; invalidate or "
			 "deallocate %s first",
			 verb, mr->mw_count, sn_plural(mr->mw_count, "window is", "windows are"),
			 mr->lkey, sn_plural(mr->mw_count, "it", "them"));
}

int sn_mr_change(struct sn_mr *mr, struct sn_mr *changed, bool moves)
{
	const char *verb = "ibv_rereg_mr";
	int err = sn_nic_require(mr->pd->nic, SN_CAN_REREGISTER, verb, "cannot change an MR");

	if (!err)
		err = mr->mw_count ? refuse_bound(mr, verb)
				   : sn_mr_validate_change(mr, changed, moves);
	if (!err)
		err = pin_pages(changed, verb);
	if (err)
		return err;

	bool is_replaced = sn_mr_is_replaced(mr, changed, moves);

	changed->lkey = mr->lkey;
	changed->rkey = mr->rkey;
	changed->was_found_stale = mr->was_found_stale && changed->pin == mr->pin;
	if (mr->pin != changed->pin)
		unpin_pages(mr);
	leave_pd(mr);
	*mr = *changed;
	join_pd(mr);
	/* Without the memory for new keys, the old ones serve. */
	if (is_replaced)
		draw_keys(mr);
	return 0;
}

#define PREFETCH "ibv_advise_mr: lkey %#x"

int sn_mr_plan_prefetch(struct sn_pd *pd, const struct ibv_sge *sge, bool for_writing,
			uintptr_t *addr)
{
	struct sn_nic *nic = pd->nic;
	const struct sn_mr *mr = sn_key_holder(nic, sge->lkey);

	if (!sn_mr_has_key(mr, sge->lkey))
		return sn_refuse(nic, ENOENT, PREFETCH " belongs to no MR", sge->lkey);
	if (nic->check)
		nic->check_ops->key(mr, sge->lkey, false);
	if (mr->pd != pd)
		return sn_refuse(nic, EPERM, PREFETCH " belongs to another PD", sge->lkey);
	if (!(mr->access & IBV_ACCESS_ON_DEMAND))
		return sn_refuse(nic, EINVAL, PREFETCH " lacks IBV_ACCESS_ON_DEMAND", sge->lkey);
	if (for_writing && !(mr->access & IBV_ACCESS_LOCAL_WRITE))
		return sn_refuse(nic, EPERM, PREFETCH " lacks IBV_ACCESS_LOCAL_WRITE", sge->lkey);
	if (!sn_mr_covers(mr, sge->addr, sge->length))
		return sn_refuse(nic, EFAULT, PREFETCH " does not cover the %u byte%s at %#" PRIx64,
				 sge->lkey, sge->length, sn_plural_s(sge->length), sge->addr);
	*addr = (uintptr_t)sn_mr_at(mr, sge->addr);
	return 0;
}

int sn_mr_free(struct sn_mr *mr)
{
	struct sn_nic *nic = mr->pd->nic;

	if (mr->mw_count)
		return refuse_bound(mr, "ibv_dereg_mr");

	forget_keys(nic, mr->lkey, mr->rkey);
	unpin_pages(mr);
	leave_pd(mr);
	nic->mr_count--;
	return 0;
}
