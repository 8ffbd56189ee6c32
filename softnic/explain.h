/*
 * Every failure has a sentence. Mistakes are explained; what a correct program can also cause is
 * only noted, which shows under --verbose. Each format string has its own rate limit.
 */
#ifndef SOFTNIC_EXPLAIN_H
#define SOFTNIC_EXPLAIN_H

#include <stdarg.h>

#include "softnic/util/util.h"

enum sn_verbosity {
	SN_QUIET,
	SN_NORMAL,
	SN_VERBOSE
};

enum {
	SN_LINE_BYTES = 640,
	SN_LOG_SITES = 256
};

/* Under the NIC's lock. */
struct sn_log {
	enum sn_verbosity verbosity;
	void (*print)(struct sn_log *log, const char *sentence);
	const char *profile; /* named after each sentence, unless NULL */
	char held[SN_LINE_BYTES];
	struct {
		const char *format;
		uint64_t count;
	} sites[SN_LOG_SITES];
};

/* What a sentence is about. The macros below take any pointer to a struct with a .subject. */
struct sn_subject {
	struct sn_log *log;
	uint32_t qpn; /* 0 for the device as a whole */
};

/* A cause, worded where it is known, for a caller to put in its own sentence. */
struct sn_why {
	char text[SN_LINE_BYTES / 2];
};

#define sn_explain(about, ...) sn_say(&(about)->subject, SN_NORMAL, __VA_ARGS__)
#define sn_note(about, ...) sn_say(&(about)->subject, SN_VERBOSE, __VA_ARGS__)

/* Explain, and evaluate to the errno @code. */
#define sn_refuse(about, code, ...) (sn_explain(about, __VA_ARGS__), (code))

/* Word a cause, and evaluate to false. */
#define sn_because(why, ...) (sn_why_set(why, __VA_ARGS__), false)

void sn_say(const struct sn_subject *subject, enum sn_verbosity level, const char *format, ...)
	SN_PRINTF(3);

/* The same, with @outcome in front of the sentence unless it is NULL. */
void sn_vsay(const struct sn_subject *subject, enum sn_verbosity level, const char *outcome,
	     const char *format, va_list args);

void sn_why_set(struct sn_why *why, const char *format, ...) SN_PRINTF(2);

/*
 * A refusal may be a program's probe for a limit that it cannot query. Hold its sentence; drop
 * it if a later try succeeds, and release it when the program ends without one.
 */
void sn_log_hold(struct sn_log *log, const char *format, ...) SN_PRINTF(2);
void sn_log_drop_held(struct sn_log *log);
void sn_log_release_held(struct sn_log *log);

#endif
