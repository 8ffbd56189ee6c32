#include "softnic/host/controls.h"

#include <errno.h>
#include <string.h>

static bool has_ended(const struct sn_process_id *process)
{
	struct sn_process_id now;

	return sn_process_id_read(process->pid, &now) < 0 ||
	       now.start_ticks != process->start_ticks;
}

/* The list of a process that has ended stays until it is needed, so that its hits can be read. */
static struct sn_live_rules *choose_list(struct sn_controls *controls,
					 const struct sn_process_id *process)
{
	struct sn_live_rules *unused = NULL, *oldest_ended = NULL;

	if (!process->pid)
		return controls->lists;
	for (int i = 1; i < SN_LIVE_RULE_LISTS; i++) {
		struct sn_live_rules *rules = &controls->lists[i];

		if (!rules->set_ns)
			unused = unused ? unused : rules;
		else if (!memcmp(&rules->process, process, sizeof(*process)))
			return rules;
		else if (has_ended(&rules->process) &&
			 (!oldest_ended || rules->set_ns < oldest_ended->set_ns))
			oldest_ended = rules;
	}
	return unused ? unused : oldest_ended;
}

static void retire_list(struct sn_controls *controls, struct sn_live_rules *list)
{
	if (list->set_ns && list->loses_device)
		memcpy(&controls->replaced[controls->replaced_count++ % SN_REPLACED_RULE_LISTS],
		       list, sizeof(*list));
	list->set_ns = 0;
}

static int set_rules(struct sn_controls *controls, const struct sn_live_rules *rules)
{
	struct sn_live_rules *list = choose_list(controls, &rules->process);

	if (!list)
		return EUSERS;
	/* Two commands may overtake each other, and processes take only ever newer lists. */
	if (rules->set_ns <= list->set_ns)
		return 0;
	controls->generation |= 1;
	for (int i = 1; !rules->process.pid && i < SN_LIVE_RULE_LISTS; i++)
		if (controls->lists[i].set_ns < rules->set_ns)
			retire_list(controls, &controls->lists[i]);
	retire_list(controls, list);
	memcpy(list, rules, sizeof(*list));
	controls->generation++;
	return 0;
}

static int set_cable(struct sn_controls *controls, unsigned int index, bool is_pulled)
{
	if (index >= SN_MAX_DEVICES)
		return EINVAL;
	if (sn_controls_is_pulled(controls, index) != is_pulled) {
		controls->cable_changes[index]++;
		controls->generation = (controls->generation | 1) + 1;
	}
	return 0;
}

int sn_controls_apply(struct sn_controls *controls, const struct sn_control_change *change)
{
	switch (change->action) {
	case SN_CONTROL_PULL_CABLE:
	case SN_CONTROL_PLUG_CABLE:
		return set_cable(controls, change->index, change->action == SN_CONTROL_PULL_CABLE);
	case SN_CONTROL_SET_RULES:
		return set_rules(controls, &change->rules);
	case SN_CONTROL_COUNT_HIT:
		sn_controls_count_hit(controls, change->rules.set_ns, change->index);
		return 0;
	default:
		return EINVAL;
	}
}

void sn_controls_count_hit(struct sn_controls *controls, uint64_t set_ns, unsigned int position)
{
	for (int i = 0; i < SN_LIVE_RULE_LISTS; i++) {
		if (controls->lists[i].set_ns == set_ns) {
			controls->lists[i].list.hits[position % SN_RULES_PER_LIST]++;
			return;
		}
	}
}

static bool is_for_caller(const struct sn_live_rules *list)
{
	return !list->process.pid || sn_process_descends_from(0, &list->process);
}

static bool copy_if_found(struct sn_live_rules *rules, const struct sn_live_rules *found)
{
	if (!found)
		return false;
	memcpy(rules, found, offsetof(struct sn_live_rules, list.hits));
	rules->list.text[SN_RULE_TEXT_BYTES - 1] = '\0';
	return true;
}

bool sn_controls_find_rules(const struct sn_controls *controls, uint64_t since_ns,
			    struct sn_live_rules *rules)
{
	const struct sn_live_rules *newest = NULL;

	for (int i = 0; i < SN_LIVE_RULE_LISTS; i++) {
		const struct sn_live_rules *list = &controls->lists[i];

		if (list->set_ns > (newest ? newest->set_ns : since_ns) && is_for_caller(list))
			newest = list;
	}
	return copy_if_found(rules, newest);
}

bool sn_controls_find_missed_loss(const struct sn_controls *controls, uint64_t since_ns,
				  uint64_t until_ns, struct sn_live_rules *rules)
{
	const struct sn_live_rules *oldest = NULL;

	for (int i = 0; i < SN_LIVE_RULE_LISTS + SN_REPLACED_RULE_LISTS; i++) {
		const struct sn_live_rules *list =
			i < SN_LIVE_RULE_LISTS ? &controls->lists[i]
					       : &controls->replaced[i - SN_LIVE_RULE_LISTS];

		if (list->loses_device && list->set_ns > since_ns &&
		    list->set_ns < (oldest ? oldest->set_ns : until_ns) && is_for_caller(list))
			oldest = list;
	}
	return copy_if_found(rules, oldest);
}

bool sn_controls_have_rules(const struct sn_controls *controls)
{
	for (int i = 0; i < SN_LIVE_RULE_LISTS; i++) {
		const struct sn_live_rules *rules = &controls->lists[i];

		if (rules->set_ns && rules->list.text[0] &&
		    (!rules->process.pid || !has_ended(&rules->process)))
			return true;
	}
	return false;
}

bool sn_controls_affect_host(const struct sn_controls *controls)
{
	for (unsigned int i = 0; i < SN_MAX_DEVICES; i++)
		if (sn_controls_is_pulled(controls, i))
			return true;
	return controls->lists[0].list.text[0];
}

int sn_controls_fetch(uint16_t port, const struct sn_run_key *key, struct sn_controls *controls)
{
	struct sn_daemon_request request = { .hello.purpose = SN_FOR_CONTROLS,
					     .sent_fd = -1,
					     .answer = controls,
					     .answer_bytes = sizeof(*controls) };

	return sn_daemon_request_in_run(port, key, &request);
}

int sn_controls_request(uint16_t port, const struct sn_run_key *key,
			const struct sn_control_change *change)
{
	struct sn_hello_reply reply;
	struct sn_daemon_request request = { .hello.purpose = SN_FOR_CONTROL_CHANGE,
					     .body = change,
					     .body_bytes = sizeof(*change),
					     .sent_fd = -1,
					     .answer = &reply,
					     .answer_bytes = sizeof(reply) };
	int err = sn_daemon_request_in_run(port, key, &request);

	return err ? err : reply.error;
}
