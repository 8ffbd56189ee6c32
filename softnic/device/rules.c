#include "softnic/device/rules.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "softnic/netem/match.h"
#include "softnic/os/at_fork.h"
#include "softnic/os/clock.h"
#include "softnic/os/report.h"

static struct {
	const struct sn_process_config *config;
	uint64_t loaded_ns;
	struct sn_rule_list own;
	uint64_t live_set_ns; /* identifies the newest list of `softnic fault` that was taken */
	bool is_unannounced;  /* that list is older than the program, which has not said so yet */
	uint64_t version;
	struct sn_fault_rules rules;
	struct sn_rule_state states[SN_MAX_FAULT_RULES];
	enum sn_loss missed_losses[SN_MAX_DEVICES];
	/* These are too large for a program's stack. */
	struct sn_live_rules live, missed;
	struct sn_fault_rules parsed;
} process;

_Atomic unsigned int sn_process_rule_actions;

static void publish_actions(void)
{
	unsigned int actions = 0;

	for (unsigned int i = 0; i < process.rules.count; i++)
		actions |= 1U << process.rules.rules[i].action;
	sn_process_rule_actions = actions;
}

bool sn_process_rules_load(const struct sn_process_config *config, struct sn_why *why)
{
	if (!sn_fault_rules_load(&process.rules, config->settings.faults, why))
		return false;
	publish_actions();
	process.config = config;
	process.loaded_ns = sn_clock_ns();
	process.version = process.rules.count > 0;
	if (process.rules.count)
		snprintf(process.own.text, sizeof(process.own.text), "%s", config->settings.faults);
	return true;
}

static void take_live_rules(const struct sn_live_rules *live)
{
	struct sn_fault_rules *rules = &process.rules;
	const struct sn_settings *settings = &process.config->settings;
	unsigned int own_count = 0;

	if (live->set_ns > (settings->faults_given_ns ?: process.config->started_ns))
		process.own.text[0] = '\0';
	while (process.own.text[0] && own_count < sn_min(rules->count, SN_RULES_PER_LIST) &&
	       !rules->rules[own_count].origin.set_ns)
		own_count++;
	rules->count = own_count;
	sn_fault_rules_parse(&process.parsed, live->list.text);
	for (unsigned int i = 0; i < process.parsed.count; i++) {
		process.parsed.rules[i].origin.set_ns = live->set_ns;
		process.states[rules->count] = (struct sn_rule_state){ 0 };
		rules->rules[rules->count++] = process.parsed.rules[i];
	}
	process.is_unannounced = process.parsed.count && live->set_ns < process.config->started_ns;
	publish_actions();
	process.live_set_ns = live->set_ns;
	process.version = rules->count ? live->set_ns : 0;
}

/* A rule that counts packets never began, because a stopped process sends none. */
static void record_missed_loss(const struct sn_fault_rule *rule, uint64_t lifetime_ns)
{
	for (unsigned int i = 0;
	     !rule->after.count && rule->after.ns < lifetime_ns && i < SN_MAX_DEVICES; i++)
		if (sn_rule_includes_device(rule, i))
			process.missed_losses[i] =
				sn_max(process.missed_losses[i], sn_rule_loss(rule));
}

/* A lost device stays lost for its contexts, so a list that the process skips still counts. */
static void record_missed_losses(const struct sn_controls *controls, uint64_t until_ns)
{
	uint64_t since_ns = sn_max(process.live_set_ns, process.loaded_ns);

	for (; sn_controls_find_missed_loss(controls, since_ns, until_ns, &process.missed);
	     since_ns = process.missed.set_ns) {
		sn_fault_rules_parse(&process.parsed, process.missed.list.text);
		for (unsigned int i = 0; i < process.parsed.count; i++)
			record_missed_loss(&process.parsed.rules[i],
					   until_ns - process.missed.set_ns);
	}
}

static void update_from(const struct sn_controls *controls)
{
	sn_leaf_lock(SN_LEAF_RULES);

	uint32_t generation = controls->generation;
	bool has_newer = sn_controls_find_rules(controls, process.live_set_ns, &process.live);

	atomic_thread_fence(memory_order_acquire);

	bool is_whole = generation % 2 == 0 && generation == controls->generation;

	if (has_newer && is_whole) {
		record_missed_losses(controls, process.live.set_ns);
		take_live_rules(&process.live);
	}
	sn_leaf_unlock(SN_LEAF_RULES);
}

