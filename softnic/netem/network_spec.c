#include "softnic/netem/network_spec.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "softnic/netem/amount.h"
#include "softnic/util/util.h"

#define MEGABIT UINT64_C(1000000)
#define DEFAULT_RATE_BPS (100 * MEGABIT)
#define MAX_RATE_BPS (400000 * MEGABIT)
#define MAX_DELAY_NS SN_SECOND_NS
/* A default buffer absorbs a sender that has been off its core for this long. */
#define DEFAULT_BUFFER_NS (20 * SN_MS_NS)
#define MAX_BUFFER_NS (4 * SN_SECOND_NS)

enum {
	MIN_BUFFER_BYTES = 8 << 10, /* This holds the longest frame. */
	MAX_BUFFER_BYTES = 32 << 20,
	MIN_DEFAULT_BUFFER_BYTES = 64 << 10,
	MAX_DEFAULT_BUFFER_BYTES = 4 << 20,
	PPM_PER_PERCENT = 10000,
	DEFAULT_ECN_PPM = 20 * PPM_PER_PERCENT,
	MAX_PART_BYTES = 64
};

static const char *const cc_names[] = {
	[SN_CC_WINDOW] = "window", [SN_CC_DCQCN] = "dcqcn", [SN_CC_NONE] = "none"
};

/* Parse @text as a number with none or one of K, M and G, each of which multiplies it by @base. */
static bool read_with_prefix(uint64_t *value, const char *text, uint64_t base, uint64_t max)
{
	static const char *const prefixes[] = { "", "K", "M", "G" };
	uint64_t scale = 1;

	for (size_t i = 0; i < SN_ARRAY_SIZE(prefixes); i++, scale *= base)
		if (sn_read_scaled(value, text, prefixes[i], scale, max))
			return true;
	return false;
}

static bool read_size(uint32_t *size_bytes, const char *text)
{
	uint64_t value;

	if (!text || !read_with_prefix(&value, text, 1024, MAX_BUFFER_BYTES))
		return false;
	*size_bytes = value;
	return true;
}

/* Each parser gets the text after '=' in capitals, or NULL if there is no '='. */
static bool parse_rate(struct sn_network_spec *spec, char *value)
{
	return value && read_with_prefix(&spec->rate_bps, value, 1000, MAX_RATE_BPS) &&
	       spec->rate_bps >= MEGABIT;
}

static bool parse_delay(struct sn_network_spec *spec, char *value)
{
	return value && (!strcmp(value, "0") ||
			 (sn_read_time(&spec->delay_ns, value) && spec->delay_ns <= MAX_DELAY_NS));
}

static bool parse_buffer(struct sn_network_spec *spec, char *value)
{
	return read_size(&spec->buffer_bytes, value) && spec->buffer_bytes >= MIN_BUFFER_BYTES;
}

static bool parse_ecn(struct sn_network_spec *spec, char *value)
{
	uint64_t ppm = DEFAULT_ECN_PPM;

	spec->has_ecn = true;
	if (!value)
		return true;
	if (!read_size(&spec->ecn_min_bytes, strsep(&value, ":")) ||
	    !read_size(&spec->ecn_max_bytes, strsep(&value, ":")) ||
	    (value && !sn_read_scaled(&ppm, value, "%", PPM_PER_PERCENT, MEGABIT)))
		return false;
	spec->ecn_max_ppm = ppm;
	return ppm && spec->ecn_max_bytes && spec->ecn_min_bytes <= spec->ecn_max_bytes;
}

static bool parse_pfc(struct sn_network_spec *spec, char *value)
{
	spec->has_pfc = true;
	return !value;
}

static bool parse_cc(struct sn_network_spec *spec, char *value)
{
	if (value && !strcmp(value, "DCQCN"))
		spec->cc = SN_CC_DCQCN;
	else if (value && !strcmp(value, "WINDOW"))
		spec->cc = SN_CC_WINDOW;
	else if (value && !strcmp(value, "NONE"))
		spec->cc = SN_CC_NONE;
	return spec->cc != SN_CC_DEFAULT;
}

enum part {
	RATE,
	DELAY,
	BUFFER,
	ECN,
	PFC,
	CC,
	PARTS
};

