/*
 * Every failure has a sentence. Mistakes are explained; what a correct program can also cause is
 * only noted, which shows under --verbose. Each format string has its own rate limit.
 */
#ifndef SOFTNIC_UTIL_LOG_H
#define SOFTNIC_UTIL_LOG_H

#include <stdarg.h>

#include "softnic/util/map.h"

enum sn_verbosity {
	SN_QUIET,
	SN_NORMAL,
	SN_VERBOSE
};

enum {
	SN_LINE_BYTES = 640,
	SN_LOG_SITES = 256
};

/* What a held line is about. Each comment names the success that drops it, and the object. */
enum sn_topic {
	SN_TOPIC_QP_TYPE,    /* a QP is created */
	SN_TOPIC_QP_SIZE,    /* a QP is created */
	SN_TOPIC_SRQ,	     /* an SRQ is created, or a QP that does without one */
	SN_TOPIC_CQ,	     /* a CQ is created */
	SN_TOPIC_MR,	     /* an MR is registered */
	SN_TOPIC_CM_DEVICE,  /* a QP is created, so the program does without rdma_cm */
	SN_TOPIC_CM_BIND,    /* an id listens, or gets the port that it names; by port space */
	SN_TOPIC_CM_CONNECT, /* the peer accepts; by its address and port */
	SN_TOPIC_RNR,	     /* the peer takes the message; by QP, and on SRD by peer too */
	SN_TOPIC_SQ_FULL,    /* a send is polled or posted; by QP */
	SN_TOPIC_RQ_FULL,    /* the QP is connected or used; by QP */
	SN_TOPIC_SRQ_FULL,   /* one of its QPs is connected, or takes a message; by SRQ */
	SN_TOPIC_RESET,	     /* a receive is posted again, or the QP is destroyed unused; by QP */
	SN_TOPIC_GID,	     /* a GID that is in use is read, or the whole table */
	SN_TOPICS
};

/* Under the NIC's lock. Zeroed, it holds no line. */
struct sn_log {
	enum sn_verbosity verbosity;
	void (*print)(struct sn_log *log, const char *sentence);
	const char *profile;	       /* named after each sentence, unless NULL */
	struct sn_map held[SN_TOPICS]; /* by object */
	struct {
		const char *format;
		uint64_t count;
	} sites[SN_LOG_SITES];
};

/* What a sentence is about. The macros below take any pointer to a struct with a .subject. */
struct sn_subject {
	struct sn_log *log;
	uint32_t qpn;	    /* 0 for the device as a whole */
	const char *remark; /* a sentence to follow the cause, or NULL */
};

/* A cause, worded where it is known, for a caller to put in its own sentence. */
struct sn_why {
	char text[SN_LINE_BYTES / 2];
};

#define sn_log_warn(about, ...) sn_log_at(&(about)->subject, SN_NORMAL, __VA_ARGS__)
#define sn_log_verbose(about, ...) sn_log_at(&(about)->subject, SN_VERBOSE, __VA_ARGS__)

/* Explain, and evaluate to the errno @code. */
#define sn_refuse(about, code, ...) (sn_log_warn(about, __VA_ARGS__), (code))

/* Word a cause, and evaluate to false. */
#define sn_because(why, ...) (sn_why_set(why, __VA_ARGS__), false)

void sn_log_at(const struct sn_subject *subject, enum sn_verbosity level, const char *format, ...)
	SN_PRINTF(3);

/* The same, with @outcome in front of the sentence unless it is NULL. */
void sn_vlog_at(const struct sn_subject *subject, enum sn_verbosity level, const char *outcome,
		const char *format, va_list args);

void sn_why_set(struct sn_why *why, const char *format, ...) SN_PRINTF(2);

/*
 * Keep a line until the program ends, because the refusal may be a probe or be tried again.
 *
 * It replaces the line that is held for the same @topic and @object. @object is 0 for a topic
 * that has no objects. Under --verbose the line is printed at once.
 */
void sn_log_hold(struct sn_log *log, enum sn_topic topic, uint32_t object, const char *format, ...)
	SN_PRINTF(4);

/* A later try has succeeded: forget the line that is held for @topic and @object, if any. */
void sn_log_drop_held(struct sn_log *log, enum sn_topic topic, uint32_t object);

/* A number that changes when the program goes on with @source. */
typedef uint32_t sn_progress_reader(const void *source);

/*
 * Let the line that was just held count as dropped once @read_progress gives another number than
 * it does now. The data path then needs no call to drop it. Call sn_log_unwatch() before @source
 * is freed or its number starts anew.
 */
void sn_log_watch(struct sn_log *log, enum sn_topic topic, uint32_t object,
		  sn_progress_reader *read_progress, const void *source);

/* Drop the line if its source has made progress, and otherwise hold it without that source. */
void sn_log_unwatch(struct sn_log *log, enum sn_topic topic, uint32_t object);

/* Print the line that is held for @topic and @object now, if there is one, and forget it. */
void sn_log_release_one(struct sn_log *log, enum sn_topic topic, uint32_t object);

/* Print every held line, once. It neither allocates nor frees, as a signal handler may exit. */
void sn_log_release_held(struct sn_log *log);

/* Free the held lines without printing them. */
void sn_log_free(struct sn_log *log);

#endif
