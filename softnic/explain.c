#include "softnic/explain.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

enum {
	FREE_LINES = 10,
	FREE_LINES_VERBOSE = 100
};

static uint64_t count_use(struct sn_log *log, const char *format)
{
	size_t at = (uintptr_t)format % SN_LOG_SITES;

	for (int tries = 1; tries < SN_LOG_SITES; tries++, at = (at + 1) % SN_LOG_SITES)
		if (!log->sites[at].format || log->sites[at].format == format)
			break;
	log->sites[at].format = format;
	return ++log->sites[at].count;
}

static bool is_power_of_ten(uint64_t n)
{
	while (n % 10 == 0)
		n /= 10;
	return n == 1;
}

void sn_vsay(const struct sn_subject *subject, enum sn_verbosity level, const char *outcome,
	     const char *format, va_list args)
{
	struct sn_log *log = subject->log;

	if (log->verbosity < level)
		return;

	uint64_t count = count_use(log, format);
	bool limited = count >= (log->verbosity == SN_VERBOSE ? FREE_LINES_VERBOSE : FREE_LINES);
	char who[16] = "", cause[SN_LINE_BYTES], profile[32] = "", repeats[64] = "",
	     line[2 * SN_LINE_BYTES];
	int saved_errno = errno;

	if (limited && !is_power_of_ten(count))
		return;
	vsnprintf(cause, sizeof(cause), format, args);
	if (subject->qpn)
		snprintf(who, sizeof(who), "QP %#08x: ", subject->qpn);
	if (log->profile)
		snprintf(profile, sizeof(profile), " [profile %s]", log->profile);
	if (limited)
		snprintf(repeats, sizeof(repeats), " [%" PRIu64 " of this kind; most go unsaid]",
			 count);
	snprintf(line, sizeof(line), "%s%s%s%s%s%s", who, outcome ? outcome : "",
		 outcome ? ": " : "", cause, profile, repeats);
	log->print(log, line);
	errno = saved_errno;
}

void sn_say(const struct sn_subject *subject, enum sn_verbosity level, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	sn_vsay(subject, level, NULL, format, args);
	va_end(args);
}

void sn_why_set(struct sn_why *why, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(why->text, sizeof(why->text), format, args);
	va_end(args);
}

void sn_log_hold(struct sn_log *log, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(log->held, sizeof(log->held), format, args);
	va_end(args);
	if (log->verbosity == SN_VERBOSE)
		sn_log_release_held(log);
}

void sn_log_drop_held(struct sn_log *log)
{
	log->held[0] = '\0';
}

void sn_log_release_held(struct sn_log *log)
{
	if (log->held[0])
		sn_say(&(struct sn_subject){ .log = log }, SN_NORMAL, "%s", log->held);
	sn_log_drop_held(log);
}
