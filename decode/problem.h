/* What went wrong. One problem is one incident, with all the packets that it cost. */
#ifndef DECODE_PROBLEM_H
#define DECODE_PROBLEM_H

#include "decode/describe.h"

/* The gravest first, which is the order of the summary. */
enum dec_problem_kind {
	DEC_PROBLEM_REJECTED,
	DEC_PROBLEM_ACCESS,
	DEC_PROBLEM_INVALID,
	DEC_PROBLEM_OPERATIONAL,
	DEC_PROBLEM_PSN_MISMATCH,
	DEC_PROBLEM_NO_ANSWER,
	DEC_PROBLEM_RNR_STUCK,
	DEC_PROBLEM_VIOLATION,
	DEC_PROBLEM_MALFORMED,
	/* From here on, a reliable connection recovers. */
	DEC_PROBLEM_BAD_ICRC,
	DEC_PROBLEM_LOSS,
	DEC_PROBLEM_RESPONSE_LOSS,
	DEC_PROBLEM_TIMEOUT,
	DEC_PROBLEM_ACK_LOSS,
	DEC_PROBLEM_RNR,
	DEC_PROBLEM_CM_REPEAT,
	DEC_PROBLEM_REORDER,
	DEC_PROBLEM_DUPLICATE,
	DEC_PROBLEM_ECN,
	DEC_PROBLEM_CNP,
	DEC_PROBLEM_KINDS
};

/* What more is known. */
enum dec_detail {
	DEC_NO_DETAIL,
	/* Of a loss. */
	DEC_BEFORE_CAPTURE,
	DEC_AFTER_CAPTURE,
	DEC_CORRUPTED,
	DEC_LATE,
	DEC_UNRELIABLE,
	/* Of wrong ICRCs. */
	DEC_SYSTEMATIC,
	/* Of any kind, on SRD; for a refusal, @value is EFA's code. */
	DEC_OF_SRD,
	/* Of silence. */
	DEC_ANSWERED_BEFORE,
	/* Of a violation; @value and @wanted are the numbers. */
	DEC_NO_FIRST,
	DEC_NO_LAST,
	DEC_NOT_AN_MTU,
	DEC_OTHER_MTU,
	DEC_WRONG_LENGTH,
	DEC_MISALIGNED,
	DEC_RESERVED_SYNDROME,
};

struct dec_problem {
	uint8_t kind;
	uint8_t detail;
	bool recovered;
	uint32_t packet; /* where it shows first */
	uint32_t about;	 /* the request that a NAK refuses, or DEC_NONE */
	uint32_t psn;
	uint32_t times;
	uint32_t resent;
	uint32_t value, expected;
	int64_t wait_ns;   /* before the first resending */
	int64_t lasted_ns; /* from @packet to the last of @times, or to the recovery */
};

/* Problems are raised in the order of their packets. Returns the index, for dec_problem_at(). */
uint32_t dec_problem_raise(struct dec_analysis *analysis, const struct dec_packet *packet,
			   enum dec_problem_kind kind, enum dec_detail detail);

/* The pointer holds until the next call about problems. */
struct dec_problem *dec_problem_at(struct dec_analysis *analysis, uint32_t index);
struct dec_problem dec_problem_get(struct dec_analysis *analysis, uint32_t index);

/* Count @seen as one more time. */
struct dec_problem *dec_problem_repeat(struct dec_analysis *analysis, uint32_t index,
				       const struct dec_packet *packet);

const char *dec_problem_name(enum dec_problem_kind kind); /* for programs */
const char *dec_problem_title(enum dec_problem_kind kind);

/* Whether an operation or a connection failed, and did not just lose time. */
static inline bool dec_problem_is_error(const struct dec_problem *problem)
{
	return problem->kind <= DEC_PROBLEM_MALFORMED || problem->detail == DEC_UNRELIABLE;
}

void dec_describe_problem(struct dec_strbuf *buf, struct dec_analysis *analysis,
			  const struct dec_problem *problem);

/* causes.c */
const char *dec_likely_cause(struct dec_analysis *analysis, const struct dec_problem *problem);

#endif
