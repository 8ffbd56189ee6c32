#include "softnic/util/log.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HASH_PRIME UINT64_C(0x100000001b3)

enum {
	UNLIMITED_LINES = 10,
	UNLIMITED_LINES_VERBOSE = 100,
	/* This allows a line for each QP of a device. The rate limit would hide any more. */
	MAX_HELD_PER_TOPIC = 1 << 14
};

struct held_line {
	const char *format; /* selects the rate limit; NULL once the line is printed */
	sn_progress_reader *read_progress; /* NULL unless sn_log_watch() has set it */
	const void *source;
	uint32_t progress;
	char text[];
};

static uint64_t mix(uint64_t hash, uint64_t value)
{
	return (hash ^ value) * HASH_PRIME;
}

/*
 * Return a number other than 0 for the kind of the line @text, which was made from @format. One
 * format may report many causes, so the words count too, except those with a number or an address.
 */
static uint64_t kind_of_line(const char *format, const char *text)
{
	uint64_t kind = (uintptr_t)format, with_word = kind;
	bool is_value = false;

	for (; *text; text++) {
		if (*text == ' ') {
			kind = with_word = is_value ? kind : with_word;
			is_value = false;
		} else {
			with_word = mix(with_word, (uint8_t)*text);
			is_value |= (*text >= '0' && *text <= '9') || *text == ':';
		}
	}
	return (is_value ? kind : with_word) ?: 1;
}

static uint64_t count_line(struct sn_log *log, uint64_t kind)
{
	size_t at = kind % SN_LOG_SITES;

	for (int tries = 1; tries < SN_LOG_SITES; tries++, at = (at + 1) % SN_LOG_SITES)
		if (!log->sites[at].kind || log->sites[at].kind == kind)
			break;
	log->sites[at].kind = kind;
	return ++log->sites[at].count;
}

static bool is_power_of_ten(uint64_t n)
{
	while (n % 10 == 0)
		n /= 10;
	return n == 1;
}

static uint64_t unlimited_lines(const struct sn_log *log)
{
	return log->verbosity == SN_VERBOSE ? UNLIMITED_LINES_VERBOSE : UNLIMITED_LINES;
}

/* Count the line @text of @format. Returns its number, or 0 if the rate limit hides it. */
static uint64_t rate_limit_line(struct sn_log *log, const char *format, const char *text)
{
	uint64_t count = count_line(log, kind_of_line(format, text));

	return count < unlimited_lines(log) || is_power_of_ten(count) ? count : 0;
}

static void print_line(const struct sn_subject *subject, uint64_t count, const char *outcome,
		       const char *cause)
{
	struct sn_log *log = subject->log;
	char who[16] = "", profile[32] = "", repeats[64] = "", line[2 * SN_LINE_BYTES];

	if (subject->qpn)
		snprintf(who, sizeof(who), "QP %#08x: ", subject->qpn);
	if (log->profile)
		snprintf(profile, sizeof(profile), " [profile %s]", log->profile);
	if (count >= unlimited_lines(log))
		snprintf(repeats, sizeof(repeats),
			 " [%" PRIu64 " of this kind; most are not printed]", count);
	snprintf(line, sizeof(line), "%s%s%s%s%s%s%s%s", who, outcome ? outcome : "",
		 outcome ? ": " : "", cause, subject->remark ? ". " : "",
		 subject->remark ? subject->remark : "", profile, repeats);
	log->print(log, line);
}

void sn_vlog_at(const struct sn_subject *subject, enum sn_verbosity level, const char *outcome,
		const char *format, va_list args)
{
	if (subject->log->verbosity < level)
		return;

	char cause[SN_LINE_BYTES];
	int saved_errno = errno;

	vsnprintf(cause, sizeof(cause), format, args);

	uint64_t count = rate_limit_line(subject->log, format, cause);

	if (count)
		print_line(subject, count, outcome, cause);
	errno = saved_errno;
}

void sn_log_at(const struct sn_subject *subject, enum sn_verbosity level, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	sn_vlog_at(subject, level, NULL, format, args);
	va_end(args);
}

void sn_why_set(struct sn_why *why, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(why->text, sizeof(why->text), format, args);
	va_end(args);
}

