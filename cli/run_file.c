#include "cli/run_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"

static void remove_with_folder(char *path)
{
	unlink(path);
	rmdir(dirname(path));
}

/*
 * Start a process that removes @path once this process has ended, however that happens. It has a
 * process group of its own, because timeout(1) and CI runners kill a whole group.
 */
static pid_t start_remover(char *path)
{
	int ends[2];
	char byte;
	pid_t pid = pipe2(ends, O_CLOEXEC) ? -1 : fork();

	if (pid < 0) {
		remove_with_folder(path);
		sn_cli_die("cannot start a process: %m");
	}
	if (pid) {
		setpgid(pid, pid);
		close(ends[0]);
		return pid;
	}
	dup2(ends[0], STDIN_FILENO);
	closefrom(STDIN_FILENO + 1);
	if (TEMP_FAILURE_RETRY(read(STDIN_FILENO, &byte, 1)) <= 0)
		remove_with_folder(path);
	_exit(0);
}

/* A descendant may be another user, who then learns the file's name only from the environment. */
void sn_run_file_create(struct sn_run_file *file, const char *folder, mode_t mode,
			const char *variable, const char *option)
{
	const char *enclosing = getenv(variable);
	char run_folder[PATH_MAX / 2];

	folder = folder && folder[0] == '/' ? folder : "/tmp";
	snprintf(file->enclosing_path, sizeof(file->enclosing_path), "%s",
		 enclosing ? enclosing : "");
	snprintf(run_folder, sizeof(run_folder), "%s/softnic-run.XXXXXX", folder);
	if (!mkdtemp(run_folder))
		sn_cli_die("%s: cannot make a folder in %s: %m; set TMPDIR", option, folder);
	snprintf(file->path, sizeof(file->path), "%s/XXXXXX", run_folder);
	file->fd = mkostemp(file->path, O_CLOEXEC);
	if (file->fd < 0 || fchmod(file->fd, mode) || chmod(run_folder, 0711)) {
		int err = errno;

		remove_with_folder(file->path);
		sn_cli_die("%s: cannot make a file in %s: %s; set TMPDIR", option, folder,
			   strerror(err));
	}
	file->remover = start_remover(file->path);
	sn_cli_setenv(variable, file->path);
}

void sn_run_file_remove(struct sn_run_file *file)
{
	remove_with_folder(file->path);
	if (!kill(file->remover, SIGKILL))
		waitpid(file->remover, NULL, 0);
}
