#include "softnic/core/objects/memory.h"

#include <byteswap.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

#include "softnic/core/objects/mw.h"
#include "softnic/core/objects/names.h"
#include "softnic/util/dma_copy.h"

enum {
	REMOTE = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC |
		 SN_IBV_ACCESS_FLUSH
};

#define RANGE_FORMAT "%" PRIu64 " byte%s at %#" PRIx64
#define RANGE_ARGS(len_bytes, va) (uint64_t)(len_bytes), sn_plural_s(len_bytes), (va)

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
	return mr->is_mw ? "MW" : "MR";
}

/* Return whether @key belongs to an MR, or to an MW that is bound. */
static bool is_live_key(const struct sn_nic *nic, uint32_t key)
{
	const struct sn_mr *holder = sn_key_holder(nic, key);

	return sn_mr_has_key(holder, key) ||
	       (holder && holder->rkey == key && sn_container_of(holder, struct sn_mw, view)->mr);
}

static SN_COLD bool explain_unknown_key(const struct sn_pd *pd, const struct sn_access *access,
					struct sn_why *why)
{
	if (is_live_key(pd->nic, bswap_32(access->key)))
		return sn_because(why,
				  "%s %#x is in the wrong byte order: the %s has %s %#x. Verbs "
				  "takes keys in host order, so look for a missing or extra ntohl",
				  key_kind(access), access->key,
				  holder_kind(sn_key_holder(pd->nic, bswap_32(access->key))),
				  key_kind(access), bswap_32(access->key));

	const struct sn_interval *interval = sn_intervals_nearest(&pd->mrs, access->va);

	if (!interval)
		return sn_because(why, "%s %#x belongs to no MR, and the PD has none",
				  key_kind(access), access->key);

	const struct sn_mr *nearest = sn_container_of(interval, struct sn_mr, in_pd);

	return sn_because(why,
			  "%s %#x, for " RANGE_FORMAT ", is wrong or was deregistered; the nearest "
			  "MR is " RANGE_FORMAT " with %s %#x",
			  key_kind(access), access->key, RANGE_ARGS(access->len_bytes, access->va),
			  RANGE_ARGS(nearest->len_bytes, nearest->iova), key_kind(access),
			  key_for(nearest, access));
}

static bool check_key(const struct sn_mr *mr, const struct sn_pd *pd,
		      const struct sn_access *access, struct sn_why *why)
{
	if (mr && mr->is_mw && !(access->right & REMOTE))
		return sn_because(why, "%#x is an MW's rkey, but an MR's lkey is needed here",
				  access->key);
	if (mr && mr->is_mw)
		return sn_mw_admits(mr, access->qpn, access->key, why);
	return sn_mr_has_key(mr, access->key) || explain_unknown_key(pd, access, why);
}

static inline __attribute__((always_inline)) bool check_access(const struct sn_mr *mr,
							       const struct sn_pd *pd,
							       const struct sn_access *access,
							       struct sn_why *why)
{
	if (!check_key(mr, pd, access, why))
		return false;
	if (mr->pd != pd)
		return sn_because(why, "the %s of %s %#x is in another PD than the QP",
				  holder_kind(mr), key_kind(access), access->key);

	unsigned int lacking = access->right & ~mr->access;

	if (lacking)
		return sn_because(why, "the %s of %s %#x was %s without %s", holder_kind(mr),
				  key_kind(access), access->key, mr->is_mw ? "bound" : "registered",
				  sn_access_name(lacking & -lacking));
	if (!sn_mr_covers(mr, access->va, access->len_bytes))
		return sn_because(why,
				  "the " RANGE_FORMAT
				  " %s not within the %s of %s %#x, which is the " RANGE_FORMAT,
				  RANGE_ARGS(access->len_bytes, access->va),
				  sn_plural(access->len_bytes, "is", "are"), holder_kind(mr),
				  key_kind(access), access->key,
				  RANGE_ARGS(mr->len_bytes, mr->iova));
	return true;
}

