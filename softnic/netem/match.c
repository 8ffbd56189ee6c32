#include "softnic/netem/match.h"

/* It spaces the draws of the rules of one action. Changing it changes what a seed hits. */
enum {
	DRAW_STRIDE = 7
};

static bool passes_filters(const struct sn_fault_rule *rule, const struct sn_packet_ctx *packet_ctx)
{
	if (rule->action > SN_FAULT_QP_ERROR || sn_rule_is_timed_failure(rule) ||
	    (rule->action == SN_FAULT_QP_ERROR && !packet_ctx->flow->qpn))
		return false;
	return rule->inbound == (packet_ctx->direction == SN_INBOUND) &&
	       sn_rule_includes_peer(rule, packet_ctx->peer) &&
	       (!rule->nth_qp || rule->nth_qp == packet_ctx->flow->nth_qp) &&
	       (!rule->names_packet_class ||
		sn_packet_class_is_in(&rule->packet_class, packet_ctx->packet_class));
}

bool sn_rule_is_within_limits(const struct sn_fault_rule *rule, struct sn_rule_state *state,
			      uint64_t age_ns)
{
	if (age_ns < rule->after.ns)
		return false;
	if (state->skipped_count < rule->after.count) {
		state->skipped_count++;
		return false;
	}
	if (!state->matched_count++)
		state->since_ns = rule->after.count ? age_ns : rule->after.ns;
	return (!rule->span.count || state->matched_count <= rule->span.count) &&
	       (!rule->span.ns || age_ns - state->since_ns < rule->span.ns);
}

bool sn_rule_cuts_off_peers(const struct sn_fault_rule *rule)
{
	const unsigned int dreq = SN_PACKET_CLASS_CM_REQ + SN_CM_DREQ - SN_CM_REQ;

	return (rule->action == SN_FAULT_DROP || rule->action == SN_FAULT_CORRUPT) &&
	       !rule->inbound && rule->chance_ppb == SN_CERTAIN_PPB && !rule->nth_qp &&
	       !rule->after.count && !rule->span.count &&
	       (!rule->names_packet_class || sn_packet_class_is_in(&rule->packet_class, dreq));
}

struct sn_fault_effects sn_rules_match(struct sn_faults *faults,
				       const struct sn_packet_ctx *packet_ctx)
{
	const struct sn_fault_rules *rules = &faults->rules;
	struct sn_nic *nic = faults->nic;
	struct sn_fault_effects effects = { .rand = sn_mix(sn_mix(nic->seed, 0),
							   packet_ctx->identity) };
	unsigned int earlier[SN_FAULT_ACTIONS] = { 0 };

	for (unsigned int i = 0; i < rules->count; i++) {
		const struct sn_fault_rule *rule = &rules->rules[i];
		struct sn_rule_state *state = &packet_ctx->flow->rules[i];
		/*
		 * The draw does not depend on @i, so that adding a rule of another action does not
		 * change which packets this rule hits.
		 */
		uint64_t draw =
			sn_mix(effects.rand, earlier[rule->action]++ * DRAW_STRIDE + rule->action);
		uint64_t age_ns = nic->now_ns -
				  sn_min(nic->now_ns, sn_rule_start_ns(rule, faults->opened_ns));

		if (!passes_filters(rule, packet_ctx) ||
		    !sn_rule_is_within_limits(rule, state, age_ns) ||
		    draw % SN_CERTAIN_PPB >= rule->chance_ppb)
			continue;
		faults->ops->count_hit(nic, rule);
		nic->fault_source = sn_rule_source(rule);
		effects.actions |= 1U << rule->action;
		effects.delay_ns += rule->delay_ns;
		/* If the program resets the QP and uses it again, the count starts again. */
		if (rule->action == SN_FAULT_QP_ERROR)
			*state = (struct sn_rule_state){ 0 };
	}
	return effects;
}
