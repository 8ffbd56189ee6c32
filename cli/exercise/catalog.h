/* The exercises of softnic exercise. Their files are in exercises/. */
#ifndef CLI_EXERCISE_CATALOG_H
#define CLI_EXERCISE_CATALOG_H

#include <stdbool.h>
#include <stdio.h>

/* The kinds of request that a check tells apart on the wire. */
enum sn_request_kind {
	SN_REQUEST_SEND = 1 << 0,
	SN_REQUEST_WRITE = 1 << 1,
	SN_REQUEST_WRITE_IMM = 1 << 2,
	SN_REQUEST_READ = 1 << 3,
	SN_REQUEST_COMPARE_SWAP = 1 << 4,
	SN_REQUEST_FETCH_ADD = 1 << 5,
};

/* A question is a line "NAME: ANSWER" in the exercise's text file. */
struct sn_question {
	const char *name;
	const char *hint; /* for a wrong answer */
};

struct sn_exercise {
	const char *name;
	const char *summary;
	const char *faults; /* the rules for the run with faults, or for making the capture */

	/* An exercise in programming has these. The masks have enum sn_request_kind bits. */
	unsigned int required_requests, optional_requests;
	const char *request_hint; /* why the exercise needs those requests, and allows no others */

	/* An exercise about a capture has this list instead, which ends with a NULL name. */
	const struct sn_question *questions;
};

/* Return the exercise @name, or NULL if there is none. */
const struct sn_exercise *sn_exercise_find(const char *name);

/* Return the exercise after @exercise, or NULL after the last. */
const struct sn_exercise *sn_exercise_next(const struct sn_exercise *exercise);

/* Print a line for each exercise to @out, with its name and its summary. */
void sn_exercises_list(FILE *out);

#endif
