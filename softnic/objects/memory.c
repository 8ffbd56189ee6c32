#include "softnic/objects/memory.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "softnic/check/check.h"
#include "softnic/objects/guard.h"
#include "softnic/objects/mw.h"
#include "softnic/objects/names.h"
#include "softnic/util/words.h"

enum {
	REMOTE = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC
};

#define RANGE_FORMAT "%" PRIu64 " bytes at %#" PRIx64

static const char *key_kind(const struct sn_access *access)
{
	return access->right & REMOTE ? "rkey" : "lkey";
}

static uint32_t key_for(const struct sn_mr *mr, const struct sn_access *access)
{
	return access->right & REMOTE ? mr->rkey : mr->lkey;
}

static const char *holder_kind(const struct sn_mr *mr)
{
	return mr->is_window ? "MW" : "MR";
}

static uint64_t distance(const struct sn_mr *mr, uint64_t va)
{
	return va < mr->iova ? mr->iova - va : va - mr->iova - sn_min(va - mr->iova, mr->len_bytes);
}

static bool unknown_key(const struct sn_pd *pd, const struct sn_access *access, struct sn_why *why)
{
	const struct sn_map *keys = &pd->nic->keys;
	const struct sn_mr *nearest = NULL;

	for (uint32_t i = 0; i < keys->capacity; i++) {
		const struct sn_mr *mr = keys->slots[i].value;

		if (mr && mr->pd == pd && !mr->is_window &&
		    (!nearest || distance(mr, access->va) < distance(nearest, access->va)))
			nearest = mr;
	}
	if (!nearest)
		return sn_because(why, "%s %#x belongs to no MR, and the PD has none",
				  key_kind(access), access->key);
	return sn_because(why,
			  "%s %#x, for " RANGE_FORMAT ", is wrong or was deregistered; the nearest "
			  "MR is " RANGE_FORMAT " with %s %#x",
			  key_kind(access), access->key, (uint64_t)access->len_bytes, access->va,
			  nearest->len_bytes, nearest->iova, key_kind(access),
			  key_for(nearest, access));
}

static bool check_key(const struct sn_mr *mr, const struct sn_pd *pd,
		      const struct sn_access *access, struct sn_why *why)
{
	if (mr && mr->is_window && !(access->right & REMOTE))
		return sn_because(why, "%#x is an MW's rkey, but an MR's lkey is needed here",
				  access->key);
	if (mr && mr->is_window)
		return sn_mw_admits(mr, access->qpn, access->key, why);
	if (!mr || (access->key != mr->lkey && access->key != mr->rkey))
		return unknown_key(pd, access, why);
	if (access->key != key_for(mr, access))
		return sn_because(why, "%#x is the MR's %s, but its %s, %#x, is needed here",
				  access->key, access->key == mr->lkey ? "lkey" : "rkey",
				  key_kind(access), key_for(mr, access));
	return true;
}

static bool permits(const struct sn_mr *mr, const struct sn_pd *pd, const struct sn_access *access,
		    struct sn_why *why)
{
	if (!check_key(mr, pd, access, why))
		return false;
	if (mr->pd != pd)
		return sn_because(why, "the %s of %s %#x is in another PD than the QP",
				  holder_kind(mr), key_kind(access), access->key);
	if (access->right & ~mr->access)
		return sn_because(why, "the %s of %s %#x was %s without %s", holder_kind(mr),
				  key_kind(access), access->key,
				  mr->is_window ? "bound" : "registered",
				  sn_access_name(access->right));
	if (!sn_mr_covers(mr, access->va, access->len_bytes))
		return sn_because(why,
				  "the " RANGE_FORMAT " are not within the %s of %s %#x, which is "
				  "the " RANGE_FORMAT,
				  (uint64_t)access->len_bytes, access->va, holder_kind(mr),
				  key_kind(access), access->key, mr->len_bytes, mr->iova);
	return true;
}

