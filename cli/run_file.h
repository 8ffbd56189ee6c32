/*
 * A temporary file through which the processes of a command report to their supervisor. An
 * inherited descriptor would not reach a process whose parent closes all descriptors, and a socket
 * would not reach another network namespace.
 */
#ifndef CLI_RUN_FILE_H
#define CLI_RUN_FILE_H

#include <limits.h>
#include <sys/types.h>

struct sn_run_file {
	char path[PATH_MAX];
	char enclosing_path[PATH_MAX]; /* the variable's value in an outer run, or empty */
	int fd;
	pid_t remover; /* the process that removes the file if this one is killed */
};

/*
 * Create @file with @mode, under @folder, or under /tmp if that is NULL or relative, and put its
 * path in the environment as @variable. A failure ends the command, in the name of @option.
 */
void sn_run_file_create(struct sn_run_file *file, const char *folder, mode_t mode,
			const char *variable, const char *option);

/* Remove the name of @file. Its descriptor stays open. */
void sn_run_file_remove(struct sn_run_file *file);

#endif
