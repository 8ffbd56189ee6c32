/* One run of the probe. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/doctor/doctor.h"

static int run_probe(const char *variable, const char *value, int report_fd, int said_fd)
{
	char *path = sn_cli_private_file(SN_PROBE_FILE);
	int status = 0;

	signal(SIGCHLD, SIG_DFL);

	pid_t pid = fork();

	if (!pid) {
		if (dup2(report_fd, STDOUT_FILENO) >= 0 && dup2(said_fd, STDERR_FILENO) >= 0 &&
		    (!variable || !setenv(variable, value, true)))
			execl(path, path, NULL);
		dprintf(said_fd, "cannot run %s: %m\n", path);
		_exit(SN_EXIT_CANNOT_RUN);
	}
	if (pid < 0 || waitpid(pid, &status, 0) != pid)
		sn_cli_die("cannot run %s: %m", path);
	free(path);
	return status;
}

/* The device's own sentence, or else the first line, which may be the dynamic linker's. */
static void find_cause(struct sn_trial *trial, int said_fd, int status)
{
	static const char prefix[] = "\nsoftnic: ";
	char said[8 * SN_LINE_BYTES] = "\n";

	(void)!pread(said_fd, said + 1, sizeof(said) - 2, 0);

	const char *ours = strstr(said, prefix), *line = ours ? ours + strlen(prefix) : said + 1;

	if (line[0])
		snprintf(trial->cause, sizeof(trial->cause), "%.*s", (int)strcspn(line, "\n"),
			 line);
	else if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
		snprintf(trial->cause, sizeof(trial->cause),
			 "the probe did not end in %d s; try again when the machine is less busy",
			 SN_PROBE_SECONDS);
	else
		snprintf(trial->cause, sizeof(trial->cause), "the probe ended without a word (%s)",
			 WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited");
}

struct sn_trial sn_doctor_try(const char *variable, const char *value)
{
	int report_fd = memfd_create("softnic-probe-report", MFD_CLOEXEC);
	int said_fd = memfd_create("softnic-probe-stderr", MFD_CLOEXEC);
	struct sn_trial trial = { 0 };

	if (report_fd < 0 || said_fd < 0)
		sn_cli_die("cannot make a file in memory: %m");

	int status = run_probe(variable, value, report_fd, said_fd);

	if (pread(report_fd, &trial.report, sizeof(trial.report), 0) != sizeof(trial.report))
		trial.report = (struct sn_probe_report){ 0 };
	if (!trial.report.has_written)
		find_cause(&trial, said_fd, status);
	close(report_fd);
	close(said_fd);
	return trial;
}
