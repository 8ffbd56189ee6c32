/*
 * The cases of verbs-compare. Each runs twice, so that each side is the initiator once. The two
 * sides call a case at the same point.
 */
#ifndef TESTS_HARNESS_PROGRAMS_VERBS_COMPARE_CASES_H
#define TESTS_HARNESS_PROGRAMS_VERBS_COMPARE_CASES_H

#include "tests/harness/programs/verbs_compare/batch.h"

struct case_params {
	const struct side *side;
	bool is_initiator; /* this side is the requester, or sends first */
	uint64_t seed;	   /* the same on both sides */
	enum op_kind kind; /* for case_sizes() */
};

/*
 * Run one case. Returns NULL if it passed, or the reason why these devices cannot run it. A
 * mismatch ends the program.
 */
typedef const char *case_function(const struct case_params *params);

/* rc_cases.c: one QP, one direction at a time. */
case_function case_sizes, case_atomics, case_sges, case_inline, case_unsignaled, case_fence,
	case_pipeline, case_reads, case_mtus, case_psn_wrap, case_iova, case_last_byte;

/* concurrent_cases.c */
case_function case_duplex, case_many_qps, case_threads;

/* ud_cases.c */
case_function case_ud, case_ud_burst;

#endif