static void touch(void *addr, const void *arg)
{
	const struct sn_access *access = arg;
	uint64_t found = access->compare;

	switch (access->op) {
	case SN_MEMORY_CHECK:
		break;
	case SN_MEMORY_LOAD:
		sn_load_words(access->out, addr, access->len_bytes);
		break;
	case SN_MEMORY_STORE:
		sn_store_words(addr, access->in, access->len_bytes);
		break;
	case SN_MEMORY_FETCH_ADD:
		*(uint64_t *)access->out =
			atomic_fetch_add((_Atomic uint64_t *)addr, access->swap_add);
		break;
	case SN_MEMORY_COMPARE_SWAP:
		atomic_compare_exchange_strong((_Atomic uint64_t *)addr, &found, access->swap_add);
		*(uint64_t *)access->out = found;
		break;
	}
}

static bool faulted(const struct sn_mr *mr, const struct sn_access *access, struct sn_why *why)
{
	if (mr->access & IBV_ACCESS_ON_DEMAND)
		return sn_because(why,
				  "the " RANGE_FORMAT ", in the on-demand MR of %s %#x, are not "
				  "mapped, or not for this access",
				  (uint64_t)access->len_bytes, access->va, key_kind(access),
				  access->key);
	return sn_because(why,
			  "the " RANGE_FORMAT " were unmapped or protected while the %s of "
			  "%s %#x still held them; hardware would use the old pages",
			  (uint64_t)access->len_bytes, access->va, holder_kind(mr),
			  key_kind(access), access->key);
}

static bool touch_and_check(const struct sn_mr *mr, uint8_t *addr, const struct sn_access *access)
{
	if (access->op == SN_MEMORY_CHECK)
		return true;
	if (access->op != SN_MEMORY_LOAD)
		sn_check_before_store(mr->pd->nic->check, addr, access->len_bytes);

	bool touched = sn_guard_run(addr, access->len_bytes, touch, access);

	sn_check_accessed(mr, addr, access->len_bytes, !touched);
	return touched;
}

bool sn_memory_access(const struct sn_pd *pd, const struct sn_access *access, struct sn_why *why)
{
	if (!access->len_bytes)
		return true;

	const struct sn_mr *mr = sn_key_holder(pd->nic, access->key);

	if (!permits(mr, pd, access, why))
		return false;

	uint8_t *addr = sn_mr_at(mr, access->va);

	if (access->right == IBV_ACCESS_REMOTE_ATOMIC && (uintptr_t)addr % SN_ATOMIC_BYTES)
		return sn_because(why, "the atomic's target, %p, is not 8-byte aligned", addr);
	if (pd->nic->check)
		return touch_and_check(mr, addr, access) || faulted(mr, access, why);
	return sn_guard_run(addr, access->len_bytes, touch, access) || faulted(mr, access, why);
}

/* Do @access, which has its op, right and buffer, to each piece of @span. */
static bool walk(const struct sn_pd *pd, struct sn_span span, struct sn_access access,
		 struct sn_why *why)
{
	for (const struct ibv_sge *sge = span.sges; span.len_bytes; sge++) {
		if (span.offset_bytes >= sge->length) {
			span.offset_bytes -= sge->length;
			continue;
		}
		access.key = sge->lkey;
		access.va = sge->addr + span.offset_bytes;
		access.len_bytes = sn_min(span.len_bytes, sge->length - span.offset_bytes);
		if (!sn_memory_access(pd, &access, why)) {
			struct sn_why cause = *why;

			return sn_because(why, "in SGE %td, of %u bytes, %s", sge - span.sges,
					  sge->length, cause.text);
		}
		if (access.op == SN_MEMORY_LOAD)
			access.out = (uint8_t *)access.out + access.len_bytes;
		else
			access.in = (const uint8_t *)access.in + access.len_bytes;
		span.len_bytes -= access.len_bytes;
		span.offset_bytes = 0;
	}
	return true;
}

bool sn_memory_gather(const struct sn_pd *pd, struct sn_span from, void *to, struct sn_why *why)
{
	return walk(pd, from, (struct sn_access){ .op = SN_MEMORY_LOAD, .out = to }, why);
}

bool sn_memory_scatter(const struct sn_pd *pd, struct sn_span to, const void *from,
		       struct sn_why *why)
{
	struct sn_access store = { .op = SN_MEMORY_STORE,
				   .right = IBV_ACCESS_LOCAL_WRITE,
				   .in = from };

	return walk(pd, to, store, why);
}