static void store_held_line(struct sn_map *lines, uint32_t object, const char *format,
			    const char *text)
{
	size_t text_bytes = strlen(text) + 1;
	struct held_line *line = malloc(sizeof(*line) + text_bytes);

	if (!line)
		return;
	*line = (struct held_line){ .format = format };
	memcpy(line->text, text, text_bytes);
	if (sn_map_put(lines, object, line))
		free(line);
}

/* The count that all the process's devices share for @topic and @object, or NULL. */
static _Atomic uint32_t *shared_drop_count(const struct sn_log *log, enum sn_topic topic,
					   uint32_t object)
{
	if (!log->drops || (int)topic >= SN_PROCESS_TOPICS)
		return NULL;
	return &log->drops->counts[topic][object % SN_PROCESS_TOPIC_OBJECTS];
}

static uint32_t read_drop_count(const void *count)
{
	return *(const _Atomic uint32_t *)count;
}

void sn_log_hold(struct sn_log *log, enum sn_topic topic, uint32_t object, const char *format, ...)
{
	char text[SN_LINE_BYTES];
	va_list args;

	sn_log_drop_held(log, topic, object);
	va_start(args, format);
	if (log->verbosity == SN_VERBOSE) {
		sn_vlog_at(&(struct sn_subject){ .log = log }, SN_NORMAL, NULL, format, args);
	} else if (log->verbosity == SN_NORMAL && log->held[topic].count < MAX_HELD_PER_TOPIC) {
		vsnprintf(text, sizeof(text), format, args);
		store_held_line(&log->held[topic], object, format, text);
	}
	va_end(args);

	_Atomic uint32_t *drop_count = shared_drop_count(log, topic, object);

	if (drop_count)
		sn_log_watch(log, topic, object, read_drop_count, (const void *)drop_count);
}

void sn_log_drop_held(struct sn_log *log, enum sn_topic topic, uint32_t object)
{
	struct held_line *line = sn_map_get(&log->held[topic], object);
	_Atomic uint32_t *drop_count = shared_drop_count(log, topic, object);

	if (drop_count)
		++*drop_count;
	sn_map_remove(&log->held[topic], object);
	free(line);
}

void sn_log_watch(struct sn_log *log, enum sn_topic topic, uint32_t object,
		  sn_progress_reader *read_progress, const void *source)
{
	struct held_line *line = sn_map_get(&log->held[topic], object);

	if (!line)
		return;
	line->read_progress = read_progress;
	line->source = source;
	line->progress = read_progress(source);
}

static bool has_progressed(const struct held_line *line)
{
	return line->read_progress && line->read_progress(line->source) != line->progress;
}

void sn_log_unwatch(struct sn_log *log, enum sn_topic topic, uint32_t object)
{
	struct held_line *line = sn_map_get(&log->held[topic], object);

	if (line && has_progressed(line))
		sn_log_drop_held(log, topic, object);
	else if (line)
		line->read_progress = NULL;
}

static void print_held(struct sn_log *log, struct held_line *line)
{
	if (!line || !line->format || has_progressed(line))
		return;

	uint64_t count = rate_limit_line(log, line->format, line->text);

	line->format = NULL;
	if (count)
		print_line(&(struct sn_subject){ .log = log }, count, NULL, line->text);
}

void sn_log_release_one(struct sn_log *log, enum sn_topic topic, uint32_t object)
{
	print_held(log, sn_map_get(&log->held[topic], object));
	sn_log_drop_held(log, topic, object);
}

void sn_log_move_held(struct sn_log *from, struct sn_log *to, enum sn_topic topic, uint32_t object)
{
	struct held_line *line = sn_map_get(&from->held[topic], object);

	if (!line)
		return;
	free(sn_map_get(&to->held[topic], object));
	sn_map_remove(&to->held[topic], object);
	if (!sn_map_put(&to->held[topic], object, line))
		sn_map_remove(&from->held[topic], object);
}

void sn_log_release_held(struct sn_log *log)
{
	for (struct sn_map *lines = log->held; lines < log->held + SN_TOPICS; lines++)
		for (uint32_t i = 0; i < lines->capacity; i++)
			print_held(log, lines->slots[i].value);
}

void sn_log_free(struct sn_log *log)
{
	for (struct sn_map *lines = log->held; lines < log->held + SN_TOPICS; lines++) {
		for (uint32_t i = 0; i < lines->capacity; i++)
			free(lines->slots[i].value);
		sn_map_free(lines);
	}
}
