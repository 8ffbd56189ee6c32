/* What went wrong. One problem is one incident, with all the packets that it cost. */
#ifndef CLI_DECODE_PROBLEM_H
#define CLI_DECODE_PROBLEM_H

#include "cli/decode/words.h"

/* The gravest first, which is the order of the summary. */
enum sn_problem_kind {
	SN_PROBLEM_REJECTED,
	SN_PROBLEM_ACCESS,
	SN_PROBLEM_INVALID,
	SN_PROBLEM_OPERATIONAL,
	SN_PROBLEM_PSN_MISMATCH,
	SN_PROBLEM_NO_ANSWER,
	SN_PROBLEM_RNR_STUCK,
	SN_PROBLEM_VIOLATION,
	SN_PROBLEM_MALFORMED,
	/* From here on, a reliable connection recovers. */
	SN_PROBLEM_BAD_ICRC,
	SN_PROBLEM_LOSS,
	SN_PROBLEM_RESPONSE_LOSS,
	SN_PROBLEM_TIMEOUT,
	SN_PROBLEM_ACK_LOSS,
	SN_PROBLEM_RNR,
	SN_PROBLEM_CM_REPEAT,
	SN_PROBLEM_REORDER,
	SN_PROBLEM_DUPLICATE,
	SN_PROBLEM_ECN,
	SN_PROBLEM_CNP,
	SN_PROBLEM_KINDS
};

/* What more is known. */
enum sn_detail {
	SN_PLAIN,
	/* Of a loss. */
	SN_BEFORE_CAPTURE,
	SN_AFTER_CAPTURE,
	SN_CORRUPTED,
	SN_LATE,
	SN_UNRELIABLE,
	/* Of wrong ICRCs. */
	SN_SYSTEMATIC,
	/* Of any kind, on SRD; for a refusal, @value is EFA's code. */
	SN_OF_SRD,
	/* Of silence. */
	SN_ANSWERED_BEFORE,
	/* Of a violation; @value and @wanted are the numbers. */
	SN_NO_FIRST,
	SN_NO_LAST,
	SN_NOT_AN_MTU,
	SN_OTHER_MTU,
	SN_WRONG_LENGTH,
	SN_MISALIGNED,
	SN_RESERVED_SYNDROME,
};

struct sn_problem {
	uint8_t kind;
	uint8_t detail;
	bool recovered;
	uint32_t packet; /* where it shows first */
	uint32_t about;	 /* the request that a NAK refuses, or SN_NONE */
	uint32_t psn;
	uint32_t times;
	uint32_t resent;
	uint32_t value, wanted;
	int64_t wait_ns;   /* before the first resending */
	int64_t lasted_ns; /* from @packet to the last of @times, or to the recovery */
};

/* Problems are raised in the order of their packets. Returns the index, for sn_problem_at(). */
uint32_t sn_problem_raise(struct sn_story *story, const struct sn_seen *seen,
			  enum sn_problem_kind kind, enum sn_detail detail);

/* The pointer holds until the next call about problems. */
struct sn_problem *sn_problem_at(struct sn_story *story, uint32_t index);
struct sn_problem sn_problem_get(struct sn_story *story, uint32_t index);

/* Count @seen as one more time. */
struct sn_problem *sn_problem_repeat(struct sn_story *story, uint32_t index,
				     const struct sn_seen *seen);

const char *sn_problem_name(enum sn_problem_kind kind); /* for programs */
const char *sn_problem_title(enum sn_problem_kind kind);

/* Whether an operation or a connection failed, and did not just lose time. */
static inline bool sn_problem_is_error(const struct sn_problem *problem)
{
	return problem->kind <= SN_PROBLEM_MALFORMED || problem->detail == SN_UNRELIABLE;
}

void sn_describe_problem(struct sn_words *words, struct sn_story *story,
			 const struct sn_problem *problem);

/* causes.c */
const char *sn_likely_cause(struct sn_story *story, const struct sn_problem *problem);

#endif
