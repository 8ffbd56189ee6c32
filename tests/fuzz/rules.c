/* Feeds arbitrary text to the parser of --fault. */
#include <stdlib.h>

#include "softnic/netem/rule.h"
#include "tests/fuzz/input.h"

/* A rule for calls selects at least one, and gives each an errno that has a name. */
static bool is_valid_failure(const struct sn_call_failure *failure)
{
	bool selects_any = false;

	for (enum sn_call call = 0; call < SN_CALLS; call++) {
		selects_any |= sn_call_failure_includes(failure, call);
		if (!strerrorname_np(sn_call_failure_errno(failure, call)))
			return false;
	}
	return selects_any;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len_bytes)
{
	static struct sn_fault_rules rules;
	char *text = strndup((const char *)bytes, len_bytes);
	const char *wanted = sn_fault_rules_parse(&rules, text);

	if (rules.count > SN_MAX_FAULT_RULES || (wanted && (rules.count || !strlen(wanted))))
		abort();
	for (unsigned int i = 0; i < rules.count; i++)
		if (rules.rules[i].action >= SN_FAULT_ACTIONS ||
		    rules.rules[i].chance_ppb > SN_CERTAIN_PPB)
			abort();
	for (unsigned int i = 0; i < rules.count; i++)
		if (rules.rules[i].action == SN_FAULT_FAIL_CALL &&
		    !is_valid_failure(&rules.rules[i].call))
			abort();
	free(text);
	return 0;
}
