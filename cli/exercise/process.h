/* Running the compiler and the student's program so that they leave no process or file behind. */
#ifndef CLI_EXERCISE_PROCESS_H
#define CLI_EXERCISE_PROCESS_H

#include <stdbool.h>
#include <stddef.h>

enum {
	SN_OUTPUT_BYTES = 8192
};

struct sn_process_result {
	int status; /* as waitpid() gives it */
	bool ran_out_of_time;
	/* Standard output and error. If they are too long, this has their start and their end. */
	char output[SN_OUTPUT_BYTES];
	size_t output_bytes;
	bool output_is_cut; /* Something is missing in the middle of @output. */
};

/*
 * Create the scratch folder, and return its absolute path. Call this only once. The folder is
 * removed when the command ends, also by a signal such as SIGINT. A failure ends the command.
 */
const char *sn_scratch_create(void);

/* Keep the scratch folder when the command ends. */
void sn_scratch_keep(void);

/*
 * Run @argv in @folder, with no input and with the scratch folder as its TMPDIR, and fill @result.
 *
 * After @limit_s seconds the process gets SIGTERM, and soon after that SIGKILL. Whatever else is in
 * its process group is killed when it ends. The scratch folder must exist.
 */
void sn_process_run(struct sn_process_result *result, char *const *argv, const char *folder,
		    unsigned int limit_s);

#endif
