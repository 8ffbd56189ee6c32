/*
 * Job control for a lab's command. The process group of `softnic lab` has no number in the lab's
 * PID namespace, so a shell there could not hand the terminal back to it. At a terminal the command
 * therefore gets a group of its own, and `softnic lab` makes the two groups act as one job.
 */
#ifndef CLI_LAB_JOB_H
#define CLI_LAB_JOB_H

#include <stdbool.h>
#include <sys/types.h>

struct sn_lab_job {
	int terminal_fd; /* It is -1 if the command stays in the group of `softnic lab`. */
	bool is_alone;	 /* No script or pipeline shares the group of `softnic lab`. */
	bool has_had_terminal;
	/* The lab's first process sends the command's wait status here, at each stop and at the
	 * end. */
	int socket_fd;
	pid_t command; /* its PID outside the lab */
};

/* Return the job of this process, before the lab starts. The caller sets the last two members. */
struct sn_lab_job sn_lab_job_prepare(void);

/* In the process that becomes the command, make the process group that @job needs, if any. */
void sn_lab_job_enter(const struct sn_lab_job *job);

/*
 * Pass signals and the terminal on to the command of @job until @init, the lab's first process,
 * ends. Returns the command's wait status, or that of @init if it has sent none. The caller has
 * called sn_cli_block_signals().
 */
int sn_lab_job_wait(struct sn_lab_job *job, pid_t init);

#endif