static const struct {
	const char *name;
	bool (*parse)(struct sn_network_spec *spec, char *value);
	const char *wanted;
} parts[PARTS] = {
	[RATE] = { "RATE", parse_rate,
		   "the rate is in bits per second, from 1M to 400G, as in rate=100M" },
	[DELAY] = { "DELAY", parse_delay,
		    "the delay is a time of up to 1s, with its unit, as in delay=5ms" },
	[BUFFER] = { "BUFFER", parse_buffer,
		     "the buffer is in bytes, from 8K to 32M, as in buffer=256K" },
	[ECN] = { "ECN", parse_ecn,
		  "write ecn alone, or with a lower and an upper threshold in bytes, as in "
		  "ecn=30K:120K, or also with the chance of a mark at the upper one, as in "
		  "ecn=30K:120K:1%" },
	[PFC] = { "PFC", parse_pfc, "pfc takes no value" },
	[CC] = { "CC", parse_cc, "the choices are cc=dcqcn, cc=window and cc=none" },
};

/* Parse the @len characters at @text, and set the bit of their part in *@given. */
static bool parse_part(struct sn_network_spec *spec, unsigned int *given, const char *text,
		       size_t len, struct sn_why *why)
{
	char capitals[MAX_PART_BYTES] = "", *value = capitals;
	int shown = (int)sn_min(len, MAX_PART_BYTES);

	for (size_t i = 0; i < len && len < sizeof(capitals); i++)
		capitals[i] = sn_ascii_upper(text[i]);
	strsep(&value, "=");
	for (enum part part = 0; part < PARTS; part++) {
		if (strcmp(capitals, parts[part].name) != 0)
			continue;
		if (*given & 1U << part)
			return sn_because(why,
					  "'%.*s' repeats an earlier part; give each part once",
					  shown, text);
		*given |= 1U << part;
		return parts[part].parse(spec, value) ||
		       sn_because(why, "'%.*s' is wrong: %s", shown, text, parts[part].wanted);
	}
	return sn_because(why,
			  "'%.*s' is unknown; the parts are rate, delay, buffer, ecn, pfc and cc, "
			  "as in rate=100M,delay=1ms,ecn",
			  shown, text);
}

/* Thresholds that were given must fit, so they too can make the buffer larger. */
static uint32_t default_buffer_bytes(const struct sn_network_spec *spec)
{
	uint64_t for_rate =
		sn_max(sn_network_bytes(spec, DEFAULT_BUFFER_NS), MIN_DEFAULT_BUFFER_BYTES);
	uint64_t for_ecn = sn_min(2 * (uint64_t)spec->ecn_max_bytes, MAX_BUFFER_BYTES);

	return sn_round_up_pow2(sn_max(sn_min(for_rate, MAX_DEFAULT_BUFFER_BYTES), for_ecn));
}

static void fill_in_defaults(struct sn_network_spec *spec, unsigned int given)
{
	if (!(given & 1U << BUFFER))
		spec->buffer_bytes = default_buffer_bytes(spec);
	if (!(given & 1U << CC))
		spec->cc = spec->has_ecn ? SN_CC_DCQCN : SN_CC_WINDOW;
	spec->has_ecn |= spec->cc == SN_CC_DCQCN;
	if (spec->has_ecn && !spec->ecn_max_bytes) {
		spec->ecn_min_bytes = spec->buffer_bytes / 8;
		spec->ecn_max_bytes = spec->buffer_bytes / 2;
		spec->ecn_max_ppm = DEFAULT_ECN_PPM;
	}
	spec->xoff_bytes = spec->buffer_bytes / 4 * 3;
	spec->xon_bytes = spec->buffer_bytes / 2;
}

/* Return @value with the largest of K, M and G, which are powers of @base, that divides it. */
static struct sn_network_text prefixed_text(uint64_t value, uint64_t base)
{
	struct sn_network_text number;
	size_t power = 0;

	for (; power < 3 && value && value % base == 0; power++)
		value /= base;
	snprintf(number.text, sizeof(number.text), "%" PRIu64 "%.*s", value, power > 0,
		 &" KMG"[power]);
	return number;
}

