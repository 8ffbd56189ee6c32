#include "cli/controls/listing.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/controls/host.h"
#include "cli/status/sample.h"
#include "softnic/netem/rule.h"

struct scope {
	const char *host_name;
	char text[64];
};

static void print_row(struct sn_rule_listing *listing, const struct scope *scope, const char *hits,
		      const char *rule, int rule_bytes)
{
	if (!listing->row_count++)
		printf("%s%10s  %-24s  %s\n", listing->shows_hosts ? "HOST" : "", "HITS",
		       "PROGRAMS", "RULE");
	if (listing->shows_hosts)
		printf("%-4s", scope->host_name);
	printf("%10s  %-24s  %.*s\n", hits, scope->text, rule_bytes, rule);
}

static void print_rules(struct sn_rule_listing *listing, const struct scope *scope,
			struct sn_rule_list *list)
{
	static struct sn_fault_rules rules;

	list->text[sizeof(list->text) - 1] = '\0';
	sn_fault_rules_parse(&rules, list->text);
	for (unsigned int i = 0; i < rules.count; i++) {
		const struct sn_rule_origin *origin = &rules.rules[i].origin;
		char hits[24];

		snprintf(hits, sizeof(hits), "%" PRIu64, list->hits[i]);
		print_row(listing, scope, hits, list->text + origin->text_start,
			  origin->text_bytes);
	}
}

static void print_pulled_cables(struct sn_rule_listing *listing, const char *host_name,
				const struct sn_controls *controls)
{
	for (unsigned int i = 0; i < SN_MAX_DEVICES; i++) {
		char text[48];
		int len =
			snprintf(text, sizeof(text), "softnic link " SN_DEVICE_PREFIX "%u down", i);

		if (sn_controls_is_pulled(controls, i))
			print_row(listing, &(struct scope){ host_name, "all" }, "-", text, len);
	}
}

static bool is_wanted(const struct sn_rule_listing *listing, const struct sn_process_id *process)
{
	return !listing->process.pid || !process->pid || process->pid == listing->process.pid ||
	       sn_process_descends_from(process->pid, &listing->process) ||
	       sn_process_descends_from(listing->process.pid, process);
}

static void print_live_rules(struct sn_rule_listing *listing, const char *host_name)
{
	static struct sn_controls controls;

	sn_host_read_controls(&controls);
	print_pulled_cables(listing, host_name, &controls);
	for (int i = 0; i < SN_LIVE_RULE_LISTS; i++) {
		struct sn_live_rules *rules = &controls.lists[i];
		struct scope scope = { host_name, "all" };

		if (rules->process.pid)
			snprintf(scope.text, sizeof(scope.text), "PID %" PRId64,
				 rules->process.pid);
		if (!rules->set_ns || !is_wanted(listing, &rules->process))
			continue;
		print_rules(listing, &scope, &rules->list);
		/* An empty list exempts its process from the rules for all. */
		if (!rules->list.text[0] && controls.lists[0].list.text[0])
			print_row(listing, &scope, "-", "none", strlen("none"));
	}
}

/* Each device of a process reports the same rules. */
static void print_own_rules(struct sn_rule_listing *listing, const char *host_name)
{
	struct sn_samples samples = sn_samples_collect_once();

	for (size_t i = 0; i < samples.count; i++) {
		const struct sn_sample *sample = &samples.items[i];
		struct scope scope = { host_name, "" };

		if (!sample->now || (i && sample->pid && sample->pid == sample[-1].pid) ||
		    (listing->process.pid &&
		     !(sample->pid && sn_process_descends_from(sample->pid, &listing->process))))
			continue;
		snprintf(scope.text, sizeof(scope.text), "%s[%d] --fault", sample->name,
			 sample->pid);
		print_rules(listing, &scope, &sample->now->own_rules);
	}
	sn_samples_free(&samples);
}

void sn_rule_listing_add_host(struct sn_rule_listing *listing, const char *host_name)
{
	print_live_rules(listing, host_name);
	print_own_rules(listing, host_name);
}
