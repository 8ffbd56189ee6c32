/* Fault rules as a user wrote them, with their hits. netem/rule.h parses the text. */
#ifndef SOFTNIC_CORE_RULE_LIST_H
#define SOFTNIC_CORE_RULE_LIST_H

#include <stdatomic.h>
#include <stdint.h>

enum {
	SN_RULES_PER_LIST = 16,
	SN_RULE_TEXT_BYTES = 2048
};

struct sn_rule_list {
	char text[SN_RULE_TEXT_BYTES];
	_Atomic uint64_t hits[SN_RULES_PER_LIST]; /* in the order of the rules in @text */
};

#endif
