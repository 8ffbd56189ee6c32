#include "softnic/netem/rule.h"

#include <arpa/inet.h>
#include <string.h>

#include "softnic/core/qpn.h"
#include "softnic/netem/amount.h"
#include "softnic/util/util.h"

#define ACTIONS                                                                              \
	"drop[=P%], duplicate[=P%], reorder[=P%], corrupt[=P%], delay=TIME, qp-error[=P%], " \
	"fail, device-fatal, device-removal or port-down"
#define FILTERS                                                                         \
	"opcode=NAME, nth=N, after=N|TIME, for=N|TIME, chance=P%, qp=N, peer=ADDRESS, " \
	"device=NAME "                                                                  \
	"and dir=out|in, and for fail verb=NAME, errno=NAME and status=NAME"
#define TIME "a time of up to a day in ns, us, ms, s or min"

static bool read_length(struct sn_rule_length *length, const char *text)
{
	return sn_read_count(&length->count, text) || sn_read_time(&length->ns, text);
}

static char *trimmed(char *text)
{
	size_t len = strlen(text);

	while (len && strchr(SN_BLANKS, text[len - 1]))
		text[--len] = '\0';
	return text + strspn(text, SN_BLANKS);
}

/* Each parse_*() function returns NULL on success, or a phrase that says what the rule must be. */

static const char *parse_chance(struct sn_fault_rule *rule, char *value)
{
	uint64_t ppb;

	if (!sn_read_scaled(&ppb, value, "%", SN_CERTAIN_PPB / 100, SN_CERTAIN_PPB))
		return "a rule whose chance is from 0% to 100%, with the percent sign, as in "
		       "drop=2% or drop=0.5%";
	rule->chance_ppb = ppb;
	return NULL;
}

static const char *parse_opcode(struct sn_fault_rule *rule, char *name)
{
	if (rule->action == SN_FAULT_FAIL_WORK_REQUEST)
		return sn_work_request_failure_add_kind(&rule->work_request, name);
	rule->names_packet_class = true;
	if (!sn_packet_class_add(&rule->packet_class, name))
		return "a rule whose opcode is send, write, read, read-response, atomic, "
		       "atomic-ack, ack, nak, rnr-nak, request, response, cm, a message "
		       "like cm-req, an opcode like write-last, or several joined by +";
	return NULL;
}

static const char *parse_nth(struct sn_fault_rule *rule, char *value)
{
	if (!sn_read_count(&rule->after.count, value) || !rule->after.count--)
		return "a rule whose nth is a whole number from 1, as in drop,opcode=ack,nth=3";
	rule->span.count = 1;
	return NULL;
}

static const char *parse_after(struct sn_fault_rule *rule, char *value)
{
	if (!read_length(&rule->after, value))
		return "a rule whose after= is a count, or " TIME ", as in after=100 or after=2s";
	return NULL;
}

static const char *parse_for(struct sn_fault_rule *rule, char *value)
{
	if (!read_length(&rule->span, value) || !(rule->span.count || rule->span.ns))
		return "a rule whose for= is above 0: a count, or " TIME ", as in for=10 or for=1s";
	return NULL;
}

static const char *parse_qp(struct sn_fault_rule *rule, char *value)
{
	uint64_t nth;

	if (!sn_read_count(&nth, value) || !nth || nth > SN_QPNS_PER_BLOCK)
		return "a rule whose qp is from 1, for the first QP that is created on a device, "
		       "to 16384; QP numbers differ in every run";
	rule->nth_qp = nth;
	return NULL;
}

static const char *parse_dir(struct sn_fault_rule *rule, char *value)
{
	rule->inbound = !strcmp(value, "IN");
	return rule->inbound || !strcmp(value, "OUT") ? NULL : "a rule whose dir is out or in";
}

static const char *parse_peer(struct sn_fault_rule *rule, char *text)
{
	struct in6_addr *addr = &rule->peers[rule->peer_count % SN_MAX_RULE_PEERS];
	struct in_addr ipv4;
	bool is_ipv4 = inet_pton(AF_INET, text, &ipv4) > 0;

	if (rule->peer_count++ == SN_MAX_RULE_PEERS ||
	    (!is_ipv4 && inet_pton(AF_INET6, text, addr) <= 0))
		return "a rule whose peer is an IPv4 or IPv6 address, as in drop,peer=192.0.2.7, "
		       "or "
		       "up to 32 joined by +. In a lab, softnic fault also takes a name such as h2";
	if (is_ipv4)
		*addr = sn_addr_from_ipv4(&ipv4);
	return NULL;
}

static const char *parse_device(struct sn_fault_rule *rule, char *name)
{
	const size_t digit_at = strlen("SOFTNIC");

	if (strncmp(name, "SOFTNIC", digit_at) != 0 || name[digit_at] < '0' ||
	    name[digit_at] > '7' || name[digit_at + 1])
		return "a rule whose device is one of softnic0 to softnic7, or several joined by +";
	rule->device_mask |= 1U << (name[digit_at] - '0');
	return NULL;
}