void sn_process_rules_update(const struct sn_controls *controls)
{
	if (controls) {
		update_from(controls);
		return;
	}

	const struct sn_settings *settings = &process.config->settings;
	struct sn_controls *copy = malloc(sizeof(*copy));

	if (copy && !sn_controls_fetch(sn_settings_port(settings), &settings->run_key, copy))
		update_from(copy);
	free(copy);
}

void sn_process_rules_announce(void)
{
	const struct sn_settings *settings = &process.config->settings;

	sn_leaf_lock(SN_LEAF_RULES);
	if (process.is_unannounced && sn_settings_verbosity(settings) != SN_QUIET)
		sn_report(settings->log,
			  "softnic fault: this program starts with the injected faults '%.300s'; "
			  "`softnic fault none` clears them",
			  process.live.list.text);
	process.is_unannounced = false;
	sn_leaf_unlock(SN_LEAF_RULES);
}

bool sn_process_rules_copy_if_new(uint64_t *version, struct sn_fault_rules *rules)
{
	sn_leaf_lock(SN_LEAF_RULES);

	bool is_new = *version != process.version;

	if (is_new)
		*rules = process.rules;
	*version = process.version;
	sn_leaf_unlock(SN_LEAF_RULES);
	return is_new;
}

void sn_process_rules_describe_own(struct sn_rule_list *list)
{
	sn_leaf_lock(SN_LEAF_RULES);
	memcpy(list->text, process.own.text, sizeof(list->text));
	for (int i = 0; i < SN_RULES_PER_LIST; i++)
		list->hits[i] = process.own.hits[i];
	sn_leaf_unlock(SN_LEAF_RULES);
}

struct sn_process_rules_view sn_process_rules_view(void)
{
	return (struct sn_process_rules_view){ &process.rules, process.version, process.loaded_ns };
}

enum sn_loss sn_process_rules_take_missed_loss(unsigned int index)
{
	enum sn_loss loss = process.missed_losses[index];

	process.missed_losses[index] = SN_LOSS_NONE;
	return loss;
}

void sn_process_rules_count_hit(struct sn_controls *controls, const struct sn_fault_rule *rule)
{
	const struct sn_settings *settings = &process.config->settings;
	const struct sn_rule_origin *origin = &rule->origin;

	if (process.config->only_observes)
		return;
	if (!origin->set_ns)
		process.own.hits[origin->position]++;
	else if (controls)
		sn_controls_count_hit(controls, origin->set_ns, origin->position);
	else
		sn_controls_request(sn_settings_port(settings), &settings->run_key,
				    &(struct sn_control_change){ .action = SN_CONTROL_COUNT_HIT,
								 .index = origin->position,
								 .rules.set_ns = origin->set_ns });
}

static bool does_rule_hit(const struct sn_fault_rule *rule, struct sn_rule_state *state)
{
	uint64_t age_ns = sn_clock_ns() - sn_rule_start_ns(rule, process.loaded_ns);

	if (!sn_rule_is_within_limits(rule, state, age_ns))
		return false;

	uint64_t draw = sn_mix(sn_mix(process.config->settings.seed, rule->origin.position),
			       state->matched_count);

	return draw % SN_CERTAIN_PPB < rule->chance_ppb;
}

bool sn_process_rules_match(struct sn_controls *controls, enum sn_fault_action action,
			    sn_rule_filter *filter, const void *subject, struct sn_fault_rule *hit)
{
	bool is_hit = false;

	sn_leaf_lock(SN_LEAF_RULES);
	for (unsigned int i = 0; i < process.rules.count; i++) {
		const struct sn_fault_rule *rule = &process.rules.rules[i];

		if (rule->action != action || !filter(rule, subject) ||
		    !does_rule_hit(rule, &process.states[i]) || is_hit)
			continue;
		*hit = *rule;
		is_hit = true;
	}
	sn_leaf_unlock(SN_LEAF_RULES);
	if (is_hit)
		sn_process_rules_count_hit(controls, hit);
	return is_hit;
}
