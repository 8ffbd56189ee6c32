/* The rules of --fault and of `softnic fault`, and their parser. docs/faults.md has the grammar. */
#ifndef SOFTNIC_NETEM_RULE_H
#define SOFTNIC_NETEM_RULE_H

#include "softnic/core/loss.h"
#include "softnic/core/rule_list.h"
#include "softnic/netem/calls.h"
#include "softnic/netem/packet_class.h"
#include "softnic/netem/work_requests.h"
#include "softnic/util/log.h"

enum sn_fault_action {
	SN_FAULT_DROP,
	SN_FAULT_DUPLICATE,
	SN_FAULT_REORDER,
	SN_FAULT_CORRUPT,
	SN_FAULT_DELAY,
	SN_FAULT_QP_ERROR,
	/* The actions above hit packets. */
	SN_FAULT_PORT_DOWN,
	SN_FAULT_DEVICE_FATAL,
	SN_FAULT_DEVICE_REMOVAL,
	SN_FAULT_FAIL_CALL,
	SN_FAULT_FAIL_WORK_REQUEST,
	SN_FAULT_ACTIONS
};

enum {
	/* A process may have the rules of SOFTNIC_FAULT and those of `softnic fault` together. */
	SN_MAX_FAULT_RULES = 2 * SN_RULES_PER_LIST,
	SN_MAX_RULE_PEERS = 32,
	SN_CERTAIN_PPB = 1000000000
};

/*
 * The value of after= or for=: a time, or a number of packets, calls or work requests. At most one
 * field is not 0.
 */
struct sn_rule_length {
	uint64_t count;
	uint64_t ns;
};

/* Where a rule was written. */
struct sn_rule_origin {
	/* When `softnic fault` set the rule, or 0 for a rule of SOFTNIC_FAULT. */
	uint64_t set_ns;
	uint16_t position; /* among the rules of its text, from 0 */
	uint16_t text_start, text_bytes;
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
	unsigned int device_mask;   /* a bit for each device's index; 0 for all devices */
	unsigned int peer_count;    /* 0 for all peers */
	struct in6_addr peers[SN_MAX_RULE_PEERS];
	struct sn_call_failure call;		     /* for SN_FAULT_FAIL_CALL */
	struct sn_work_request_failure work_request; /* for SN_FAULT_FAIL_WORK_REQUEST */
	struct sn_rule_origin origin;
};

struct sn_fault_rules {
	unsigned int count;
	struct sn_fault_rule rules[SN_MAX_FAULT_RULES];
};

/*
 * Replace @rules with the at most SN_RULES_PER_LIST rules in @text, which are separated by
 * semicolons or line ends. Returns NULL on success. Otherwise it empties @rules, and returns a
 * phrase that says what the text must be.
 */
const char *sn_fault_rules_parse(struct sn_fault_rules *rules, const char *text);

/*
 * Replace @rules with those of @text, which is the value of SOFTNIC_FAULT or NULL. Returns false,
 * with the cause in @why, if the text is wrong.
 */
bool sn_fault_rules_load(struct sn_fault_rules *rules, const char *text, struct sn_why *why);

/* Return the option or the command that has set @rule, for a message. */
static inline const char *sn_rule_source(const struct sn_fault_rule *rule)
{
	return rule->origin.set_ns ? "softnic fault" : "--fault";
}

/* Return the time from which the after= of @rule counts on a device that opened at @opened_ns. */
static inline uint64_t sn_rule_start_ns(const struct sn_fault_rule *rule, uint64_t opened_ns)
{
	return rule->origin.set_ns ? rule->origin.set_ns : opened_ns;
}

/* Return how @rule takes a device away, or SN_LOSS_NONE if it does not. */
static inline enum sn_loss sn_rule_loss(const struct sn_fault_rule *rule)
{
	if (rule->action == SN_FAULT_DEVICE_FATAL)
		return SN_LOSS_FATAL;
	return rule->action == SN_FAULT_DEVICE_REMOVAL ? SN_LOSS_REMOVAL : SN_LOSS_NONE;
}

/* Return whether the device= of @rule includes the device @index. */
static inline bool sn_rule_includes_device(const struct sn_fault_rule *rule, unsigned int index)
{
	return !rule->device_mask || rule->device_mask >> index & 1;
}

/* Return whether the peer= of @rule includes @addr. */
static inline bool sn_rule_includes_peer(const struct sn_fault_rule *rule,
					 const struct in6_addr *addr)
{
	for (unsigned int i = 0; i < rule->peer_count; i++)
		if (sn_addr_equal(&rule->peers[i], addr))
			return true;
	return !rule->peer_count;
}

#endif