static const char *parse_verb(struct sn_fault_rule *rule, char *name)
{
	return sn_call_failure_add(&rule->call, name);
}

static const char *parse_errno(struct sn_fault_rule *rule, char *name)
{
	return sn_call_failure_set_errno(&rule->call, name);
}

static const char *parse_status(struct sn_fault_rule *rule, char *name)
{
	rule->action = SN_FAULT_FAIL_WORK_REQUEST;
	return sn_work_request_failure_set_status(&rule->work_request, name);
}

/* The values are parsed in this order, because the meaning of opcode= depends on status=. */
enum filter {
	STATUS,
	VERB,
	ERRNO,
	OPCODE,
	NTH,
	AFTER,
	FOR,
	CHANCE,
	QP,
	DIR,
	PEER,
	DEVICE,
	FILTER_COUNT
};

static const struct {
	const char *name;
	const char *(*parse)(struct sn_fault_rule *rule, char *value);
	bool is_list; /* its value may be several items joined by + */
} filters[FILTER_COUNT] = {
	[STATUS] = { "STATUS", parse_status, false },
	[VERB] = { "VERB", parse_verb, true },
	[ERRNO] = { "ERRNO", parse_errno, false },
	[OPCODE] = { "OPCODE", parse_opcode, true },
	[NTH] = { "NTH", parse_nth, false },
	[AFTER] = { "AFTER", parse_after, false },
	[FOR] = { "FOR", parse_for, false },
	[CHANCE] = { "CHANCE", parse_chance, false },
	[QP] = { "QP", parse_qp, false },
	[DIR] = { "DIR", parse_dir, false },
	[PEER] = { "PEER", parse_peer, true },
	[DEVICE] = { "DEVICE", parse_device, true },
};

/* Sets of filters, with a bit for each enum filter. */
enum {
	LIMITS = 1 << AFTER | 1 << FOR,
	STATE_FILTERS = LIMITS | 1 << DEVICE,
	COUNTING_FILTERS = STATE_FILTERS | 1 << NTH | 1 << CHANCE,
	QP_FILTERS = COUNTING_FILTERS | 1 << OPCODE | 1 << QP | 1 << PEER,
	PACKET_FILTERS = QP_FILTERS | 1 << DIR
};

#define PACKET_FORM "a rule without verb, errno and status, which belong to the action fail"
#define STATE_FORM(name)                                                                \
	name " with no filters but after=N|TIME, for=TIME and device=NAME, as in " name \
	     ",after=2s,for=1s"

static const struct {
	const char *name;
	unsigned int filters;
	const char *form; /* what a rule with another filter must be */
} actions[SN_FAULT_ACTIONS] = {
	{ "DROP", PACKET_FILTERS, PACKET_FORM },
	{ "DUPLICATE", PACKET_FILTERS, PACKET_FORM },
	{ "REORDER", PACKET_FILTERS, PACKET_FORM },
	{ "CORRUPT", PACKET_FILTERS, PACKET_FORM },
	{ "DELAY", PACKET_FILTERS, PACKET_FORM },
	{ "QP_ERROR", PACKET_FILTERS, PACKET_FORM },
	{ "PORT_DOWN", STATE_FILTERS, STATE_FORM("port-down") },
	{ "DEVICE_FATAL", STATE_FILTERS, STATE_FORM("device-fatal") },
	{ "DEVICE_REMOVAL", STATE_FILTERS, STATE_FORM("device-removal") },
	{ "FAIL", COUNTING_FILTERS | 1 << VERB | 1 << ERRNO,
	  "fail with verb=NAME and no filters but errno, nth, after, for, chance and device, as in "
	  "fail,verb=reg_mr,nth=3,errno=ENOMEM; or fail with status=NAME, as in "
	  "fail,status=REM_ACCESS_ERR,nth=5" },
	{ "FAIL", QP_FILTERS | 1 << STATUS,
	  "fail with status=NAME and no filters but opcode, nth, after, for, chance, qp, peer and "
	  "device, as in fail,status=REM_ACCESS_ERR,nth=5" },
};

/* The state of parsing one rule. */
struct rule_parser {
	struct sn_fault_rule *rule;
	unsigned int given; /* a bit for each enum filter that the rule has named */
	char *values[FILTER_COUNT];
};

static enum sn_fault_action action_named(const char *name)
{
	enum sn_fault_action action = 0;

	while (action < SN_FAULT_ACTIONS && strcmp(name, actions[action].name) != 0)
		action++;
	return action;
}

