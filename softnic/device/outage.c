#include "softnic/device/outage.h"

#include "softnic/device/rules.h"
#include "softnic/device/table.h"
#include "softnic/os/at_fork.h"
#include "softnic/os/clock.h"

/* One walk through sysfs makes many queries. No `softnic fault` can run within this time. */
#define FETCH_INTERVAL_NS (500 * SN_US_NS)

/* SN_LEAF_RULES guards these. */
static struct schedule {
	struct sn_outage outage;
	uint64_t rules_version;
	uint64_t started_ns[SN_MAX_FAULT_RULES]; /* when each rule started, or 0 */
} schedules[SN_MAX_DEVICES];

/* One evaluation of the rules for one device. */
struct update {
	uint64_t now_ns;
	uint64_t loaded_ns;
	uint64_t sent_packets;
	enum sn_loss worst_loss; /* since the last update, even if its rule has ended by now */
	unsigned int hit_count;
	struct sn_rule_origin hits[SN_MAX_FAULT_RULES];
};

/* Return when @rule started, or 0 if it has yet to. In that case, enter its start in @outage. */
static uint64_t find_start_ns(const struct sn_fault_rule *rule, const struct update *update,
			      struct sn_outage *outage)
{
	uint64_t start_ns = sn_rule_start_ns(rule, update->loaded_ns) + rule->after.ns;

	if (rule->after.count && update->sent_packets > rule->after.count)
		return update->now_ns;
	if (rule->after.count)
		outage->packet_limit = sn_min(outage->packet_limit, rule->after.count);
	else if (rule->after.ns && start_ns > update->now_ns)
		outage->next_change_ns = sn_min(outage->next_change_ns, start_ns);
	else
		return sn_min(start_ns, update->now_ns);
	return 0;
}

static void apply_rule(const struct sn_fault_rule *rule, uint64_t *started_ns,
		       struct update *update, struct sn_outage *outage)
{
	if (!*started_ns) {
		*started_ns = find_start_ns(rule, update, outage);
		/* A rule of `softnic fault` may have ended before the program began. */
		if (!*started_ns ||
		    (rule->span.ns && *started_ns + rule->span.ns <= update->loaded_ns))
			return;
		update->hits[update->hit_count++] = rule->origin;
		update->worst_loss = sn_max(update->worst_loss, sn_rule_loss(rule));
		outage->source = sn_rule_source(rule);
	}

	uint64_t end_ns = rule->span.ns ? *started_ns + rule->span.ns : SN_NEVER;

	if (update->now_ns < end_ns) {
		outage->loss = sn_max(outage->loss, sn_rule_loss(rule));
		outage->next_change_ns = sn_min(outage->next_change_ns, end_ns);
	}
}

static void update_schedule(unsigned int index, struct update *update)
{
	struct schedule *schedule = &schedules[index];
	struct sn_outage *outage = &schedule->outage;
	struct sn_process_rules_view view = sn_process_rules_view();

	if (schedule->rules_version != view.version)
		*schedule = (struct schedule){ .outage = *outage, .rules_version = view.version };
	update->now_ns = sn_clock_ns();
	update->loaded_ns = view.loaded_ns;
	update->worst_loss = sn_process_rules_take_missed_loss(index);
	if (update->worst_loss)
		outage->source = "softnic fault";
	update->worst_loss = sn_max(update->worst_loss, outage->loss);
	outage->loss = SN_LOSS_NONE;
	outage->next_change_ns = outage->packet_limit = SN_NEVER;
	for (unsigned int i = 0; i < view.rules->count; i++) {
		const struct sn_fault_rule *rule = &view.rules->rules[i];

		if (sn_rule_loss(rule) && sn_rule_includes_device(rule, index))
			apply_rule(rule, &schedule->started_ns[i], update, outage);
	}
	if (outage->loss < update->worst_loss) {
		outage->ended_count++;
		outage->ended_loss = update->worst_loss;
	}
}

struct sn_outage sn_outage_update(struct sn_controls *controls, unsigned int index,
				  uint64_t sent_packets)
{
	struct update update = { .sent_packets = sent_packets };

	sn_leaf_lock(SN_LEAF_RULES);
	update_schedule(index, &update);

	struct sn_outage outage = schedules[index].outage;

	sn_leaf_unlock(SN_LEAF_RULES);
	for (unsigned int i = 0; i < update.hit_count; i++)
		sn_process_rules_count_hit(controls,
					   &(struct sn_fault_rule){ .origin = update.hits[i] });
	return outage;
}

struct sn_outage sn_outage_query(unsigned int index)
{
	static _Atomic uint64_t fetched_ns;
	struct sn_call_guard guard = sn_call_guard_begin();

	/* A running device keeps the process's rules up to date. */
	if (!sn_device_table_list().count && sn_clock_ns() - fetched_ns > FETCH_INTERVAL_NS) {
		sn_process_rules_update(NULL);
		fetched_ns = sn_clock_ns();
	}

	struct sn_outage outage = sn_outage_update(NULL, index, 0);

	sn_call_guard_end(guard);
	return outage;
}