struct access_dma {
	struct sn_dma dma;
	const struct sn_access *access;
};

static void transfer(const struct sn_dma *dma, void *bytes, size_t offset_bytes, size_t len_bytes)
{
	const struct sn_access *access = sn_container_of(dma, struct access_dma, dma)->access;
	uint64_t found = access->compare;

	switch (access->op) {
	case SN_MEMORY_CHECK:
		break;
	case SN_MEMORY_LOAD:
		sn_dma_copy_from((uint8_t *)access->out + offset_bytes, bytes, len_bytes);
		break;
	case SN_MEMORY_STORE:
	case SN_MEMORY_ATOMIC_STORE:
		sn_dma_copy_to(bytes, (const uint8_t *)access->in + offset_bytes, len_bytes);
		break;
	case SN_MEMORY_FETCH_ADD:
		*(uint64_t *)access->out =
			atomic_fetch_add((_Atomic uint64_t *)bytes, access->swap_add);
		break;
	case SN_MEMORY_COMPARE_SWAP:
		atomic_compare_exchange_strong((_Atomic uint64_t *)bytes, &found, access->swap_add);
		*(uint64_t *)access->out = found;
		break;
	}
}

static SN_COLD bool explain_dma_failure(const struct sn_mr *mr, const struct sn_access *access,
					enum sn_dma_result result, struct sn_why *why)
{
	static const char *const causes[] = {
		[SN_DMA_FAULTED] = "unmapped or protected in a way that softnic cannot see, such "
				   "as dlclose, ftruncate or a system call in assembly",
		[SN_DMA_NOT_PRESERVED] = "unmapped, and softnic lacked the memory, a descriptor or "
					 "/proc to keep them",
		[SN_DMA_PROTECTED] = "protected by mprotect, and this system does not let softnic "
				     "use /proc/self/mem to get past that",
		[SN_DMA_BUSY] = "held up by a call such as munmap, which has not returned in 10 s",
	};

	if (mr->kind == SN_MR_DMABUF)
		return sn_because(
			why,
			"the " RANGE_FORMAT
			", in the dma-buf of %s %#x, %s no longer in its file, which was truncated",
			RANGE_ARGS(access->len_bytes, access->va), key_kind(access), access->key,
			sn_plural(access->len_bytes, "is", "are"));
	if (!mr->pin)
		return sn_because(why,
				  "the " RANGE_FORMAT ", in the on-demand MR of %s %#x, %s not "
				  "mapped, or not mapped for this access",
				  RANGE_ARGS(access->len_bytes, access->va), key_kind(access),
				  access->key, sn_plural(access->len_bytes, "is", "are"));
	return sn_because(why,
			  "the " RANGE_FORMAT
			  ", still registered with %s %#x, %s %s; hardware would use the old pages",
			  RANGE_ARGS(access->len_bytes, access->va), key_kind(access), access->key,
			  sn_plural(access->len_bytes, "was", "were"), causes[result]);
}

#define STALE_MR                                                                               \
	"%s the " RANGE_FORMAT " through the MR of %s %#x, whose memory was unmapped %s%s "    \
	"since ibv_reg_mr. Hardware uses the old pages, and not what is at that address now. " \
	"Call ibv_dereg_mr before free() or munmap(), or invalidate the registration cache"

