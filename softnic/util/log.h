/*
 * The log, which explains each failure in one line. A program's mistake is logged with
 * sn_log_warn(). An event that a correct program can also cause is logged with sn_log_verbose(),
 * and shows only under --verbose. Each kind of line has its own rate limit. Two lines are of one
 * kind if they have the same format string, and differ only in their numbers and addresses.
 *
 * Each device has one log. The caller of every function that uses a log holds that device's lock.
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

/*
 * What a held line is about; see sn_log_hold(). Each comment names the success that drops the line,
 * and after a semicolon what identifies the object.
 */
enum sn_topic {
	SN_TOPIC_QP_TYPE,   /* a QP is created */
	SN_TOPIC_QP_SIZE,   /* a QP is created */
	SN_TOPIC_SRQ,	    /* an SRQ is created, or a QP that does without one */
	SN_TOPIC_CQ,	    /* a CQ is created */
	SN_TOPIC_MR,	    /* an MR is registered */
	SN_TOPIC_CM_DEVICE, /* a QP is created, or another id is bound to a device */
	SN_TOPIC_CM_BIND,   /* an id listens, or gets the port that it names; by port space */
	/* The topics above are the process's: a success on any device drops the line. */
	SN_TOPIC_CM_CONNECT,   /* the peer accepts; by its address and port */
	SN_TOPIC_RNR,	       /* the peer takes the message; by QP, and on SRD by peer too */
	SN_TOPIC_SQ_FULL,      /* a send is polled or posted; by QP */
	SN_TOPIC_RQ_FULL,      /* the QP is connected or used; by QP */
	SN_TOPIC_SRQ_FULL,     /* one of its QPs is connected, or takes a message; by SRQ */
	SN_TOPIC_RESET,	       /* a receive is posted again, or the QP is destroyed unused; by QP */
	SN_TOPIC_GID,	       /* a GID that is in use is read, or the whole table */
	SN_TOPIC_STALE_CQE,    /* the CQ is polled until it is empty; by CQ */
	SN_TOPIC_UNFIT_STATUS, /* a request could end with a fault rule's status; by rule */
	SN_TOPICS
};

enum {
	SN_PROCESS_TOPICS = SN_TOPIC_CM_CONNECT,
	SN_PROCESS_TOPIC_OBJECTS = 8 /* the port spaces of rdma_cm differ in their last 3 bits */
};

/* How often each of the process's topics has been dropped, on any device. It needs no lock. */
struct sn_log_drops {
	_Atomic uint32_t counts[SN_PROCESS_TOPICS][SN_PROCESS_TOPIC_OBJECTS];
};

/* The log of one device. A zeroed log holds no lines. */
struct sn_log {
	enum sn_verbosity verbosity;
	void (*print)(struct sn_log *log, const char *sentence);
	const char *profile;	       /* printed after each sentence, unless NULL */
	struct sn_log_drops *drops;    /* shared with the process's other devices, or NULL */
	struct sn_map held[SN_TOPICS]; /* by object */
	struct {
		uint64_t kind; /* 0 if the entry is free */
		uint64_t count;
	} sites[SN_LOG_SITES];
};

/* What a line is about. The macros below take a pointer to any struct with a .subject member. */
struct sn_subject {
	struct sn_log *log;
	uint32_t qpn;	    /* 0 for the device as a whole */
	const char *remark; /* a sentence to follow the cause, or NULL */
};

/* The cause of a failure. The function that detects it writes it, and a caller logs it. */
struct sn_why {
	char text[SN_LINE_BYTES / 2];
};

/* Log a line about @about, unless --quiet is given. */
#define sn_log_warn(about, ...) sn_log_at(&(about)->subject, SN_NORMAL, __VA_ARGS__)

/* Log a line about @about, if --verbose is given. */
#define sn_log_verbose(about, ...) sn_log_at(&(about)->subject, SN_VERBOSE, __VA_ARGS__)

/* Log a warning about @about, and evaluate to the errno @code. */
#define sn_refuse(about, code, ...) (sn_log_warn(about, __VA_ARGS__), (code))

/* Format a cause into @why, and evaluate to false, for a validator to return. */
#define sn_because(why, ...) (sn_why_set(why, __VA_ARGS__), false)

/*
 * Log a line about @subject, if the verbosity is at least @level and the rate limit of its kind
 * allows it. errno is preserved.
 */
void sn_log_at(const struct sn_subject *subject, enum sn_verbosity level, const char *format, ...)
	SN_PRINTF(3);

/*
 * Log a line about @subject, if the verbosity is at least @level and the rate limit of its kind
 * allows it. Unless @outcome is NULL, it is printed in front of the sentence. errno is preserved.
 */
void sn_vlog_at(const struct sn_subject *subject, enum sn_verbosity level, const char *outcome,
		const char *format, va_list args);

/* Format a cause into @why. Text that does not fit is cut off. */
void sn_why_set(struct sn_why *why, const char *format, ...) SN_PRINTF(2);

/*
 * Hold a line back until the program ends, because the call that failed may be a probe or may be
 * tried again.
 *
 * The line replaces the one that is held for the same @topic and @object. @object is 0 for a topic
 * that has no objects. Under --verbose the line is printed at once.
 */
void sn_log_hold(struct sn_log *log, enum sn_topic topic, uint32_t object, const char *format, ...)
	SN_PRINTF(4);

/* Drop the line that is held for @topic and @object, if any, because a later try has succeeded. */
void sn_log_drop_held(struct sn_log *log, enum sn_topic topic, uint32_t object);

/* Returns a number that changes whenever the program makes progress with @source. */
typedef uint32_t sn_progress_reader(const void *source);

/*
 * Treat the line that is held for @topic and @object as dropped once @read_progress(@source)
 * differs from its present value. The data path then needs no call to drop the line. Call
 * sn_log_unwatch() before @source is freed or its number is reset.
 */
void sn_log_watch(struct sn_log *log, enum sn_topic topic, uint32_t object,
		  sn_progress_reader *read_progress, const void *source);

/*
 * Stop watching the source of the line that is held for @topic and @object. The line is dropped if
 * the source has made progress, and otherwise stays held.
 */
void sn_log_unwatch(struct sn_log *log, enum sn_topic topic, uint32_t object);

/* Print the line that is held for @topic and @object now, if there is one, and forget it. */
void sn_log_release_one(struct sn_log *log, enum sn_topic topic, uint32_t object);

/*
 * Move the line that @from holds for @topic and @object, if there is one, to @to. It replaces the
 * line that @to holds for them.
 */
void sn_log_move_held(struct sn_log *from, struct sn_log *to, enum sn_topic topic, uint32_t object);

/*
 * Print every held line that has not been printed yet. This neither allocates nor frees memory,
 * because the program may be exiting from a signal handler.
 */
void sn_log_release_held(struct sn_log *log);

/* Free the held lines without printing them. */
void sn_log_free(struct sn_log *log);

#endif
