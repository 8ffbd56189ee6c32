#include "softnic/netem/match.h"

static bool passes_filters(const struct sn_fault_rule *rule, const struct sn_packet_ctx *packet_ctx)
{
	if (rule->action == SN_FAULT_PORT_DOWN || sn_rule_is_timed_failure(rule) ||
	    (rule->action == SN_FAULT_QP_ERROR && !packet_ctx->flow->qpn))
		return false;
	return rule->inbound == (packet_ctx->direction == SN_INBOUND) &&
	       (!rule->nth_qp || rule->nth_qp == packet_ctx->flow->nth_qp) &&
	       (!rule->names_packet_class ||
		sn_packet_class_is_in(&rule->packet_class, packet_ctx->packet_class));
}

/* Count a packet that passes the filters of @rule. Returns whether after= and for= include it. */
static bool is_within_limits(const struct sn_fault_rule *rule, struct sn_rule_state *state,
			     uint64_t age_ns)
{
	if (age_ns < rule->after.ns)
		return false;
	if (state->skipped_count < rule->after.packets) {
		state->skipped_count++;
		return false;
	}
	if (!state->matched_count++)
		state->since_ns = rule->after.packets ? age_ns : rule->after.ns;
	return (!rule->span.packets || state->matched_count <= rule->span.packets) &&
	       (!rule->span.ns || age_ns - state->since_ns < rule->span.ns);
}

struct sn_fault_effects sn_rules_match(const struct sn_fault_rules *rules, uint64_t seed,
				       const struct sn_packet_ctx *packet_ctx, uint64_t age_ns)
{
	struct sn_fault_effects effects = { .rand = sn_mix(sn_mix(seed, 0), packet_ctx->identity) };
	unsigned int earlier[SN_FAULT_ACTIONS] = { 0 };

	for (unsigned int i = 0; i < rules->count; i++) {
		const struct sn_fault_rule *rule = &rules->rules[i];
		struct sn_rule_state *state = &packet_ctx->flow->rules[i];
		/*
		 * The draw does not depend on @i, so that adding a rule of another action does not
		 * change which packets this rule hits.
		 */
		uint64_t draw = sn_mix(effects.rand,
				       earlier[rule->action]++ * SN_FAULT_ACTIONS + rule->action);

		if (!passes_filters(rule, packet_ctx) || !is_within_limits(rule, state, age_ns) ||
		    draw % SN_CERTAIN_PPB >= rule->chance_ppb)
			continue;
		effects.actions |= 1U << rule->action;
		effects.delay_ns += rule->delay_ns;
		/* If the program resets the QP and uses it again, the count starts again. */
		if (rule->action == SN_FAULT_QP_ERROR)
			*state = (struct sn_rule_state){ 0 };
	}
	return effects;
}