/* A request through a stale MR succeeds, so nothing else would tell the program. */
static SN_COLD void explain_stale_mr(struct sn_mr *mr, const struct sn_access *access,
				     const struct sn_dma *dma, enum sn_dma_result result)
{
	struct sn_nic *nic = mr->pd->nic;
	char sentence[SN_LINE_BYTES];

	if (mr->was_found_stale || access->is_duplicate ||
	    (nic->check && nic->check_ops->is_own_access(nic->check)))
		return;
	mr->was_found_stale = true;
	snprintf(sentence, sizeof(sentence), STALE_MR,
		 access->right & REMOTE ? "a peer used" : "a work request used",
		 RANGE_ARGS(access->len_bytes, access->va), key_kind(access), key_for(mr, access),
		 dma->unmapped_by ? "by " : "or protected",
		 dma->unmapped_by ? dma->unmapped_by : "");
	if (nic->check)
		nic->check_ops->find(nic->check, &nic->subject, "memory-unmapped", "%s", sentence);
	else if (!result)
		sn_log_warn(nic, "stale MR: %s", sentence);
}

bool sn_memory_access(const struct sn_pd *pd, const struct sn_access *access, struct sn_why *why)
{
	if (!access->len_bytes)
		return true;

	struct sn_nic *nic = pd->nic;
	struct sn_mr *holder = sn_key_holder(nic, access->key);

	if (!check_access(holder, pd, access, why))
		return false;

	uint8_t *addr = sn_mr_at(holder, access->va);

	if (access->op >= SN_MEMORY_ATOMIC_STORE && (uintptr_t)addr % SN_ATOMIC_BYTES)
		return sn_because(
			why,
			"the atomic's target, %#" PRIx64
			", is not 8-byte aligned in the MR's memory, where it lies %u byte%s past "
			"a multiple of 8; register the MR at an aligned address or offset",
			access->va, (unsigned int)((uintptr_t)addr % SN_ATOMIC_BYTES),
			sn_plural_s((unsigned int)((uintptr_t)addr % SN_ATOMIC_BYTES)));
	if (access->op == SN_MEMORY_CHECK)
		return true;

	struct sn_mr *mr = holder->is_mw ? sn_container_of(holder, struct sn_mw, view)->mr : holder;
	struct access_dma work = { { (uintptr_t)addr, access->len_bytes,
				     .writes = access->op != SN_MEMORY_LOAD, .transfer = transfer },
				   access };

	if (nic->check)
		nic->check_ops->key(holder, access->key, access->right & REMOTE);
	if (nic->check && work.dma.writes)
		nic->check_ops->before_store(nic->check, addr, access->len_bytes);

	enum sn_dma_result result = nic->memory->access(mr->pin, &work.dma);

	if (work.dma.unmapped_by || (result == SN_DMA_FAULTED && mr->pin))
		explain_stale_mr(mr, access, &work.dma, result);
	return !result || explain_dma_failure(mr, access, result, why);
}

bool sn_memory_check_flush(const struct sn_pd *pd, struct sn_access flush, bool is_whole_mr,
			   struct sn_why *why)
{
	const struct sn_mr *holder = sn_key_holder(pd->nic, flush.key);

	if (holder && is_whole_mr) {
		flush.va = holder->iova;
		flush.len_bytes = 0;
	}
	if (!check_access(holder, pd, &flush, why))
		return false;
	if (pd->nic->check)
		pd->nic->check_ops->key(holder, flush.key, true);
	return true;
}

/* Carry out @access, whose op, right and buffer are set, on each SGE's part of @span. */
static bool access_sges(const struct sn_pd *pd, struct sn_span span, struct sn_access access,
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

			return sn_because(why, "in SGE %td, of %u byte%s, %s%s", sge - span.sges,
					  sge->length, sn_plural_s(sge->length),
					  access.len_bytes < sge->length
						  ? "of which this packet takes a part, "
						  : "",
					  cause.text);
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
	return access_sges(pd, from, (struct sn_access){ .op = SN_MEMORY_LOAD, .out = to }, why);
}

bool sn_memory_scatter(const struct sn_pd *pd, struct sn_span to, const void *from,
		       struct sn_why *why)
{
	struct sn_access store = { .op = SN_MEMORY_STORE,
				   .right = IBV_ACCESS_LOCAL_WRITE,
				   .in = from };

	return access_sges(pd, to, store, why);
}
