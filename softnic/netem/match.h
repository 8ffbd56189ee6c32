/*
 * Matching a packet against the rules. The result depends only on the rules, the seed, the time and
 * the earlier packets of the flow.
 */
#ifndef SOFTNIC_NETEM_MATCH_H
#define SOFTNIC_NETEM_MATCH_H

#include "softnic/netem/faults.h"

struct sn_fault_effects {
	unsigned int actions; /* a bit for each enum sn_fault_action */
	uint64_t delay_ns;
	uint64_t rand; /* a random number, which selects the bit to corrupt */
};

/*
 * Return the combined effects of the rules of @faults that hit a packet. This counts the packet in
 * its flow, and each hit in its rule.
 */
struct sn_fault_effects sn_rules_match(struct sn_faults *faults,
				       const struct sn_packet_ctx *packet_ctx);

/*
 * Count in @state one packet, call or work request that passes the other filters of @rule, and
 * return whether its nth=, after= and for= include that one. @age_ns is the time since
 * sn_rule_start_ns().
 */
bool sn_rule_is_within_limits(const struct sn_fault_rule *rule, struct sn_rule_state *state,
			      uint64_t age_ns);

/* Whether @rule loses every DREQ that the device sends to its peers, from its start to its end. */
bool sn_rule_cuts_off_peers(const struct sn_fault_rule *rule);

/* Whether @effects include @action. */
static inline bool sn_effects_include(const struct sn_fault_effects *effects,
				      enum sn_fault_action action)
{
	return effects->actions & 1U << action;
}

/* Whether @rule is a qp-error that fails QPs at a time, even idle ones, and not at a packet. */
static inline bool sn_rule_is_timed_failure(const struct sn_fault_rule *rule)
{
	return rule->action == SN_FAULT_QP_ERROR && rule->after.ns && !rule->names_packet_class &&
	       rule->chance_ppb == SN_CERTAIN_PPB;
}

#endif
