/* The checks of registered memory: how much of it is pinned, and which key is used. */
#include <inttypes.h>

#include "softnic/check/check.h"

/* The size of the pages that hardware would pin for @mr. On-demand paging pins nothing. */
static int64_t pinned_bytes(const struct sn_mr *mr)
{
	uint64_t page_bytes = mr->pd->nic->memory->page_bytes();
	uint64_t lead_bytes = (uintptr_t)mr->addr % page_bytes;

	if (mr->access & IBV_ACCESS_ON_DEMAND)
		return 0;
	return (int64_t)((lead_bytes + mr->len_bytes + page_bytes - 1) / page_bytes * page_bytes);
}

void sn_check_registered(const struct sn_mr *mr, const char *verb)
{
	sn_check_count_pinned(mr->pd->nic->check, pinned_bytes(mr), verb);
}

void sn_check_deregistered(const struct sn_mr *mr)
{
	sn_check_count_pinned(mr->pd->nic->check, -pinned_bytes(mr), "ibv_dereg_mr");
}

void sn_check_key(const struct sn_mr *mr, uint32_t key, bool needs_rkey)
{
	struct sn_nic *nic = mr->pd->nic;

	if (mr->is_mw || key == (needs_rkey ? mr->rkey : mr->lkey))
		return;
	sn_check_warn(nic->check, &nic->subject, SN_WARN_KEY_MIXUP,
		      "%s used %#x, which is the %s of the MR of %" PRIu64 " bytes at %#" PRIx64
		      ", where its %s, %#x, belongs. That works only on devices that make the two "
		      "keys equal, as ConnectX and Soft-RoCE do",
		      needs_rkey ? "a peer" : "a work request", key, needs_rkey ? "lkey" : "rkey",
		      mr->len_bytes, mr->iova, needs_rkey ? "rkey" : "lkey",
		      needs_rkey ? mr->rkey : mr->lkey);
}
