/* Feeds arbitrary text to the parser of --fault. */
#include <stdlib.h>

#include "softnic/netem/rule.h"
#include "tests/fuzz/input.h"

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
	free(text);
	return 0;
}
