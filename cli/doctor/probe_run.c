/* Running the probe once, and finding the cause if it fails. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/doctor/doctor.h"

static int fork_and_wait_for_probe(const char *variable, const char *value, int report_fd,
				   int stderr_fd)
{
	char *path = sn_cli_private_file(SN_PROBE_FILE);
	int status = 0;

	signal(SIGCHLD, SIG_DFL);

	pid_t pid = fork();

	if (!pid) {
		if (dup2(report_fd, STDOUT_FILENO) >= 0 && dup2(stderr_fd, STDERR_FILENO) >= 0 &&
		    (!variable || !setenv(variable, value, true)))
			execl(path, path, NULL);
		dprintf(stderr_fd, "cannot run %s: %m\n", path);
		_exit(SN_EXIT_CANNOT_RUN);
	}
	if (pid < 0 || waitpid(pid, &status, 0) != pid)
		sn_cli_die("cannot run %s: %m", path);
	free(path);
	return status;
}

/* The cause is softnic's own explanation, or else the first line, as from the dynamic linker. */
static void find_cause(struct sn_probe_result *result, int stderr_fd, int status)
{
	static const char prefix[] = "\nsoftnic: ";
	char output[8 * SN_LINE_BYTES] = "\n";

	(void)!pread(stderr_fd, output + 1, sizeof(output) - 2, 0);

	const char *ours = strstr(output, prefix),
		   *line = ours ? ours + strlen(prefix) : output + 1;

	if (line[0])
		snprintf(result->cause, sizeof(result->cause), "%.*s", (int)strcspn(line, "\n"),
			 line);
	else if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
		snprintf(result->cause, sizeof(result->cause),
			 "the probe did not end in %d s; try again when the machine is less busy",
			 SN_PROBE_SECONDS);
	else
		snprintf(result->cause, sizeof(result->cause),
			 "the probe ended without a word (%s)",
			 WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited");
}

struct sn_probe_result sn_doctor_run_probe(const char *variable, const char *value)
{
	int report_fd = memfd_create("softnic-probe-report", MFD_CLOEXEC);
	int stderr_fd = memfd_create("softnic-probe-stderr", MFD_CLOEXEC);
	struct sn_probe_result result = { 0 };

	if (report_fd < 0 || stderr_fd < 0)
		sn_cli_die("cannot make a file in memory: %m");

	int status = fork_and_wait_for_probe(variable, value, report_fd, stderr_fd);

	if (pread(report_fd, &result.report, sizeof(result.report), 0) != sizeof(result.report))
		result.report = (struct sn_probe_report){ 0 };
	if (!result.report.has_written)
		find_cause(&result, stderr_fd, status);
	close(report_fd);
	close(stderr_fd);
	return result;
}
