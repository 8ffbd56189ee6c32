/*
 * The problems that the replay finds. One problem covers one event, such as a loss, together with
 * all the packets that were resent because of it.
 */
#ifndef DECODE_PROBLEM_H
#define DECODE_PROBLEM_H

#include "decode/describe.h"

enum {
	/* the highest value of a QP's retry_cnt and rnr_retry */
	DEC_MAX_RETRIES = 7
};

/* The most serious kind comes first. The summary lists problems in this order. */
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
	/* A reliable connection recovers from the kinds below. */
	DEC_PROBLEM_PAUSE,
	DEC_PROBLEM_INCAST,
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
	DEC_PROBLEM_DSCP,
	DEC_PROBLEM_KINDS
};

/* A further fact about a problem, which refines its description and its likely cause. */
enum dec_detail {
	DEC_NO_DETAIL,
	/* These say where or how a packet was lost. */
	DEC_BEFORE_CAPTURE,
	DEC_AFTER_CAPTURE,
	DEC_CORRUPTED,
	DEC_LATE,
	/* No packet of the flow has a right ICRC. */
	DEC_SYSTEMATIC,
	/* The problem occurred on SRD. For a refused request, @value is EFA's code. */
	DEC_OF_SRD,
	/* The problem reports the finding of congestion.h whose index is @value. */
	DEC_OF_CONGESTION,
	/* The peer does not answer now, but it did earlier. */
	DEC_ANSWERED_BEFORE,
	/* The peer answered, but the requester went on resending to the end. */
	DEC_ANSWER_LOST,
	/*
	 * These name a violation. @value is the number in the packet, and @expected the right one.
	 */
	DEC_NO_FIRST,
	DEC_NO_LAST,
	DEC_NOT_AN_MTU,
	DEC_OTHER_MTU,
	DEC_WRONG_LENGTH,
	DEC_MISALIGNED,
	DEC_RESERVED_SYNDROME,
};

enum dec_fate {
	DEC_FATE_UNKNOWN,
	DEC_FATE_LOST_BEFORE,
	DEC_FATE_LOST_AFTER,
	DEC_FATE_LOST_BETWEEN,
	DEC_FATE_DAMAGED,
	DEC_FATE_DELAYED,
	DEC_FATE_REORDERED,
};

/* What happened to a packet after the capture point @from and before the point @to. */
struct dec_place {
	uint8_t fate;
	uint8_t from, to;
	uint32_t transit_ns; /* of a delayed packet */
};

/* Return whether @place->from is valid. */
static inline bool dec_place_has_from(const struct dec_place *place)
{
	return place->fate != DEC_FATE_LOST_BEFORE;
}

/* Return whether @place->to is valid. */
static inline bool dec_place_has_to(const struct dec_place *place)
{
	return place->fate != DEC_FATE_LOST_AFTER;
}

struct dec_problem {
	uint8_t kind;
	uint8_t detail;
	bool recovered;
	bool place_is_of_answer;
	bool place_is_of_resendings; /* None of them got past @place. */
	struct dec_place place;	     /* known only if there are several capture points */
	uint32_t packet; /* the packet at which it first shows, or DEC_NONE for a pause */
	uint32_t about;	 /* the request that a NAK refuses, or DEC_NONE */
	uint32_t psn;
	uint32_t times;
	uint32_t resent;
	/* The meaning of these depends on @kind and @detail, as dec_describe_problem() shows. */
	uint32_t value, expected;
	int64_t wait_ns;   /* the time until the first retransmission */
	int64_t lasted_ns; /* the time from @packet to the last repeat, or to the recovery */
};

/*
 * Record a new problem that first shows at @packet, and return its index.
 *
 * The caller must raise problems in the order of their packets.
 */
uint32_t dec_problem_raise(struct dec_analysis *analysis, const struct dec_packet *packet,
			   enum dec_problem_kind kind, enum dec_detail detail);

/*
 * Return the problem at @index, to be changed in place. The pointer is valid until the next call
 * that reads or raises a problem.
 */
struct dec_problem *dec_problem_at(struct dec_analysis *analysis, uint32_t index);

/* Return a copy of the problem at @index. */
struct dec_problem dec_problem_get(struct dec_analysis *analysis, uint32_t index);

/*
 * Count @packet as another occurrence of the problem at @index, and return that problem. The
 * pointer is valid until the next call that reads or raises a problem.
 */
struct dec_problem *dec_problem_repeat(struct dec_analysis *analysis, uint32_t index,
				       const struct dec_packet *packet);

/* Return the name that the JSON output uses for @kind, such as "nak_access". */
const char *dec_problem_name(enum dec_problem_kind kind);

/* Return the title that people see for @kind, such as "Remote access error". */
const char *dec_problem_title(enum dec_problem_kind kind);

/* Return true if an operation or a connection failed, and false if it only lost time. */
static inline bool dec_problem_is_error(const struct dec_problem *problem)
{
	return problem->kind <= DEC_PROBLEM_MALFORMED;
}

/* Append to @buf what the capture shows of @problem, without its title or its cause. */
void dec_describe_problem(struct dec_strbuf *buf, struct dec_analysis *analysis,
			  const struct dec_problem *problem);

/* Return a static text that gives the likely cause of @problem and says what to check. */
const char *dec_likely_cause(struct dec_analysis *analysis, const struct dec_problem *problem);

#endif
