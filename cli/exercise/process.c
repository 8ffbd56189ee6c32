#include "cli/exercise/process.h"

#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/exercise/files.h"
#include "softnic/os/clock.h"

enum {
	POLL_MS = 10,
	GRACE_S = 2,
	HALF_OUTPUT_BYTES = SN_OUTPUT_BYTES / 2,
	MAX_OPEN_FOLDERS = 16,
	PIPE_BYTES = 1 << 16,
};

static struct sn_path scratch;
static bool keeps_scratch;
static pid_t scratch_owner;
static sigset_t held_signals; /* They end the command, but only after it has cleaned up. */

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status;
	(void)type;
	(void)walk;
	remove(path);
	return 0;
}

static void clean_up(void)
{
	if (getpid() != scratch_owner)
		return;
	if (!keeps_scratch)
		nftw(scratch.text, remove_entry, MAX_OPEN_FOLDERS,
		     FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
	sigprocmask(SIG_UNBLOCK, &held_signals, NULL);
}

static void hold_signals(void)
{
	static const int numbers[] = { SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM };
	struct sigaction action;

	sigemptyset(&held_signals);
	for (size_t i = 0; i < SN_ARRAY_SIZE(numbers); i++)
		if (!sigaction(numbers[i], NULL, &action) && action.sa_handler != SIG_IGN)
			sigaddset(&held_signals, numbers[i]);
	sigprocmask(SIG_BLOCK, &held_signals, NULL);
}

static bool is_interrupted(void)
{
	sigset_t pending;

	sigpending(&pending);
	for (int number = 1; number < NSIG; number++)
		if (sigismember(&pending, number) == 1 && sigismember(&held_signals, number) == 1)
			return true;
	return false;
}

const char *sn_scratch_create(void)
{
	const char *parent = getenv("TMPDIR");

	if (!parent || parent[0] != '/')
		parent = "/tmp";
	scratch = sn_path_join(parent, "softnic-exercise.XXXXXX", "");
	hold_signals();
	if (!mkdtemp(scratch.text))
		sn_cli_die("cannot create a folder in %s: %m; set TMPDIR to another folder",
			   parent);
	scratch_owner = getpid();
	atexit(clean_up);
	return scratch.text;
}

void sn_scratch_keep(void)
{
	keeps_scratch = true;
}

static _Noreturn void become_program(char *const *argv, const char *folder, int output_fd)
{
	int input_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
	sigset_t none;

	setpgid(0, 0);
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != scratch_owner)
		_exit(SN_EXIT_OURS);
	if (dup2(output_fd, STDOUT_FILENO) < 0 || dup2(output_fd, STDERR_FILENO) < 0 ||
	    input_fd < 0 || dup2(input_fd, STDIN_FILENO) < 0 || chdir(folder))
		sn_cli_die("cannot prepare to run %s: %m", argv[0]);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	sn_cli_setenv("TMPDIR", scratch.text);
	_exit(sn_cli_exec((char **)argv));
}

/* A compiler's first lines matter most, and a program's last. Returns what read() returned. */
static ssize_t read_output(struct sn_process_result *result, int fd)
{
	char bytes[HALF_OUTPUT_BYTES], *tail = result->output + HALF_OUTPUT_BYTES;
	ssize_t count = read(fd, bytes, sizeof(bytes));

	if (count <= 0)
		return count;
	if (result->output_bytes + count > SN_OUTPUT_BYTES) {
		size_t excess = result->output_bytes + count - SN_OUTPUT_BYTES;

		result->output_bytes -= excess;
		memmove(tail, tail + excess, result->output_bytes - HALF_OUTPUT_BYTES);
		result->output_is_cut = true;
	}
	memcpy(result->output + result->output_bytes, bytes, count);
	result->output_bytes += count;
	return count;
}

/* Returns whether @pid ended within @limit_s. It is not reaped, so its group's ID stays taken. */
static bool await_end(struct sn_process_result *result, pid_t pid, int fd, unsigned int limit_s)
{
	uint64_t deadline_ns = sn_clock_ns() + limit_s * (1000 * SN_MS_NS);
	struct pollfd output = { .fd = fd, .events = POLLIN };
	siginfo_t info = { 0 };

	while (!waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) && !info.si_pid) {
		if (is_interrupted() || sn_clock_ns() > deadline_ns)
			return false;
		if (poll(&output, 1, POLL_MS) > 0 && !read_output(result, fd))
			output.fd = -1;
	}
	return true;
}

void sn_process_run(struct sn_process_result *result, char *const *argv, const char *folder,
		    unsigned int limit_s)
{
	int fds[2];
	pid_t pid;

	*result = (struct sn_process_result){ 0 };
	signal(SIGCHLD, SIG_DFL);
	fflush(stdout);
	if (pipe2(fds, O_CLOEXEC) || fcntl(fds[0], F_SETFL, O_NONBLOCK))
		sn_cli_die("cannot make a pipe: %m");
	pid = sn_cli_fork(argv[0]);
	if (!pid)
		become_program(argv, folder, fds[1]);
	setpgid(pid, pid);
	close(fds[1]);
	if (!await_end(result, pid, fds[0], limit_s)) {
		result->ran_out_of_time = true;
		kill(-pid, SIGTERM);
		await_end(result, pid, fds[0], GRACE_S);
	}
	kill(-pid, SIGKILL);
	waitpid(pid, &result->status, 0);
	if (is_interrupted())
		exit(SN_EXIT_OURS);
	for (ssize_t total = 0, count = 1; count > 0 && total <= PIPE_BYTES; total += count)
		count = read_output(result, fds[0]);
	close(fds[0]);
}
