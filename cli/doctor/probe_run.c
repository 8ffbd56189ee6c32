/* Running the probe, or an empty lab, once, and finding the cause if it fails. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/doctor/doctor.h"

static int create_output_file(void)
{
	int fd = memfd_create("softnic-probe-output", MFD_CLOEXEC);

	if (fd < 0)
		sn_cli_die("cannot make a file in memory: %m");
	return fd;
}

static int run_and_wait(char **argv, const char *variable, const char *value, int stdout_fd,
			int stderr_fd)
{
	int status = 0;

	signal(SIGCHLD, SIG_DFL);

	pid_t pid = fork();

	if (!pid) {
		if (dup2(stdout_fd, STDOUT_FILENO) >= 0 && dup2(stderr_fd, STDERR_FILENO) >= 0 &&
		    (!variable || !setenv(variable, value, true)))
			execv(argv[0], argv);
		dprintf(stderr_fd, "cannot run %s: %m\n", argv[0]);
		_exit(SN_EXIT_CANNOT_RUN);
	}
	if (pid < 0 || waitpid(pid, &status, 0) != pid)
		sn_cli_die("cannot run %s: %m", argv[0]);
	return status;
}

/* The cause is softnic's own explanation, or else the first line, as from the dynamic linker. */
static void find_cause(char cause[SN_LINE_BYTES], int stderr_fd, int status)
{
	static const char prefix[] = "\nsoftnic: ";
	char output[8 * SN_LINE_BYTES] = "\n";

	(void)!pread(stderr_fd, output + 1, sizeof(output) - 2, 0);

	const char *ours = strstr(output, prefix),
		   *line = ours ? ours + strlen(prefix) : output + 1;

	if (line[0])
		snprintf(cause, SN_LINE_BYTES, "%.*s", (int)strcspn(line, "\n"), line);
	else if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
		snprintf(cause, SN_LINE_BYTES,
			 "the probe did not end in %d s; try again when the machine is less busy",
			 SN_PROBE_SECONDS);
	else
		snprintf(cause, SN_LINE_BYTES, "the probe ended without a result (%s)",
			 WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited");
}

struct sn_probe_result sn_doctor_run_probe(const char *variable, const char *value)
{
	char *argv[] = { sn_cli_private_file(SN_PROBE_FILE), NULL };
	int report_fd = create_output_file(), stderr_fd = create_output_file();
	int status = run_and_wait(argv, variable, value, report_fd, stderr_fd);
	struct sn_probe_result result = { 0 };

	free(argv[0]);
	if (pread(report_fd, &result.report, sizeof(result.report), 0) != sizeof(result.report))
		result.report = (struct sn_probe_report){ 0 };
	if (!result.report.has_written)
		find_cause(result.cause, stderr_fd, status);
	close(report_fd);
	close(stderr_fd);
	return result;
}

bool sn_doctor_try_lab(char cause[SN_LINE_BYTES])
{
	/* Only a lab with several devices needs policy routing. */
	char devices[] = {
		(char)('0' + sn_max(2U, sn_settings_device_count(sn_cli_load_settings()))), '\0'
	};
	char *argv[] = { "/proc/self/exe", "lab", "--hosts", "2", "--devices", devices, "--",
			 "/bin/sh",	   "-c",  ":",	     NULL };
	int output_fd = create_output_file();
	int status = run_and_wait(argv, NULL, NULL, output_fd, output_fd);

	if (status)
		find_cause(cause, output_fd, status);
	close(output_fd);
	return !status;
}
