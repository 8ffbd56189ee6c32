#include "softnic/core/port/nak_reasons.h"

#include <string.h>

#include "softnic/core/nic.h"

/* This bit of a reason's @about lies above the PSN. */
enum {
	IS_MISMATCH = SN_24_BITS + 1
};

static void publish_reason(struct sn_nic *nic, uint32_t qpn, uint32_t psn_and_flag,
			   const struct sn_why *why)
{
	if (!nic->nak_reasons)
		return;

	struct sn_nak_reason *reason =
		&nic->nak_reasons->of[nic->qpn_block][qpn % SN_NAK_REASONS_PER_BLOCK];
	uint64_t words[SN_NAK_REASON_WORDS] = { 0 };

	memcpy(words, why->text, strlen(why->text));
	reason->about = 0;
	for (int i = 0; i < SN_NAK_REASON_WORDS; i++)
		atomic_store_explicit(&reason->words[i], words[i], memory_order_release);
	reason->about = (uint64_t)qpn << 32 | psn_and_flag;
}

void sn_nak_reason_publish(struct sn_nic *nic, uint32_t qpn, uint32_t psn, const struct sn_why *why)
{
	publish_reason(nic, qpn, psn & SN_24_BITS, why);
}

void sn_nak_reason_publish_mismatch(struct sn_nic *nic, uint32_t qpn, uint32_t psn,
				    const struct sn_why *why)
{
	publish_reason(nic, qpn, psn | IS_MISMATCH, why);
}

static const struct sn_nak_reason *reason_of(const struct sn_nic *nic, uint32_t qpn)
{
	return &nic->nak_reasons->of[sn_qpn_block(qpn)][qpn % SN_NAK_REASONS_PER_BLOCK];
}

bool sn_nak_reason_find(const struct sn_nic *nic, const struct sn_route *route, uint32_t qpn,
			uint32_t psn, uint32_t count, struct sn_why *why)
{
	if (!nic->nak_reasons || !route->is_on_host)
		return false;

	const struct sn_nak_reason *reason = reason_of(nic, qpn);
	uint64_t about = reason->about, words[SN_NAK_REASON_WORDS];

	if (!about || about >> 32 != qpn || ((about - psn) & SN_24_BITS) >= count)
		return false;
	for (int i = 0; i < SN_NAK_REASON_WORDS; i++)
		words[i] = reason->words[i];
	if (reason->about != about)
		return false;
	sn_why_set(why, "%.*s", (int)sizeof(words) - 1, (const char *)words);
	return true;
}

bool sn_nak_reason_is_mismatch(const struct sn_nic *nic, uint32_t qpn)
{
	return reason_of(nic, qpn)->about & IS_MISMATCH;
}
