#include "verbs_provider/call_check.h"

#include <string.h>

#include "softnic/os/at_fork.h"
#include "softnic/os/report.h"
#include "verbs_provider/lost_device.h"

struct checked_call {
	enum sn_call call;
	const struct sn_device *device; /* NULL if the call concerns none */
};

static bool selects_call(const struct sn_fault_rule *rule, const void *subject)
{
	const struct checked_call *checked = subject;

	if (!sn_call_failure_includes(&rule->call, checked->call))
		return false;
	return checked->device ? sn_rule_includes_device(rule, checked->device->config->index)
			       : !rule->device_mask;
}

/* Count @call, and return whether a rule hits it. That rule is then copied to @rule. */
static bool find_hit(const struct sn_device *device, enum sn_call call,
		     const struct sn_caller *caller, struct sn_fault_rule *rule)
{
	return sn_process_rules_have(SN_FAULT_FAIL_CALL) && sn_caller_counts(caller, call) &&
	       sn_process_rules_match(device ? sn_device_controls(device) : NULL,
				      SN_FAULT_FAIL_CALL, selects_call,
				      &(struct checked_call){ call, device }, rule);
}

/* Say in @log that @rule fails @call, and return the errno. */
static int explain_hit(struct sn_log *log, enum sn_call call, const struct sn_fault_rule *rule)
{
	/* Each format has its own rate limit, so a call that fails often hides no other call. */
	static const char formats[SN_CALLS][64] = {
		[0 ... SN_CALLS - 1] = "%s fails with %s: the failure was injected by rule %u of %s"
	};
	int err = sn_call_failure_errno(&rule->call, call);

	sn_log_at(&(struct sn_subject){ .log = log }, SN_NORMAL, formats[call],
		  sn_call_traits[call].name, strerrorname_np(err), rule->origin.position + 1U,
		  sn_rule_source(rule));
	return err;
}

int sn_call_check_from(struct sn_device *device, enum sn_call call, const struct sn_caller *caller)
{
	struct sn_fault_rule rule;

	return find_hit(device, call, caller, &rule) ? explain_hit(&device->log, call, &rule) : 0;
}

int sn_call_enter_device(struct sn_device *device, enum sn_call call)
{
	struct sn_caller caller = { 0 };

	sn_device_enter(device);
	if (sn_call_traits[call].counting != SN_COUNT_ALWAYS &&
	    sn_process_rules_have(SN_FAULT_FAIL_CALL)) {
		sn_device_leave(device);
		caller = sn_caller_find();
		sn_device_enter(device);
	}
	return sn_call_check_from(device, call, &caller);
}

int sn_call_enter(struct ibv_context *context, enum sn_call call)
{
	int err = sn_call_enter_device(sn_device_of(context), call);

	return err ? err : sn_context_refuse_if_lost(sn_context_of(context), call);
}

int sn_call_check_unlocked(struct ibv_context *context, enum sn_call call)
{
	int err = sn_call_enter(context, call);

	sn_device_leave(sn_device_of(context));
	return sn_fail_with(err);
}

/* sn_device_leave() is not used, because it would send the ACKs that a poller holds back. */
int sn_call_lock_and_check_poll(struct sn_device *device, enum sn_call call)
{
	sn_progress_lock_untimed(device);

	int err = sn_call_check(device, call);

	sn_progress_unlock(device);
	return err;
}

static void print_without_device(struct sn_log *log, const char *sentence)
{
	(void)log;
	sn_report(sn_config.settings.log, "%s", sentence);
}

int sn_call_check_without_device(enum sn_call call, const struct sn_caller *caller)
{
	static struct sn_log log = { .print = print_without_device }; /* under SN_LEAF_RULES */
	struct sn_call_guard guard = sn_call_guard_begin();
	struct sn_fault_rule rule;
	int err = 0;

	if (find_hit(NULL, call, caller, &rule)) {
		sn_leaf_lock(SN_LEAF_RULES);
		log.verbosity = sn_settings_verbosity(&sn_config.settings);
		err = explain_hit(&log, call, &rule);
		sn_leaf_unlock(SN_LEAF_RULES);
	}
	sn_call_guard_end(guard);
	return err;
}

/* Take any new rules of `softnic fault`. An open device has them without asking the daemon. */
static void update_rules(void)
{
	sn_process_lock(SN_LOCK_DEVICE_TABLE);

	struct sn_open_devices devices = sn_device_table_list();

	if (devices.count) {
		sn_progress_lock_untimed(devices.items[0]);
		sn_progress_unlock(devices.items[0]);
	}
	sn_process_unlock(SN_LOCK_DEVICE_TABLE);
	if (!devices.count)
		sn_process_rules_update(NULL);
}

int sn_call_check_before_devices(enum sn_call call)
{
	struct sn_call_guard guard = sn_call_guard_begin();

	update_rules();
	sn_call_guard_end(guard);
	if (!sn_process_rules_have(SN_FAULT_FAIL_CALL))
		return 0;

	struct sn_caller caller = sn_caller_find();

	return sn_call_check_without_device(call, &caller);
}
