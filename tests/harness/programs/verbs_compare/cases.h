/*
 * The cases of verbs-compare. Each runs twice, so that both sides lead once, and the two sides call
 * it at the same point.
 */
#ifndef TESTS_HARNESS_PROGRAMS_VERBS_COMPARE_CASES_H
#define TESTS_HARNESS_PROGRAMS_VERBS_COMPARE_CASES_H

#include "tests/harness/programs/verbs_compare/batch.h"

struct turn {
	const struct link *link;
	bool leads;	   /* this side is the requester, or sends first */
	uint64_t seed;	   /* the same on both sides */
	enum op_kind kind; /* for case_sizes() */
};

/*
 * Each returns NULL if it passed, or why these devices cannot run it. A mismatch ends the program.
 */
typedef const char *case_function(const struct turn *turn);

/* rc_cases.c: one QP, one direction at a time. */
case_function case_sizes, case_atomics, case_sges, case_inline, case_unsignaled, case_fence,
	case_pipeline, case_reads, case_mtus, case_psn_wrap, case_iova, case_last_byte;

/* concurrent_cases.c */
case_function case_duplex, case_many_qps, case_threads;

/* ud_cases.c */
case_function case_ud, case_ud_burst;

#endif