static const char *add_filter(struct rule_parser *parser, const char *name, char *value)
{
	for (enum filter filter = 0; value && filter < FILTER_COUNT; filter++) {
		if (strcmp(name, filters[filter].name) != 0)
			continue;
		if (parser->given & 1U << filter)
			return "a rule that has each filter once, and one chance";
		parser->given |= 1U << filter;
		parser->values[filter] = value;
		return NULL;
	}
	if (action_named(name) < SN_FAULT_ACTIONS)
		return "a rule of one action; give --fault again for the next, or put a semicolon "
		       "between them";
	return "an action and then filters, with commas between. The filters are " FILTERS;
}

static const char *parse_filter_values(struct rule_parser *parser)
{
	const char *wanted = NULL;

	for (enum filter filter = 0; filter < FILTER_COUNT; filter++) {
		const char *separators = filters[filter].is_list ? "+" : "";

		for (char *item; !wanted && (item = strsep(&parser->values[filter], separators));)
			wanted = filters[filter].parse(parser->rule, trimmed(item));
	}
	return wanted;
}

static const char *parse_action(struct rule_parser *parser, const char *name, char *value)
{
	struct sn_fault_rule *rule = parser->rule;

	rule->action = action_named(name);
	if (rule->action == SN_FAULT_ACTIONS)
		return "one of " ACTIONS ", and then filters, as in drop,opcode=ack,nth=3";
	if (rule->action != SN_FAULT_DELAY)
		return value ? add_filter(parser, "CHANCE", value) : NULL;
	if (!value || !sn_read_time(&rule->delay_ns, trimmed(value)))
		return "a rule whose delay is " TIME ", as in delay=2ms or delay=2ms,chance=5%";
	return NULL;
}

static const char *validate_rule(const struct rule_parser *parser)
{
	const struct sn_fault_rule *rule = parser->rule;
	unsigned int allowed = actions[rule->action].filters;

	if (parser->given & ~allowed || (allowed == STATE_FILTERS && rule->span.count) ||
	    (rule->action == SN_FAULT_FAIL_CALL && !(parser->given & 1U << VERB)))
		return actions[rule->action].form;
	if (rule->action == SN_FAULT_QP_ERROR && parser->given & 1U << FOR)
		return "qp-error without for=, as only the program takes a QP out of ERR";
	if (parser->given & 1U << NTH && parser->given & LIMITS)
		return "a rule that does not combine nth= with after= or for=";
	return NULL;
}

static const char *parse_rule(struct sn_fault_rule *rule, char *text)
{
	struct rule_parser parser = { .rule = rule };
	const char *wanted = NULL;

	for (bool first = true; text && !wanted; first = false) {
		char *value = strsep(&text, ",");
		const char *name = trimmed(strsep(&value, "="));

		if (first)
			wanted = parse_action(&parser, name, value);
		else if (name[0] || value)
			wanted = add_filter(&parser, name, value);
	}

	/* A wrong value comes first, as in drop=0,5%, where it is the cause of the wrong filter. */
	const char *wanted_value = parse_filter_values(&parser);

	if (wanted_value)
		return wanted_value;
	return wanted ? wanted : validate_rule(&parser);
}

/*
 * Copy @from in capitals, and with underscores for hyphens, as the opcode table spells its names.
 */
static void normalize_text(char *to, const char *from)
{
	for (; *from; from++)
		*to++ = (char)(*from == '-' ? '_' : sn_ascii_upper(*from));
	*to = '\0';
}

static const char *parse_rules(struct sn_fault_rules *rules, char *text)
{
	const char *wanted = NULL, *start = text;
	bool is_blank = true;

	while (text && !wanted) {
		char *one = trimmed(strsep(&text, ";\r\n"));

		is_blank &= !one[0];
		if (!one[0] || !strcmp(one, "NONE"))
			continue;
		if (rules->count == SN_RULES_PER_LIST)
			return "at most 16 rules";
		rules->rules[rules->count] =
			(struct sn_fault_rule){ .chance_ppb = SN_CERTAIN_PPB,
						.origin = { .position = rules->count,
							    .text_start = one - start,
							    .text_bytes = strlen(one) } };
		wanted = parse_rule(&rules->rules[rules->count++], one);
	}
	return is_blank ? "none, or one of " ACTIONS : wanted;
}

const char *sn_fault_rules_parse(struct sn_fault_rules *rules, const char *text)
{
	char plain[SN_RULE_TEXT_BYTES];

	rules->count = 0;
	if (strnlen(text, sizeof(plain)) == sizeof(plain))
		return "shorter than 2048 bytes";
	normalize_text(plain, text);

	const char *wanted = parse_rules(rules, plain);

	if (wanted)
		rules->count = 0;
	return wanted;
}

bool sn_fault_rules_load(struct sn_fault_rules *rules, const char *text, struct sn_why *why)
{
	rules->count = 0;

	const char *wanted = text ? sn_fault_rules_parse(rules, text) : NULL;

	return !wanted || sn_because(why, "SOFTNIC_FAULT is '%.100s'; it must be %s", text, wanted);
}
