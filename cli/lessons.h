/* The lessons of softnic demo. Each is a program in examples/. */
#ifndef CLI_LESSONS_H
#define CLI_LESSONS_H

#include <stdio.h>

struct sn_lesson {
	const char *name;
	const char *source; /* its file in examples/ */
	const char *summary;
	const char *beyond_efa; /* what it needs and EFA lacks, or NULL */
	const char *faults;	/* the rules that it is about, or NULL */
};

/* The lesson of that name, or NULL if there is none. No name gives the first. */
const struct sn_lesson *sn_lesson_find(const char *name);

/* NULL after the last. */
const struct sn_lesson *sn_lesson_next(const struct sn_lesson *lesson);

/* A line for each, which starts with its name. */
void sn_lessons_list(FILE *out);

#endif
