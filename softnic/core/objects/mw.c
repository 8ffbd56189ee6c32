#include "softnic/core/objects/mw.h"

#include <errno.h>
#include <inttypes.h>

enum {
	TAG_MASK = (1 << SN_KEY_INDEX_SHIFT) - 1,
	WRITES = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC
};

int sn_mw_init(struct sn_mw *mw, struct sn_pd *pd, enum ibv_mw_type type)
{
	struct sn_nic *nic = pd->nic;

	if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2)
		return sn_refuse(nic, EINVAL, "ibv_alloc_mw: type is %d; there are types 1 and 2",
				 type);

	int err = sn_nic_count_object(nic, &nic->mw_count, nic->profile->max_mw, "MW");

	if (err)
		return err;
	*mw = (struct sn_mw){ .view = { .pd = pd, .is_mw = true }, .type = type };
	pd->mw_count++;
	if (sn_mr_draw_key(&mw->view, &mw->view.rkey)) {
		sn_mw_free(mw);
		return sn_refuse(nic, ENOMEM, "ibv_alloc_mw: out of memory");
	}
	return 0;
}

void sn_mw_unbind(struct sn_mw *mw)
{
	if (mw->mr)
		mw->mr->mw_count--;
	mw->mr = NULL;
}

void sn_mw_free(struct sn_mw *mw)
{
	struct sn_pd *pd = mw->view.pd;

	sn_mw_unbind(mw);
	sn_map_remove(&pd->nic->keys, mw->view.rkey >> SN_KEY_INDEX_SHIFT);
	pd->nic->mw_count--;
	pd->mw_count--;
}

/* Return the MW whose key has the same top 24 bits as @key, or NULL. */
static struct sn_mw *find_mw(const struct sn_pd *pd, uint32_t key)
{
	struct sn_mr *holder = sn_key_holder(pd->nic, key);

	return holder && holder->is_mw ? sn_container_of(holder, struct sn_mw, view) : NULL;
}

static bool check_mw(const struct sn_mw *mw, const struct sn_pd *pd, const struct sn_bind *bind,
		     struct sn_why *why)
{
	if (!mw)
		return sn_because(
			why, "the MW of rkey %#x was deallocated, or belongs to another device",
			bind->mw_key);
	if (mw->view.pd != pd)
		return sn_because(why, "the MW is in another PD than the QP");
	if (mw->type == IBV_MW_TYPE_1 && bind->access & IBV_ACCESS_ZERO_BASED)
		return sn_because(why, "only an MW of type 2 can be zero-based");
	if (mw->type == IBV_MW_TYPE_2 && mw->mr)
		return sn_because(why, "the MW is still bound, with rkey %#x; invalidate it first",
				  mw->view.rkey);
	if (mw->type == IBV_MW_TYPE_2 && !bind->len_bytes)
		return sn_because(why, "the length is 0, which unbinds only an MW of type 1");
	return true;
}

static bool check_region(const struct sn_mr *mr, const struct sn_pd *pd, const struct sn_bind *bind,
			 struct sn_why *why)
{
	if (!sn_mr_has_key(mr, bind->mr_lkey))
		return sn_because(
			why,
			"bind_info.mr is NULL, or was deregistered, or belongs to another device");
	if (mr->pd != pd)
		return sn_because(why, "the MR is in another PD than the QP");
	if (!(mr->access & IBV_ACCESS_MW_BIND))
		return sn_because(why, "the MR was registered without IBV_ACCESS_MW_BIND");
	if (mr->access & IBV_ACCESS_ZERO_BASED)
		return sn_because(why, "the MR is zero-based");
	if (bind->access & WRITES && !(mr->access & IBV_ACCESS_LOCAL_WRITE))
		return sn_because(why, "remote write and remote atomic access need an MR with "
				       "IBV_ACCESS_LOCAL_WRITE");
	if (!sn_mr_covers(mr, bind->va, bind->len_bytes))
		return sn_because(why,
				  "the %" PRIu64 " byte%s at %#" PRIx64
				  " %s not within the MR, which is the %" PRIu64
				  " byte%s at %#" PRIx64,
				  bind->len_bytes, sn_plural_s(bind->len_bytes), bind->va,
				  sn_plural(bind->len_bytes, "is", "are"), mr->len_bytes,
				  sn_plural_s(mr->len_bytes), mr->iova);
	return true;
}

bool sn_mw_bind(const struct sn_pd *pd, uint32_t qpn, const struct sn_bind *bind,
		struct sn_why *why)
{
	struct sn_mw *mw = find_mw(pd, bind->mw_key);
	struct sn_mr *mr = sn_key_holder(pd->nic, bind->mr_lkey);

	if (!check_mw(mw, pd, bind, why) || (bind->len_bytes && !check_region(mr, pd, bind, why)))
		return false;
	sn_mw_unbind(mw);
	/* As on hardware, the program chooses only the low byte. */
	mw->view.rkey = (mw->view.rkey & ~TAG_MASK) | (bind->new_key & TAG_MASK);
	if (!bind->len_bytes)
		return true;
	mw->mr = mr;
	mw->qpn = qpn;
	mr->mw_count++;
	mw->view.addr = sn_mr_at(mr, bind->va);
	mw->view.len_bytes = bind->len_bytes;
	mw->view.iova = bind->access & IBV_ACCESS_ZERO_BASED ? 0 : bind->va;
	mw->view.access = bind->access;
	return true;
}

static bool check_user(const struct sn_mw *mw, uint32_t qpn, uint32_t key, struct sn_why *why)
{
	if (key != mw->view.rkey)
		return sn_because(why, "rkey %#x is wrong or stale: its MW now has rkey %#x", key,
				  mw->view.rkey);
	if (mw->mr && mw->type == IBV_MW_TYPE_2 && mw->qpn != qpn)
		return sn_because(why, "the MW of rkey %#x serves only QP %#08x, which bound it",
				  key, mw->qpn);
	return true;
}

bool sn_mw_admits(const struct sn_mr *view, uint32_t qpn, uint32_t key, struct sn_why *why)
{
	const struct sn_mw *mw = sn_container_of(view, const struct sn_mw, view);

	if (!mw->mr)
		return sn_because(why, "the MW of rkey %#x is not bound, or was invalidated", key);
	return check_user(mw, qpn, key, why);
}

bool sn_mw_may_invalidate(const struct sn_pd *pd, uint32_t qpn, uint32_t key, struct sn_why *why)
{
	const struct sn_mw *mw = find_mw(pd, key);

	if (!mw || mw->type != IBV_MW_TYPE_2)
		return sn_because(why,
				  "rkey %#x does not belong to an MW of type 2, and nothing else "
				  "can be invalidated",
				  key);
	if (mw->view.pd != pd)
		return sn_because(why, "the MW of rkey %#x is in another PD than the QP", key);
	return check_user(mw, qpn, key, why);
}

void sn_mw_invalidate(const struct sn_pd *pd, uint32_t key)
{
	sn_mw_unbind(find_mw(pd, key));
}
