/* Building an exercise's program, and running it on softnic. Both need the scratch folder. */
#ifndef CLI_EXERCISE_PROGRAM_H
#define CLI_EXERCISE_PROGRAM_H

#include "cli/exercise/catalog.h"
#include "cli/exercise/process.h"

/* A run leaves these two files in the scratch folder. */
#define SN_RUN_CAPTURE "capture.pcap"
#define SN_RUN_LOG "softnic.log"

struct sn_run_options {
	const char *faults; /* or NULL */
	bool check;
	unsigned int seed;
	unsigned int limit_s;
};

/*
 * Compile the student's file of @exercise with its driver into the file @program, and fill @result.
 * The command ends if the machine cannot build any verbs program.
 */
void sn_program_build(struct sn_process_result *result, const struct sn_exercise *exercise,
		      const char *scratch, const char *program);

/* Run @program under softnic run in the folder @scratch, and fill @result. */
void sn_program_run(struct sn_process_result *result, const char *scratch, const char *program,
		    const struct sn_run_options *options);

/* Print the command that repeats a run of @program with @options. */
void sn_program_print_command(const char *program, const struct sn_run_options *options);

/* Make the capture of @exercise, and copy it into the current folder unless one is there. */
void sn_program_make_capture(const struct sn_exercise *exercise, unsigned int limit_s);

#endif