static bool check_consistency(const struct sn_network_spec *spec, struct sn_why *why)
{
	if (sn_network_time_ns(spec, spec->buffer_bytes) > MAX_BUFFER_NS)
		return sn_because(why,
				  "a buffer of %s takes more than 4 s to drain at rate=%s; make "
				  "the buffer smaller or the rate higher",
				  prefixed_text(spec->buffer_bytes, 1024).text,
				  prefixed_text(spec->rate_bps, 1000).text);
	if (spec->ecn_max_bytes > spec->buffer_bytes)
		return sn_because(why,
				  "ecn's upper threshold, %s, is above the buffer, %s; lower the "
				  "threshold or enlarge the buffer",
				  prefixed_text(spec->ecn_max_bytes, 1024).text,
				  prefixed_text(spec->buffer_bytes, 1024).text);
	if (spec->has_pfc && spec->ecn_min_bytes >= spec->xoff_bytes)
		return sn_because(why,
				  "pfc pauses the senders at %s, before ecn marks any packet at "
				  "%s; lower the threshold or enlarge the buffer",
				  prefixed_text(spec->xoff_bytes, 1024).text,
				  prefixed_text(spec->ecn_min_bytes, 1024).text);
	return true;
}

bool sn_network_spec_parse(struct sn_network_spec *spec, const char *text, struct sn_why *why)
{
	unsigned int given = 0;

	*spec = (struct sn_network_spec){ .rate_bps = DEFAULT_RATE_BPS };
	do {
		size_t len = strcspn(text, ",");

		if (!parse_part(spec, &given, text, len, why))
			return false;
		text += len;
	} while (*text++);
	fill_in_defaults(spec, given);
	return check_consistency(spec, why);
}

bool sn_network_spec_load(struct sn_network_spec *spec, const char *text, struct sn_why *why)
{
	struct sn_why cause;

	*spec = (struct sn_network_spec){ 0 };
	return !text || sn_network_spec_parse(spec, text, &cause) ||
	       sn_because(why, "SOFTNIC_NETWORK: %s", cause.text);
}

static struct sn_network_text time_text(uint64_t time_ns)
{
	struct sn_network_text time;
	bool is_ms = time_ns % SN_MS_NS == 0, is_us = time_ns % SN_US_NS == 0;

	snprintf(time.text, sizeof(time.text), "%" PRIu64 "%s",
		 time_ns / (is_ms   ? SN_MS_NS
			    : is_us ? SN_US_NS
				    : 1),
		 is_ms	 ? "ms"
		 : is_us ? "us"
			 : "ns");
	return time;
}

static struct sn_network_text ecn_text(const struct sn_network_spec *spec)
{
	struct sn_network_text ecn = { "" };
	char fraction[8] = "";

	if (spec->ecn_max_ppm % PPM_PER_PERCENT)
		snprintf(fraction, sizeof(fraction), ".%04u", spec->ecn_max_ppm % PPM_PER_PERCENT);
	if (spec->has_ecn)
		snprintf(ecn.text, sizeof(ecn.text), ",ecn=%.9s:%.9s:%u%s%%",
			 prefixed_text(spec->ecn_min_bytes, 1024).text,
			 prefixed_text(spec->ecn_max_bytes, 1024).text,
			 spec->ecn_max_ppm / PPM_PER_PERCENT, fraction);
	return ecn;
}

struct sn_network_text sn_network_spec_text(const struct sn_network_spec *spec)
{
	struct sn_network_text whole;

	snprintf(whole.text, sizeof(whole.text),
		 "rate=%.13s,delay=%.12s,buffer=%.9s%.40s%s,cc=%.6s",
		 prefixed_text(spec->rate_bps, 1000).text, time_text(spec->delay_ns).text,
		 prefixed_text(spec->buffer_bytes, 1024).text, ecn_text(spec).text,
		 spec->has_pfc ? ",pfc" : "", cc_names[spec->cc]);
	return whole;
}

struct sn_network_traits sn_network_spec_traits(const struct sn_network_spec *spec)
{
	uint64_t one_way_ns = spec->delay_ns + sn_network_time_ns(spec, spec->buffer_bytes);

	return (struct sn_network_traits){ .cc = spec->cc,
					   .rate_bps = spec->rate_bps,
					   .wants_ect = spec->has_ecn,
					   .max_rtt_ns = 2 * one_way_ns };
}
