#include "softnic/netem/amount.h"

#include <string.h>

#include "softnic/util/util.h"

#define DAY_NS (SN_SECOND_NS * 60 * 60 * 24)
#define BILLION UINT64_C(1000000000)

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
	amount->unit = text + strspn(text, SN_BLANKS);
	return has_digits;
}

bool sn_read_scaled(uint64_t *value, const char *text, const char *unit, uint64_t scale,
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

bool sn_read_count(uint64_t *count, const char *text)
{
	return !strchr(text, '.') && sn_read_scaled(count, text, "", 1, INT64_MAX);
}

bool sn_read_time(uint64_t *ns, const char *text)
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
		if (sn_read_scaled(ns, text, units[i].name, units[i].ns, DAY_NS))
			return true;
	return false;
}
