#include "softnic/core/port/nak_reasons.h"

#include <string.h>

#include "softnic/core/nic.h"

void sn_refusal_leave(struct sn_nic *nic, uint32_t qpn, uint32_t psn, const struct sn_why *why)
{
	if (!nic->refusals)
		return;

	struct sn_refusal *reason = &nic->refusals->of[nic->range][qpn % SN_REFUSALS_PER_RANGE];
	uint64_t words[SN_REFUSAL_WORDS] = { 0 };

	memcpy(words, why->text, strlen(why->text));
	reason->about = 0;
	for (int i = 0; i < SN_REFUSAL_WORDS; i++)
		atomic_store_explicit(&reason->words[i], words[i], memory_order_release);
	reason->about = (uint64_t)qpn << 32 | psn;
}

bool sn_refusal_find(const struct sn_nic *nic, const struct sn_route *route, uint32_t qpn,
		     uint32_t psn, uint32_t count, struct sn_why *why)
{
	if (!nic->refusals || !route->local)
		return false;

	const struct sn_refusal *reason =
		&nic->refusals->of[sn_qpn_range(qpn)][qpn % SN_REFUSALS_PER_RANGE];
	uint64_t about = reason->about, words[SN_REFUSAL_WORDS];

	if (!about || about >> 32 != qpn || ((about - psn) & SN_24_BITS) >= count)
		return false;
	for (int i = 0; i < SN_REFUSAL_WORDS; i++)
		words[i] = reason->words[i];
	if (reason->about != about)
		return false;
	sn_why_set(why, "%.*s", (int)sizeof(words) - 1, (const char *)words);
	return true;
}
