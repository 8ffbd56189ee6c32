#include "softnic/netem/rule.h"

#include <string.h>

#include "softnic/core/qpn.h"
#include "softnic/util/util.h"

#define ACTIONS                                                                                \
	"drop[=P%], duplicate[=P%], reorder[=P%], corrupt[=P%], delay=TIME, qp-error[=P%] or " \
	"port-down"
#define FILTERS "opcode=NAME, nth=N, after=N|TIME, for=N|TIME, chance=P%, qp=N and dir=out|in"
#define TIME "a time of up to a day in ns, us, ms, s or min"
#define BLANKS " \t"
#define DAY_NS (SN_SECOND_NS * 60 * 60 * 24)
#define BILLION UINT64_C(1000000000)

enum {
	MAX_TEXT_BYTES = 2048
};

static const char *const actions[SN_FAULT_ACTIONS] = {
	"DROP", "DUPLICATE", "REORDER", "CORRUPT", "DELAY", "QP_ERROR", "PORT_DOWN",
};

/* A decimal number and its unit. strtod() is not used, because it depends on the locale. */
struct amount {
	uint64_t whole;
	uint64_t billionths;
	const char *unit;
};

static bool is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static bool read_amount(struct amount *amount, const char *text)
{
	bool has_digits = is_digit(text[0]) || (text[0] == '.' && is_digit(text[1]));

	*amount = (struct amount){ 0 };
	for (; is_digit(*text) && amount->whole < BILLION * BILLION; text++)
		amount->whole = amount->whole * 10 + (*text - '0');
	if (*text == '.') {
		uint64_t index = BILLION;

		while (is_digit(*++text) && (index /= 10))
			amount->billionths += (*text - '0') * index;
	}
	amount->unit = text + strspn(text, BLANKS);
	return has_digits;
}

/*
 * Parse @text as a number followed by @unit, and store that number times @scale in *@value. Returns
 * false unless the product is a whole number of at most @max.
 */
static bool read_scaled(uint64_t *value, const char *text, const char *unit, uint64_t scale,
			uint64_t max)
{
	struct amount amount;

	if (!read_amount(&amount, text) || strcmp(amount.unit, unit) != 0 ||
	    amount.whole > max / scale)
		return false;

	unsigned __int128 fraction = (unsigned __int128)amount.billionths * scale;

	*value = amount.whole * scale + fraction / BILLION;
	return fraction % BILLION == 0 && *value <= max;
}

static bool read_count(uint64_t *count, const char *text)
{
	return !strchr(text, '.') && read_scaled(count, text, "", 1, INT64_MAX);
}

static bool read_time(uint64_t *ns, const char *text)
{
	static const struct {
		const char *name;
		uint64_t ns;
	} units[] = {
		{ "NS", 1 },
		{ "US", SN_US_NS },
		{ "\u00b5S", SN_US_NS },
		{ "\u03bcS", SN_US_NS },
		{ "MS", SN_MS_NS },
		{ "S", SN_SECOND_NS },
		{ "MIN", 60 * SN_SECOND_NS },
	};

	for (size_t i = 0; i < SN_ARRAY_SIZE(units); i++)
		if (read_scaled(ns, text, units[i].name, units[i].ns, DAY_NS))
			return true;
	return false;
}

static bool read_length(struct sn_rule_length *length, const char *text)
{
	return read_count(&length->packets, text) || read_time(&length->ns, text);
}

static char *trimmed(char *text)
{
	size_t len = strlen(text);

	while (len && strchr(BLANKS, text[len - 1]))
		text[--len] = '\0';
	return text + strspn(text, BLANKS);
}

/* Each parse_*() function returns NULL on success, or a phrase that says what the rule must be. */

static const char *parse_chance(struct sn_fault_rule *rule, char *value)
{
	uint64_t ppb;

	if (!read_scaled(&ppb, value, "%", SN_CERTAIN_PPB / 100, SN_CERTAIN_PPB))
		return "a rule whose chance is from 0% to 100%, with the percent sign, as in "
		       "drop=2% or drop=0.5%";
	rule->chance_ppb = ppb;
	return NULL;
}

static const char *parse_opcode(struct sn_fault_rule *rule, char *value)
{
	rule->names_packet_class = true;
	for (char *wanted_name; (wanted_name = strsep(&value, "+"));)
		if (!sn_packet_class_add(&rule->packet_class, trimmed(wanted_name)))
			return "a rule whose opcode is send, write, read, read-response, atomic, "
			       "atomic-ack, ack, nak, rnr-nak, request, response, cm, a message "
			       "like cm-req, an opcode like write-last, or several joined by +";
	return NULL;
}

static const char *parse_nth(struct sn_fault_rule *rule, char *value)
{
	if (!read_count(&rule->after.packets, value) || !rule->after.packets--)
		return "a rule whose nth is a whole number from 1, as in drop,opcode=ack,nth=3";
	rule->span.packets = 1;
	return NULL;
}

static const char *parse_after(struct sn_fault_rule *rule, char *value)
{
	if (!read_length(&rule->after, value))
		return "a rule whose after is a number of packets, or " TIME
		       ", as in after=100 or after=2s";
	return NULL;
}

static const char *parse_for(struct sn_fault_rule *rule, char *value)
{
	if (!read_length(&rule->span, value) || !(rule->span.packets || rule->span.ns))
		return "a rule whose for is above 0: a number of packets, or " TIME
		       ", as in for=10 or for=1s";
	return NULL;
}

