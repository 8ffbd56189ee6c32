/* The lessons of softnic demo. Each is a program in examples/. */
#ifndef CLI_LESSONS_H
#define CLI_LESSONS_H

#include <stdio.h>

#include "softnic/core/profile.h"

/* What a lesson needs that some profiles lack. */
enum sn_lesson_need {
	SN_LESSON_NEEDS_NOTHING,
	SN_LESSON_NEEDS_RC,
	SN_LESSON_NEEDS_GRH,
	SN_LESSON_NEEDS_RDMA_CM,
};

struct sn_lesson {
	const char *name;
	const char *source; /* its file in examples/ */
	const char *summary;
	enum sn_lesson_need need;
	unsigned int devices; /* how many it needs, or 0 for one */
	bool needs_fabric_provider;
	bool sends_many_packets;   /* so many that the demo prints only a summary of them */
	const char *second_source; /* its other file if it is two programs, or NULL */
	const char *faults;	   /* the fault rules that it demonstrates, or NULL */
	const char *network;	   /* its SPEC for --network, or NULL */
};

/* Return how many lessons there are. */
unsigned int sn_lesson_count(void);

/* Return the place of @lesson in the course, counted from 1. */
unsigned int sn_lesson_number(const struct sn_lesson *lesson);

/* Return whether @text is made of digits, so that it stands for a lesson's number and not a name.
 */
bool sn_lesson_is_number(const char *text);

/*
 * Return the lesson whose name or number is @name, or NULL if there is none. If @name is NULL,
 * return the first lesson.
 */
const struct sn_lesson *sn_lesson_find(const char *name);

/* Return the lesson after @lesson, or NULL after the last. */
const struct sn_lesson *sn_lesson_next(const struct sn_lesson *lesson);

/* Return the words for what @lesson needs and @profile lacks, or NULL if the lesson can run. */
const char *sn_lesson_missing_need(const struct sn_lesson *lesson,
				   const struct sn_profile *profile);

/* Print a line for each lesson to @out, with its number, its name and its summary. */
void sn_lessons_list(FILE *out);

#endif
