#include "softnic/netem/verdict.h"

static bool concerns(const struct sn_fault_rule *rule, const struct sn_passage *passage)
{
	if (rule->action == SN_FAULT_PORT_DOWN || sn_rule_is_timed_failure(rule) ||
	    (rule->action == SN_FAULT_QP_ERROR && !passage->account->qpn))
		return false;
	return rule->inbound == (passage->direction == SN_INBOUND) &&
	       (!rule->nth_qp || rule->nth_qp == passage->account->nth_qp) &&
	       (!rule->names_species || sn_species_is_in(&rule->species, passage->species));
}

/* Count a packet that concerns @rule. Returns whether it lies between after= and for=. */
static bool is_in_window(const struct sn_fault_rule *rule, struct sn_rule_account *account,
			 uint64_t age_ns)
{
	if (age_ns < rule->after.ns)
		return false;
	if (account->skipped < rule->after.packets) {
		account->skipped++;
		return false;
	}
	if (!account->taken++)
		account->since_ns = rule->after.packets ? age_ns : rule->after.ns;
	return (!rule->span.packets || account->taken <= rule->span.packets) &&
	       (!rule->span.ns || age_ns - account->since_ns < rule->span.ns);
}

struct sn_verdict sn_verdict_reach(const struct sn_fault_rules *rules, uint64_t seed,
				   const struct sn_passage *passage, uint64_t age_ns)
{
	struct sn_verdict verdict = { .dice = sn_mix(sn_mix(seed, 0), passage->identity) };
	unsigned int earlier[SN_FAULT_ACTIONS] = { 0 };

	for (unsigned int i = 0; i < rules->count; i++) {
		const struct sn_fault_rule *rule = &rules->rules[i];
		struct sn_rule_account *account = &passage->account->rules[i];
		/* Not by @i, so that a rule picks the same with and without those of other actions.
		 */
		uint64_t throw = sn_mix(verdict.dice,
					earlier[rule->action]++ * SN_FAULT_ACTIONS + rule->action);

		if (!concerns(rule, passage) || !is_in_window(rule, account, age_ns) ||
		    throw % SN_CERTAIN_PPB >= rule->chance_ppb)
			continue;
		verdict.actions |= 1U << rule->action;
		verdict.delay_ns += rule->delay_ns;
		/* If the program brings the QP back, it counts as a new one. */
		if (rule->action == SN_FAULT_QP_ERROR)
			*account = (struct sn_rule_account){ 0 };
	}
	return verdict;
}
