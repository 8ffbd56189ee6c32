/* The check of which key of an MR is used. */
#include <inttypes.h>

#include "softnic/check/check.h"

void sn_check_key(const struct sn_mr *mr, uint32_t key, bool needs_rkey)
{
	struct sn_nic *nic = mr->pd->nic;

	if (mr->is_mw || key == (needs_rkey ? mr->rkey : mr->lkey))
		return;
	sn_check_warn(nic->check, &nic->subject, SN_WARN_KEY_MIXUP,
		      "%s used %#x, which is the %s of the MR of %" PRIu64 " byte%s at %#" PRIx64
		      ", where its %s, %#x, belongs. That works only on devices that make the two "
		      "keys equal, as ConnectX and Soft-RoCE do",
		      needs_rkey ? "a peer" : "a work request", key, needs_rkey ? "lkey" : "rkey",
		      mr->len_bytes, sn_plural_s(mr->len_bytes), mr->iova,
		      needs_rkey ? "rkey" : "lkey", needs_rkey ? mr->rkey : mr->lkey);
}
