#include "softnic/netem/verdict.h"

static bool concerns(const struct sn_fault_rule *rule, const struct sn_packet_ctx *packet_ctx)
{
	if (rule->action == SN_FAULT_PORT_DOWN || sn_rule_is_timed_failure(rule) ||
	    (rule->action == SN_FAULT_QP_ERROR && !packet_ctx->account->qpn))
		return false;
	return rule->inbound == (packet_ctx->direction == SN_INBOUND) &&
	       (!rule->nth_qp || rule->nth_qp == packet_ctx->account->nth_qp) &&
	       (!rule->names_packet_class ||
		sn_packet_class_is_in(&rule->packet_class, packet_ctx->packet_class));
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
				   const struct sn_packet_ctx *packet_ctx, uint64_t age_ns)
{
	struct sn_verdict verdict = { .rand = sn_mix(sn_mix(seed, 0), packet_ctx->identity) };
	unsigned int earlier[SN_FAULT_ACTIONS] = { 0 };

	for (unsigned int i = 0; i < rules->count; i++) {
		const struct sn_fault_rule *rule = &rules->rules[i];
		struct sn_rule_account *account = &packet_ctx->account->rules[i];
		/* Not by @i, so that a rule picks the same with and without those of other actions.
		 */
		uint64_t throw = sn_mix(verdict.rand,
					earlier[rule->action]++ * SN_FAULT_ACTIONS + rule->action);

		if (!concerns(rule, packet_ctx) || !is_in_window(rule, account, age_ns) ||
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
