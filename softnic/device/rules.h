/*
 * The fault rules of this process. It starts with those of SOFTNIC_FAULT. A `softnic fault` that
 * comes after they were given replaces them, and one that came before adds to them.
 *
 * SN_LEAF_RULES guards the rules, so the caller may hold any lock. @controls is the host's, or NULL
 * if the caller has no device open; the daemon is then asked.
 */
#ifndef SOFTNIC_DEVICE_RULES_H
#define SOFTNIC_DEVICE_RULES_H

#include "softnic/device/config.h"
#include "softnic/host/controls.h"
#include "softnic/netem/rule.h"

/*
 * Take the rules of SOFTNIC_FAULT from @config, which must outlive the process's devices. Returns
 * false, with the cause in @why, if they are wrong.
 */
bool sn_process_rules_load(const struct sn_process_config *config, struct sn_why *why);

/* Take any newer rules of @controls, unless the daemon is in the middle of changing them. */
void sn_process_rules_update(const struct sn_controls *controls);

/* A bit for each enum sn_fault_action that a rule of the process has. */
extern _Atomic unsigned int sn_process_rule_actions;

/* Return whether any rule of the process has @action. This takes no lock. */
static inline bool sn_process_rules_have(enum sn_fault_action action)
{
	return sn_process_rule_actions >> action & 1;
}

/*
 * Print a line, once, if the process has rules that were set before it started. They may have been
 * left by an earlier test, and not every fault causes a message.
 */
void sn_process_rules_announce(void);

/*
 * If the rules are not those of *@version, copy them to @rules, update *@version and return true.
 * No rules have the version 0.
 */
bool sn_process_rules_copy_if_new(uint64_t *version, struct sn_fault_rules *rules);

/*
 * Copy the rules of SOFTNIC_FAULT and their hits to @list. Its text is empty if they are replaced.
 */
void sn_process_rules_describe_own(struct sn_rule_list *list);

/* The process's rules, in place. */
struct sn_process_rules_view {
	const struct sn_fault_rules *rules;
	uint64_t version;
	uint64_t loaded_ns; /* from when the after= of a rule of SOFTNIC_FAULT counts */
};

/* Return the process's rules. The caller holds SN_LEAF_RULES for as long as it uses them. */
struct sn_process_rules_view sn_process_rules_view(void);

/*
 * Return, once, the worst loss of the device @index by rules that were set and replaced while the
 * process was stopped. The caller holds SN_LEAF_RULES.
 */
enum sn_loss sn_process_rules_take_missed_loss(unsigned int index);

/* Count a hit of @rule, for `softnic fault` to list. */
void sn_process_rules_count_hit(struct sn_controls *controls, const struct sn_fault_rule *rule);

/*
 * Return whether @subject, a call or a work request, passes those filters of @rule that describe
 * it.
 */
typedef bool sn_rule_filter(const struct sn_fault_rule *rule, const void *subject);

/*
 * Count @subject in each rule of @action for which @filter accepts it, and apply the rule's nth=,
 * after=, for= and chance=. These counts are the process's, so they go on when a device closes.
 *
 * Returns whether a rule hits @subject. The first such rule is then copied to @hit.
 */
bool sn_process_rules_match(struct sn_controls *controls, enum sn_fault_action action,
			    sn_rule_filter *filter, const void *subject, struct sn_fault_rule *hit);

#endif
