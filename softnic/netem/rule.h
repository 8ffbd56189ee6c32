/* The rules of --fault, and their parser. docs/faults.md has the grammar. */
#ifndef SOFTNIC_NETEM_RULE_H
#define SOFTNIC_NETEM_RULE_H

#include "softnic/netem/packet_class.h"
#include "softnic/util/log.h"

enum sn_fault_action {
	SN_FAULT_DROP,
	SN_FAULT_DUPLICATE,
	SN_FAULT_REORDER,
	SN_FAULT_CORRUPT,
	SN_FAULT_DELAY,
	SN_FAULT_QP_ERROR,
	SN_FAULT_PORT_DOWN,
	SN_FAULT_ACTIONS
};

enum {
	SN_MAX_FAULT_RULES = 16,
	SN_CERTAIN_PPB = 1000000000
};

/* The value of after= or for=: a number of packets or a time. At most one field is not 0. */
struct sn_rule_length {
	uint64_t packets;
	uint64_t ns;
};

struct sn_fault_rule {
	enum sn_fault_action action;
	uint32_t chance_ppb;
	uint64_t delay_ns;
	bool inbound;
	bool names_packet_class;
	struct sn_packet_class_set packet_class;
	uint32_t nth_qp; /* the QP's position in the order of creation, from 1; 0 for all QPs */
	struct sn_rule_length after;
	struct sn_rule_length span; /* for=; the rule never ends if both fields are 0 */
};

struct sn_fault_rules {
	unsigned int count;
	struct sn_fault_rule rules[SN_MAX_FAULT_RULES];
};

/*
 * Replace @rules with the rules in @text, which are separated by semicolons or line ends. Returns
 * NULL on success. Otherwise it empties @rules, and returns a phrase that says what the text must
 * be.
 */
const char *sn_fault_rules_parse(struct sn_fault_rules *rules, const char *text);

/*
 * Replace @rules with those of @text, which is the value of SOFTNIC_FAULT or NULL. Returns false,
 * with the cause in @why, if the text is wrong.
 */
bool sn_fault_rules_load(struct sn_fault_rules *rules, const char *text, struct sn_why *why);

#endif