static const char *parse_qp(struct sn_fault_rule *rule, char *value)
{
	uint64_t nth;

	if (!read_count(&nth, value) || !nth || nth > SN_QPNS_PER_BLOCK)
		return "a rule whose qp is from 1, for the first QP that is created on a device, "
		       "to "
		       "16384; QP numbers differ in every run";
	rule->nth_qp = nth;
	return NULL;
}

static const char *parse_dir(struct sn_fault_rule *rule, char *value)
{
	rule->inbound = !strcmp(value, "IN");
	return rule->inbound || !strcmp(value, "OUT") ? NULL : "a rule whose dir is out or in";
}

enum filter {
	OPCODE,
	NTH,
	AFTER,
	FOR,
	CHANCE,
	QP,
	DIR,
	FILTER_COUNT
};

static const struct {
	const char *name;
	const char *(*parse)(struct sn_fault_rule *rule, char *value);
} filters[FILTER_COUNT] = {
	[OPCODE] = { "OPCODE", parse_opcode }, [NTH] = { "NTH", parse_nth },
	[AFTER] = { "AFTER", parse_after },    [FOR] = { "FOR", parse_for },
	[CHANCE] = { "CHANCE", parse_chance }, [QP] = { "QP", parse_qp },
	[DIR] = { "DIR", parse_dir },
};

/* The state of parsing one rule. */
struct rule_parser {
	struct sn_fault_rule *rule;
	unsigned int given; /* a bit for each enum filter that the rule has named */
};

static enum sn_fault_action action_named(const char *name)
{
	enum sn_fault_action action = 0;

	while (action < SN_FAULT_ACTIONS && strcmp(name, actions[action]) != 0)
		action++;
	return action;
}

static const char *parse_filter(struct rule_parser *parser, const char *name, char *value)
{
	for (enum filter filter = 0; value && filter < FILTER_COUNT; filter++) {
		if (strcmp(name, filters[filter].name) != 0)
			continue;
		if (parser->given & 1U << filter)
			return "a rule that has each filter once, and one chance";
		parser->given |= 1U << filter;
		return filters[filter].parse(parser->rule, trimmed(value));
	}
	if (action_named(name) < SN_FAULT_ACTIONS)
		return "a rule of one action; give --fault again for the next, or put a semicolon "
		       "between them";
	return "an action and then filters, with commas between. The filters are " FILTERS;
}

static const char *parse_action(struct rule_parser *parser, const char *name, char *value)
{
	struct sn_fault_rule *rule = parser->rule;

	*rule = (struct sn_fault_rule){ .action = action_named(name),
					.chance_ppb = SN_CERTAIN_PPB };
	if (rule->action == SN_FAULT_ACTIONS)
		return "one of " ACTIONS ", and then filters, as in drop,opcode=ack,nth=3";
	if (rule->action != SN_FAULT_DELAY)
		return value ? parse_filter(parser, "CHANCE", value) : NULL;
	if (!value || !read_time(&rule->delay_ns, trimmed(value)))
		return "a rule whose delay is " TIME ", as in delay=2ms or delay=2ms,chance=5%";
	return NULL;
}

static const char *validate_rule(const struct rule_parser *parser)
{
	const struct sn_fault_rule *rule = parser->rule;
	const unsigned int limits = 1U << AFTER | 1U << FOR;

	if (rule->action == SN_FAULT_PORT_DOWN && (parser->given & ~limits || rule->span.packets))
		return "port-down with no more than after=N|TIME and for=TIME, as in "
		       "port-down,after=2s,for=1s";
	if (rule->action == SN_FAULT_QP_ERROR && parser->given & 1U << FOR)
		return "qp-error without for, as only the program takes a QP out of ERR";
	if (parser->given & 1U << NTH && parser->given & limits)
		return "a rule that has nth, or after and for, but not both";
	return NULL;
}

static const char *parse_rule(struct sn_fault_rule *rule, char *text)
{
	struct rule_parser parser = { rule, 0 };
	const char *wanted = NULL;

	for (bool first = true; text && !wanted; first = false) {
		char *value = strsep(&text, ",");
		const char *name = trimmed(strsep(&value, "="));

		if (first)
			wanted = parse_action(&parser, name, value);
		else if (name[0] || value)
			wanted = parse_filter(&parser, name, value);
	}
	return wanted ? wanted : validate_rule(&parser);
}

/*
 * Copy @from in capitals, and with underscores for hyphens, as the opcode table spells its names.
 * toupper() is not used, because it depends on the locale.
 */
static void normalize_text(char *to, const char *from)
{
	for (; *from; from++)
		*to++ = (char)(*from == '-' ? '_'
					    : *from - (*from >= 'a' && *from <= 'z') * ('a' - 'A'));
	*to = '\0';
}

static const char *parse_rules(struct sn_fault_rules *rules, char *text)
{
	const char *wanted = NULL;
	bool is_blank = true;

	while (text && !wanted) {
		char *one = trimmed(strsep(&text, ";\r\n"));

		is_blank &= !one[0];
		if (!one[0] || !strcmp(one, "NONE"))
			continue;
		if (rules->count == SN_MAX_FAULT_RULES)
			return "at most 16 rules";
		wanted = parse_rule(&rules->rules[rules->count++], one);
	}
	return is_blank ? "none, or one of " ACTIONS : wanted;
}

const char *sn_fault_rules_parse(struct sn_fault_rules *rules, const char *text)
{
	char plain[MAX_TEXT_BYTES];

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
